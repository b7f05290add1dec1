"""The codes of real images, saved with an autoencoder. They seed neighbourhoods and calibrate validity."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from xplain_i2i.training.pool import Pool

SIZE = 1536  # Saved autoencoders have this many. It is a few times what one explanation draws.


class Codebook(nn.Module):
    codes: Tensor
    labels: Tensor

    def __init__(self, latents: int) -> None:
        super().__init__()
        self.register_buffer("codes", torch.zeros(SIZE, latents))
        self.register_buffer("labels", torch.zeros(SIZE, dtype=torch.long))

    def fill(self, pool: Pool, encode: Callable[[Tensor], Tensor]) -> None:
        self.codes, self.labels = pool.survey(encode, SIZE)

"""The two kinds of autoencoder: one decodes by editing a given image, and the paper's draws from the code alone."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from torch import Tensor, nn

from xplain_i2i.abele import editing, progressive
from xplain_i2i.data.pixels import resize, size_of, with_channels
from xplain_i2i.nets.editor import Editor
from xplain_i2i.training.fitted import Fitted
from xplain_i2i.training.loop import Phase
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.presets import EDITOR_PRESETS

_SAME_CODE = 1e-3  # Encoding one image in different batches differs by rounding.

Decoder = Callable[[Tensor], Tensor]


class Method(ABC):
    def __init__(self, model: Fitted) -> None:
        self.model = model

    @property
    @abstractmethod
    def latents(self) -> int: ...

    @abstractmethod
    def build(self) -> dict[str, nn.Module]: ...

    @abstractmethod
    def phases(self, pool: Pool) -> Sequence[Phase]: ...

    @abstractmethod
    def encode(self, small: Tensor) -> Tensor:
        """The codes of images at the working size."""

    @abstractmethod
    def decoder(self, images: Tensor) -> tuple[Tensor, Decoder]:
        """For a batch of one image: its code, and a function from codes to images of its size."""

    def validity(self, codes: Tensor) -> Tensor:
        return self.model.networks.discriminator(codes)


class Editing(Method):
    @property
    def latents(self) -> int:
        return editing.latent_count(len(self.model.classes))

    def build(self) -> dict[str, nn.Module]:
        backbone, spec = self.model.networks.backbone, self.model.spec
        return {
            "coder": editing.Coder(backbone, len(spec.classes)),
            "discriminator": editing.code_critic(self.latents),
            "editor": Editor(backbone, spec.channels, self.latents, EDITOR_PRESETS[spec.preset].editor_widths),
        }

    def phases(self, pool: Pool) -> Sequence[Phase]:
        return [editing.CodePhase(self.model.networks, pool), editing.DecoderPhase(self.model.networks, pool)]

    def encode(self, small: Tensor) -> Tensor:
        return self.model.networks.coder(small, self.model.backbone(small))

    def decoder(self, images: Tensor) -> tuple[Tensor, Decoder]:
        networks, small = self.model.networks, resize(images, self.model.size)
        features = self.model.backbone(small)
        own = networks.coder(small, features)

        def draw(codes: Tensor) -> Tensor:
            edit, strength = editing.edit_toward(networks.editor, small, features, own, codes)
            return edit.apply(images, strength * (strength > _SAME_CODE))

        return own, draw


class Drawing(Method):
    @property
    def latents(self) -> int:
        return progressive.LATENTS

    def build(self) -> dict[str, nn.Module]:
        stages = progressive.SIZES.index(self.model.size) + 1
        return {
            "progressive": progressive.Progressive(self.model.spec.channels, stages),
            "discriminator": progressive.WideningDiscriminator(stages),
        }

    def phases(self, pool: Pool) -> Sequence[Phase]:
        return progressive.stage_phases(self.model.networks, pool, self.model.size)

    def encode(self, small: Tensor) -> Tensor:
        return self.model.networks.progressive.encode(with_channels(small, self.model.spec.channels))

    def decoder(self, images: Tensor) -> tuple[Tensor, Decoder]:
        def draw(codes: Tensor) -> Tensor:
            drawn = resize(self.model.networks.progressive.decode(codes, self.model.size), size_of(images))
            return with_channels(drawn, images.shape[1]).clamp(0, 1)

        return self.encode(resize(images, self.model.size)), draw

    def validity(self, codes: Tensor) -> Tensor:
        return self.model.networks.discriminator(codes, among=self.model.networks.codebook.codes[:32])

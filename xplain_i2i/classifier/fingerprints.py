"""Tell one classifier from another, so that a job is never resumed with a different model.

Saved jobs hold these values, so every number here must stay as it is.
"""

import hashlib
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.classifier import models
from xplain_i2i.data.framed import FramedTensor
from xplain_i2i.data.pixels import resize
from xplain_i2i.errors import XplainError
from xplain_i2i.nets.layers import DIGEST_LENGTH, state_digest

if TYPE_CHECKING:
    from xplain_i2i.classifier.wrapper import Classifier

DIGEST_IMAGES = 16  # Of each of two kinds. Chosen by eye.


def fingerprint(classifier: "Classifier") -> list[object]:
    module = models.module_of(classifier.model)
    parameters = [] if module is None else module.parameters()
    total_weight = sum(float(weights.detach().cpu().double().abs().sum()) for weights in parameters)

    coarse_noise = torch.rand(2, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    mean, std = (values.tolist() for values in classifier.normalisation)
    answers = _rounded_answers(classifier, coarse_noise)
    return [classifier.classes, repr(classifier.framing), mean, std, f"{total_weight:.6g}", answers]


def weights_digest(classifier: "Classifier") -> str:
    """The weights of a model that is no torch module are out of reach, so its answers for made-up images stand in."""
    module = models.module_of(classifier.model)
    if module is not None:
        return state_digest(module)
    greys = torch.linspace(0, 1, DIGEST_IMAGES).view(-1, 1, 1, 1).expand(-1, 3, 2, 2)
    patches = torch.rand(DIGEST_IMAGES, 3, 2, 2, generator=torch.Generator().manual_seed(0))
    answers = _rounded_answers(classifier, torch.cat([greys, patches]))
    return hashlib.sha256(repr(answers).encode()).hexdigest()[:DIGEST_LENGTH]


def _rounded_answers(classifier: "Classifier", small_images: Tensor) -> list[list[float]]:
    """Return the first classes' log-probabilities, rounded so that they are the same on any machine."""
    images = [classifier.prepare(resize(image, 64).as_subclass(FramedTensor)) for image in small_images]
    try:
        probabilities = classifier.query(torch.stack(images), ["noise"] * len(images))
    except XplainError:  # A model without size= may take only its own images' size.
        return []
    return np.log(probabilities[:, :8].clip(1e-9)).round(1).tolist()

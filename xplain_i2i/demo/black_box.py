"""A small model for the demo to explain. It shares no weights with the explainers."""

from pathlib import Path

import torch

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.nets.backbone import TINY, Backbone, channels_last
from xplain_i2i.training.loop import seeded, train
from xplain_i2i.training.phases import BackbonePhase
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.run import Budget, Run

_SEED = 1000


def fit_black_box(data: ImageSet, out: Path, size: int, steps: int) -> Classifier:
    run, cpu = Run(out, Budget("steps", steps)), torch.device("cpu")
    run.require(kind="black box", data=data.fingerprint(), size=size, seed=_SEED)
    run.record()
    with seeded(_SEED, cpu):
        network = channels_last(Backbone.create(TINY, len(data.classes), size))
        train(run, network, [BackbonePhase(network, Pool.of(data, size, cpu), share=1)], cpu, progress=True)
    frozen = network.frozen()
    return Classifier(lambda images: frozen(images).logits, data.classes, size=size, output="logits")

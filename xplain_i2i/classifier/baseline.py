"""Train a small black box, for the demo and the benchmarks to explain. It shares no weights with an explainer."""

from pathlib import Path

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.nets.backbone import Backbone
from xplain_i2i.nets.layers import channels_last
from xplain_i2i.training.loop import choose_device, seeded, train
from xplain_i2i.training.phases import BackbonePhase
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.run import Budget, Run

_SEED = 1000


def fit_black_box(data: ImageSet, out: Path, architecture: str, size: int, steps: int) -> Classifier:
    run, device = Run(out, Budget("steps", steps)), choose_device(None)
    run.require(kind="black box", data=data.fingerprint(), backbone=architecture, size=size, seed=_SEED)
    run.record()
    with seeded(_SEED, device):
        network = channels_last(Backbone.create(architecture, len(data.classes), size))
        train(run, network, [BackbonePhase(network, Pool.of(data, size, device), share=1)], device, progress=True)
    frozen = network.frozen()
    return Classifier(lambda images: frozen(images.to(device)).logits, data.classes, size=size, output="logits")

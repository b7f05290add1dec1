"""Time an explanation against its queries alone, distances against the paper's network, and very large sets."""

import argparse
import copy
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import resnet50, splits, timed
from PIL import Image
from processes import command, python

import xplain_i2i as xi
from xplain_i2i.training.spec import Architecture, Spec

CHEAP_MODEL = "import xplain_i2i as xi\nmodel = xi.Classifier(lambda x: 9 * x.mean((2, 3)), size=32, output='logits')\n"


def start_up(options):
    for arguments in ("-c", "import xplain_i2i"), ("-m", "xplain_i2i", "--help"):
        yield {"python": " ".join(arguments), "seconds": np.median([python(*arguments)["seconds"] for _ in range(3)])}


@torch.no_grad()
def least_query_seconds(classifier):
    """What one image costs a copy of the bare model, at its best batch size and memory layout."""
    found = []
    for layout in torch.contiguous_format, torch.channels_last:
        model = copy.deepcopy(classifier.model).eval().to(memory_format=layout)
        for count in (2, 4, 6, 8, 16) if classifier.framing.size[0] > 128 else (8, 16, 32, 64):
            batch = torch.rand(count, 3, *classifier.framing.size).contiguous(memory_format=layout)
            found.append(np.median([timed(model, batch) for _ in range(4)][1:]) / count)
    return min(found)


def backends(classifier, options):
    return {
        "translation": xi.TranslationExplainer(classifier, xi.Translator.load(options.translator)),
        "ABELE": xi.AbeleExplainer(classifier, xi.Autoencoder.load(options.autoencoder)),
    }


def overhead(options):
    """Set an explanation's time against its queries alone, one image at a time and then with shared batches."""
    train, test = splits(options.data)
    models = {"own": (xi.Classifier.load(options.classifier), options.images), "ResNet-50": (resnet50(train), 5)}
    for model, (classifier, count) in models.items():
        images = test.sample(count, seed=1)
        for name, explainer in backends(classifier, options).items():
            floor = least_query_seconds(classifier)
            explainer.explain(train[0])  # The first call loads the detector and folds the backbone.
            start = time.perf_counter()
            queries = np.mean([explainer.explain(path).queries for path in images.names])
            seconds = (time.perf_counter() - start) / count
            row = {"model": model, "backend": name, "images": count, "queries": queries, "seconds": seconds}
            row |= {"queries alone": queries * floor, "ratio": seconds / (queries * floor), "passes": seconds / floor}
            if model == "own":
                row["passes with explain_many"] = timed(explainer.explain_many, images) / count / floor
            yield row


def against_stargan(options):
    ours, images = xi.Translator.load(options.translator), splits(options.data)[1].sample(options.images)
    untrained = Spec("stargan", Architecture("stargan"), ours.classes, 128, 3, [0], {"width": 64})
    stargan = xi.Translator(untrained)  # Training would not change its speed.
    ours.distances(images[:2])
    fast, slow = (timed(model.distances, images) / len(images) for model in (ours, stargan))
    yield {"default": fast, "stargan": slow, "ratio": slow / fast}


def files(folder, count):
    """Class folders of small JPEG files, all different."""
    if not folder.exists():
        images, rng = xi.synthetic_lesions(900).images, np.random.default_rng(0)
        for label in images.classes:
            (folder / label).mkdir(parents=True)
        for index in range(count):
            pixels = images.source[index % 900] + rng.normal(0, 6, (64, 64, 1))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
                folder / images.labels[index % 900] / f"{index}.jpg"
            )
    return folder


def many_files(options):
    """With the cheapest models, so that what is left is the cost of the set's size."""
    (cheap := options.out / "cheap.py").write_text(CHEAP_MODEL)
    tiny = options.out / "tiny"
    xi.Translator.fit(xi.synthetic_lesions(90, 32).images, tiny, steps=20, preset="tiny", progress=False)
    jobs = {
        "fit": ["fit", "translator", "--minutes", 1],
        "distances": ["distances", "--translator", tiny],
        "audit": ["audit"],
        "benchmark": ["benchmark", "--classifier", f"{cheap}:model", "--method", "centre", "--metrics", "blur"],
    }
    for count in options.files:
        data = files(options.out / f"files-{count}", count)
        for name in options.jobs:
            cost = command(*jobs[name], data, out=options.out / "result", watch="run.json" if name == "fit" else None)
            yield {"job": name, "files": count, **cost}


def main():
    parts = {part.__name__: part for part in (start_up, overhead, against_stargan, many_files)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train/ and test/")
    for name in ("classifier", "translator", "autoencoder", "out"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--images", type=int, default=100, help="for the overhead, and against stargan")
    parser.add_argument("--files", nargs="+", type=int, default=[10_000, 100_000])
    parser.add_argument("--jobs", nargs="+", default=["fit", "distances", "audit", "benchmark"], help="of many_files")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.parts:
        square = torch.rand(2000, 2000)
        rate = 16 / np.median([timed(torch.mm, square, square) for _ in range(7)])  # A shared machine's speed drifts.
        table = pd.DataFrame(parts[name](options)).round(3).to_string(index=False, na_rep="")
        print(f"\n{name}, at {rate:.0f} GFLOP/s\n{table}", flush=True)


if __name__ == "__main__":
    main()

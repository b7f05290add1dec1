"""Time the calls and commands that have no budget, on a small input and on one ten times as large."""

import argparse
import io
import shutil
import time
import warnings
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from common import splits, timed
from processes import command

import xplain_i2i as xi
from xplain_i2i.cli.commands import DEFAULT_METHODS

MANY_CLASSES = [f"class {number}" for number in range(30)]
LARGER = 10


class Job(NamedTuple):
    images: int
    """How many the small input has."""
    call: Callable
    command: tuple = ()
    prepare: Callable = lambda images: images
    """It makes the call's input from the images, and is not timed."""


def explaining_jobs(classifier, methods, options):
    model = "--classifier", options.classifier
    translating, coding = ("--translator", options.fitted), ("--autoencoder", options.fitted)
    saliency = xi.SaliencyExplainer(classifier)
    return {
        "predict_proba": Job(100, classifier.predict_proba),
        "explain, translation": Job(2, methods["translation"].explain_many, ("explain", *model, *translating)),
        "explain, ABELE": Job(1, methods["ABELE"].explain_many, ("explain", *model, *coding)),
        "explain, saliency": Job(5, saliency.explain_many, ("explain", *model, "--method", "saliency")),
        "benchmark": Job(
            1,
            lambda images: xi.benchmark(methods, images, options.out / "result", progress=False),
            ("benchmark", *model, *translating, *coding),
        ),
    }


def showing_jobs(explainer, out):
    def explanations(images):
        """A few are repeated, since making them all would take longer than what is timed."""
        return (explainer.explain_many(images[:4]) * len(images))[: len(images)]

    def save_and_load(results):
        for number, result in enumerate(results):
            result.save(out / str(number))
            xi.Explanation.load(out / str(number))

    def plot(results):
        for result in results:
            result.plot().savefig(io.BytesIO())

    return {
        "plot": Job(1, plot, prepare=explanations),
        "plot_grid, as a PDF": Job(
            2, lambda results: xi.plot_grid(results).savefig(io.BytesIO(), format="pdf"), prepare=explanations
        ),
        "save and load": Job(10, save_and_load, prepare=explanations),
        "write_report": Job(10, lambda results: xi.write_report(results, out), prepare=explanations),
        "overview, saved": Job(10, lambda results: xi.overview(results).save(out), prepare=explanations),
    }


def fitted_jobs(translator, autoencoder, options):
    def write_distances(images):
        xi.write_distances(translator, images, options.out / "result")

    return {
        "distances": Job(30, translator.distances),
        "write_distances": Job(30, write_distances, ("distances", "--translator", options.fitted)),
        "encode and decode": Job(
            30, lambda images: autoencoder.decode(autoencoder.encode(images), like=images.names[0])
        ),
    }


def auditing_jobs(classifier, options):
    def audit(images, model=None):
        return xi.audit(images, model, out=options.out / "result", progress=False)

    def with_many_classes(images):
        return xi.load_images(images.names, np.resize(MANY_CLASSES, len(images)))

    def two_audits(images):
        return [xi.audit(images, model, progress=False) for model in (of_colours(0), of_colours(1))]

    def of_colours(seed):
        weights = torch.randn(3, len(MANY_CLASSES), generator=torch.Generator().manual_seed(seed))
        return xi.Classifier(lambda images: 9 * images.mean((2, 3)) @ weights, MANY_CLASSES, size=64, output="logits")

    def add_artifacts(images):
        transform = xi.RandomArtifacts(["vignette", "ruler"])
        for image in images.stream(lambda image: image):
            transform(image)

    return {
        "audit": Job(100, audit, ("audit",)),
        "audit, with the model": Job(
            30, lambda images: audit(images, classifier), ("audit", "--classifier", options.classifier)
        ),
        "audit, 30 classes": Job(100, lambda images: audit(images, of_colours(0)), prepare=with_many_classes),
        "compare, 30 classes": Job(
            60,
            lambda audits: audits[0].compare(audits[1]),
            prepare=lambda images: two_audits(with_many_classes(images)),
        ),
        "RandomArtifacts": Job(30, add_artifacts),
    }


@contextmanager
def timing_calls(module):
    """Yield a list that gains the seconds of each forward pass."""
    seconds, starts = [], []
    with (
        module.register_forward_pre_hook(lambda *_: starts.append(time.perf_counter())),
        module.register_forward_hook(lambda *_: seconds.append(time.perf_counter() - starts.pop())),
    ):
        yield seconds


def measure(job, images, classifier, options):
    """The API's seconds leave out start-up and loading. The command's include them, and writing its report."""
    out, given = options.out / "result", job.prepare(images)
    shutil.rmtree(out, ignore_errors=True)
    with timing_calls(classifier.model) as passes:
        row = {"images": len(images), "API seconds": timed(job.call, given), "in the classifier": sum(passes)}
    if not job.command or options.only_api:
        return row
    table = options.out / "images.csv"
    pd.DataFrame({"image": [Path(name).resolve() for name in images.names], "label": images.labels}).to_csv(table)
    cost = command(*job.command, table, "--root", options.data, out=out)
    return row | {"command seconds": cost["seconds"], "peak GB": cost["peak GB"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train/ and test/")
    parser.add_argument("--classifier", type=Path, required=True)
    parser.add_argument("--fitted", type=Path, required=True, help="a finished run of both backends")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--jobs", nargs="+", help="by default, all")
    parser.add_argument("--only-api", action="store_true")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", xi.XplainWarning)

    train, test = splits(options.data)
    classifier = xi.Classifier.load(options.classifier)
    translator, autoencoder = xi.Translator.load(options.fitted), xi.Autoencoder.load(options.fitted)
    methods = {name: xi.CaptumExplainer(classifier, name) for name in DEFAULT_METHODS}
    methods["translation"] = xi.TranslationExplainer(classifier, translator)
    methods["ABELE"] = xi.AbeleExplainer(classifier, autoencoder)
    for explainer in methods.values():
        explainer.explain(train[0])  # The first call imports libraries and loads the detector.

    jobs = explaining_jobs(classifier, methods, options) | showing_jobs(methods["translation"], options.out / "result")
    jobs |= fitted_jobs(translator, autoencoder, options) | auditing_jobs(classifier, options)
    for name in options.jobs or jobs:
        for count in jobs[name].images, LARGER * jobs[name].images:
            row = measure(jobs[name], test.sample(count, seed=2), classifier, options)
            print(f"{name}: " + ", ".join(f"{key} {round(value, 1)}" for key, value in row.items()), flush=True)


if __name__ == "__main__":
    main()

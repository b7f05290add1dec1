"""Train a black box, then explain, audit and repair it."""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from xplain_i2i.abele.explainer import AbeleExplainer
from xplain_i2i.auditing.report import Audit
from xplain_i2i.auditing.run import audit
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.splits import interleave_classes
from xplain_i2i.demo import story
from xplain_i2i.demo.material import Material
from xplain_i2i.display import figure, html
from xplain_i2i.errors import XplainError, check_choice
from xplain_i2i.fitting.both import Models, fit
from xplain_i2i.nets.pretrained import MOBILENET, open_timm
from xplain_i2i.repairing.run import repair
from xplain_i2i.report import KIND
from xplain_i2i.results import Explanation
from xplain_i2i.storage import JobFolder, PathLike
from xplain_i2i.training.budget import Budget
from xplain_i2i.training.pool import usual_size
from xplain_i2i.translation.explainer import TranslationExplainer

TITLE = "xplain_i2i demo"
OFFLINE_NOTE = (
    "The pretrained weights could not be downloaded, so this run uses the tiny networks, whose pictures are much "
    "coarser. Once you are connected, run the demo again in a new folder."
)

# These were chosen by eye, for a tour of a few minutes.
BLACK_BOX_ARCH = "resnet18.tv_in1k"
BLACK_BOX_SIZES = (32, 64, 96, 128)
BLACK_BOX_STEPS_PER_CLASS, MAX_BLACK_BOX_STEPS = 25, 250
REPAIR_STEPS = 120
EXPLAINED = 16
MAX_MISTAKES = 10


def run_demo(out: PathLike, material: Material, minutes: float | None = None, preset: str | None = None) -> Path:
    """Write the tour's page, and return its path. Repeating the call reuses the fits."""
    minutes = Budget.of(minutes, None, material.minutes).total / 60
    if preset is not None:
        check_choice("preset", preset, ("fast", "tiny"))

    with JobFolder(out, KIND) as job:
        if job.record.get("title", TITLE) != TITLE:
            raise XplainError(f"{job.path} holds a report that is not the demo's. Use a new or empty folder.")
        if preset is None and "is_offline" not in job.record:
            job.update(is_offline=not _has_pretrained_weights())
        job.update(title=TITLE)
        notes = [OFFLINE_NOTE] if preset is None and job.record["is_offline"] else []
        for note in notes:
            _announce(note)

        # The fits refuse other data than they began with, so the page of another tour is never replaced.
        tour = _take_tour(material, job.path, minutes, preset or ("tiny" if notes else "fast"))
        only_the_top = replace(tour.explanations[0].sheet(), sections=[])
        job.write_file("why.png", figure.png(figure.draw(only_the_top)))
        job.write_file("index.html", html.page(TITLE, story.sheets(tour, notes)))
    return job.path / "index.html"


def _take_tour(material: Material, folder: Path, minutes: float, preset: str) -> story.Tour:
    _announce("Training a model to explain.")
    classifier = _fit_black_box(material.train, folder / "classifier", preset)
    _announce("Fitting the explainers, which that model teaches.")
    models = fit(material.train, folder / "explainers", classifier, minutes, preset=preset)

    _announce("Explaining new images, and auditing the model.")
    shown = _mistakes_first(material.test, classifier)
    explanations = _explain(TranslationExplainer(classifier, models.translator), shown)
    abele_explanations = _explain(AbeleExplainer(classifier, models.autoencoder), shown[:1])
    before = audit(material.test, classifier)
    repaired = _repair(material, folder / "repaired", classifier, before, models, shown)
    return story.Tour(material, classifier, models, shown, explanations, abele_explanations, before, repaired)


def _repair(
    material: Material, out: Path, classifier: Classifier, before: Audit, models: Models, shown: ImageSet
) -> story.Repaired | None:
    """Repair only what the audit found, and only artifacts. A colour may be a real sign of the class."""
    artifacts = story.artifacts_used(before)
    if not artifacts:
        return None
    _announce("Repairing the model, and auditing it again.")
    repaired = repair(classifier, material.train, artifacts, out, steps=REPAIR_STEPS)
    explanations = _explain(TranslationExplainer(repaired, models.translator), shown[:1])
    return story.Repaired(artifacts, repaired, audit(material.test, repaired), explanations)


def _explain(explainer: TranslationExplainer | AbeleExplainer, images: ImageSet) -> list[Explanation]:
    return [result for result in explainer.explain_many(images) if isinstance(result, Explanation)]


def _has_pretrained_weights() -> bool:
    try:
        for name in (MOBILENET, BLACK_BOX_ARCH):
            open_timm(name, hint="")
    except XplainError:
        return False
    return True


def _fit_black_box(train: ImageSet, out: Path, preset: str) -> Classifier:
    size = usual_size(train, BLACK_BOX_SIZES)
    steps = min(BLACK_BOX_STEPS_PER_CLASS * len(train.classes), MAX_BLACK_BOX_STEPS)
    if preset == "tiny":
        return Classifier.fit(train, out=out, steps=MAX_BLACK_BOX_STEPS, preset="tiny", size=size)
    return Classifier.fit(train, BLACK_BOX_ARCH, out, steps=steps, size=size)


def _mistakes_first(test: ImageSet, classifier: Classifier) -> ImageSet:
    """Choose the model's surest mistakes, and then some images of each class that it gets right."""
    wrong = pd.Index(test.names).get_indexer_for(test.mistakes(classifier).names)
    in_turn = interleave_classes(pd.Index(test.classes).get_indexer(test.labels), np.random.default_rng(0))
    right = [position for position in in_turn if position not in wrong]
    # The class that it gets wrong most often comes first.
    labels = np.asarray(test.labels)
    mistakes_of_class = Counter(map(str, labels[wrong]))
    surest = sorted(wrong[:MAX_MISTAKES], key=lambda position: -mistakes_of_class[labels[position]])
    return test[[*surest, *right][:EXPLAINED]]


def _announce(words: str) -> None:
    print(words, file=sys.stderr)

"""Fit a black box and the explainers, and write one page."""

from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from xplain_i2i.abele.autoencoder import Autoencoder
from xplain_i2i.abele.explainer import AbeleExplainer
from xplain_i2i.auditing.run import audit
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import shrink
from xplain_i2i.data.splits import interleave_classes
from xplain_i2i.demo.material import Material
from xplain_i2i.display.sheet import Section, Sheet, Tile
from xplain_i2i.errors import XplainError, check_choice
from xplain_i2i.report import KIND, write_report
from xplain_i2i.storage import JobFolder, PathLike
from xplain_i2i.training.budget import Budget
from xplain_i2i.training.pool import usual_size
from xplain_i2i.translation.explainer import TranslationExplainer
from xplain_i2i.translation.translator import Translator

TITLE = "xplain_i2i demo"

# These were chosen by eye, for a tour of a few minutes and a page that can be read at one sitting.
BLACK_BOX_ARCH = "resnet18.tv_in1k"
BLACK_BOX_SIZES = (32, 64, 96, 128)
BLACK_BOX_STEPS = 150
TRANSLATOR_SHARE = 0.6  # Of the minutes. The autoencoder has the rest.
AUTOENCODER_SHARE = 0.4
EXPLAINED_BY_TRANSLATION = 6
EXPLAINED_BY_ABELE = 3
TRANSLATED_IN_AUDIT = 45
MAX_FINDINGS_SHOWN = 3
EXAMPLES_PER_CLASS = 2
MAX_EXAMPLE_SIDE = 256


def run_demo(out: PathLike, material: Material, minutes: float | None = None, preset: str | None = None) -> Path:
    """Write the tour's page, and return its path. Repeating the call reuses the fits."""
    minutes = Budget.of(minutes, None, material.minutes).total / 60
    preset = preset or material.preset
    check_choice("preset", preset, ("fast", "tiny"))
    train, test = material.train, material.test

    with JobFolder(out, KIND) as job:
        if job.record.get("title", TITLE) != TITLE:
            raise XplainError(f"{job.path} holds a report that is not the demo's. Use a new or empty folder.")
        job.update(title=TITLE)
        # The fits refuse other data than they began with, so the page of another tour is never replaced.
        classifier = _fit_black_box(train, job.path / "classifier", preset)
        translator = Translator.fit(train, job.path / "translator", TRANSLATOR_SHARE * minutes, preset=preset)
        autoencoder = Autoencoder.fit(train, job.path / "autoencoder", AUTOENCODER_SHARE * minutes, preset=preset)
        introduction = _introduction(material, classifier, translator, autoencoder)
        conclusion = _audit_sheet(test, classifier, translator)

    positions = pd.Index(test.classes).get_indexer(test.labels)
    shown = test[interleave_classes(positions, np.random.default_rng(0))]
    explanations = chain(
        TranslationExplainer(classifier, translator).explain_each(shown[:EXPLAINED_BY_TRANSLATION]),
        AbeleExplainer(classifier, autoencoder).explain_each(shown[:EXPLAINED_BY_ABELE]),
    )
    write_report(explanations, job.path, TITLE, [introduction], [conclusion], replace=True)  # It takes the lock itself.
    return job.path / "index.html"


def _fit_black_box(train: ImageSet, out: Path, preset: str) -> Classifier:
    size = usual_size(train, BLACK_BOX_SIZES)
    if preset == "tiny":
        return Classifier.fit(train, out=out, steps=BLACK_BOX_STEPS, preset="tiny", size=size)
    return Classifier.fit(train, BLACK_BOX_ARCH, out, steps=BLACK_BOX_STEPS, size=size)


def _introduction(
    material: Material, classifier: Classifier, translator: Translator, autoencoder: Autoencoder
) -> Sheet:
    test = material.test
    accuracy = np.mean(test.labelled_by(classifier).labels == test.labels)
    summary = [
        material.about,
        f"The black box is a small network that gets {accuracy:.0%} of {len(test)} new images right.",
        str(translator.quality),
        autoencoder.quality.verdict,
        "A few images are explained by translation, then by ABELE. An audit follows.",
    ]
    return Sheet(material.title, summary, sections=[_gallery(material)])


def _gallery(material: Material) -> Section:
    tiles = []
    for name in material.test.classes:
        rows = np.flatnonzero(material.test.labels == name)[-EXAMPLES_PER_CLASS:]
        images = [material.test.read(row, MAX_EXAMPLE_SIDE) for row in rows]
        pictures = [to_array(shrink(image, MAX_EXAMPLE_SIDE)) for image in images]
        tiles.append(Tile(name, pictures, caption=material.captions.get(name, "")))
    return Section("The classes", "Examples of each.", tiles)


def _audit_sheet(test: ImageSet, classifier: Classifier, translator: Translator) -> Sheet:
    """Return the audit's summary, with its first findings that have pictures."""
    whole = audit(test, classifier, translator, translated=TRANSLATED_IN_AUDIT).sheet()
    with_pictures = [section for section in whole.sections if section.tiles]
    return Sheet("Audit", whole.summary, whole.warnings, with_pictures[:MAX_FINDINGS_SHOWN])

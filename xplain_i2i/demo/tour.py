"""Fit a black box and the explainers, and write one page."""

from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from xplain_i2i import storage
from xplain_i2i.abele.autoencoder import Autoencoder
from xplain_i2i.abele.explainer import AbeleExplainer
from xplain_i2i.auditing.run import audit
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.pixels import shrink
from xplain_i2i.data.splits import interleave_classes
from xplain_i2i.demo.material import Material
from xplain_i2i.display.sheet import Section, Sheet, Tile
from xplain_i2i.errors import XplainError, check_choice
from xplain_i2i.report import KIND, write_report
from xplain_i2i.training.pool import usual_size
from xplain_i2i.training.presets import EDITOR_PRESETS
from xplain_i2i.training.run import Budget
from xplain_i2i.translation.explainer import TranslationExplainer
from xplain_i2i.translation.translator import Translator

_TITLE = "xplain_i2i demo"


def run_demo(out: storage.PathLike, given: Material, minutes: float | None = None, preset: str | None = None) -> Path:
    """Return the page's path. Repeating the call reuses the fits."""
    minutes, preset = Budget.of(minutes, None, given.minutes).total / 60, preset or given.preset
    check_choice("preset", preset, EDITOR_PRESETS)
    folder, train, test = _claim(out), given.train, given.test
    arch, recipe = (None, "tiny") if preset == "tiny" else ("resnet18.tv_in1k", None)
    size = usual_size(train, (32, 64, 96, 128))
    classifier = Classifier.fit(train, arch, folder / "classifier", steps=150, preset=recipe, size=size)
    translator = Translator.fit(train, folder / "translator", 0.6 * minutes, preset=preset)
    autoencoder = Autoencoder.fit(train, folder / "autoencoder", 0.4 * minutes, preset=preset)

    accuracy = np.mean(test.labelled_by(classifier).labels == test.labels)
    introduction = Sheet(
        given.title,
        [
            given.about,
            f"The black box is a small network that gets {accuracy:.0%} of {len(test)} new images right.",
            str(translator.quality),
            autoencoder.quality.verdict,
            "A few images are explained by translation, then by ABELE. An audit follows.",
        ],
        sections=[_gallery(given)],
    )
    shown = test[interleave_classes(pd.Index(test.classes).get_indexer(test.labels), np.random.default_rng(0))]
    explanations = chain(
        TranslationExplainer(classifier, translator).explain_each(shown[:6]),
        AbeleExplainer(classifier, autoencoder).explain_each(shown[:3]),
    )
    findings = audit(test, classifier, translator, translated=45).sheet()
    leading = [section for section in findings.sections if section.tiles][:3]
    conclusion = Sheet("Audit", findings.summary, findings.warnings, leading)
    write_report(explanations, folder, _TITLE, [introduction], [conclusion], replace=True)
    return folder / "index.html"


def _claim(out: storage.PathLike) -> Path:
    """Other data is refused by the fits, before the page is replaced."""
    folder = storage.check_folder(out, KIND)
    if not storage.holds(folder, KIND):
        storage.save(folder, KIND, {"title": _TITLE})
    with storage.opened(folder, KIND) as (content, _):
        if content.get("title", _TITLE) != _TITLE:
            raise XplainError(f"{folder} holds a report that is not the demo's. Use a new or empty folder.")
    return folder


def _gallery(given: Material) -> Section:
    tiles = []
    for name in given.test.classes:
        rows = np.flatnonzero(given.test.labels == name)[-2:]
        images = [to_array(shrink(given.test.read(row, 256), 256)) for row in rows]
        tiles.append(Tile(name, images, caption=given.captions.get(name, "")))
    return Section("The classes", "Examples of each.", tiles)

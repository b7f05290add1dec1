"""Generate lesions, fit a black box and the explainers, and write one page."""

from itertools import chain
from pathlib import Path

import numpy as np

from xplain_i2i import storage
from xplain_i2i.abele.autoencoder import Autoencoder
from xplain_i2i.abele.explainer import AbeleExplainer
from xplain_i2i.auditing.attributes import WORDS
from xplain_i2i.auditing.report import Audit
from xplain_i2i.auditing.run import audit
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.synthetic import FEATURES, synthetic_lesions
from xplain_i2i.display.sheet import Section, Sheet, Tile
from xplain_i2i.report import write_report
from xplain_i2i.training.run import Budget
from xplain_i2i.translation.explainer import TranslationExplainer
from xplain_i2i.translation.translator import Translator

_SIZE = 64


def run_demo(out: storage.PathLike, minutes: float) -> Path:
    """Return the page's path. Repeating the call reuses the fits."""
    Budget.of(minutes, None, minutes)
    folder = storage.claim(out, "report")
    storage.save(folder, "report", {})
    train, test = synthetic_lesions(1200, _SIZE, seed=0).images, synthetic_lesions(150, _SIZE, seed=1).images
    classifier = Classifier.fit(train, out=folder / "classifier", steps=150, preset="tiny")
    translator = Translator.fit(train, folder / "translator", 0.65 * minutes, preset="tiny")
    autoencoder = Autoencoder.fit(train, folder / "autoencoder", 0.35 * minutes, preset="tiny")

    accuracy = np.mean(test.labelled_by(classifier).labels == test.labels)
    introduction = Sheet(
        "Synthetic skin lesions",
        [
            "These images are generated, so what defines each class is known. One artifact is planted: dark corners, "
            "in 80% of melanomas and 10% of the rest. Watch for edits that add or remove them.",
            f"The black box is a small network that gets {accuracy:.0%} of {len(test)} new images right.",
            str(translator.quality),
            autoencoder.quality.verdict,
            "Six lesions are explained by translation, then three by ABELE. An audit follows.",
        ],
        sections=[_gallery(test)],
    )
    findings = audit(test, classifier, translator, translated=45)
    summary = [
        "The audit was not told what was planted. Below are its findings about vignetting.",
        *findings.sheet().summary,
    ]
    explanations = chain(
        TranslationExplainer(classifier, translator).explain_each(test[:6]),
        AbeleExplainer(classifier, autoencoder).explain_each(test[:3]),
    )
    write_report(
        explanations,
        folder,
        "xplain_i2i demo",
        [introduction],
        [Sheet("Audit", summary, sections=_about_vignettes(findings))],
    )
    return folder / "index.html"


def _about_vignettes(findings: Audit) -> list[Section]:
    return [section for section in findings.sheet().sections if WORDS["vignette"] in section.title]


def _gallery(images: ImageSet) -> Section:
    tiles = [
        Tile(name, list(images[np.flatnonzero(images.labels == name)[-2:]]), caption=FEATURES[name])
        for name in FEATURES
    ]
    return Section("The classes", "Two examples of each.", tiles)

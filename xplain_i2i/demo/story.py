"""Tell what a tour found, as one page. Every claim on it is read from the results."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xplain_i2i.auditing import page
from xplain_i2i.auditing.findings import leading_findings
from xplain_i2i.auditing.report import Audit
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import shrink
from xplain_i2i.demo.material import Material
from xplain_i2i.display.letters import printable
from xplain_i2i.display.sheet import Bar, Section, Sheet, Tile
from xplain_i2i.fitting.both import Models
from xplain_i2i.nets.detector import ARTIFACTS
from xplain_i2i.overviews.collecting import overview
from xplain_i2i.overviews.overview import Overview
from xplain_i2i.results import Explanation

# These were chosen by eye, for a page that can be read at one sitting.
SHOWN_MISTAKES, SHOWN_OTHERS = 2, 2
SHOWN_AFTER_REPAIR = 7
EXAMPLES_PER_CLASS, MIN_EXAMPLES = 1, 6
MAX_EXAMPLE_SIDE = 256


@dataclass(frozen=True)
class Repaired:
    artifacts: list[str]
    classifier: Classifier
    audit: Audit
    explanations: Sequence[Explanation]
    """Of the first image that was explained before the repair."""


@dataclass(frozen=True)
class Tour:
    material: Material
    classifier: Classifier
    models: Models
    shown: ImageSet
    """The images that were explained, with the mistakes first."""
    explanations: Sequence[Explanation]
    abele_explanations: Sequence[Explanation]
    audit: Audit
    repaired: Repaired | None
    """It is None if the audit found no artifact that the model uses."""


def sheets(tour: Tour, notes: list[str]) -> list[Sheet]:
    """Open with the whole story in a few lines, and then give each step its pictures."""
    patterns, repair_verdict = overview(tour.explanations), _repair_verdict(tour)
    story = [
        tour.material.about,
        f"1. The model. It gets {_accuracy(tour.classifier, tour.material.test):.0%} of {len(tour.material.test)} new "
        "images right.",
        f"2. The reasons. {_reasons_verdict(tour, patterns)}",
        f"3. The audit. {_audit_verdict(tour.audit)}",
        f"4. The repair. {repair_verdict}",
    ]
    return [
        Sheet(tour.material.title, story, [*notes, *tour.models.translator.quality.warnings([])]),
        _model_sheet(tour),
        *_reason_sheets(tour),
        patterns.sheet(),
        _audit_sheet(tour.audit),
        *_repair_sheets(tour, repair_verdict),
    ]


def artifacts_used(audit: Audit) -> list[str]:
    """Return the artifacts that the audit flags in the model."""
    flagged = set(audit.findings.query("flagged and question == 'model'")["attribute"])
    return [name for name in ARTIFACTS if name in flagged]


def _accuracy(classifier: Classifier, images: ImageSet) -> float:
    return float(np.mean(images.labelled_by(classifier).labels == images.labels))


def _reasons_verdict(tour: Tour, patterns: Overview) -> str:
    """So few explanations show a pattern only if it is strong. Otherwise, one of them says more than their mean."""
    if patterns.warnings:
        return patterns.warnings[0]
    return f"One image, for example: {tour.explanations[0].sentence}"


def _audit_verdict(audit: Audit) -> str:
    questions = leading_findings(audit.findings)["question"]
    of_model = [line for line, question in zip(page.sentences(audit), questions, strict=True) if question == "model"]
    return of_model[0] if of_model else "It finds nothing that the model uses as a shortcut."


def _repair_verdict(tour: Tour) -> str:
    if tour.repaired is None:
        return "The audit found no artifact that the model uses, so the model was left as it is."
    repaired, test = tour.repaired, tour.material.test
    words = {name: tour.audit.variables[name].words for name in repaired.artifacts}
    left = [words[name] for name in artifacts_used(repaired.audit) if name in words]
    outcome = f"still flags {' and '.join(left)}" if left else "no longer flags that"
    return (
        f"A copy was fine-tuned to ignore {' and '.join(words.values())}. It gets "
        f"{_accuracy(repaired.classifier, test):.0%} of the same images right, and a second audit {outcome}."
    )


def _model_sheet(tour: Tour) -> Sheet:
    train = tour.material.train
    examples_per_class = max(EXAMPLES_PER_CLASS, MIN_EXAMPLES // len(train.classes))
    tiles = []
    for name in train.classes:
        rows = np.flatnonzero(train.labels == name)[:examples_per_class]
        for image in train[rows].stream(lambda image: shrink(image, MAX_EXAMPLE_SIDE)):
            if not isinstance(image, Exception):
                tiles.append(Tile(name, [to_array(image)], caption=tour.material.captions.get(name, "")))
    checks = f"{tour.models.translator.quality}\n{tour.models.autoencoder.quality.verdict}"
    sections = [
        Section("Training images", "A few of each class.", tiles),
        Section("How the explainers' fit went", checks, is_folded=True),
    ]
    lines = ["A small network learned from these images. The explainers then learned from it, by queries alone."]
    return Sheet("1. The model", lines, sections=sections)


def _reason_sheets(tour: Tour) -> list[Sheet]:
    mistakes = [explanation for explanation in tour.explanations if explanation.is_mistake]
    others = [explanation for explanation in tour.explanations if not explanation.is_mistake]
    lines = [
        f"{len(tour.explanations)} new images were explained, of which the model gets {len(mistakes)} wrong. A few of "
        "them follow, and then an overview of all. Numbers such as +2.0 are log-odds, measured on the model."
    ]
    by_abele = ["The second backend gives a rule as well. Here it explains the first image again."]
    return [
        Sheet("2. The reasons", lines),
        *(explanation.sheet() for explanation in [*mistakes[:SHOWN_MISTAKES], *others[:SHOWN_OTHERS]]),
        Sheet("The same question, put to ABELE", by_abele),
        *(explanation.sheet() for explanation in tour.abele_explanations),
    ]


def _audit_sheet(audit: Audit) -> Sheet:
    """Show the pictures of what the model uses most, and fold the rest away."""
    whole, verdict = audit.sheet(), _audit_verdict(audit)
    with_pictures = [section for section in whole.sections if section.tiles]
    shown = [section for section in with_pictures if section.title.endswith(verdict)]
    folded = [section.folded() for section in with_pictures if not section.title.endswith(verdict)]
    everything = Section("Everything that the audit says", "\n".join([*whole.summary, *whole.warnings]), is_folded=True)
    return Sheet("3. The audit", page.answer_lines(audit), sections=[*shown, *folded, everything])


def _repair_sheets(tour: Tour, verdict: str) -> list[Sheet]:
    if tour.repaired is None:
        return []
    changes = tour.audit.compare(tour.repaired.audit).query("outcome != '' and subgroup == ''")
    table = changes[["attribute", "measure", "label", "before", "after", "low", "high", "outcome"]]
    caption = "A response is how far an edit moves the probability. Low and high bound the change, at 95%."
    sections = [_answers_section(tour, tour.repaired.classifier), Section("What clearly changed", caption, table=table)]
    again = ["The first image once more, now explained for the repaired model."]
    return [
        Sheet("4. The repair", [verdict], sections=sections),
        Sheet("After the repair", again),
        *(explanation.sheet() for explanation in tour.repaired.explanations),
    ]


def _answers_section(tour: Tour, repaired: Classifier) -> Section:
    images = tour.shown[:SHOWN_AFTER_REPAIR]
    answers = {"before": tour.classifier.predict_proba(images), "after": repaired.predict_proba(images)}
    tiles = []
    for row, label in enumerate(np.asarray(images.labels)):
        chances = {when: table[row, repaired.classes.index(label)] for when, table in answers.items()}
        bars = [Bar(when, chance, f"{chance:.0%}") for when, chance in chances.items()]
        picture = to_array(shrink(images.read(row, MAX_EXAMPLE_SIDE), MAX_EXAMPLE_SIDE))
        tiles.append(Tile(label, [picture], bars, printable(images.short_name(row))))
    return Section("The first images that were explained", "The bars give the probability of the true class.", tiles)

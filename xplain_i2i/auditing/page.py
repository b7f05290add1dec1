"""An audit in plain sentences, with a chart for each finding."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from xplain_i2i.auditing.attributes import SKIN_COLOURS, Attribute
from xplain_i2i.auditing.detector import ARTIFACTS
from xplain_i2i.auditing.examples import MOST_SHOWN, leading
from xplain_i2i.display.charts import chart, plain
from xplain_i2i.display.sheet import Section, Sheet

if TYPE_CHECKING:
    from xplain_i2i.auditing.report import Audit

_MOST_ROWS = 150
_FLAGGED, _PLAIN = "#c2451b", "#7b8794"
_UNITS = {
    "dataset": "difference from the other classes",
    "model": "change in the class's probability",
    "translation": "difference from the other translations",
}
_ADVICE = {
    "dataset": "If it is no real sign of the class, train with its column of weights.csv, or add images that break the "
    "link. Then audit the model.",
    "model": "If it is no real sign of the class, retrain with balancing weights or with it added at random, and check "
    "the error rates below.",
    "translation": "The translator takes it for part of the class, so do not read such changes as signs of disease.",
}
_ITA = "Skin colour is measured in the photograph, where the lamp and camera shape it. It is not a person's skin type."


def sentences(audit: "Audit") -> list[str]:
    return [_sentence(row, audit.attribute(row.attribute)) for row in leading(audit.findings).itertuples()]


def sheet(audit: "Audit") -> Sheet:
    found, said = leading(audit.findings), sentences(audit)
    summary = [f"{len(audit.measurements)} images, {len(audit.findings)} tests, {len(said) or 'no'} findings."]
    summary += [f"{rank}. {sentence}" for rank, sentence in enumerate(said, 1)] + _context(audit)
    by_finding = audit.findings.groupby(["attribute", "question"])
    sections = [
        Section(
            f"{rank}. {sentence}",
            f"What to do: {_ADVICE[row.question]}{_survival(audit, row)}{f' {_ITA}' * (row.attribute in SKIN_COLOURS)}",
            audit.examples.get((row.attribute, row.question), []),
            [_forest(by_finding.get_group((row.attribute, row.question)))],
        )
        for rank, (row, sentence) in enumerate(zip(found[:MOST_SHOWN].itertuples(), said, strict=False), 1)
    ]
    if len(audit.subgroups):
        rates = audit.subgroups.sort_values(["attribute", "label"], kind="stable")
        shown = rates[rates["attribute"].isin(found["attribute"])] if len(found) else rates
        caption = "With 95% intervals. subgroups.csv has every attribute."
        sections.append(Section("Error rates by subgroup", caption, table=shown[:_MOST_ROWS]))
    if len(crossing := audit.duplicates[audit.duplicates["across_labels"] | audit.duplicates["across_splits"]]):
        caption = "Keep one image of each set. duplicates.csv has every near copy."
        sections.append(Section("Near copies across labels or splits", caption, table=crossing[:_MOST_ROWS]))
    tests = audit.findings[
        ["attribute", "question", "label", "effect", "low", "high", "crude_effect", "q", "flagged", "note"]
    ]
    caption = f"Flagged effects are large enough to matter, with q under 0.05. findings.csv has all. {_ITA}"
    sections.append(Section("The tests", caption, table=tests[:_MOST_ROWS]))
    return Sheet(
        "Findings", summary, audit.notes + [error for error in audit.measurements["error"] if error][:20], sections
    )


def overview(audit: "Audit") -> Figure:
    """The strongest test of each attribute and question."""
    rows = audit.findings.dropna(subset="strength").drop_duplicates(["attribute", "question"])[::-1]
    figure, (panel,) = chart(width=6, height=1 + 0.22 * len(rows))
    names = [f"{plain(row.attribute)} ({row.question})" for row in rows.itertuples()]
    panel.barh(range(len(rows)), rows["strength"], color=np.where(rows["flagged"], _FLAGGED, _PLAIN).tolist())
    panel.set_yticks(range(len(rows)), names)
    panel.axvline(1, color="black", linewidth=0.8)
    panel.set_xlabel("multiple of the smallest effect that matters (red: flagged)")
    return figure


def _sentence(row: Any, attribute: Attribute) -> str:
    name, words, more = row.label, attribute.words, row.effect > 0
    low, high = sorted([abs(row.low), abs(row.high)])
    if attribute.binary or row.question == "model":
        amount = f"by {100 * abs(row.effect):.0f} points (95% interval {100 * low:.0f} to {100 * high:.0f})"
    else:
        amount = f"by {abs(row.effect):.3g} (95% interval {low:.3g} to {high:.3g})"
    if row.question == "model":
        action = "Adding" if attribute.binary else "Raising"
        return (
            f"The model uses {words}. {action} it {'raises' if more else 'lowers'} the probability of {name} {amount}, "
            f"where control edits move it by {100 * row.reference:.0f}."
        )
    how = ("more common" if more else "less common") if attribute.binary else "higher" if more else "lower"
    if row.question == "translation":
        return f"In translations to {name}, {words} is {how} than in those to other classes, {amount}."
    within = " within sites" * (row.effect != row.crude_effect)
    return f"In the data, {words} is {how} in {name} than in the rest, {amount}{within}."


def _context(audit: "Audit") -> list[str]:
    lines, (auroc, low, high) = [], audit.predictability
    if not np.isnan(auroc):
        lines.append(
            f"The measured attributes alone predict the label with an AUROC of {auroc:.2f} ({low:.2f} to {high:.2f})."
        )
    sets = audit.duplicates.drop_duplicates("set")
    lines.append(
        f"There are {len(sets)} sets of near copies, {sets['across_labels'].sum()} across labels and "
        f"{sets['across_splits'].sum()} across splits."
        if len(sets)
        else "No image is a near copy of another."
    )
    if unknown := audit.findings.loc[audit.findings["effect"].isna(), "attribute"].unique().tolist():
        lines.append(f"Some tests of {', '.join(unknown)} cannot be estimated.")
    return lines


def _survival(audit: "Audit", row: Any) -> str:
    if row.question != "translation" or row.attribute not in ARTIFACTS:
        return ""
    kept = audit.measurements[f"{row.attribute}_survives"].dropna()
    return f" It survives every translation in {kept.sum()} of the {len(kept)} translated images that have it."


def _forest(rows: pd.DataFrame) -> Figure:
    rows = rows.sort_values("effect")
    figure, (panel,) = chart(width=5.5, height=1 + 0.3 * len(rows))
    for place, row in enumerate(rows.itertuples()):
        colour = _FLAGGED if row.flagged else _PLAIN
        panel.plot([row.low, row.high], [place] * 2, color=colour)
        panel.plot(row.effect, place, "o", color=colour)
        if row.question == "model":
            panel.barh(place, 2 * row.reference, 0.6, -row.reference, color="#dde3ea")
        elif row.question == "dataset" and row.crude_effect != row.effect:
            panel.plot(row.crude_effect, place, "x", color=_PLAIN)
    question = rows["question"].iloc[0]
    key = {
        "model": " (band: control edits)",
        "dataset": " (×: ignoring sites)" * bool((rows["crude_effect"] != rows["effect"]).any()),
    }
    panel.axvline(0, color="black", linewidth=0.8)
    panel.set_yticks(range(len(rows)), [plain(label) for label in rows["label"]])
    panel.set(xlabel=_UNITS[question] + key.get(question, ""), ylim=(-0.7, len(rows) - 0.3))
    return figure

"""An audit's tables as a page of plain sentences."""

import numpy as np
import pandas as pd

from xplain_i2i.auditing import charts
from xplain_i2i.auditing.builtin import ITA, SKIN_CAVEAT
from xplain_i2i.auditing.dataset import FADES_WITHIN_SITES
from xplain_i2i.auditing.doses import largest_changes
from xplain_i2i.auditing.examples import MAX_ILLUSTRATED
from xplain_i2i.auditing.fairness import ALL_CLASSES, FROM_CLASS_MIX
from xplain_i2i.auditing.findings import MAX_FALSE_DISCOVERY_RATE, leading_findings
from xplain_i2i.auditing.requests import survival_column
from xplain_i2i.auditing.tables import AuditTables
from xplain_i2i.display.sheet import Section, Sheet

# These keep the page short. The CSV files have everything.
MAX_TABLE_ROWS = 150
MAX_ERRORS = 20

TEST_COLUMNS = ["attribute", "question", "label", "subgroup", "measure", "effect", "low", "high", "crude_effect"]
TEST_COLUMNS += ["q", "flagged", "note"]
ADVICE = {
    "dataset": "If it is no real sign of the class, train with balancing weights, or add images that break the "
    "link. Then audit the model.",
    "model": "If it is no real sign of the class, run xi.repair, or retrain with xi.RandomArtifacts. Then audit the "
    "new model, and compare the two audits.",
    "translation": "The translator takes it for part of the class, so do not read such changes as real signs of it.",
    "fairness": "Look at the errors in that group, and at how many training images it has. A gap can also come from "
    "harder cases, or from other labelling.",
}
TAUGHT_ADVICE = "The classifier that taught the translator may read it as a sign of the class. Audit that classifier."


def sentences(audit: AuditTables) -> list[str]:
    """Return a sentence for each finding, the strongest first."""
    findings = leading_findings(audit.findings)
    return [_sentence(audit, finding) for _, finding in findings.iterrows()]


def answer_lines(audit: AuditTables) -> list[str]:
    """Return the answers that every audit gives, and name the groups that were too small to judge."""
    lines = [
        f"{topic.capitalize()}: in the data, {answer['data']}; in the model, {answer['model']}."
        for topic, answer in audit.answers.iterrows()
    ]
    of_errors = audit.findings[(audit.findings["measure"] == "error rate") & audit.findings["effect"].isna()]
    small = [
        f"{_group_words(audit, test)} ({test['images']})"
        for _, test in of_errors.drop_duplicates(["attribute", "subgroup"]).iterrows()
        if audit.variables[test["attribute"]].family != "measured"
    ]
    return (
        [*lines, f"These groups, or the rest beside them, are too small to judge: {'; '.join(small)}."]
        if small
        else lines
    )


def sheet(audit: AuditTables) -> Sheet:
    findings = leading_findings(audit.findings)
    headings = [f"{rank}. {sentence}" for rank, sentence in enumerate(sentences(audit), start=1)]
    counts = f"{len(audit.measurements)} images, {len(audit.findings)} tests, {len(headings) or 'no'} findings."
    summary = [counts, *answer_lines(audit), *headings, *_context(audit)]
    errors = [error for error in audit.measurements["error"] if error]

    sections = []
    for row, heading in enumerate(headings[:MAX_ILLUSTRATED]):
        sections.append(_finding_section(audit, findings.iloc[row], heading))
    if len(audit.doses):
        sections += [_dose_section(audit, curves) for _, curves in audit.doses.groupby("attribute", sort=False)]
    if len(audit.subgroups):
        sections.append(_error_rate_section(audit.subgroups, findings))
    crossing = audit.duplicates[audit.duplicates["across_labels"] | audit.duplicates["across_splits"]]
    if len(crossing):
        caption = "Keep one image of each set. duplicates.csv has every near copy."
        sections.append(Section("Near copies across labels or splits", caption, table=crossing[:MAX_TABLE_ROWS]))
    caption = (
        f"Flagged effects are large enough to matter, with q under {MAX_FALSE_DISCOVERY_RATE}. "
        f"A saved audit has all the tests in findings.csv, and balancing weights in weights.csv."
    )
    if ITA.name in audit.variables:
        caption += f" {SKIN_CAVEAT}"
    sections.append(Section("The tests", caption, table=audit.findings[TEST_COLUMNS][:MAX_TABLE_ROWS], is_folded=True))
    return Sheet("Findings", summary, audit.notes + errors[:MAX_ERRORS], sections)


def _sentence(audit: AuditTables, finding: pd.Series) -> str:
    variable = audit.variables[finding["attribute"]]
    label, question, is_higher = finding["label"], finding["question"], finding["effect"] > 0
    if question == "fairness":
        return _fairness_sentence(audit, finding)
    amount = _amount(finding, in_points=variable.binary or question == "model")
    if question == "model":
        action = "Adding" if variable.binary else "Raising"
        result = "raises" if is_higher else "lowers"
        return (
            f"The model uses {variable.words}. {action} it {result} the probability of {label} {amount}, "
            f"where control edits move it by {100 * finding['reference']:.0f}.{_about_sites(audit, finding)}"
        )

    if variable.binary:
        comparison = "more common" if is_higher else "less common"
    else:
        comparison = "higher" if is_higher else "lower"
    if question == "translation":
        kind = "taught translations" if audit.translator_was_taught else "translations"
        return f"In {kind} to {label}, {variable.words} is {comparison} than in those to other classes, {amount}."
    where = "" if finding["effect"] == finding["crude_effect"] else " within sites"
    return f"In the data, {variable.words} is {comparison} in {label} than in the rest, {amount}{where}."


def _fairness_sentence(audit: AuditTables, finding: pd.Series) -> str:
    measure = "overconfidence" if finding["measure"] == "calibration" else finding["measure"]
    of_class = "" if finding["label"] == ALL_CLASSES and measure == "error rate" else f" for {finding['label']}"
    comparison = "higher" if finding["effect"] > 0 else "lower"
    others = "where it is low" if finding["subgroup"] == "high" else "in the other images"
    doubt = f" But {FROM_CLASS_MIX}." if finding["note"] == FROM_CLASS_MIX else ""
    return (
        f"In {_group_words(audit, finding)}, the model's {measure}{of_class} is {comparison} than {others}, "
        f"{_amount(finding, in_points=True)}.{doubt}"
    )


def _group_words(audit: AuditTables, test: pd.Series) -> str:
    variable = audit.variables[test["attribute"]]
    if variable.is_skin_type:
        return f"{'estimated ' if variable.attribute else ''}skin {test['subgroup']}"
    return f"images with {variable.words}" if variable.binary else f"images in which {variable.words} is high"


def _about_sites(audit: AuditTables, finding: pd.Series) -> str:
    is_explained = finding["attribute"] in _explained_by_sites(audit)
    return " In the data it goes with the site, from which the model may have learned it." if is_explained else ""


def _explained_by_sites(audit: AuditTables) -> list[str]:
    return audit.findings.loc[audit.findings["note"] == FADES_WITHIN_SITES, "attribute"].unique().tolist()


def _amount(finding: pd.Series, in_points: bool) -> str:
    size = abs(finding["effect"])
    low, high = sorted([abs(finding["low"]), abs(finding["high"])])
    if in_points:
        return f"by {100 * size:.0f} points (95% interval {100 * low:.0f} to {100 * high:.0f})"
    return f"by {size:.3g} (95% interval {low:.3g} to {high:.3g})"


def _context(audit: AuditTables) -> list[str]:
    lines = []
    auroc, low, high = audit.predictability
    if not np.isnan(auroc):
        lines.append(
            f"The measured attributes alone predict the label with an AUROC of {auroc:.2f} ({low:.2f} to {high:.2f})."
        )
    if explained := _explained_by_sites(audit):
        lines.append(
            f"These go with the label between sites, though not within them: {', '.join(explained)}. A model that is "
            "trained on all sites can still learn them."
        )
    if audit.translator_was_taught:
        lines.append(
            "A classifier taught the translator, so the translations show what that classifier reads. To see what sets "
            "the data's classes apart, fit one without classifier=."
        )
    elif len(audit.translations):
        lines.append("No classifier taught the translator, so the translations show what sets the classes apart.")
    lines.append(_about_copies(audit))
    if len(audit.splits) == 1:
        lines.append(f"Only the split {audit.splits[0]!r} was audited. Audit all splits together to find leaks.")
    unknown = audit.findings.query("effect.isna() and question != 'fairness'")["attribute"].unique()
    if len(unknown):
        lines.append(f"Some tests of {', '.join(unknown)} cannot be estimated.")
    return lines


def _about_copies(audit: AuditTables) -> str:
    """Count the copies across labels and across splits only where the audit saw several."""
    sets = audit.duplicates.drop_duplicates("set")
    if sets.empty:
        return "None of these images is a near copy of another."
    parts = [f"There are {len(sets)} sets of near copies"]
    if "label" in audit.measurements and audit.measurements["label"].nunique() > 1:
        parts.append(f"{sets['across_labels'].sum()} across labels")
    if len(audit.splits) > 1:
        parts.append(f"{sets['across_splits'].sum()} across splits")
    return ", ".join(parts) + "."


def _finding_section(audit: AuditTables, finding: pd.Series, heading: str) -> Section:
    name, question = finding["attribute"], finding["question"]
    attribute = audit.variables[name].attribute
    is_about_teacher = question == "translation" and audit.translator_was_taught
    lines = [f"What to do: {TAUGHT_ADVICE if is_about_teacher else ADVICE[question]}"]
    if question == "translation" and survival_column(name) in audit.measurements:
        survives = audit.measurements[survival_column(name)].dropna()
        lines.append(
            f"It survives every translation in {survives.sum()} of the {len(survives)} translated images that have it."
        )
    if attribute is not None and attribute.caveat:
        lines.append(attribute.caveat)
    tests = audit.findings[(audit.findings["attribute"] == name) & (audit.findings["question"] == question)]
    return Section(heading, " ".join(lines), audit.examples.get((name, question), []), [charts.effects(tests)])


def _dose_section(audit: AuditTables, curves: pd.DataFrame) -> Section:
    largest = largest_changes(curves).iloc[0]
    name = largest["attribute"]
    growing = "skin is darkened" if name == ITA.name else f"{audit.variables[name].words} is added"
    caption = (
        f"On {largest['images']} images, the largest change is {100 * largest['change']:+.0f} points in the "
        f"probability of {largest['label']}, at a dose of {largest['dose']:g}. Edited images only stand in for real "
        "ones, so read this beside the error rates."
    )
    return Section(
        f"The model's answer as {growing}", caption, audit.examples[name, "dose"], [charts.dose_curves(curves)]
    )


def _error_rate_section(subgroups: pd.DataFrame, findings: pd.DataFrame) -> Section:
    rates = subgroups.sort_values(["attribute", "label"], kind="stable")
    if len(findings):
        rates = rates[rates["attribute"].isin(findings["attribute"])]
    caption = "With 95% intervals. subgroups.csv has every attribute."
    return Section("Error rates by subgroup", caption, table=rates[:MAX_TABLE_ROWS], is_folded=True)

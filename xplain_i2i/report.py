"""Explain many images into a folder: one page, one table, and each explanation saved."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from xplain_i2i import shards, storage
from xplain_i2i.display import html
from xplain_i2i.display.sheet import Sheet
from xplain_i2i.errors import XplainError
from xplain_i2i.results import Explanation, Failure

MOST_ON_PAGE = 100
KIND = "report"


def write_report(
    results: Iterable[Explanation | Failure],
    out: storage.PathLike,
    title: str = "Explanations",
    introduction: Sequence[Sheet] = (),
    conclusion: Sequence[Sheet] = (),
    *,
    replace: bool = False,
) -> pd.DataFrame:
    """Save each result as it comes, then write `index.html` and `explanations.csv`. Return that table.

    The folder's own report may be repeated or continued. One with other explanations is refused unless `replace` is
    true, and then its saved explanations are still kept, except where one has the same number and name.
    """
    folder, earlier = shards.once(lambda: _claim(out, title, replace))
    sheets: list[Any] = []
    tables, failures = [], []
    for number, result in enumerate(results, 1):
        if saved_before := earlier.pop(number, None):
            shards.once(partial(_require_among, result, saved_before))
        if isinstance(result, Failure):
            failures.append(result.reason)
            tables.append(pd.DataFrame({"image": [result.name], "error": [result.reason]}))
            continue
        saved = f"{number:04d}-" + re.sub(r"[^\w-]+", "_", Path(result.name).stem)[:50]
        shards.once(partial(result.save, folder / saved))
        rows = result.to_frame().rename_axis("class").reset_index()
        rows.insert(0, "image", result.name)
        tables.append(rows.assign(prediction=result.prediction, queries=result.queries, saved=saved, error=""))
        if len(sheets) < MOST_ON_PAGE:
            sheets.append(html.rendered(result.sheet()))
    if earlier:
        raise _other_report(folder)
    if failures:
        sheets.insert(0, Sheet("Not explained", warnings=failures))
    if len(tables) - len(failures) > MOST_ON_PAGE:
        sheets.append(Sheet("More images", [f"This page shows the first {MOST_ON_PAGE}. explanations.csv lists all."]))
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["image", "error"])
    table["error"] = table.pop("error")
    shards.once(lambda: storage.write_table(folder / "explanations.csv", table))
    page = [*introduction, *sheets, *conclusion]
    shards.once(lambda: storage.write_file(folder / "index.html", html.page(title, page).encode()))
    return table


def _claim(out: storage.PathLike, title: str, replace: bool) -> tuple[Path, dict[int, list[Path]]]:
    """The folder, and by number the saved explanations that must not be lost."""
    folder, earlier = storage.check_folder(out, KIND), defaultdict(list)
    if replace or not storage.holds(folder, KIND):
        storage.save(folder, KIND, {"title": title})
    for path in () if replace else folder.glob("*/explanation.json"):
        if numbered := re.match(r"(\d{4,})-", path.parent.name):
            earlier[int(numbered[1])].append(path.parent)
    return folder, earlier


def _require_among(result: Explanation | Failure, saved: list[Path]) -> None:
    if isinstance(result, Failure) or not any(_same(result, Explanation.load(path)) for path in saved):
        raise _other_report(saved[0].parent)


def _same(first: Explanation, second: Explanation) -> bool:
    """Up to rounding."""

    def parts(one: Explanation) -> list[Any]:
        return [one.image, one.probabilities, one.saliency, *(edit.image for edit in one.edits() or [])]

    return (type(first), first.target, len(parts(first))) == (type(second), second.target, len(parts(second))) and all(
        a.shape == b.shape and np.allclose(a, b, rtol=0, atol=0.01 * np.abs(a).max())
        for a, b in zip(parts(first), parts(second), strict=True)
    )


def _other_report(folder: Path) -> XplainError:
    return XplainError(
        f"{folder} holds a report of other images, models or settings. Use a new folder, or replace it with "
        "replace=True or --replace."
    )

"""Explain many images into a folder: one page, one table, and each explanation saved."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from xplain_i2i import shards, storage
from xplain_i2i.display import html
from xplain_i2i.display.sheet import Sheet
from xplain_i2i.results import Explanation, Failure

MOST_ON_PAGE = 100
_KIND = "report"


def write_report(
    results: Iterable[Explanation | Failure],
    out: storage.PathLike,
    title: str = "Explanations",
    introduction: Sequence[Sheet] = (),
    conclusion: Sequence[Sheet] = (),
) -> pd.DataFrame:
    """Save each result as it comes, then write `index.html` and `explanations.csv`. Return that table.

    A report that the folder already holds is replaced, but the explanations that it saved are kept unless one has the
    same number and name.
    """
    folder = shards.once(lambda: storage.claim(out, _KIND))
    shards.once(lambda: storage.save(folder, _KIND, {"title": title}))
    sheets: list[Sheet] = []
    tables, failures = [], []
    for number, result in enumerate(results, 1):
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
            sheets.append(result.sheet())
    if failures:
        sheets.insert(0, Sheet("Not explained", warnings=failures))
    if len(tables) - len(failures) > MOST_ON_PAGE:
        sheets.append(Sheet("More images", [f"This page shows the first {MOST_ON_PAGE}. explanations.csv lists all."]))
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["image", "error"])
    table["error"] = table.pop("error")
    shards.once(lambda: storage.write_csv(folder / "explanations.csv", table))
    page = [*introduction, *sheets, *conclusion]
    shards.once(lambda: storage.write(folder / "index.html", html.page(title, page).encode()))
    return table

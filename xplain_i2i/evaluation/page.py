"""A benchmark as a page."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from xplain_i2i.display import maps
from xplain_i2i.display.charts import chart, colours, legend, plain
from xplain_i2i.display.sheet import Section, Sheet, Tile
from xplain_i2i.evaluation.catalogue import COLUMNS

if TYPE_CHECKING:
    from xplain_i2i.evaluation.result import Benchmark

_MARKS = {"best": " ★", "tie": " ≈"}


def sheet(result: "Benchmark") -> Sheet:
    summary, failed = result.summary(), result.rows[result.rows["error"] != ""]
    lines = [f"{len(result.methods)} methods on {result.rows.index.nunique()} images."]
    lines += [_verdict(summary[summary["metric"] == f"gain_{fill}"], fill) for fill in result.curves]
    warnings = [
        f"{method}, {len(rows)} of the images: {rows['error'].iloc[0]}"
        for method, rows in failed.groupby("method", sort=False)
    ]
    if summary.empty:
        return Sheet("Summary", lines, warnings)
    key = "Means with 95% intervals. ★ beats every other method on the same images, and ≈ marks a tie for first place."
    meanings = pd.DataFrame({"metric": result.metrics, "meaning": [COLUMNS[name].meaning for name in result.metrics]})
    sections = [
        Section("Scores", key, table=_scores(summary, result.methods)),
        Section("Cost against quality", "Higher and further left is better.", charts=[cost_chart(result)]),
    ]
    if result.curves:
        caption = "A good map makes the probability fall soon on deletion, and rise soon on insertion."
        sections.append(Section("Deletion and insertion", caption, charts=[_curves(result)]))
    if result.pictures:
        sections.append(Section("Side by side", "Red supports the prediction, and blue opposes it.", _tiles(result)))
    return Sheet("Summary", lines, warnings, [*sections, Section("The metrics", "", table=meanings)])


def cost_chart(result: "Benchmark") -> Figure:
    summary = result.summary().set_index(["metric", "method"])
    quality = next(iter(result.metrics), "")
    figure, panels = chart(2, width=4.2)
    for panel, cost in zip(panels, ("seconds", "queries"), strict=True):
        for name, colour in zip(result.methods, colours(result.methods), strict=True):
            if (quality, name) in summary.index:
                score, x = summary.loc[quality, name], max(summary.loc[(cost, name), "mean"], 1e-4)
                panel.plot(x, score["mean"], "o", color=colour, label=plain(name))
                panel.plot([x, x], [score["low"], score["high"]], color=colour)
        panel.set(xscale="log", xlabel=cost, ylabel=quality)
    legend(figure, panels[0])
    return figure


def _verdict(rows: pd.DataFrame, fill: str) -> str:
    first = rows.loc[rows["verdict"] != "worse", "method"].tolist()
    if len(first) > 1:
        return f"With the {fill} fill it is a tie between {', '.join(first)}: these images cannot tell them apart."
    return f"With the {fill} fill the most faithful map is that of {first[0]}."


def _scores(summary: pd.DataFrame, methods: list[str]) -> pd.DataFrame:
    def cell(row: pd.Series) -> str:
        digits = 0 if abs(row["mean"]) >= 20 or row["metric"] == "queries" else 3
        interval = f"\n{row['low']:.{digits}f}…{row['high']:.{digits}f}" if row["low"] < row["high"] else ""
        return f"{row['mean']:.{digits}f}{_MARKS.get(row['verdict'], '')}{interval}"

    cells = summary.assign(cell=summary.apply(cell, axis=1)).pivot(index="metric", columns="method", values="cell")
    cells = cells.reindex(index=summary["metric"].unique(), columns=methods).astype(object).fillna("–")
    cells.insert(0, "", [f"{name} {'↑' if COLUMNS[name].higher_is_better else '↓'}" for name in cells.index], True)
    return cells


def _curves(result: "Benchmark") -> Figure:
    figure, panels = chart(2, len(result.curves), 4.2, 3)
    tints = dict(zip(result.methods, colours(result.methods), strict=True))
    for row, (fill, curves) in enumerate(result.curves.items()):
        for column, kind in enumerate(("deletion", "insertion")):
            panel = panels[2 * row + column]
            for name, both in curves.items():
                panel.plot(np.linspace(0, 1, both.shape[1]), both[column], color=tints[name], label=plain(name))
            panel.set(title=f"{kind}, {fill} fill", xlabel="share of pixels", ylabel="probability", ylim=(0, 1))
    legend(figure, panels[0])
    return figure


def _tiles(result: "Benchmark") -> list[Tile]:
    inputs = [next(iter(row.values()))[..., :-1] for row in result.pictures.values()]
    tiles = [Tile("Input", inputs)]
    for name in result.methods:
        found = [row.get(name) for row in result.pictures.values()]
        drawn = [
            np.full_like(image, 0.5) if both is None else maps.overlay(both[..., :-1], both[..., -1])
            for image, both in zip(inputs, found, strict=True)
        ]
        tiles.append(Tile(name, drawn))
    return tiles

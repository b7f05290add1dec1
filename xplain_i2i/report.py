"""Explain many images into a folder: one page, one table, and each explanation saved."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from xplain_i2i import storage
from xplain_i2i.data.digests import digest_of
from xplain_i2i.display import html
from xplain_i2i.display.letters import printable
from xplain_i2i.display.sheet import Sheet
from xplain_i2i.errors import XplainError
from xplain_i2i.explainer import PendingExplanations
from xplain_i2i.overviews.collecting import Collector
from xplain_i2i.results import Explanation, Failure, codec
from xplain_i2i.results.explanation import origin_of, save_explanation
from xplain_i2i.runtime.processes import on_first_process

KIND = "report"
MAX_IMAGES_ON_PAGE = 100  # Chosen by eye, to keep the page small enough for a browser.
MAX_NAME_LETTERS = 50  # A letter takes up to 4 bytes, and most file systems allow a name 255.
MAX_ROUNDING = 0.01  # Chosen by eye. Two pixels or probabilities that differ by less count as equal.


def write_report(
    results: Iterable[Explanation | Failure],
    out: storage.PathLike,
    title: str = "Explanations",
    *,
    replace: bool = False,
) -> pd.DataFrame:
    """Save each result as it comes, then write `index.html` and `explanations.csv`. Return that table.

    Given what `explain_each` returns, a report that is repeated or continued explains only the images that it lacks.
    A folder with a report of other work is refused unless `replace` is true. Then everything is explained anew, and
    the earlier explanations are still kept, except where one has the same number and name.
    """
    with storage.JobFolder(out, KIND) as job:
        if replace or not job.record:
            job.update(title=title)
        shelf = _Shelf(job.path, replace)
        if isinstance(results, PendingExplanations) and not results.started:
            entries = shelf.finish(results)
        else:
            entries = shelf.add_all(results)

        tables, failures = [], []
        sheets: list[Markup] = []
        collector = Collector()
        for entry in entries:
            tables.append(_rows_of(entry))
            collector.add(entry.result)
            if isinstance(entry.result, Failure):
                failures.append(entry.result.reason)
            elif len(sheets) < MAX_IMAGES_ON_PAGE:
                sheets.append(html.rendered(entry.result.sheet()))

        if len(tables) - len(failures) > len(sheets):
            note = f"This page shows the first {MAX_IMAGES_ON_PAGE}. explanations.csv lists all."
            sheets.append(html.rendered(Sheet("More images", [note])))
        if failures:
            sheets.insert(0, html.rendered(Sheet("Not explained", warnings=failures)))
        if collector.images:
            overview = collector.overview()
            job.write_table("reasons.csv", overview.effects.drop(columns="number"))
            if collector.images > 1:
                sheets.insert(0, html.rendered(overview.sheet()))
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["image", "error"])
        table["error"] = table.pop("error")  # This makes it the last column.
        job.write_table("explanations.csv", table)
        job.write_file("index.html", html.page(title, sheets))
    return table


class _Entry(NamedTuple):
    result: Explanation | Failure
    folder: Path | None
    """Where it is saved. A failure is not."""


class _Shelf:
    """A report's saved explanations. Each lies in a folder whose name starts with its image's number, from 1."""

    def __init__(self, folder: Path, replacing: bool) -> None:
        self.folder = folder
        self.earlier = {} if replacing else on_first_process(self._list_saved)

    def finish(self, pending: PendingExplanations[Explanation]) -> Iterator[_Entry]:
        """Load what an earlier call finished of this same work, and explain and save the rest."""
        self._require_none_after(len(pending.images))
        origins = on_first_process(lambda: _origins(pending))
        finished = on_first_process(lambda: self._find_finished(origins))
        fresh = pending.only(position for position, folder in enumerate(finished) if folder is None)
        for position, folder in enumerate(finished):
            if folder is None:
                yield self._add(position + 1, next(fresh), origins[position])
            else:  # The image may have moved since.
                yield _Entry(replace(Explanation.load(folder), name=pending.images.names[position]), folder)

    def add_all(self, results: Iterable[Explanation | Failure]) -> Iterator[_Entry]:
        """Save results of unknown origin."""
        number = 0
        for number, result in enumerate(results, 1):
            yield self._add(number, result, origin=None)
        self._require_none_after(number)

    def _list_saved(self) -> dict[int, list[Path]]:
        by_number = defaultdict(list)
        for manifest in sorted(self.folder.glob("*/explanation.json")):
            numbered = re.match(r"(\d{4,})-", manifest.parent.name)
            if numbered:
                by_number[int(numbered[1])].append(manifest.parent)
        return dict(by_number)

    def _find_finished(self, origins: list[str]) -> list[Path | None]:
        """Return for each origin the folder that holds its explanation, if any. Refuse one that holds other work."""
        finished = []
        for number, origin in enumerate(origins, 1):
            folder_of_origin = {}
            for folder in self.earlier.get(number, []):
                with suppress(XplainError):  # The image of a damaged save is explained again.
                    folder_of_origin[origin_of(folder)] = folder
            if any(folder_of_origin) and _work_of(origin) not in map(_work_of, folder_of_origin):
                raise self._other_report()
            finished.append(folder_of_origin.get(origin))
        return finished

    def _add(self, number: int, result: Explanation | Failure, origin: str | None) -> _Entry:
        return _Entry(result, on_first_process(partial(self._save, number, result, origin)))

    def _save(self, number: int, result: Explanation | Failure, origin: str | None) -> Path | None:
        """Save a result whose origin cannot be matched with an earlier save's, and lose none of those."""
        earlier = {}
        for folder in self.earlier.get(number, []):
            with suppress(XplainError):
                earlier[folder] = Explanation.load(folder)
        if earlier and not any(_explains_same_decision(result, saved) for saved in earlier.values()):
            raise self._other_report()
        if isinstance(result, Failure):
            return None
        for folder, saved in earlier.items():
            if codec.digest(saved) == codec.digest(result):
                return save_explanation(result, folder, origin or origin_of(folder))

        stem = re.sub(r"[^\w-]+", "_", Path(result.name).stem)[:MAX_NAME_LETTERS]
        folder = self.folder / f"{number:04d}-{stem}"
        version = 1
        while folder in self.earlier.get(number, []):
            version += 1
            folder = self.folder / f"{number:04d}-{stem}-{version}"
        return save_explanation(result, folder, origin)

    def _require_none_after(self, last_number: int) -> None:
        if any(number > last_number for number in self.earlier):
            raise self._other_report()

    def _other_report(self) -> XplainError:
        return XplainError(
            f"{self.folder} holds a report of other images, models or settings. Use a new folder, or replace it with "
            "replace=True or --replace."
        )


def _origins(pending: PendingExplanations[Explanation]) -> list[str]:
    """Return for each image a digest of everything that its explanation depends on.

    A second digest follows for its label, its mask and the classes named for reasons. Where only that differs, the
    image is explained again, and the earlier explanation is kept.
    """
    explainer, images = pending.explainer, pending.images
    classifier = explainer.classifier
    request = asdict(pending.request)
    was_named = request.pop("toward_was_named")
    shared = [explainer.settings(), request, classifier.fingerprint(), classifier.weights_digest()]
    text = json.dumps(shared, sort_keys=True, default=repr)
    origins = []
    for position, label in enumerate(images.labels_among(classifier.classes)):
        work = hashlib.sha256(f"{text} {images.image_digest(position)}".encode()).hexdigest()
        mask = None if pending.masks is None else pending.masks.image_digest(position)
        origins.append(f"{work}-{digest_of([label, mask, was_named])}")
    return origins


def _work_of(origin: str | None) -> str:
    return (origin or "").partition("-")[0]


def _explains_same_decision(result: Explanation | Failure, saved: Explanation) -> bool:
    """Tell whether both are one kind of explanation of one answer, for one image and target."""
    if isinstance(result, Failure) or type(result) is not type(saved) or result.target != saved.target:
        return False
    if result.image.shape != saved.image.shape or not result.probabilities.index.equals(saved.probabilities.index):
        return False
    same_image = np.allclose(result.image, saved.image, rtol=0, atol=MAX_ROUNDING)
    return same_image and np.allclose(result.probabilities, saved.probabilities, rtol=0, atol=MAX_ROUNDING)


def _rows_of(entry: _Entry) -> pd.DataFrame:
    result, name = entry.result, printable(entry.result.name)
    if isinstance(result, Failure):
        return pd.DataFrame({"image": [name], "error": [printable(result.reason)]})
    rows = result.to_frame().rename_axis("class").reset_index()
    rows.insert(0, "image", name)
    saved = entry.folder.name if entry.folder else ""
    rows = rows.assign(prediction=result.prediction, queries=result.queries, saved=saved)
    return rows.assign(label=result.label or "", sentence=result.sentence, error="")

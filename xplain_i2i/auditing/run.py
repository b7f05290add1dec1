"""`audit`."""

import warnings
import zlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from tqdm.auto import tqdm

from xplain_i2i import shards
from xplain_i2i.auditing import dataset, duplicates, examples, model, translation
from xplain_i2i.auditing.attributes import WORDS, Attribute, built_in, of_column, users_own
from xplain_i2i.auditing.findings import Test, judged
from xplain_i2i.auditing.measure import measure_set, require_readable
from xplain_i2i.auditing.report import Audit
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import shrink
from xplain_i2i.data.sources import load_images
from xplain_i2i.errors import XplainError, XplainWarning, check_count, listing
from xplain_i2i.explainer import checked_classifier
from xplain_i2i.translation.translator import MEASURED_SIDE, Translator

_MOST_CLASSIFIED = 2000
_T = TypeVar("_T")


def audit(
    images: Any,
    classifier: Classifier | None = None,
    translator: Translator | None = None,
    *,
    site: Any = None,
    attributes: Any = (),
    skin: bool | None = None,
    translated: int = 200,
    seed: int = 0,
    progress: bool = True,
) -> Audit:
    """Ask of each attribute whether the data ties it to the label, a model uses it, and translation changes it.

    Args:
        site: a metadata column, or a value for each image, within which the data's associations are measured.
        attributes: more to test: metadata columns' names and functions of an image, in a list or named in a dict.
        skin: whether to test the attributes of skin images. By default, if most of the images look like skin.
        translated: the most images to translate.
    """
    data = load_images(images)
    columns, functions = users_own(attributes, data)
    sites = _sites(site, data)
    seed, translated = check_count("seed", seed, 0), check_count("translated", translated)
    if classifier is not None:
        checked_classifier(classifier)
    if translator is not None and not isinstance(translator, Translator):
        raise XplainError(f"Expected a Translator, not a {type(translator).__name__}. Use Translator.fit or .load.")
    progress = progress and shards.rank() == 0

    own = shards.own(len(data))
    table = pd.concat(shards.gather(lambda: measure_set(data[own], functions, progress).set_axis(own))).sort_index()
    require_readable(table)
    readable = (table["error"] == "").to_numpy()
    if not readable.all():
        warnings.warn(f"{(~readable).sum()} of the images are left out. {table['error'].max()}", XplainWarning, 2)
    skin = bool(table["skin"].median() > 0.5) if skin is None else skin
    table = table.assign(**columns)
    tested = built_in(table, skin) + [
        found for name in [*columns, *functions] for found in of_column(name, table[name])
    ]

    job = _Questions(data, tested, readable, seed, progress)
    if not skin:
        job.notes.append("These images are not taken for skin, so skin tone and dermoscopy's artifacts are not tested.")
    predictability = job.ask_dataset(sites)
    subgroups = pd.DataFrame() if classifier is None else job.ask_model(classifier)
    after = pd.DataFrame() if translator is None else job.ask_translation(translator, functions, translated)
    if translator is not None and skin:
        table = table.join(translation.survival(table, after))

    about = pd.DataFrame({"image": data.names} | ({} if data.labels is None else {"label": data.labels}))
    copies = duplicates.table(table.pop("hash"), job.with_splits(about))
    findings = judged(job.tests)
    return Audit(
        about.join(table).assign(error=lambda rows: rows.pop("error")),
        findings,
        predictability,
        copies,
        subgroups,
        about[["image"]].join(after, how="inner"),
        job.notes,
        tested,
        examples.for_findings(findings, tested, data, after, translator, classifier, job.chosen, seed),
        {
            "data": data.fingerprint(),
            "attributes": [attribute.name for attribute in tested],
            "site": None if sites is None else zlib.crc32(sites.tobytes()),
            "seed": seed,
            "classifier": classifier and classifier.fingerprint(),
            "translator": translator and translator.fingerprint(),
        },
    )


def _sites(site: Any, data: ImageSet) -> np.ndarray | None:
    if site is None:
        return None
    values = data.column(site, "site") if isinstance(site, str) else site
    if np.shape(values) != (len(data),):
        raise XplainError(f"site= must name a metadata column, or hold a value for each of the {len(data)} images.")
    return pd.factorize(np.asarray(values), use_na_sentinel=False)[0]


class _Questions:
    """Collects the tests, and notes on what could not be asked."""

    def __init__(
        self, data: ImageSet, attributes: list[Attribute], readable: np.ndarray, seed: int, progress: bool
    ) -> None:
        self.data, self.attributes, self.readable, self.seed, self.progress = data, attributes, readable, seed, progress
        self.groups = np.arange(len(data)) if data.groups is None else pd.factorize(data.groups)[0]
        self.tests: list[Test] = []
        self.notes: list[str] = []
        self.chosen = np.empty(0, int)

    def ask_dataset(self, sites: np.ndarray | None) -> pd.Series:
        labels = self.data.labels
        if labels is None or len(set(labels)) < 2:
            self.notes.append("The images do not have two labels or more, so no attribute is tested against the label.")
            return pd.Series(np.nan, ["auroc", "low", "high"])
        if self.data.groups is None:
            self.notes.append("Images are taken to be independent. If several show one lesion or patient, pass group=.")
        present = [name for name in self.data.classes if name in set(labels)]
        self.tests += dataset.associations(self.attributes, labels, present, self.groups, sites)
        if sites is not None:
            alone = dataset.predictability(of_column("site", pd.Series(sites).map("s{}".format)), labels, self.groups)
            if alone["low"] > 0.5:
                self.notes.append(
                    f"The site alone predicts the label with an AUROC of {alone['auroc']:.2f}, so whatever "
                    "gives the site away can be a shortcut too."
                )
        return dataset.predictability([a for a in self.attributes if a.name in WORDS], labels, self.groups)

    def ask_model(self, classifier: Classifier) -> pd.DataFrame:
        names = [attribute.name for attribute in self.attributes if attribute.name in WORDS]

        def respond(image: Tensor, index: int) -> model.Responses:
            def ask(images: list[Tensor]) -> np.ndarray:
                batch = torch.stack([classifier.prepare(edit) for edit in images])
                return classifier.query(batch, [f"an edit of {self.data.names[index]}"] * len(batch))

            return model.respond(ask, model.edited(image, names, np.random.default_rng([self.seed, index])))

        self.chosen = model.choose(self.attributes, self.readable, np.random.default_rng(self.seed))
        responses = self._each("editing", self.chosen, respond, examples.side_for(classifier))
        sample = self._sample(_MOST_CLASSIFIED)
        own = sample[shards.own(len(sample))]
        parts = shards.gather(lambda: pd.DataFrame(classifier.predict_proba(self.data[own]), own, classifier.classes))
        said = pd.concat(parts).sort_index()
        self.tests += model.reliance(self.attributes, self.chosen, responses, said, self.groups)
        if self.data.labels is None:
            return pd.DataFrame()
        if strange := sorted(set(self.data.labels) - set(classifier.classes)):
            self.notes.append(f"The classifier has no class {listing(strange)}, so its error rates are not measured.")
            return pd.DataFrame()
        return model.subgroup_errors(self.attributes, self.data.labels, said.idxmax(axis=1), self.groups)

    def ask_translation(self, translator: Translator, functions: Any, count: int) -> pd.DataFrame:
        def measure(image: Tensor, index: int) -> list[dict[str, Any]]:
            return translation.measure_translations(translator, image, self.data.names[index], functions)

        sample = self._sample(count)
        rows = [row for rows in self._each("translating", sample, measure, MEASURED_SIDE) for row in rows]
        after = pd.DataFrame(rows, sample.repeat(len(translator.classes)))
        self.tests += translation.changes(self.attributes, after, translator.classes, self.groups)
        if not translator.quality.learned:
            self.notes.append(translator.quality.verdict)
        return after

    def with_splits(self, about: pd.DataFrame) -> pd.DataFrame:
        if "split" not in [str(column).casefold() for column in self.data.metadata]:
            return about
        splits = self.data.column("split", "split")
        if leaking := int((splits.groupby(self.groups).nunique() > 1).sum()):
            self.notes.append(f"{leaking} of the groups have images in more than one split. Move each group into one.")
        return about.assign(split=splits)

    def _sample(self, count: int) -> np.ndarray:
        return np.sort(np.random.default_rng(self.seed).permutation(np.flatnonzero(self.readable))[:count])

    def _each(
        self, what: str, positions: Sequence[int] | np.ndarray, work: Callable[[Tensor, int], _T], side: int
    ) -> list[_T]:
        def own() -> dict[int, _T]:
            indices = [int(positions[turn]) for turn in shards.own(len(positions))]
            steps = tqdm(indices, what, leave=False, disable=not self.progress)
            return {index: work(shrink(self.data.read(index, side), side), index) for index in steps}

        done = {index: result for part in shards.gather(own) for index, result in part.items()}
        return [done[int(index)] for index in positions]

"""Find the smallest edit that makes the black box choose each class."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data.decode import to_array
from xplain_i2i.data.pixels import distance, with_channels
from xplain_i2i.edits.edit import Edit
from xplain_i2i.explainer import CLEAR_MARGIN, Case
from xplain_i2i.lockstep import batched
from xplain_i2i.results import Counterfactual, Sweep
from xplain_i2i.stats import margins
from xplain_i2i.translation.translator import Translator

_PASSES = 6
_HALVINGS = 4
_LEAST_STEP = 0.04

_Judged = tuple[Tensor, np.ndarray]


@dataclass
class _Path:
    """The editor's passes toward one class, each starting where the last ended, and the best image seen so far."""

    target: int
    start: Tensor
    rival: int
    edit: Edit = field(init=False)
    low: float = 0.0
    high: float | None = None
    """A strength of the current pass that flips. `low` is one that does not."""
    lead: float = -np.inf
    """The target's margin in `following`, the best image that the current pass has made at full strength."""
    following: _Judged = field(init=False)
    rank: tuple[bool, float] = (False, -np.inf)
    best: _Judged = field(init=False)
    passed: list[_Judged] = field(default_factory=list)
    """The plain translation, and the end of each earlier pass."""
    tried: list[tuple[Edit, _Judged]] = field(default_factory=list)

    def offer(self, image: Tensor, probabilities: np.ndarray, original: Tensor) -> bool:
        """Keep the nearest image that flips or, failing that, the one that comes closest to flipping."""
        margin = margins(probabilities)[self.target]
        flips = bool(margin > CLEAR_MARGIN)
        rank = (flips, -float(distance(image, original)) if flips else margin)
        if rank > self.rank:
            self.rank, self.best = rank, (image, probabilities)
        return flips

    def sweep(self, original: Tensor) -> Sweep:
        """The judged images along the path, by their distance, without those that hardly differ from another."""
        judged = [self.best, *self.passed, *(item for edit, item in self.tried if edit is self.edit)]
        far = distance(torch.stack([image for image, _ in judged]), original).tolist()
        kept = [0]
        for index in range(1, len(judged)):
            if all(abs(far[index] - far[other]) > _LEAST_STEP * max(far) for other in kept):
                kept.append(index)
        images, said = zip(*(judged[index] for index in sorted(kept, key=far.__getitem__)), strict=True)
        return Sweep([to_array(image) for image in images], np.stack(said))


def search(
    case: Case, translator: Translator, order: list[int], translations: Tensor, said: np.ndarray
) -> tuple[dict[str, Counterfactual], dict[str, Sweep]]:
    """`order` maps the classifier's classes to the translator's. `said` is its verdict on each translation."""
    paths = [_Path(target, case.image, case.prediction) for target in case.toward]
    for path in paths:
        path.passed.append((translations[path.target], said[path.target]))
        path.offer(*path.passed[0], case.image)

    for _ in range(_PASSES):
        if not (seeking := [path for path in paths if path.high is None][: case.query.left]):
            break
        _plan(seeking, translator, order)
        for strength in (0.5, 1.0):
            _try(case, [(path, path.edit, strength) for path in seeking if path.high is None])
        # Moving pixels smooths fine texture, which can undo what the paint gains, so each is also tried alone.
        _try(case, [(path, part, 1.0) for path in seeking if path.high is None for part in _halves(path.edit)])
        for path in seeking:
            if path.high is None and path.lead > -np.inf:
                path.passed.append(path.following)
                path.start, path.rival = path.following[0], int(path.following[1].argmax())
    for _ in range(_HALVINGS):
        _try(case, [(path, path.edit, (path.low + path.high) / 2) for path in paths if path.high is not None])
    named = {case.classes[path.target]: path for path in paths}
    found = {name: case.counterfactual(path.best[0], path.target, path.best[1]) for name, path in named.items()}
    return found, {name: path.sweep(case.image) for name, path in named.items()}


def _halves(edit: Edit) -> list[Edit]:
    return [edit.without_movement(), edit.without_paint()] if edit.moves else []


def _plan(paths: list[_Path], translator: Translator, order: list[int]) -> None:
    images = torch.stack([path.start for path in paths])
    targets, rivals = torch.tensor([[order[path.target], order[path.rival]] for path in paths]).to(images.device).T
    edits = batched(translator.edit, images, targets, rivals)
    for row, path in enumerate(paths):
        path.tried.clear()
        path.edit, path.low, path.lead = Edit(*(part[row] for part in edits)), 0.0, -np.inf


def _try(case: Case, trials: list[tuple[_Path, Edit, float]]) -> None:
    """Show the classifier an edit of each path's start at one strength, as far as the budget goes."""
    trials = trials[: case.query.left]
    for part in case.query.chunks(len(trials), case.image):
        paths, edits, strengths = zip(*trials[part], strict=True)
        stacked = Edit(*map(torch.stack, zip(*edits, strict=True)))
        images = stacked.apply(torch.stack([path.start for path in paths]), case.image.new_tensor(strengths))
        images = with_channels(images, len(case.image)).clamp(0, 1)
        for (path, edit, strength), image, said in zip(trials[part], images, case.query(images), strict=True):
            path.tried.append((edit, (image, said)))
            if path.offer(image, said, case.image):
                if edit is path.edit or path.high is None:
                    path.edit, path.low, path.high = edit, path.low if edit is path.edit else 0.0, strength
            elif strength < 1:
                path.low = strength
            elif (lead := margins(said)[path.target]) > path.lead:
                path.lead, path.following = lead, (image, said)

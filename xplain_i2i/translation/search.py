"""Find the smallest edit that makes the black box choose each class."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data.pixels import distance, with_channels
from xplain_i2i.explainer import CLEAR_MARGIN, Case, margins
from xplain_i2i.nets.editor import Edit
from xplain_i2i.results import Counterfactual
from xplain_i2i.translation.translator import Translator

_PASSES = 6
_HALVINGS = 4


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
    following: tuple[Tensor, int] = field(init=False)
    rank: tuple[bool, float] = (False, -np.inf)
    best: tuple[Tensor, np.ndarray] = field(init=False)

    def offer(self, image: Tensor, probabilities: np.ndarray, original: Tensor) -> bool:
        """Keep the nearest image that flips or, failing that, the one that comes closest to flipping."""
        margin = margins(probabilities)[self.target]
        flips = bool(margin > CLEAR_MARGIN)
        rank = (flips, -float(distance(image, original)) if flips else margin)
        if rank > self.rank:
            self.rank, self.best = rank, (image, probabilities)
        return flips


def search(
    case: Case, translator: Translator, order: list[int], translations: Tensor, said: np.ndarray
) -> dict[str, Counterfactual]:
    """`order` maps the classifier's classes to the translator's. `said` is its verdict on each translation."""
    paths = [_Path(target, case.image, case.prediction) for target in case.toward]
    for path in paths:
        path.offer(translations[path.target], said[path.target], case.image)

    for _ in range(_PASSES):
        if not (seeking := [path for path in paths if path.high is None][: case.query.left]):
            break
        _plan(seeking, translator, order)
        for strength in (0.5, 1.0):
            _try(case, [(path, path.edit, strength) for path in seeking if path.high is None])
        # Moving pixels smooths fine texture, which can undo what the paint gains, so each is also tried alone.
        _try(case, [(path, part, 1.0) for path in seeking if path.high is None for part in path.edit.parts()])
        for path in seeking:
            if path.high is None and path.lead > -np.inf:
                path.start, path.rival = path.following
    for _ in range(_HALVINGS):
        _try(case, [(path, path.edit, (path.low + path.high) / 2) for path in paths if path.high is not None])
    return {case.classes[path.target]: case.counterfactual(path.best[0], path.target, path.best[1]) for path in paths}


def _plan(paths: list[_Path], translator: Translator, order: list[int]) -> None:
    images = torch.stack([path.start for path in paths]).to(translator.device)
    targets, rivals = torch.tensor([[order[path.target], order[path.rival]] for path in paths]).to(images.device).T
    edits = translator.method.edit(images, targets, rivals)
    for row, path in enumerate(paths):
        path.edit, path.low, path.lead = Edit(*(part[row].cpu() for part in edits)), 0.0, -np.inf


def _try(case: Case, trials: list[tuple[_Path, Edit, float]]) -> None:
    """Show the classifier an edit of each path's start at one strength, as far as the budget goes."""
    trials = trials[: case.query.left]
    for part in case.query.chunks(len(trials), case.image):
        paths, edits, strengths = zip(*trials[part], strict=True)
        stacked = Edit(*map(torch.stack, zip(*edits, strict=True)))
        images = stacked.apply(torch.stack([path.start for path in paths]), torch.tensor(strengths))
        images = with_channels(images, len(case.image)).clamp(0, 1)
        for (path, edit, strength), image, said in zip(trials[part], images, case.query(images), strict=True):
            if path.offer(image, said, case.image):
                if edit is path.edit or path.high is None:
                    path.edit, path.low, path.high = edit, path.low if edit is path.edit else 0.0, strength
            elif strength < 1:
                path.low = strength
            elif (lead := margins(said)[path.target]) > path.lead:
                path.lead, path.following = lead, (image, int(said.argmax()))

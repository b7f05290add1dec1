"""Find the smallest edit that makes the black box choose each class."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data.decode import to_array
from xplain_i2i.data.pixels import distance, with_channels
from xplain_i2i.edits.edit import Edit
from xplain_i2i.explainer import CLEAR_MARGIN, Case, query_together
from xplain_i2i.results import Counterfactual, Sweep
from xplain_i2i.stats import margins
from xplain_i2i.translation.translator import Translator

# These were chosen by eye.
MAX_PASSES = 6
HALVINGS = 4
MIN_SLIDER_STEP = 0.04  # As a share of the farthest image's distance.


class Candidate(NamedTuple):
    image: Tensor
    probabilities: np.ndarray
    lead: float
    """The target's log-odds against its strongest rival."""
    distance: float

    @property
    def flips(self) -> bool:
        return self.lead > CLEAR_MARGIN


class Path:
    """The editor's passes toward one class, each of which starts where the last ended."""

    edit: Edit

    def __init__(self, case: Case, target: int, translation: Tensor, probabilities: np.ndarray) -> None:
        self.case, self.target = case, target
        self.start, self.rival = case.image, case.prediction
        self.too_weak = 0.0
        self.strong_enough: float | None = None
        self.best = self._candidate(translation, probabilities)
        self.milestones = [self.best]
        self.tried: list[tuple[Edit, Candidate]] = []
        self.next_start: Candidate | None = None

    def begin_pass(self, edit: Edit) -> None:
        self.edit, self.too_weak = edit, 0.0
        self.tried, self.next_start = [], None

    def end_pass(self) -> None:
        if self.strong_enough is None and self.next_start is not None:
            self.milestones.append(self.next_start)
            self.start = self.next_start.image
            self.rival = int(self.next_start.probabilities.argmax())

    def record(self, edit: Edit, strength: float, image: Tensor, probabilities: np.ndarray) -> None:
        candidate = self._candidate(image, probabilities)
        self.tried.append((edit, candidate))
        self.best = max(self.best, candidate, key=_rank)
        if candidate.flips:
            if edit is self.edit:
                self.strong_enough = strength
            elif self.strong_enough is None:
                self.edit, self.too_weak, self.strong_enough = edit, 0.0, strength
        elif strength < 1:
            self.too_weak = strength
        elif self.next_start is None or candidate.lead > self.next_start.lead:
            self.next_start = candidate

    def counterfactual(self) -> Counterfactual:
        return self.case.counterfactual(self.best.image, self.target, self.best.probabilities)

    def sweep(self) -> Sweep:
        """Return the judged images along the path, without those that hardly differ from another."""
        candidates = self.milestones + [candidate for edit, candidate in self.tried if edit is self.edit]
        min_step = MIN_SLIDER_STEP * max(candidate.distance for candidate in [self.best, *candidates])
        kept = [self.best]
        for candidate in candidates:
            if all(abs(candidate.distance - other.distance) > min_step for other in kept):
                kept.append(candidate)
        kept.sort(key=lambda candidate: candidate.distance)
        return Sweep([to_array(stop.image) for stop in kept], np.stack([stop.probabilities for stop in kept]))

    def _candidate(self, image: Tensor, probabilities: np.ndarray) -> Candidate:
        lead = float(margins(probabilities)[self.target])
        return Candidate(image, probabilities, lead, float(distance(image, self.case.image)))


class _Trial(NamedTuple):
    path: Path
    edit: Edit
    strength: float


def search(paths: list[Path], translator: Translator, order: list[int]) -> None:
    """Follow the paths of one or more cases. `order` maps the classifier's classes to the translator's."""
    for _ in range(MAX_PASSES):
        seeking = [path for path in _unflipped(paths) if path.case.query.left]
        if not seeking:
            break
        _plan(seeking, translator, order)
        for strength in (0.5, 1.0):
            _try([_Trial(path, path.edit, strength) for path in _unflipped(seeking)])
        # Moving pixels smooths fine texture, which can undo what the paint gains, so each is also tried alone.
        halves = []
        for path in _unflipped(seeking):
            if path.edit.moves:
                halves.append(_Trial(path, path.edit.without_movement(), 1.0))
                halves.append(_Trial(path, path.edit.without_paint(), 1.0))
        _try(halves)
        for path in seeking:
            path.end_pass()

    for _ in range(HALVINGS):
        midpoints = []
        for path in paths:
            if path.strong_enough is not None:
                midpoints.append(_Trial(path, path.edit, (path.too_weak + path.strong_enough) / 2))
        _try(midpoints)


def _rank(candidate: Candidate) -> tuple[bool, float]:
    """Prefer the nearest image that flips or, failing that, the one that comes closest to flipping."""
    return candidate.flips, -candidate.distance if candidate.flips else candidate.lead


def _unflipped(paths: list[Path]) -> list[Path]:
    return [path for path in paths if path.strong_enough is None]


def _plan(paths: list[Path], translator: Translator, order: list[int]) -> None:
    images = torch.stack([path.start for path in paths])
    targets = torch.tensor([order[path.target] for path in paths], device=images.device)
    rivals = torch.tensor([order[path.rival] for path in paths], device=images.device)
    edits = translator.edit(images, targets, rivals)
    for row, path in enumerate(paths):
        path.begin_pass(edits.row(row))


def _try(trials: list[_Trial]) -> None:
    """Show the classifier each trial's image, as far as its case's budget goes."""
    asked: Counter[Case] = Counter()
    affordable = []
    for trial in trials:
        asked[trial.path.case] += 1
        if asked[trial.path.case] <= trial.path.case.query.left:
            affordable.append(trial)
    if not affordable:
        return
    first_case = affordable[0].path.case
    for rows in first_case.query.chunks(len(affordable), first_case.image):
        chunk = affordable[rows]
        starts = torch.stack([trial.path.start for trial in chunk])
        strengths = starts.new_tensor([trial.strength for trial in chunk])
        images = Edit.joined([trial.edit for trial in chunk]).apply(starts, strengths)
        images = with_channels(images, starts.shape[1]).clamp(0, 1)
        answers = query_together([trial.path.case for trial in chunk], images.split(1))
        for trial, image, probabilities in zip(chunk, images, answers, strict=True):
            trial.path.record(trial.edit, trial.strength, image, probabilities[0])

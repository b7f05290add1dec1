"""Learn a saliency map from queries.

Each superpixel has an unknown score. A query shows the best of them, by one draw from the current belief, and blurs the
rest. Now and then it does the reverse. How much it shows follows the point at which the classifier's verdict turns,
since that is where an answer says most.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data.pixels import blur, resize, size_of
from xplain_i2i.edits.fills import blurred
from xplain_i2i.explainer import Case, query_together
from xplain_i2i.saliency.posterior import TINY, RegionPosterior
from xplain_i2i.saliency.regions import Regions

QUERIES = 128  # A map's usual budget. On marrow cells, six times as many gained only a tenth.

# These were tuned together, on bone marrow cells alone. Shares are of the image's area.
ROUNDS = 10
DELETION_CHANCE = 0.15  # How often a query hides the best regions instead of showing them.
MIN_DELETED_SHARE, MAX_DELETED_SHARE = 0.04, 0.25
FIRST_TURNING_SHARE = 0.45  # A guess at how much must be shown for the verdict to turn.
MIN_TURNING_SHARE, MAX_TURNING_SHARE = 0.2, 0.7
TURNING_SPREAD = 0.17  # A query shows up to this much more or less than the turning share.
TURNING_RATE = 0.04  # How far a round moves the turning share for each unit of its mean log-odds.
MAX_STEERING_LOG_ODDS = 3.0  # A surer answer moves it no further.
FINAL_NOISE_SCALE = 0.7
EXTRA_NOISE_SCALE = 1.5  # It is added in the first round, and halves in each later one.
MAP_BLUR = 0.03  # As a share of the side.

MIN_ANSWERS = 8  # Chosen by eye. With fewer, a map would be little but the starting guess.
MIN_ANSWER_RANGE = 1e-5  # In log-odds. Rounding in single precision can differ by nearly this much.


class SaliencyMap(NamedTuple):
    values: Tensor
    """Height × width, with a root mean square of 1 unless it is blank."""
    warnings: list[str]


def learn_maps(cases: Sequence[Case], max_queries: int | None = None) -> list[SaliencyMap]:
    """Return each case's map. It spends `max_queries`, which is `QUERIES` by default, or what the case has left."""
    limit = QUERIES if max_queries is None else max_queries
    searches = [_Search(case, min(limit, case.query.left)) for case in cases]
    for round_number in range(ROUNDS):
        images = [search.ask(round_number) for search in searches]
        for search, probabilities in zip(searches, query_together(cases, images), strict=True):
            search.learn(probabilities)
    return [search.result() for search in searches]


class _Search:
    """One case's search. Each round is a call to `ask` and then one to `learn`."""

    def __init__(self, case: Case, budget: int) -> None:
        self.case = case
        self.regions = Regions(case.image)
        self.posterior = RegionPosterior(self.regions)
        self.fill = blurred(case.image)
        self.round_sizes = [len(part) for part in np.array_split(range(budget), ROUNDS)]
        self.turning_share = FIRST_TURNING_SHARE

    def ask(self, round_number: int) -> Tensor:
        """Return this round's images. None of them was shown before."""
        self.round_size = self.round_sizes[round_number]
        rng = self.case.rng
        is_deletion = rng.random(self.round_size) < DELETION_CHANCE
        deleted_shares = rng.uniform(MIN_DELETED_SHARE, MAX_DELETED_SHARE, self.round_size)
        shown_shares = self.turning_share + rng.uniform(-TURNING_SPREAD, TURNING_SPREAD, self.round_size)
        noise_scale = FINAL_NOISE_SCALE + EXTRA_NOISE_SCALE / 2**round_number
        region_scores = self.posterior.draw(self.round_size, noise_scale, rng)
        best = self.regions.best(region_scores, np.where(is_deletion, deleted_shares, shown_shares))
        shown = np.where(is_deletion[:, None], ~best, best)

        distinct_rows = np.unique(shown, axis=0, return_index=True)[1]
        new_rows = [row for row in distinct_rows if not self.posterior.has_seen(shown[row])]
        self.shown, self.is_deletion = shown[new_rows], is_deletion[new_rows]
        if not new_rows:
            return self.fill[None][:0]
        masks = resize(self.regions.paint(self.shown), size_of(self.fill))
        return torch.lerp(self.fill, self.case.image, masks).clamp(0, 1)

    def learn(self, probabilities: np.ndarray) -> None:
        """Take in the classifier's answers for the images that `ask` returned."""
        if not len(probabilities):
            return
        answers = self.case.classifier.log_odds(probabilities, self.case.target)
        self.posterior.update(self.shown, self.is_deletion, answers)
        # Where the target still wins, less can be shown next time.
        steering = answers[~self.is_deletion].clip(-MAX_STEERING_LOG_ODDS, MAX_STEERING_LOG_ODDS)
        moved = self.turning_share - TURNING_RATE * steering.sum() / self.round_size
        self.turning_share = float(np.clip(moved, MIN_TURNING_SHARE, MAX_TURNING_SHARE))

    def result(self) -> SaliencyMap:
        answers = self.posterior.answers
        if len(answers) < MIN_ANSWERS:
            return self._blank("too few queries were left for it. Raise max_queries=")
        if np.ptp(answers) < MIN_ANSWER_RANGE:
            return self._blank("the classifier gave the same answer whichever parts of the image were blurred")
        coarse = self.regions.paint(self.posterior.final_scores()[None])[0]
        values = resize(blur(coarse, MAP_BLUR), size_of(self.case.image), "bicubic")[0]
        root_mean_square = values.square().mean().sqrt()
        return SaliencyMap(values / root_mean_square.clamp_min(TINY), [])

    def _blank(self, reason: str) -> SaliencyMap:
        return SaliencyMap(torch.zeros_like(self.case.image[0]), [f"The saliency map is blank: {reason}."])

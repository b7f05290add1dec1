"""Learn a saliency map from queries, starting from a backend's first guess."""

import numpy as np
import torch
from skimage.segmentation import slic
from torch import Tensor

from xplain_i2i.data.decode import to_array
from xplain_i2i.data.pixels import blur, resize, size_of
from xplain_i2i.edits.fills import FILL_BLUR
from xplain_i2i.explainer import Case
from xplain_i2i.stats import log_odds

QUERIES = 128
_ROUNDS = 10
_SIDE = 96
_REGIONS = 55
_DELETIONS = 0.15
_NOISE = 0.1


def refine(case: Case, first: Tensor) -> Tensor:
    """Return a height × width map of unit root mean square, using up to `QUERIES` of the queries that are left.

    Each superpixel has an unknown worth. A query shows the best of them by one draw from the current belief, and blurs
    the rest, or now and then the reverse. How many it shows follows the point at which the classifier's verdict turns,
    where an answer says most.
    """
    regions = _Regions(case.image)
    belief = _Belief(regions, first)
    fill, budget, turning = blur(case.image, FILL_BLUR), min(QUERIES, case.query.left), 0.45
    for turn, count in enumerate(len(part) for part in np.array_split(range(budget), _ROUNDS) if len(part)):
        deleting = case.rng.random(count) < _DELETIONS
        shares = np.where(deleting, case.rng.uniform(0.04, 0.25, count), turning + case.rng.uniform(-0.17, 0.17, count))
        shown = regions.best(belief.draw(count, 0.7 + 1.5 * 0.5**turn, case.rng), shares) ^ deleting[:, None]
        if not (
            fresh := [row for row in np.unique(shown, axis=0, return_index=True)[1] if not belief.knows(shown[row])]
        ):
            continue
        shown, deleting = shown[fresh], deleting[fresh]
        said = [
            case.query(torch.lerp(fill, case.image, resize(regions.maps(shown[part]), size_of(fill))).clamp(0, 1))
            for part in case.query.chunks(len(shown), fill)
        ]
        scores = log_odds(np.concatenate(said), case.target)
        belief.update(shown, scores, deleting)
        turning = float(np.clip(turning - 0.04 * scores.clip(-3, 3)[~deleting].sum() / count, 0.2, 0.7))
    found = resize(blur(regions.maps(belief.conclusion()[None])[0], 0.03), size_of(case.image), "bicubic")[0]
    return found / found.square().mean().sqrt().clamp_min(1e-12)


class _Regions:
    def __init__(self, image: Tensor) -> None:
        small = to_array(resize(image, _SIDE).expand(3, -1, -1))
        self.labels = np.unique(slic(small, _REGIONS, 20, sigma=1), return_inverse=True)[1].reshape(_SIDE, _SIDE)
        self._on_device = torch.from_numpy(self.labels).to(image.device)
        self.areas = np.bincount(self.labels.ravel()) / _SIDE**2
        self.places = np.stack([self.means(axis) for axis in np.meshgrid(*[np.linspace(-1, 1, _SIDE)] * 2)], 1)

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.labels.ravel(), values.ravel()) / (self.areas * _SIDE**2)

    def maps(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.float32)).to(self._on_device.device)[:, None, self._on_device]

    def best(self, worths: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """For each row of worths, the top regions that cover its share of the image."""
        order = np.argsort(-worths, 1)
        covered = np.cumsum(self.areas[order], 1) - self.areas[order] / 2
        return np.take_along_axis(covered, order.argsort(1), 1) < shares[:, None]


class _Belief:
    """A Gaussian process over the regions' worths, in which an answer is the sum of the worths that were shown.

    It starts from the backend's guess and a bump at the centre, each of which the answers can overrule.
    """

    def __init__(self, regions: _Regions, first: Tensor) -> None:
        self.areas = regions.areas
        guess = regions.means(blur(resize(first[None], _SIDE), 0.04)[0].cpu().numpy())
        hints = np.stack([np.exp(-2 * np.square(regions.places).sum(1)), guess], 1)
        hints /= hints.std(0) + 1e-9 + 0.05 * np.abs(hints).max(0)
        gaps = np.square(regions.places[:, None] - regions.places).sum(2)
        self.start = hints @ (1.0, 0.35)
        self.kernel = 0.4 * np.exp(-gaps / (2 * 0.18**2)) + 0.6 * np.eye(len(gaps)) + 0.3 * (hints @ hints.T + 1)
        self.mean, self.covariance = self.start, self.kernel
        self.shown, self.scores, self.deleting = np.empty((0, len(gaps))), np.empty(0), np.empty(0, bool)

    def draw(self, count: int, daring: float, rng: np.random.Generator) -> np.ndarray:
        root = np.linalg.cholesky(self.covariance + 1e-6 * np.eye(len(self.mean)))
        return self.mean + daring * rng.normal(size=(count, len(self.mean))) @ root.T

    def knows(self, shown: np.ndarray) -> bool:
        return bool((self.shown == shown).all(1).any())

    def update(self, shown: np.ndarray, scores: np.ndarray, deleting: np.ndarray) -> None:
        self.shown, self.scores = np.r_[self.shown, shown], np.r_[self.scores, scores]
        self.deleting = np.r_[self.deleting, deleting]
        self._condition(self.kernel)

    def conclusion(self) -> np.ndarray:
        """The worths, once regions that stand far out are freed from their neighbours, which sharpens a small cue."""
        if len(self.scores) < 2:
            return self.mean
        for _ in range(4):
            self._condition(self.kernel + np.diag(0.7 * (np.square(self.mean - self.start) - 1).clip(0)))
        return self.mean * (np.ptp(self.scores) > 1e-6)  # If no query moved the classifier, there is no evidence.

    def _condition(self, kernel: np.ndarray) -> None:
        design, covered = (self.shown - self.shown.mean(0)) * self.areas, self.shown @ self.areas
        design /= np.sqrt(((design @ kernel) * design).sum(1).mean() + np.square(design @ self.start).mean() + 1e-12)
        # Showing more of an image has its own effect, whichever parts are shown, and it need not be linear.
        unexplained = (
            0.3 * np.exp(-np.square(covered[:, None] - covered) / (2 * 0.25**2))
            + 0.3 * (self.deleting[:, None] == self.deleting)
            + _NOISE * np.eye(len(design))
        )
        gain = np.linalg.solve(design @ kernel @ design.T + unexplained, design @ kernel).T
        answers = (self.scores - self.scores.mean()) / (self.scores.std() + 1e-9)
        self.mean = self.start + gain @ (answers - design @ self.start)
        self.covariance = kernel - gain @ design @ kernel

"""What the answers so far say about each region: a Gaussian process over the regions' scores."""

import numpy as np

from xplain_i2i.saliency.regions import Regions

# These were tuned together with the search's other constants, on bone marrow cells alone. Lengths are in half-widths of
# the image. Variances are on the scale of the answers, which are standardised.
CENTRE_FALLOFF = 2.0  # The starting guess is exp(-CENTRE_FALLOFF × radius²).
CENTRE_DAMPING = 0.05  # This share of the guess's peak is added to its spread before it is scaled by that.
NEIGHBOUR_LENGTH = 0.18
NEIGHBOUR_VARIANCE = 0.4  # What a region shares with its neighbours.
OWN_VARIANCE = 0.6  # What it has alone.
GUESS_VARIANCE = 0.3  # How freely the answers may rescale or shift the starting guess.
COVERAGE_LENGTH = 0.25  # As a share of the image's area.
COVERAGE_VARIANCE = 0.3  # The effect of how much is shown, whichever regions those are.
DELETION_VARIANCE = 0.3  # The effect of hiding the best regions instead of showing them.
NOISE_VARIANCE = 0.1
SHARPENING_ROUNDS = 4
SHARPENING_VARIANCE = 0.7  # What a region gains for each unit of squared surprise above 1.

JITTER = 1e-6  # It keeps the covariance positive definite despite rounding.
TINY = 1e-9  # It guards divisions.


class RegionPosterior:
    """A belief about each region's score, in which an answer is the sum of the scores of the regions that were shown.

    It starts from a bump at the centre, which the answers can overrule.
    """

    def __init__(self, regions: Regions) -> None:
        self._areas = regions.areas
        bump = np.exp(-CENTRE_FALLOFF * np.square(regions.centres).sum(axis=1))
        self._guess = bump / (bump.std() + CENTRE_DAMPING * bump.max())

        squared_gaps = np.square(regions.centres[:, None] - regions.centres).sum(axis=2)
        self._prior_covariance = (
            NEIGHBOUR_VARIANCE * _bell(squared_gaps, NEIGHBOUR_LENGTH)
            + OWN_VARIANCE * np.eye(len(regions))
            + GUESS_VARIANCE * (np.outer(self._guess, self._guess) + 1)
        )
        self._mean = self._guess
        self._covariance = self._prior_covariance

        # Each query so far has a row in these.
        self._shown = np.empty((0, len(regions)))
        self._is_deletion = np.empty(0, bool)
        self.answers = np.empty(0)

    def draw(self, count: int, noise_scale: float, rng: np.random.Generator) -> np.ndarray:
        """Return plausible scores, with a row for each draw. A scale above 1 explores more than the belief warrants."""
        root = np.linalg.cholesky(self._covariance + JITTER * np.eye(len(self._mean)))
        noise = rng.normal(size=(count, len(self._mean)))
        return self._mean + noise_scale * noise @ root.T

    def has_seen(self, shown: np.ndarray) -> bool:
        return bool((self._shown == shown).all(axis=1).any())

    def update(self, shown: np.ndarray, is_deletion: np.ndarray, answers: np.ndarray) -> None:
        self._shown = np.concatenate([self._shown, shown])
        self._is_deletion = np.concatenate([self._is_deletion, is_deletion])
        self.answers = np.concatenate([self.answers, answers])
        self._condition(self._prior_covariance)

    def final_scores(self) -> np.ndarray:
        """Score regions with a very strong effect again, with less pull from the rest. This keeps a small cue sharp."""
        for _ in range(SHARPENING_ROUNDS):
            surprise = (np.square(self._mean - self._guess) - 1).clip(min=0)
            self._condition(self._prior_covariance + np.diag(SHARPENING_VARIANCE * surprise))
        return self._mean

    def _condition(self, prior_covariance: np.ndarray) -> None:
        """Set the mean and covariance to those of this prior, given every answer so far."""
        design = (self._shown - self._shown.mean(axis=0)) * self._areas
        # The design is scaled so that the prior expects answers with a variance of 1.
        variance_from_doubt = ((design @ prior_covariance) * design).sum(axis=1).mean()
        variance_from_guess = np.square(design @ self._guess).mean()
        design /= np.sqrt(variance_from_doubt + variance_from_guess) + TINY
        answers = (self.answers - self.answers.mean()) / (self.answers.std() + TINY)

        answer_covariance = design @ prior_covariance @ design.T + self._unexplained_covariance()
        gain = np.linalg.solve(answer_covariance, design @ prior_covariance).T
        self._mean = self._guess + gain @ (answers - design @ self._guess)
        self._covariance = prior_covariance - gain @ design @ prior_covariance

    def _unexplained_covariance(self) -> np.ndarray:
        """Return the covariance of that part of the answers which no region accounts for."""
        coverage = self._shown @ self._areas
        similar_coverage = _bell(np.square(coverage[:, None] - coverage), COVERAGE_LENGTH)
        same_kind = self._is_deletion[:, None] == self._is_deletion
        noise = np.eye(len(coverage))
        return COVERAGE_VARIANCE * similar_coverage + DELETION_VARIANCE * same_kind + NOISE_VARIANCE * noise


def _bell(squared_gaps: np.ndarray, length: float) -> np.ndarray:
    return np.exp(-squared_gaps / (2 * length**2))

"""Fill the space around an image with judged points, by genetic search on DEAP or by drawing from the prior."""

import random
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd
from deap import base, tools
from scipy.special import expit, softmax

from xplain_i2i.abele.space import Point, Space, query_codes
from xplain_i2i.abele.surrogate import MIN_PROBABILITY, smooth_estimates
from xplain_i2i.errors import XplainError, check_count
from xplain_i2i.explainer import may_be_rough
from xplain_i2i.stats import margins

# The default search's constants were chosen by eye. A "way" is a share of the distance to a real code.
AIMED_SHARE = 1 / 8  # Of the first points, this many head for the own class, and as many for the wanted ones.
MIN_AIMED_WAY = 0.8
MIN_PROBE_WAY = 0.2
PROPOSALS_PER_QUERY = 4
SPARE_LEAD = 0.3  # In log-odds. A proposal should pass the odds by this much, since the smooth fit errs.
REACH_COST = 1.0  # The log-odds that a proposal may give up to be nearer by one standard deviation of the codes.
RIGHT_SIDE_REWARD = 2.0  # It outweighs the boundary's term, which is at most 1.
BOUNDARY_WIDTH = 4.0  # In log-odds.
DISTANCE_PENALTY = 0.1
MIN_TURN, MAX_TURN = 0.3, 1.2  # A mutation's step toward a real code, relative to its distance from the image.
MIN_STRETCH, MAX_STRETCH = 0.75, 1.25  # How it then changes that distance.

AUTHORS_STEEPNESS = 10  # Of the sigmoid in the ABELE authors' fitness.
TINY = 1e-9  # It guards divisions.

_global_random_state = threading.Lock()


@dataclass(frozen=True)
class Neighbourhood:
    """How ABELE chooses the points that it shows to the classifier."""

    random_share: float = 0.0
    """The part of the queries that goes to draws from the prior."""
    generations: int = 3
    tournament: int = 3
    crossover: float = 0.3
    mutation: float = 1.0
    authors: bool = False
    """Use the ABELE authors' start, operators, fitness and validity threshold."""

    def __post_init__(self) -> None:
        check_count("generations", self.generations)
        check_count("tournament", self.tournament)
        if not all(0 <= share <= 1 for share in (self.random_share, self.crossover, self.mutation)):
            raise XplainError("random_share=, crossover= and mutation= must each be between 0 and 1.")


STRATEGIES = {
    "genetic": Neighbourhood(),
    "random": Neighbourhood(random_share=1.0),
    "hybrid": Neighbourhood(random_share=0.5),
    # With 5,500 queries this is 500 draws, and ten generations of 500.
    "authors": Neighbourhood(random_share=1 / 11, generations=10, crossover=0.5, mutation=0.2, authors=True),
}


def explore(spaces: Sequence[Space], settings: Neighbourhood, budget: int, odds: float) -> None:
    """Add judged points to each space, for at most `budget` queries in each. `odds` is the counter-exemplars' aim."""
    last_query = {space: space.case.query.spent + budget for space in spaces}

    def query_within_budget(codes: list[np.ndarray]) -> None:
        affordable = []
        for space, own_codes in zip(spaces, codes, strict=True):
            queries_left = last_query[space] - space.case.query.spent
            affordable.append(space.only_new(space.only_valid(own_codes))[:queries_left])
        query_codes(spaces, affordable, may_be_rough(space.case for space in spaces))

    prior_count = round(budget * settings.random_share)
    if prior_count:
        query_within_budget([space.prior_codes(prior_count) for space in spaces])
    genetic_budget = budget - prior_count
    if genetic_budget < 1:
        return

    first_count = 0 if settings.authors else (genetic_budget + 1) // 2
    if first_count:
        query_within_budget([_first_codes(space, first_count) for space in spaces])
    population_size = max(2, (genetic_budget - first_count) // (2 * settings.generations))
    evolutions = [_Evolution(space, settings, population_size, odds) for space in spaces]
    for _ in range(settings.generations):
        query_within_budget([evolution.next_generation() for evolution in evolutions])


def _first_codes(space: Space, count: int) -> np.ndarray:
    """Return probes toward any class, and some that go far toward the own class and the wanted ones."""
    aimed_count = int(count * AIMED_SHARE)
    anywhere = space.probes(count - 2 * aimed_count, min_way=MIN_PROBE_WAY)
    toward_own = space.probes(aimed_count, [space.case.prediction], MIN_AIMED_WAY)
    toward_wanted = space.probes(aimed_count, space.case.toward, MIN_AIMED_WAY)
    return np.concatenate([anywhere, toward_own, toward_wanted])


class _Fitness(base.Fitness):
    weights = (1.0,)


class _Individual(list[float]):
    """A code in the form that DEAP's operators take."""

    def __init__(self, code: np.ndarray, fitness: float = 0.0) -> None:
        super().__init__(code)
        self.fitness = _Fitness((fitness,))


class _Evolution:
    """Two populations around one image. One is bred to keep the image's class, and the other to change it."""

    def __init__(self, space: Space, settings: Neighbourhood, population_size: int, odds: float) -> None:
        self.space = space
        self.settings = settings
        self.population_size = population_size
        self.wanted_lead = float(np.log(odds))
        self.generator = random.Random(int(space.case.rng.integers(2**63)))
        self.keeping = self.changing = np.empty((0, len(space.code)))

    def next_generation(self) -> np.ndarray:
        """Return the children of both populations. They must be judged before the next call."""
        with _drawing_from(self.generator):
            self.keeping = self._children(self.keeping, keeps_class=True)
            self.changing = self._children(self.changing, keeps_class=False)
        return np.concatenate([self.keeping, self.changing])

    def _children(self, last_generation: np.ndarray, keeps_class: bool) -> np.ndarray:
        """To change the class, propose many codes, and keep those that a smooth fit to the answers expects most of."""
        parents = self._parents(last_generation, keeps_class)
        if keeps_class or self.settings.authors or not self.space.case.toward:
            return self._breed(parents, self.population_size)
        count = PROPOSALS_PER_QUERY * self.population_size
        probes = self.space.probes(2 * count, self.space.case.toward, MIN_PROBE_WAY)
        proposals = np.concatenate([self._breed(parents, count), probes])
        return proposals[self._best_for_each_class(proposals)]

    def _best_for_each_class(self, codes: np.ndarray) -> np.ndarray:
        """Let the wanted classes take turns to pick the nearest code that is expected to reach their odds."""
        leads = self._expected_margins(codes)[:, self.space.case.rng.permutation(self.space.case.toward)]
        shortfalls = (self.wanted_lead + SPARE_LEAD - leads).clip(min=0)
        costs = shortfalls + REACH_COST * self._from_image(codes)[:, None]
        return pd.unique(np.argsort(costs, axis=0, kind="stable").ravel())[: self.population_size]

    def _from_image(self, codes: np.ndarray) -> np.ndarray:
        return np.sqrt(np.square(codes - self.space.code).mean(axis=1))

    def _expected_margins(self, codes: np.ndarray) -> np.ndarray:
        space = self.space
        known_codes, answers = space.judged()
        logs = smooth_estimates(known_codes - space.code, np.log(answers.clip(MIN_PROBABILITY)), codes - space.code)
        return margins(softmax(logs, axis=1))

    def _parents(self, last_generation: np.ndarray, keeps_class: bool) -> list[_Individual]:
        """The authors replace each generation. Otherwise every point so far may be a parent."""
        points = self.space.points_at(last_generation) if self.settings.authors else self.space.points
        if not points:
            return [_Individual(self.space.code)]
        codes = np.stack([point.code for point in points])
        if self.settings.authors:
            fitness = np.array([self._authors_fitness(point, keeps_class) for point in points])
        else:
            fitness = self._boundary_fitness(codes, np.stack([point.margins for point in points]), keeps_class)
        return [_Individual(code, own) for code, own in zip(codes, fitness.tolist(), strict=True)]

    def _breed(self, parents: list[_Individual], count: int) -> np.ndarray:
        chosen = tools.selTournament(parents, count, self.settings.tournament)
        children = [list(parent) for parent in chosen]
        for first, second in zip(children[::2], children[1::2], strict=False):
            if random.random() < self.settings.crossover:
                self._cross(first, second)
        for child in children:
            if random.random() < self.settings.mutation:
                self._mutate(child)
        return np.array(children, np.float32)

    def _cross(self, first: list[float], second: list[float]) -> None:
        if self.settings.authors:
            tools.cxTwoPoint(first, second)
        else:
            tools.cxBlend(first, second, alpha=0.0)

    def _mutate(self, child: list[float]) -> None:
        """The authors redraw one latent. Otherwise the child turns toward a real code, at about the same distance."""
        if self.settings.authors:
            child[random.randrange(len(child))] = random.gauss(0, 1)
            return
        offset = np.array(child) - self.space.code
        to_real_code = self.space.real_codes(1)[0] - self.space.code
        reach = np.linalg.norm(offset) or np.linalg.norm(to_real_code)
        turned = offset + random.uniform(MIN_TURN, MAX_TURN) * reach * _unit(to_real_code)
        child[:] = self.space.code + random.uniform(MIN_STRETCH, MAX_STRETCH) * reach * _unit(turned)

    def _boundary_fitness(self, codes: np.ndarray, class_margins: np.ndarray, keeps_class: bool) -> np.ndarray:
        """Being on the wanted side counts most, then being near the boundary or the odds, then being near the image."""
        case = self.space.case
        on_right_side = np.isin(class_margins.argmax(axis=1), [case.prediction] if keeps_class else case.toward)
        wanted_margin = 0.0 if keeps_class else -self.wanted_lead
        off_target = np.tanh(np.abs(class_margins[:, case.prediction] - wanted_margin) / BOUNDARY_WIDTH)
        return RIGHT_SIDE_REWARD * on_right_side - off_target - DISTANCE_PENALTY * self._from_image(codes)

    def _authors_fitness(self, point: Point, keeps_class: bool) -> float:
        """Nearness to the image and being on the wanted side count equally. A copy earns nothing for nearness."""
        own_code = self.space.code
        total_variance = max(np.var(own_code) + np.var(point.code), TINY)
        gap = 0.5 * np.var(own_code - point.code) / total_variance
        nearness = _soft_step(1 - gap)
        agreement = _soft_step(float(point.label == self.space.case.prediction))
        if not keeps_class:
            return (nearness + 1 - agreement) / 2
        return (nearness + agreement) / 2 if gap > 0 else agreement / 2


def _soft_step(value: float) -> float:
    return float(expit(AUTHORS_STEEPNESS * (value - 0.5)))


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) + TINY)


@contextmanager
def _drawing_from(generator: random.Random) -> Iterator[None]:
    """DEAP draws from Python's global generator. Lend it this one's state, and then restore its own."""
    with _global_random_state:
        state = random.getstate()
        random.setstate(generator.getstate())
        try:
            yield
        finally:
            generator.setstate(random.getstate())
            random.setstate(state)

"""Fill the space around an image with judged points, by genetic search on DEAP or by drawing from the prior."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from deap import base, tools

from xplain_i2i.abele.space import Point, Space
from xplain_i2i.errors import XplainError, check_count

_RANDOM_STATE = threading.Lock()


@dataclass(frozen=True)
class Neighbourhood:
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


class _Fitness(base.Fitness):
    weights = (1.0,)


class _Individual(list[float]):
    def __init__(self, code: np.ndarray | list[float], fitness: float = 0.0) -> None:
        super().__init__(code)
        self.fitness = _Fitness((fitness,))


def explore(space: Space, settings: Neighbourhood, budget: int) -> None:
    """Spend at most `budget` queries."""
    query = space.case.query
    end = query.spent + budget
    if drawn := round(budget * settings.random_share):
        space.judge(space.prior(drawn), drawn)
    if (budget := budget - drawn) < 1:
        return
    if settings.authors:
        parents = [[_Individual(space.code)]] * 2
    else:
        first = _first_points(space, (budget + 1) // 2)
        space.judge(first, budget)
        budget -= len(first)
        parents = _populations(space, space.points, space.points, settings)
    size = max(2, budget // (2 * settings.generations))

    generator = random.Random(int(space.case.rng.integers(2**63)))
    for _ in range(settings.generations):
        with _drawing_from(generator):
            children = [_breed(space, population, size, settings) for population in parents]
        judged = space.judge(np.array(children).reshape(-1, len(space.code)), end - query.spent)
        # The authors replace each generation. Otherwise every point so far may be a parent.
        same, other = ([point for point in half if point] for half in (judged[:size], judged[size:]))
        if not settings.authors:
            same = other = space.points
        parents = _populations(space, same, other, settings)


def _first_points(space: Space, count: int) -> np.ndarray:
    """Mostly probes toward any class, and some that go far toward the own class and the wanted ones."""
    case, aimed = space.case, count // 8
    return np.concatenate(
        [
            space.probes(count - 2 * aimed, least=0.2),
            space.probes(aimed, [case.prediction], least=0.8),
            space.probes(aimed, case.toward, least=0.8),
        ]
    )


def _populations(
    space: Space, same: list[Point], other: list[Point], settings: Neighbourhood
) -> list[list[_Individual]]:
    fitness = _authors_fitness if settings.authors else _boundary_fitness
    return [
        [_Individual(point.code, fitness(space, point, wanted)) for point in points] or [_Individual(space.code)]
        for points, wanted in ((same, True), (other, False))
    ]


def _boundary_fitness(space: Space, point: Point, same: bool) -> float:
    """Being on the wanted side counts most, then being near the decision boundary, then being near the image."""
    case = space.case
    on_side = point.label == case.prediction if same else point.label in case.toward
    margin = abs(point.margins[case.prediction])
    return 2.0 * on_side - np.tanh(margin / 4) - 0.1 * float(np.sqrt(np.mean((point.code - space.code) ** 2)))


def _authors_fitness(space: Space, point: Point, same: bool) -> float:
    def sigmoid(value: float) -> float:
        return float(1 / (1 + np.exp(-10 * (value - 0.5))))

    gap = 0.5 * np.var(space.code - point.code) / max(np.var(space.code) + np.var(point.code), 1e-12)
    agreement = sigmoid(float(point.label == space.case.prediction))
    if same:
        return 0.5 * sigmoid(1 - gap) * float(gap > 0) + 0.5 * agreement
    return 0.5 * sigmoid(1 - gap) + 0.5 * (1 - agreement)


def _breed(space: Space, parents: list[_Individual], size: int, settings: Neighbourhood) -> list[list[float]]:
    children = [list(parent) for parent in tools.selTournament(parents, size, settings.tournament)]
    for first, second in zip(children[::2], children[1::2], strict=False):
        if random.random() < settings.crossover:
            tools.cxTwoPoint(first, second) if settings.authors else tools.cxBlend(first, second, alpha=0.0)
    for child in children:
        if random.random() >= settings.mutation:
            continue
        if settings.authors:
            child[random.randrange(len(child))] = random.gauss(0, 1)
        else:  # Turn toward another real code, at about the same distance from the image.
            offset, turn = np.array(child) - space.code, space.real(1)[0] - space.code
            reach = np.linalg.norm(offset) or np.linalg.norm(turn)
            offset = offset + random.uniform(0.3, 1.2) * reach * turn / (np.linalg.norm(turn) + 1e-9)
            child[:] = space.code + offset * random.uniform(0.75, 1.25) * reach / (np.linalg.norm(offset) + 1e-9)
    return children


@contextmanager
def _drawing_from(generator: random.Random) -> Iterator[None]:
    """DEAP draws from Python's global generator."""
    with _RANDOM_STATE:
        state = random.getstate()
        random.setstate(generator.getstate())
        try:
            yield
        finally:
            generator.setstate(random.getstate())
            random.setstate(state)

"""Let a search steer by rough answers, and ask again in full precision about whatever it will show."""

from collections.abc import Sequence
from itertools import compress

from xplain_i2i.counterfactuals.goal import Candidate, Goal, affordable
from xplain_i2i.explainer import Case, query_together

# Chosen by eye. On a smaller budget, asking twice about an image would take too much from the search.
MIN_QUERIES, MIN_QUERIES_PER_CLASS = 30, 12


def allow_rough_answers(cases: Sequence[Case], exemplars: int = 0) -> None:
    """Do so where the classifier has such answers, and hold back the queries that will confirm the results."""
    for case in cases:
        needed = MIN_QUERIES + MIN_QUERIES_PER_CLASS * len(case.toward) + 2 * exemplars
        if case.classifier.has_rough_answers and case.query.left >= needed:
            case.query.may_be_rough = True
            case.query.held = {case.prediction: exemplars} | dict.fromkeys(case.toward, 1)


def confirm_best(goals: Sequence[Goal]) -> None:
    """Ask again about each goal's best candidate, until the best is one with an exact answer or the queries run out."""
    while True:
        pending = [(goal, goal.best()) for goal in goals if goal.best().is_rough]
        for goal, _ in pending:
            goal.case.query.held.pop(goal.target, None)
        if not confirm(pending):
            return


def settle(goals: Sequence[Goal]) -> None:
    """End the searches. From here on, only a candidate with an exact answer can be the best."""
    confirm_best(goals)
    for goal in goals:
        goal.candidates = [candidate for candidate in goal.candidates if not candidate.is_rough]


def confirm(pending: Sequence[tuple[Goal, Candidate]], keep: int | None = None) -> int:
    """Give these candidates exact answers, as far as `affordable` allows. Return how many got one."""
    pending = list(compress(pending, affordable([goal for goal, _ in pending], keep=keep)))
    answers = query_together([goal.case for goal, _ in pending], [candidate.image[None] for _, candidate in pending])
    for (goal, candidate), probabilities in zip(pending, answers, strict=True):
        goal.correct(candidate, probabilities[0])
    return len(pending)

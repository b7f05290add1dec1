"""Score the parts of an edit on the black box, so that their effects add up to the whole edit's."""

from collections.abc import Iterable, Sequence

import numpy as np

from xplain_i2i.explainer import Case, query_together
from xplain_i2i.reasons.parts import Parts
from xplain_i2i.stats import log_odds

Subset = frozenset[str]


class Tally:
    """The classifier's log-odds of one class, for each subset of an edit's parts that it has been shown."""

    def __init__(self, case: Case, target: int, parts: Parts, whole_probabilities: np.ndarray) -> None:
        self.case, self.target, self.parts = case, target, parts
        self.whole = frozenset(parts.names)
        self.log_odds: dict[Subset, float] = {}
        self.note(self.whole, whole_probabilities)
        self.note(frozenset(), case.probabilities)

    def note(self, subset: Subset, probabilities: np.ndarray) -> None:
        # Even independent sigmoids are set against each other, since an edit can win by lowering a rival.
        self.log_odds[subset] = float(log_odds(probabilities[None], self.target)[0])

    def unknown(self, subsets: Iterable[Subset]) -> list[Subset]:
        return [subset for subset in dict.fromkeys(subsets) if subset not in self.log_odds]

    @property
    def total(self) -> float:
        return self.log_odds[self.whole] - self.log_odds[frozenset()]

    def each_alone(self) -> list[Subset]:
        return [frozenset([name]) for name in self.parts.names]

    def each_left_out(self) -> list[Subset]:
        return [self.whole - {name} for name in self.parts.names]

    def one_by_one(self) -> list[Subset]:
        return [frozenset(self.parts.names[:count]) for count in range(len(self.whole) + 1)]

    def losses(self) -> np.ndarray:
        """Return what the edit loses without each part."""
        return self.log_odds[self.whole] - self._values(self.each_left_out())

    def effects(self) -> dict[str, float] | None:
        """Return each part's share of the whole effect, or None if too few subsets have been shown.

        That is the mean of what it adds alone and what it adds last. What those leave unexplained goes to the parts
        for which the two differ most. With fewer answers, it is what each part adds in turn.
        """
        if not self.unknown([*self.each_alone(), *self.each_left_out()]):
            first, last = self._values(self.each_alone()) - self.log_odds[frozenset()], self.losses()
            effects = (first + last) / 2
            doubts = np.abs(first - last) + 1e-12
            effects += (self.total - effects.sum()) * doubts / max(doubts.sum(), 1e-12)
        elif not self.unknown(self.one_by_one()):
            effects = np.diff(self._values(self.one_by_one()))
        else:
            return None
        return dict(zip(self.parts.names, effects.tolist(), strict=True))

    def _values(self, subsets: list[Subset]) -> np.ndarray:
        return np.array([self.log_odds[subset] for subset in subsets])


def ask(wanted: dict[Tally, list[Subset]], rough: bool = False) -> None:
    """Show the classifier these subsets of each tally's parts, in shared batches."""
    pending = [(tally, subset) for tally, subsets in wanted.items() for subset in tally.unknown(subsets)]
    if not pending:
        return
    first_case = pending[0][0].case
    for rows in first_case.query.chunks(len(pending), first_case.image):
        chunk = pending[rows]
        images = [tally.parts.only(subset).draw()[None] for tally, subset in chunk]
        answers = query_together([tally.case for tally, _ in chunk], images, rough)
        for (tally, subset), answer in zip(chunk, answers, strict=True):
            tally.note(subset, answer[0])


def score(tallies: Sequence[Tally], keep: int) -> None:
    """Ask what each tally needs for its effects. Choose the cheaper way where a case could not `keep` that many."""
    wanted = {}
    for case in dict.fromkeys(tally.case for tally in tallies):
        own = [tally for tally in tallies if tally.case is case]
        thorough = {tally: tally.unknown([*tally.each_alone(), *tally.each_left_out()]) for tally in own}
        is_affordable = sum(map(len, thorough.values())) <= case.query.left - keep
        left = case.query.left
        for tally in own:
            in_turn = tally.unknown(tally.one_by_one())
            subsets = thorough[tally] if is_affordable else min(thorough[tally], in_turn, key=len)
            if len(subsets) <= left:
                wanted[tally] = subsets
                left -= len(subsets)

    ask(wanted)

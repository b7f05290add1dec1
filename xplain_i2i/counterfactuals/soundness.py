"""Ask a fitted model's inspector whether edits look like real images. This costs no queries."""

from collections.abc import Sequence

import torch
from torch import Tensor

from xplain_i2i.counterfactuals.goal import Candidate, Goal
from xplain_i2i.data.pixels import resize
from xplain_i2i.nets.inspector import Inspector


def are_sound(inspector: Inspector, edits: Sequence[Tensor], originals: Sequence[Tensor]) -> list[bool]:
    """Judge each edit against its own original, or all of them against one."""
    if not edits:
        return []
    small_edits, small_originals = (
        torch.stack([resize(image, inspector.size) for image in images]) for images in (edits, originals)
    )
    return inspector.is_sound(small_edits, small_originals).tolist()


def inspect_best(goals: Sequence[Goal], inspector: Inspector | None) -> None:
    """Inspect each goal's best candidate. Where that is unsound, inspect all that could take its place."""
    if inspector is None:
        return
    best_of = {goal: goal.best() for goal in goals}
    pending = {goal: best for goal, best in best_of.items() if best.flips and best.sound is None}
    _inspect(inspector, list(pending.values()), [goal.case.image for goal in pending])
    for goal, best in best_of.items():
        if best.sound is False:
            others = [other for other in goal.candidates if other.flips and other.sound is None]
            _inspect(inspector, others, [goal.case.image])


def _inspect(inspector: Inspector, candidates: list[Candidate], originals: list[Tensor]) -> None:
    verdicts = are_sound(inspector, [candidate.image for candidate in candidates], originals)
    for candidate, is_sound in zip(candidates, verdicts, strict=True):
        candidate.sound = is_sound

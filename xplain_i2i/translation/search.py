"""Find a small, robust edit that makes the black box choose each class.

The search first adds passes of the editor until the wanted odds are reached. It then drops the parts of that edit which
do little work, weakens the rest as far as the odds allow, and checks that the flip survives ordinary handling. A direct
edit of one part competes with the editor's.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import torch

from xplain_i2i.counterfactuals.confirming import allow_rough_answers, confirm
from xplain_i2i.counterfactuals.goal import Candidate, Goal
from xplain_i2i.counterfactuals.rays import Ray, Trial, narrow, try_strengths
from xplain_i2i.counterfactuals.robustness import CHECK_QUERIES, verify
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.pixels import batch_size, distance
from xplain_i2i.edits.edit import Edit
from xplain_i2i.edits.warping import Edited
from xplain_i2i.explainer import Case
from xplain_i2i.reasons.direct import ask_probes, direct_rays
from xplain_i2i.reasons.probes import Prober
from xplain_i2i.reasons.rays import PartsRay
from xplain_i2i.reasons.reasoner import reasoned_classes
from xplain_i2i.reasons.sparse import sparse_rays
from xplain_i2i.results import Sweep
from xplain_i2i.translation.route import Route
from xplain_i2i.translation.screening import JudgedPass, promising_variants
from xplain_i2i.translation.translator import Translator

# These were chosen by eye.
MAX_PASSES = 6
MAX_STRENGTH = 2.0  # The editor learns at strengths up to 1, and its pictures coarsen beyond that.
LAST_RESORT_STRENGTHS = (1.5, MAX_STRENGTH)
ROUGH_STEPS, FINE_STEPS = 2, 4  # The most queries that narrow the strength before parts are dropped, and after.
MIN_FINE_STEPS = 2  # Parts are tried only while this many queries remain for those steps.
MIN_SAVED_SHARE = 0.08  # A part that holds less of the distance is not worth a query.
CONFINING_STEPS = 3
FIRST_DROPPED_SHARE = 0.4  # Of the change, in the first of those steps. It halves after each step that fails.
PART_QUERIES = 12  # Until the editor's edits are narrowed, this many are kept for sparse and direct ones.
MAX_SLIDER_STOPS = 5
MIN_SLIDER_STEP = 0.08  # As a share of the farthest stop's distance.

# A part is idle if its share of the effect is under this times its share of the distance. On 16 dermoscopy training
# images, twice this ratio gave edits that were no smaller and that a second model noticed less.
IDLE_RATIO = 0.25


class _RouteRay(Ray):
    def __init__(self, goal: Goal, route: Route) -> None:
        super().__init__(goal, route.edited, 0.0, MAX_STRENGTH)
        self.route = route


class Path:
    """The search toward one class for one case."""

    ray: _RouteRay
    """The edit as it stands."""

    def __init__(self, goal: Goal, translation: Edited, probabilities: np.ndarray) -> None:
        self.goal = goal
        self.translation = goal.add(translation, probabilities)
        self.rays: list[_RouteRay] = []
        self.ray = _RouteRay(goal, Route(goal.case.image))
        self.part_rays: list[PartsRay] = []
        """The edit without its idle parts, and a direct edit of one part."""
        self.dropped_share = FIRST_DROPPED_SHARE

    def new_ray(self, route: Route) -> _RouteRay:
        self.rays.append(_RouteRay(self.goal, route))
        return self.rays[-1]

    @property
    def all_rays(self) -> list[Ray]:
        return [*self.rays, *self.part_rays]

    def slider_stops(self, with_rough: bool) -> list[Candidate]:
        """Return the counterfactual, the translation, and judged images that differ from those."""
        best = self.goal.best()
        alike = [candidate for ray in self.all_rays if ray.strength_of(best) for candidate in ray.tried.values()]
        others = [candidate for ray in self.all_rays for candidate in ray.tried.values()]
        min_step = MIN_SLIDER_STEP * max(best.distance, self.translation.distance)
        stops = [best]
        for candidate in [self.translation, *reversed(alike), *others]:
            is_distinct = all(abs(candidate.distance - stop.distance) > min_step for stop in stops)
            if is_distinct and len(stops) < MAX_SLIDER_STOPS and (with_rough or not candidate.is_rough):
                stops.append(candidate)
        return sorted(stops, key=lambda stop: stop.distance)

    def sweep(self) -> Sweep:
        stops = self.slider_stops(with_rough=False)
        return Sweep([to_array(stop.image) for stop in stops], np.stack([stop.probabilities for stop in stops]))


def search(paths: Sequence[Path], probers: dict[Case, Prober], translator: Translator, order: list[int]) -> list[Goal]:
    """Follow the paths of one or more cases, and return the goals that are to get reasons.

    `order` maps the classifier's classes to the translator's.
    """
    allow_rough_answers(list(probers))
    probes = ask_probes(probers)
    for path in paths:
        path.goal.reserve += PART_QUERIES
    _reach(paths, translator, order)
    _exaggerate(paths)
    flipped = [path for path in paths if path.ray.tried and path.goal.best().flips]
    narrow([path.ray for path in flipped], ROUGH_STEPS)
    _drop_idle_parts(flipped)

    for path in paths:
        path.goal.reserve -= PART_QUERIES
    reasoned = _reasoned_goals(paths)
    direct = direct_rays([path.goal for path in paths], probers, probes)
    full = [Trial(path.ray, path.ray.weakest_enough() or 0.0) for path in flipped if path.goal in reasoned]
    sparse = sparse_rays(
        [trial for trial in full if trial.strength], {case: one.scene for case, one in probers.items()}
    )
    for path in paths:
        path.part_rays = [ray for ray in (*sparse, *direct) if ray.goal is path.goal]
    narrow([*sparse, *direct, *(path.ray for path in flipped)], FINE_STEPS, keep=CHECK_QUERIES)
    verify([path.goal for path in paths], [ray for path in paths for ray in path.all_rays], translator)
    stops = [
        (path.goal, stop) for path in paths if path.goal in reasoned for stop in path.slider_stops(with_rough=True)
    ]
    confirm([(goal, stop) for goal, stop in stops if stop.is_rough])
    return reasoned


def _reasoned_goals(paths: Sequence[Path]) -> list[Goal]:
    goals = []
    for case in dict.fromkeys(path.goal.case for path in paths):
        own = {path.goal.target: path.goal for path in paths if path.goal.case is case}
        distances = {target: goal.best().distance for target, goal in own.items() if goal.best().flips}
        goals += [own[target] for target in reasoned_classes(case, distances)]
    return goals


def _reach(paths: Sequence[Path], translator: Translator, order: list[int]) -> None:
    """Add passes until each path reaches its odds. A path that never does ends on its best pass."""
    for _ in range(MAX_PASSES):
        seeking = [path for path in paths if not _has_arrived(path.ray) and path.goal.case.query.left]
        if not seeking:
            break
        edits = _next_edits(seeking, translator, order)
        options = {path: [path.new_ray(path.ray.route.then(edits[path]))] for path in seeking}
        try_strengths([Trial(rays[0], 1.0) for rays in options.values()])

        short = {path: rays[0] for path, rays in options.items() if rays[0].tried and not _has_arrived(rays[0])}
        for path, route in _variants(short, edits, translator, order):
            options[path].append(path.new_ray(route))
        try_strengths([Trial(ray, 1.0) for rays in options.values() for ray in rays[1:]])
        for path, rays in options.items():
            path.ray = _surest(rays) or path.ray
    for path in paths:
        path.ray = _surest(path.rays) or path.ray


def _variants(
    passes: dict[Path, _RouteRay], edits: dict[Path, Edit], translator: Translator, order: list[int]
) -> list[tuple[Path, Route]]:
    """Moving pixels smooths fine texture, which can undo what the paint gains. So each may be tried alone."""
    routes, judged = {}, []
    for path, ray in passes.items():
        edit, earlier = edits[path], path.ray
        if edit.moves:
            routes[path] = [earlier.route.then(edit.with_movement(0)), earlier.route.then(edit.without_paint())]
            gain = ray.tried[1.0].lead - (earlier.tried[1.0].lead if earlier.tried else path.goal.first_lead)
            variants = [route.draw(1.0) for route in routes[path]]
            judged.append(
                JudgedPass(earlier.route.draw(1.0), ray.route.draw(1.0), gain, variants, order[path.goal.target])
            )
    verdicts = zip(routes, promising_variants(translator, judged), strict=True)
    return [(path, route) for path, are_promising in verdicts for route in compress(routes[path], are_promising)]


def _exaggerate(paths: Sequence[Path]) -> None:
    """Later passes can stall where a stronger first one would not. Try that, and a stronger best pass."""
    for strength in LAST_RESORT_STRENGTHS:
        stalled = [path for path in paths if path.ray.tried and not path.goal.is_reached]
        trials = []
        for path in stalled:
            trials += [Trial(ray, strength) for ray in dict.fromkeys([path.rays[0], path.ray]) if ray.tried]
        try_strengths(trials)
        for path in stalled:
            path.ray = _surest(path.rays) or path.ray


def _has_arrived(ray: Ray) -> bool:
    return any(candidate.lead >= ray.goal.wanted_lead for candidate in ray.tried.values())


def _surest(rays: Sequence[_RouteRay]) -> _RouteRay | None:
    """Return the ray with the highest lead that looks real. Of equals, as with bare labels, take the first."""

    def highest_lead(ray: Ray) -> tuple[bool, float]:
        return max((candidate.is_believable, candidate.lead) for candidate in ray.tried.values())

    return max((ray for ray in rays if ray.tried), key=highest_lead, default=None)


def _next_edits(paths: Sequence[Path], translator: Translator, order: list[int]) -> dict[Path, Edit]:
    """Ask the editor for one more pass, away from the class that now stands most in the way."""
    edits: dict[Path, Edit] = {}
    step = batch_size(paths[0].goal.case.image)
    for start in range(0, len(paths), step):
        chunk = paths[start : start + step]
        images = torch.stack([path.ray.route.draw(1.0) for path in chunk])
        targets = torch.tensor([order[path.goal.target] for path in chunk], device=images.device)
        rivals = torch.tensor([order[_rival(path)] for path in chunk], device=images.device)
        batch = translator.edit(images, targets, rivals)
        edits |= {path: batch.row(row) for row, path in enumerate(chunk)}
    return edits


def _rival(path: Path) -> int:
    probabilities = path.ray.tried[1.0].probabilities if path.ray.tried else path.goal.case.probabilities
    return next(int(label) for label in np.argsort(-probabilities, kind="stable") if label != path.goal.target)


def _drop_idle_parts(paths: Sequence[Path]) -> None:
    """Try each edit without its tint, without its movement, and confined to less and less of the image."""
    strengths = {path: path.ray.weakest_enough() or 1.0 for path in paths}
    _keep_if_idle({path: path.ray.route.without_tint() for path in paths}, strengths)
    _keep_if_idle({path: path.ray.route.without_movement() for path in paths if path.ray.route.moves}, strengths)
    for _ in range(CONFINING_STEPS):
        confined = {}
        for path in paths:
            route = path.ray.route.confined(strengths[path], path.dropped_share)
            if route is not None:
                confined[path] = route
        _keep_if_idle(confined, strengths)
        for path in paths:
            if path.ray.route is not confined.get(path):
                path.dropped_share /= 2


def _keep_if_idle(simpler: dict[Path, Route], strengths: dict[Path, float]) -> None:
    """Move each path to its simpler route, if what that leaves out did little work for its size."""
    rays = {}
    for path, route in simpler.items():
        simpler_distance = distance(route.draw(strengths[path]), route.image)
        if simpler_distance < (1 - MIN_SAVED_SHARE) * path.ray.tried[strengths[path]].distance:
            rays[path] = path.new_ray(route)
    try_strengths([Trial(ray, strengths[path]) for path, ray in rays.items()], keep=MIN_FINE_STEPS + CHECK_QUERIES)
    for path, ray in rays.items():
        strength = strengths[path]
        if ray.tried and _is_leaner(ray.tried[strength], path.ray.tried[strength], path.goal):
            path.ray = ray


def _is_leaner(simpler: Candidate, fuller: Candidate, goal: Goal) -> bool:
    gain = fuller.lead - goal.first_lead
    if gain <= 0:
        return False
    effect_lost = (fuller.lead - simpler.lead) / gain
    distance_saved = 1 - simpler.distance / fuller.distance
    return effect_lost < IDLE_RATIO * distance_saved

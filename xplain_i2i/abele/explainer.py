"""`AbeleExplainer`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from xplain_i2i.abele import counters, examples
from xplain_i2i.abele.autoencoder import Autoencoder
from xplain_i2i.abele.measuring import Gauge
from xplain_i2i.abele.neighbourhood import STRATEGIES, Neighbourhood, explore
from xplain_i2i.abele.space import Point, Space, query_codes
from xplain_i2i.abele.surrogate import Fit, fit_surrogate
from xplain_i2i.attribute import Attribute
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.counterfactuals.confirming import allow_rough_answers
from xplain_i2i.counterfactuals.goal import DEFAULT_ODDS, check_odds
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.sources import ImageSource
from xplain_i2i.errors import XplainError, check_choice, check_count, either
from xplain_i2i.explainer import Case, checked_classifier, match_classes
from xplain_i2i.reasons.reasoner import MAX_QUERIES_PER_CLASS, Reasoner, Reasons, reasoned_classes
from xplain_i2i.reasons.scene import Scene
from xplain_i2i.results import AbeleExplanation, Counterfactual
from xplain_i2i.results.counterfactual import shortfalls
from xplain_i2i.results.rules import Rule, Surrogate
from xplain_i2i.saliency.explainer import ExplainerWithMap
from xplain_i2i.saliency.search import QUERIES as MAP_QUERIES
from xplain_i2i.saliency.search import SaliencyMap
from xplain_i2i.stats import balanced_accuracy
from xplain_i2i.storage import Json

# The budget and its parts were chosen by eye.
MIN_QUERIES = 20
DEFAULT_QUERIES = 220
DEFAULT_QUERIES_PER_CLASS = 35
FIDELITY_SHARE, MAX_FIDELITY_QUERIES = 0.1, 200
SALIENCY_SHARE = 0.22
COUNTER_SHARE = 0.15
REASON_SHARE = 0.06
COUNTER_QUERIES_PER_CLASS, MIN_COUNTER_QUERIES = 7, 16
# The authors' neighbourhood has 5,500 points, of which the counter-exemplars and reasons take a few here. The last
# two queries are the prediction and the reconstruction.
AUTHORS_QUERIES = 5500 + MAP_QUERIES + MAX_FIDELITY_QUERIES + 2

UNJUDGED_POINTS = 2000  # Chosen by eye. The surrogate learns from them at no cost in queries.
MIN_GOOD_FIDELITY = 0.75  # Halfway between chance and a perfect rule.


class _Fidelity(NamedTuple):
    accuracy: float
    point_count: int
    warnings: list[str]


class AbeleExplainer(ExplainerWithMap[AbeleExplanation]):
    """Explains with a rule, exemplars and counter-exemplars from the latent space around the image.

    Args:
        max_queries: 220 by default, or 35 for each class if that is more. About half builds the neighbourhood. The rest
            measures fidelity, refines the counter-exemplars, scores the reasons and makes the saliency map.
        neighbourhood: "genetic", "random", "hybrid", "authors", or a `Neighbourhood` of your own.
        exemplars: the most exemplars to return.
        odds: a counter-exemplar aims to make its class this many times as likely as the next. 1 stops at the boundary.
        attributes: measures of your own, which the rules and the reasons may name.
        real: labelled images to show beside a mistake; by default those of the fit, if they can still be found.
        saliency: False leaves the map blank, and saves its queries.
    """

    def __init__(
        self,
        classifier: Classifier,
        autoencoder: Autoencoder,
        max_queries: int | None = None,
        *,
        neighbourhood: str | Neighbourhood = "genetic",
        exemplars: int = 5,
        odds: float = DEFAULT_ODDS,
        attributes: Sequence[Attribute] = (),
        real: ImageSource | None = None,
        saliency: bool = True,
    ) -> None:
        if not isinstance(autoencoder, Autoencoder):
            raise XplainError(
                f"Expected an Autoencoder, not a {type(autoencoder).__name__}. Use Autoencoder.fit or .load."
            )
        if not isinstance(neighbourhood, Neighbourhood):
            check_choice("neighbourhood", neighbourhood, STRATEGIES)
            neighbourhood = STRATEGIES[neighbourhood]
        self.autoencoder = autoencoder
        self.neighbourhood = neighbourhood
        self.exemplars = check_count("exemplars", exemplars)
        self.odds = check_odds(odds)
        classifier = checked_classifier(classifier).for_classes(autoencoder.classes, "autoencoder")
        self._order = match_classes(classifier, autoencoder.classes, "autoencoder")
        self._reasoner = Reasoner(classifier, autoencoder, attributes, real)
        if max_queries is None:
            usual_queries = max(DEFAULT_QUERIES, DEFAULT_QUERIES_PER_CLASS * len(self._order))
            if not saliency:
                usual_queries -= min(int(SALIENCY_SHARE * usual_queries), MAP_QUERIES)
            max_queries = AUTHORS_QUERIES if neighbourhood.authors else usual_queries
        super().__init__(classifier, check_count("max_queries", max_queries, MIN_QUERIES), saliency)

    @property
    def _image_device(self) -> torch.device:
        return self.autoencoder.device

    def settings(self) -> Json:
        own = {
            "neighbourhood": repr(self.neighbourhood),
            "exemplars": self.exemplars,
            "autoencoder": self.autoencoder.fingerprint(),
        }
        return super().settings() | own | {"odds": self.odds} | self._reasoner.settings()

    def _explain_batch(self, cases: list[Case]) -> list[AbeleExplanation]:
        calibrated = not self.neighbourhood.authors
        spaces = [Space(case, self.autoencoder, self._order, calibrated) for case in cases]
        if not self.autoencoder.edits:  # Only a decoder that edits gives back the image itself for its own code.
            query_codes(spaces, [space.code[None] for space in spaces])

        allow_rough_answers(cases, self.exemplars)
        fidelity_queries = min(int(FIDELITY_SHARE * self.max_queries), MAX_FIDELITY_QUERIES)
        saliency_queries = self._map_reserve(SALIENCY_SHARE)
        for_classes = max(MIN_COUNTER_QUERIES, COUNTER_QUERIES_PER_CLASS * len(self._order))
        counter_queries = min(int(COUNTER_SHARE * self.max_queries), for_classes)
        reason_queries = min(int(REASON_SHARE * self.max_queries), MAX_QUERIES_PER_CLASS)
        for_later = fidelity_queries + counter_queries + reason_queries + saliency_queries
        explore(spaces, self.neighbourhood, min(case.query.left for case in cases) - for_later, self.odds)
        scenes = {case: Scene.of(case.image, case.mask) for case in cases}
        gauges = [Gauge(space, scenes[space.case], self._reasoner.attributes) for space in spaces]
        fits = [_fit_to_points(space, gauge) for space, gauge in zip(spaces, gauges, strict=True)]
        fidelities = _measure_fidelity(spaces, [fit.surrogate for fit in fits], fidelity_queries)

        searches = [
            counters.CounterSearch(space, fit.counterfactual_rules, self.odds, reason_queries + saliency_queries)
            for space, fit in zip(spaces, fits, strict=True)
        ]
        counters.search(searches, self.autoencoder)
        reasons = self._reasons(searches, scenes, keep=saliency_queries // 2)
        alike = [self._exemplars(search, fit.surrogate) for search, fit in zip(searches, fits, strict=True)]
        maps = self._maps(cases)
        surrogates = [fit.surrogate for fit in fits]
        found = zip(searches, alike, gauges, surrogates, fidelities, reasons.values(), maps, strict=True)
        return [self._result(*parts) for parts in found]

    def _exemplars(self, search: counters.CounterSearch, surrogate: Surrogate) -> list[Point]:
        unlike = [counter.counterfactual for counter in search.results()]
        return examples.exemplars(search.space, _own_rule(surrogate), self.exemplars, unlike)

    def _reasons(
        self, searches: list[counters.CounterSearch], scenes: dict[Case, Scene], keep: int
    ) -> dict[Case, Reasons]:
        edits = []
        for search in searches:
            distances = {goal.target: goal.best().distance for goal in search.rays}
            edits += [search.edits_toward(target) for target in reasoned_classes(search.space.case, distances)]
        goals, rays = [goal for goal, _ in edits], [ray for _, own in edits for ray in own]
        return self._reasoner.reasons(scenes, goals, rays, keep)

    def _result(
        self,
        search: counters.CounterSearch,
        alike: list[Point],
        gauge: Gauge,
        surrogate: Surrogate,
        fidelity: _Fidelity,
        reasons: Reasons,
        saliency: SaliencyMap,
    ) -> AbeleExplanation:
        space, case, found = search.space, search.space.case, search.results()
        counterfactual_rules = [counter.rule for counter in found]
        unlike = [counter.counterfactual for counter in found]
        unlike_codes = [counter.code for counter in found]
        own_rule = _own_rule(surrogate)

        warnings = self.autoencoder.warnings(case.image, [case.classes[label] for label in case.toward])
        warnings += _reconstruction_warnings(space) + fidelity.warnings
        warnings += _missing_examples(space, alike, unlike) + shortfalls(unlike) + reasons.warnings + saliency.warnings
        image = to_array(case.image)
        exemplars = [to_array(point.image) for point in alike]
        return AbeleExplanation(
            **case.fields(saliency.values, warnings),
            **reasons.fields,
            sweeps=examples.sweeps(space, unlike_codes, unlike),
            code=space.code,
            surrogate=surrogate,
            rule=own_rule,
            counterfactual_rules=counterfactual_rules,
            exemplars=exemplars,
            exemplar_codes=_stacked([point.code for point in alike], space),
            exemplar_probabilities=[float(point.probabilities.max()) for point in alike],
            counter_exemplars=unlike,
            counter_exemplar_codes=_stacked(unlike_codes, space),
            median_saliency=np.median(image - np.stack(exemplars or [image]), axis=0),
            fidelity=fidelity.accuracy,
            fidelity_points=fidelity.point_count,
            strips=examples.strips(space, [own_rule, *counterfactual_rules], gauge),
        )


def _own_rule(surrogate: Surrogate) -> Rule:
    return next(rule for rule in surrogate.rules() if not rule.broken)


def _stacked(codes: list[np.ndarray], space: Space) -> np.ndarray:
    return np.array(codes, np.float32).reshape(-1, len(space.code))


def _fit_to_points(space: Space, gauge: Gauge) -> Fit:
    return fit_surrogate(*space.judged(), space.probes(UNJUDGED_POINTS), space.case.classes, gauge.of_judged_points())


def _measure_fidelity(spaces: list[Space], surrogates: list[Surrogate], point_count: int) -> list[_Fidelity]:
    """Test each surrogate on new probe points."""
    probes = [space.only_new(space.probes(point_count)) for space in spaces]
    query_codes(spaces, probes)
    return [_score(*parts) for parts in zip(spaces, surrogates, probes, strict=True)]


def _score(space: Space, surrogate: Surrogate, probes: np.ndarray) -> _Fidelity:
    """Return the balanced accuracy at "same class or not", with any reason to doubt the rule."""
    if not len(probes):
        reason = "Fidelity could not be measured: the autoencoder gives every image the same code."
        return _Fidelity(float("nan"), 0, [reason])
    case = space.case
    keeps_class = np.array([point.label == case.prediction for point in space.points_at(probes)])
    accuracy = balanced_accuracy(keeps_class, surrogate.predict(probes) == case.classes[case.prediction])
    warnings = []
    if keeps_class.all() or not keeps_class.any():
        warnings.append("Every point that tested the rule fell on one side, so fidelity says nothing of its boundary.")
    elif accuracy < MIN_GOOD_FIDELITY:
        warnings.append("Fidelity is low: the rule is a poor guide to the classifier near this image.")
    return _Fidelity(accuracy, len(probes), warnings)


def _reconstruction_warnings(space: Space) -> list[str]:
    case = space.case
    return [
        f"The classifier calls the autoencoder's reconstruction of this image {case.classes[point.label]}, so the rule "
        "says little about the image itself. The default preset reconstructs exactly."
        for point in space.points_at(space.code[None])
        if point.label != case.prediction
    ]


def _missing_examples(space: Space, alike: list[Point], unlike: list[Counterfactual]) -> list[str]:
    """Say which examples were not found, and why."""
    case = space.case
    tried = f"none of the {len(space.points)} edits tried"
    lines = []
    if not alike:
        lines.append(f"No exemplar: {tried} both satisfies the rule and is called {case.classes[case.prediction]}.")
    elif not space.only_sound(alike):
        lines.append("No exemplar that was found looks like a real image.")

    reached = {counter.target for counter in unlike}
    missed = [case.classes[label] for label in case.toward if case.classes[label] not in reached]
    never_chosen = [name for name in missed if not examples.confirmed(space, name)]
    without_rule = [name for name in missed if name not in never_chosen]
    if never_chosen:
        invalid = f" ({space.rejected} more failed the validity check)" if space.rejected else ""
        lines.append(f"No counter-exemplar for {either(never_chosen)}: the classifier chose it for {tried}{invalid}.")
    if without_rule:
        lines.append(f"No counter-exemplar for {either(without_rule)}: too few edits reached it to form a rule.")
    return lines

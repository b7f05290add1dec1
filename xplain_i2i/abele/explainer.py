"""`AbeleExplainer`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.abele import examples
from xplain_i2i.abele.autoencoder import Autoencoder
from xplain_i2i.abele.neighbourhood import STRATEGIES, Neighbourhood, explore
from xplain_i2i.abele.space import Point, Space
from xplain_i2i.abele.surrogate import fit_surrogate
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import to_array
from xplain_i2i.errors import XplainError, check_choice, check_count, either
from xplain_i2i.explainer import Case, Explainer, match_classes
from xplain_i2i.results import AbeleExplanation
from xplain_i2i.results.rules import Surrogate
from xplain_i2i.saliency import search as saliency
from xplain_i2i.stats import balanced_accuracy

_LEAST_QUERIES = 20
_MOST_HELD_OUT = 200
_FOR_SALIENCY = 96
_UNJUDGED = 2000
_LOW_FIDELITY = 0.75
_AUTHORS_QUERIES = 5500 + _FOR_SALIENCY + _MOST_HELD_OUT + 2


class AbeleExplainer(Explainer[AbeleExplanation]):
    """Explains with a rule, exemplars and counter-exemplars from the latent space around the image.

    Args:
        max_queries: 400 by default, or 50 for each class if that is more. A tenth measures fidelity, up to a quarter
            refines the saliency map, and the rest builds the neighbourhood.
        neighbourhood: "genetic", "random", "hybrid", "authors", or a `Neighbourhood` of your own.
        exemplars: the most exemplars to return.
    """

    interleaves = True

    def __init__(
        self,
        classifier: Classifier,
        autoencoder: Autoencoder,
        max_queries: int | None = None,
        *,
        neighbourhood: str | Neighbourhood = "genetic",
        exemplars: int = 5,
    ) -> None:
        if not isinstance(autoencoder, Autoencoder):
            raise XplainError(
                f"Expected an Autoencoder, not a {type(autoencoder).__name__}. Use Autoencoder.fit or .load."
            )
        if not isinstance(neighbourhood, Neighbourhood):
            check_choice("neighbourhood", neighbourhood, STRATEGIES)
            neighbourhood = STRATEGIES[neighbourhood]
        self.autoencoder, self.neighbourhood = autoencoder, neighbourhood
        self.exemplars = check_count("exemplars", exemplars)
        self._order = match_classes(classifier, autoencoder.classes, "autoencoder")
        usual = _AUTHORS_QUERIES if neighbourhood.authors else max(400, 50 * len(self._order))
        super().__init__(
            classifier, usual if max_queries is None else check_count("max_queries", max_queries, _LEAST_QUERIES)
        )

    @property
    def _image_device(self) -> torch.device:
        return self.autoencoder.device

    def settings(self) -> dict[str, Any]:
        own = {"neighbourhood": repr(self.neighbourhood), "exemplars": self.exemplars}
        return super().settings() | own | {"autoencoder": self.autoencoder.fingerprint()}

    def _explain(self, case: Case) -> AbeleExplanation:
        space = Space(case, self.autoencoder, self._order, calibrated=not self.neighbourhood.authors)
        warnings = [] if self.autoencoder.quality.learned else [self.autoencoder.quality.verdict]
        if not self.autoencoder.edits:
            warnings += _check_reconstruction(space)

        held_out = min(self.max_queries // 10, _MOST_HELD_OUT)
        explore(space, self.neighbourhood, case.query.left - held_out - min(_FOR_SALIENCY, self.max_queries // 4))
        surrogate = fit_surrogate(
            np.stack([space.code, *(point.code for point in space.points)]),
            np.stack([case.probabilities, *(point.probabilities for point in space.points)]),
            space.probes(_UNJUDGED),
            case.classes,
        )
        fidelity, tested, doubts = _fidelity(space, surrogate, held_out)

        rules = surrogate.rules()
        rule = next(rule for rule in rules if not rule.broken)
        alike = examples.exemplars(space, rule, self.exemplars)
        counters = examples.counter_exemplars(space, rules)
        counterfactual_rules, unlike = [pair[0] for pair in counters], [pair[1] for pair in counters]
        warnings += doubts + _missing(space, alike, unlike)
        exemplars = [to_array(point.image) for point in alike]
        image = to_array(case.image)
        return AbeleExplanation(
            **case.fields(saliency.refine(case, _first_map(space)), warnings),
            sweeps=examples.sweeps(space, unlike),
            code=space.code,
            surrogate=surrogate,
            rule=rule,
            counterfactual_rules=counterfactual_rules,
            exemplars=exemplars,
            exemplar_codes=_codes(space, alike),
            exemplar_probabilities=[float(point.probabilities.max()) for point in alike],
            counter_exemplars=[case.counterfactual(p.image.float(), p.label, p.probabilities) for p in unlike],
            counter_exemplar_codes=_codes(space, unlike),
            median_saliency=np.median(image - np.stack(exemplars or [image]), axis=0),
            fidelity=fidelity,
            fidelity_points=tested,
            strips=examples.strips(space, [rule, *counterfactual_rules]),
        )


def _codes(space: Space, points: list[Point]) -> np.ndarray:
    return np.array([point.code for point in points], np.float32).reshape(-1, len(space.code))


def _check_reconstruction(space: Space) -> list[str]:
    case = space.case
    (point,) = space.judge(space.code[None], 1, filtered=False)
    if point is None or point.label == case.prediction:
        return []
    return [
        f"The classifier calls the autoencoder's reconstruction of this image {case.classes[point.label]}, so the rule "
        "says little about the image itself. The default preset reconstructs exactly."
    ]


def _fidelity(space: Space, surrogate: Surrogate, count: int) -> tuple[float, int, list[str]]:
    """Balanced accuracy on new probe points, how many there were, and any reason to doubt the rule."""
    case = space.case
    probes = space.probes(count)
    points = [p for p in space.judge(probes[[not space.knows(code) for code in probes]], count, filtered=False) if p]
    if not points:
        return float("nan"), 0, ["Fidelity could not be measured: the autoencoder gives every image the same code."]
    truth = np.array([point.label == case.prediction for point in points])
    fidelity = balanced_accuracy(truth, surrogate.predict(_codes(space, points)) == case.classes[case.prediction])
    doubts = []
    if truth.all() or not truth.any():
        doubts.append("Every point that tested the rule fell on one side, so fidelity says nothing of its boundary.")
    elif fidelity < _LOW_FIDELITY:
        doubts.append("Fidelity is low: the rule is a poor guide to the classifier near this image.")
    return fidelity, len(points), doubts


def _missing(space: Space, alike: list[Point], unlike: list[Point]) -> list[str]:
    """Say which examples were not found, and why."""
    case, lines = space.case, []
    tried = f"none of the {len(space.points)} edits tried"
    if not alike:
        lines.append(f"No exemplar: {tried} both satisfies the rule and is called {case.classes[case.prediction]}.")
    missed = [case.classes[label] for label in case.toward if label not in {point.label for point in unlike}]
    if unseen := [name for name in missed if not examples.confirmed(space, name)]:
        invalid = f" ({space.rejected} more failed the validity check)" if space.rejected else ""
        lines.append(f"No counter-exemplar for {either(unseen)}: the classifier chose it for {tried}{invalid}.")
    if unruled := [name for name in missed if name not in unseen]:
        lines.append(f"No counter-exemplar for {either(unruled)}: too few edits reached it to form a rule.")
    return lines


def _first_map(space: Space) -> Tensor:
    """Where the edits that cost the target class most changed the image, less where those that gained it did."""
    case = space.case
    total = torch.zeros_like(case.image[0])
    for point in space.points:
        loss = case.probabilities[case.target] - point.probabilities[case.target]
        total += (point.image - case.image).abs().mean(0) * (loss / (point.distance + 1e-3))
    return total

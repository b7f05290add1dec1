"""`SaliencyExplainer`, and the base of the explainers that fill their `saliency` from it."""

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.errors import XplainError
from xplain_i2i.explainer import BatchExplainer, Case, Result
from xplain_i2i.results import Explanation
from xplain_i2i.saliency.search import QUERIES, SaliencyMap, learn_maps
from xplain_i2i.storage import Json


class SaliencyExplainer(BatchExplainer[Explanation]):
    """Learns a saliency map by showing the classifier parts of the image. It needs no fit and no gradients.

    Both backends fill their `saliency` by this same search. It gives the same map with any seed.

    Args:
        max_queries: 64 by default. The first is the prediction, and the rest go to the map.
    """

    def __init__(self, classifier: Classifier, max_queries: int | None = None) -> None:
        super().__init__(classifier, 1 + QUERIES if max_queries is None else max_queries)
        self.classifier.choose_rough_precision()

    def _explain_batch(self, cases: list[Case]) -> list[Explanation]:
        maps = learn_maps(cases, self.max_queries - 1)
        return [
            Explanation(**case.fields(saliency.values, saliency.warnings))
            for case, saliency in zip(cases, maps, strict=True)
        ]


class ExplainerWithMap(BatchExplainer[Result]):
    """An explainer that ends with the saliency search, on the queries that its other work has left."""

    def __init__(self, classifier: Classifier, max_queries: int, saliency: bool) -> None:
        super().__init__(classifier, max_queries)
        if not isinstance(saliency, bool):
            raise XplainError(f"saliency= must be True or False, not {saliency!r}.")
        self.saliency = saliency
        self.classifier.choose_rough_precision()

    def settings(self) -> Json:
        return super().settings() | ({} if self.saliency else {"saliency": False})

    def _map_reserve(self, share: float) -> int:
        """Return how many queries the other work should try to leave."""
        return min(int(share * self.max_queries), QUERIES) if self.saliency else 0

    def _maps(self, cases: list[Case]) -> list[SaliencyMap]:
        for case in cases:
            case.query.held.clear()
        if self.saliency:
            return learn_maps(cases, QUERIES)
        return [SaliencyMap(0 * case.image[0], []) for case in cases]

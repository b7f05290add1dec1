"""`SaliencyExplainer`."""

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.explainer import BatchExplainer, Case
from xplain_i2i.results import Explanation
from xplain_i2i.saliency.search import QUERIES, learn_maps


class SaliencyExplainer(BatchExplainer[Explanation]):
    """Learns a saliency map by showing the classifier parts of the image. It needs no fit and no gradients.

    Both backends fill their `saliency` by this same search.

    Args:
        max_queries: 129 by default. The first is the prediction, and the rest go to the map.
    """

    def __init__(self, classifier: Classifier, max_queries: int | None = None) -> None:
        super().__init__(classifier, 1 + QUERIES if max_queries is None else max_queries)

    def _explain_batch(self, cases: list[Case]) -> list[Explanation]:
        maps = learn_maps(cases, self.max_queries)
        return [
            Explanation(**case.fields(saliency.values, saliency.warnings))
            for case, saliency in zip(cases, maps, strict=True)
        ]

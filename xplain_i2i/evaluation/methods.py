"""Check a benchmark's explainers, and make them answer the same question."""

import copy
from collections.abc import Mapping

from xplain_i2i.abele.explainer import AbeleExplainer
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.errors import XplainError, listing
from xplain_i2i.explainer import Explainer, checked_classifier
from xplain_i2i.results import Explanation
from xplain_i2i.translation.explainer import TranslationExplainer

BACKENDS = (TranslationExplainer, AbeleExplainer)

Methods = dict[str, Explainer[Explanation]]


def comparable_methods(explainers: Mapping[str, Explainer[Explanation]]) -> Methods:
    """Return the explainers by name, with those of one model explaining the same classes.

    A backend narrows its classifier to the classes that it was fitted on. Its scores would mean nothing beside those
    of a method that explains the whole model, so such a method is narrowed in the same way.
    """
    is_named = isinstance(explainers, Mapping) and len(explainers) > 0
    if not is_named or not all(isinstance(explainer, Explainer) for explainer in explainers.values()):
        raise XplainError("Pass the explainers by name, such as {'grad-cam': xi.CaptumExplainer(classifier)}.")
    methods = {str(name): explainer for name, explainer in explainers.items()}
    backends = {name: explainer for name, explainer in methods.items() if isinstance(explainer, BACKENDS)}
    for backend_name, backend in backends.items():
        classes = backend.classifier.classes
        for name, explainer in methods.items():
            classifier = explainer.classifier
            if classifier.model is not backend.classifier.model or set(classifier.classes) == set(classes):
                continue
            if name in backends:
                raise XplainError(
                    f"{backend_name!r} explains {listing(classes, 5)}, but {name!r} explains "
                    f"{listing(classifier.classes, 5)}, so they cannot be compared. Benchmark them apart."
                )
            methods[name] = copy.copy(explainer)
            methods[name].classifier = classifier.for_classes(classes, "backend")
    return methods


def classifiers_of(methods: Methods) -> list[Classifier]:
    """Return each classifier once, however many methods share it."""
    return list(dict.fromkeys(explainer.classifier for explainer in methods.values()))


def judges_for(methods: Methods, judge: Classifier | None) -> dict[Classifier, Classifier]:
    """Return, for each explained classifier, the judge with the same classes."""
    if judge is None:
        return {}
    checked_classifier(judge)
    return {model: judge.for_classes(model.classes, "explained model") for model in classifiers_of(methods)}

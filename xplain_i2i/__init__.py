"""Show why an image classifier decided as it did, with pictures of what would change its mind."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.7.2"

# Names are imported on first use, since torch alone takes seconds.
_HOMES = {
    "AbeleExplainer": "abele.explainer",
    "AbeleExplanation": "results",
    "Attribute": "attribute",
    "Audit": "auditing.report",
    "Autoencoder": "abele.autoencoder",
    "BatchExplainer": "explainer",
    "Benchmark": "evaluation.result",
    "CaptumExplainer": "baselines.explainer",
    "Case": "explainer",
    "Classifier": "classifier.wrapper",
    "Counterfactual": "results",
    "Explainer": "explainer",
    "Explanation": "results",
    "Failure": "results",
    "ImageSet": "data.imageset",
    "Metric": "evaluation.metric",
    "Models": "fitting.both",
    "Neighbourhood": "abele.neighbourhood",
    "Overview": "overviews.overview",
    "READERS": "data.readers",
    "ReadOptions": "data.readers",
    "RandomArtifacts": "repairing.transform",
    "Reader": "data.readers",
    "Rule": "results",
    "SaliencyExplainer": "saliency.explainer",
    "Sweep": "results",
    "TranslationDistances": "translation.features",
    "TranslationExplainer": "translation.explainer",
    "TranslationExplanation": "results",
    "Translator": "translation.translator",
    "XplainError": "errors",
    "XplainWarning": "errors",
    "audit": "auditing.run",
    "benchmark": "evaluation.run",
    "bloodmnist": "data.downloads",
    "class_scores": "translation.plots",
    "compare_classifiers": "translation.distance_models",
    "distance_classifiers": "translation.distance_models",
    "fit": "fitting.both",
    "load_images": "data.sources",
    "overview": "overviews.collecting",
    "plot_confusion": "translation.plots",
    "plot_disagreements": "translation.galleries",
    "plot_distances": "translation.plots",
    "plot_failures": "translation.galleries",
    "plot_grid": "overviews.grid",
    "plot_ratio": "translation.plots",
    "plot_roc": "translation.plots",
    "query_together": "explainer",
    "repair": "repairing.run",
    "synthetic_dermoscopy": "data.dermoscopy",
    "synthetic_lesions": "data.synthetic",
    "translation_ratio": "translation.features",
    "write_distances": "translation.survey",
    "write_report": "report",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from xplain_i2i.abele.autoencoder import Autoencoder as Autoencoder
    from xplain_i2i.abele.explainer import AbeleExplainer as AbeleExplainer
    from xplain_i2i.abele.neighbourhood import Neighbourhood as Neighbourhood
    from xplain_i2i.attribute import Attribute as Attribute
    from xplain_i2i.auditing.report import Audit as Audit
    from xplain_i2i.auditing.run import audit as audit
    from xplain_i2i.baselines.explainer import CaptumExplainer as CaptumExplainer
    from xplain_i2i.classifier.wrapper import Classifier as Classifier
    from xplain_i2i.data.dermoscopy import synthetic_dermoscopy as synthetic_dermoscopy
    from xplain_i2i.data.downloads import bloodmnist as bloodmnist
    from xplain_i2i.data.imageset import ImageSet as ImageSet
    from xplain_i2i.data.readers import READERS as READERS
    from xplain_i2i.data.readers import Reader as Reader
    from xplain_i2i.data.readers import ReadOptions as ReadOptions
    from xplain_i2i.data.sources import load_images as load_images
    from xplain_i2i.data.synthetic import synthetic_lesions as synthetic_lesions
    from xplain_i2i.errors import XplainError as XplainError
    from xplain_i2i.errors import XplainWarning as XplainWarning
    from xplain_i2i.evaluation.metric import Metric as Metric
    from xplain_i2i.evaluation.result import Benchmark as Benchmark
    from xplain_i2i.evaluation.run import benchmark as benchmark
    from xplain_i2i.explainer import BatchExplainer as BatchExplainer
    from xplain_i2i.explainer import Case as Case
    from xplain_i2i.explainer import Explainer as Explainer
    from xplain_i2i.explainer import query_together as query_together
    from xplain_i2i.fitting.both import Models as Models
    from xplain_i2i.fitting.both import fit as fit
    from xplain_i2i.overviews.collecting import overview as overview
    from xplain_i2i.overviews.grid import plot_grid as plot_grid
    from xplain_i2i.overviews.overview import Overview as Overview
    from xplain_i2i.repairing.run import repair as repair
    from xplain_i2i.repairing.transform import RandomArtifacts as RandomArtifacts
    from xplain_i2i.report import write_report as write_report
    from xplain_i2i.results import AbeleExplanation as AbeleExplanation
    from xplain_i2i.results import Counterfactual as Counterfactual
    from xplain_i2i.results import Explanation as Explanation
    from xplain_i2i.results import Failure as Failure
    from xplain_i2i.results import Rule as Rule
    from xplain_i2i.results import Sweep as Sweep
    from xplain_i2i.results import TranslationExplanation as TranslationExplanation
    from xplain_i2i.saliency.explainer import SaliencyExplainer as SaliencyExplainer
    from xplain_i2i.translation.distance_models import compare_classifiers as compare_classifiers
    from xplain_i2i.translation.distance_models import distance_classifiers as distance_classifiers
    from xplain_i2i.translation.explainer import TranslationExplainer as TranslationExplainer
    from xplain_i2i.translation.features import TranslationDistances as TranslationDistances
    from xplain_i2i.translation.features import translation_ratio as translation_ratio
    from xplain_i2i.translation.galleries import plot_disagreements as plot_disagreements
    from xplain_i2i.translation.galleries import plot_failures as plot_failures
    from xplain_i2i.translation.plots import class_scores as class_scores
    from xplain_i2i.translation.plots import plot_confusion as plot_confusion
    from xplain_i2i.translation.plots import plot_distances as plot_distances
    from xplain_i2i.translation.plots import plot_ratio as plot_ratio
    from xplain_i2i.translation.plots import plot_roc as plot_roc
    from xplain_i2i.translation.survey import write_distances as write_distances
    from xplain_i2i.translation.translator import Translator as Translator


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

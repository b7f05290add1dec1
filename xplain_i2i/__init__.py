"""Show why an image classifier decided as it did, with pictures of what would change its mind."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names are imported on first use, since torch alone takes seconds.
_HOMES = {
    "AbeleExplainer": "abele.explainer",
    "AbeleExplanation": "results",
    "Autoencoder": "abele.autoencoder",
    "Classifier": "classifier.wrapper",
    "Counterfactual": "results",
    "Explainer": "explainer",
    "Explanation": "results",
    "Failure": "results",
    "ImageSet": "data.imageset",
    "Neighbourhood": "abele.neighbourhood",
    "Rule": "results",
    "TranslationExplainer": "translation.explainer",
    "TranslationExplanation": "results",
    "Translator": "translation.translator",
    "XplainError": "errors",
    "XplainWarning": "errors",
    "load_images": "data.sources",
    "synthetic_lesions": "data.synthetic",
    "write_report": "report",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from xplain_i2i.abele.autoencoder import Autoencoder as Autoencoder
    from xplain_i2i.abele.explainer import AbeleExplainer as AbeleExplainer
    from xplain_i2i.abele.neighbourhood import Neighbourhood as Neighbourhood
    from xplain_i2i.classifier.wrapper import Classifier as Classifier
    from xplain_i2i.data.imageset import ImageSet as ImageSet
    from xplain_i2i.data.sources import load_images as load_images
    from xplain_i2i.data.synthetic import synthetic_lesions as synthetic_lesions
    from xplain_i2i.errors import XplainError as XplainError
    from xplain_i2i.errors import XplainWarning as XplainWarning
    from xplain_i2i.explainer import Explainer as Explainer
    from xplain_i2i.report import write_report as write_report
    from xplain_i2i.results import AbeleExplanation as AbeleExplanation
    from xplain_i2i.results import Counterfactual as Counterfactual
    from xplain_i2i.results import Explanation as Explanation
    from xplain_i2i.results import Failure as Failure
    from xplain_i2i.results import Rule as Rule
    from xplain_i2i.results import TranslationExplanation as TranslationExplanation
    from xplain_i2i.translation.explainer import TranslationExplainer as TranslationExplainer
    from xplain_i2i.translation.translator import Translator as Translator


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

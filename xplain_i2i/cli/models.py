"""Open the models that a command names."""

import runpy
import sys
from pathlib import Path

import xplain_i2i as xi


def open_classifier(model: str) -> "xi.Classifier":
    """Open whatever `Classifier.load` takes, or `file.py:name` for a classifier that the file defines."""
    file, _, name = model.rpartition(":")
    if not file.endswith(".py"):
        return xi.Classifier.load(model)
    path = Path(file).expanduser()
    if not path.is_file():
        raise xi.XplainError(f"{path} does not exist. Check the path.")
    sys.path.insert(0, str(path.resolve().parent))  # The file may import its neighbours, as it could if run itself.
    classifier = runpy.run_path(str(path)).get(name)
    if not isinstance(classifier, xi.Classifier):
        raise xi.XplainError(f"{path} has no Classifier called {name!r}. Add: {name} = xi.Classifier(model, ...)")
    return classifier


def open_explainers(
    classifier: "xi.Classifier",
    translator: Path | None,
    autoencoder: Path | None,
    methods: list[str],
    max_queries: int | None = None,
    neighbourhood: str = "genetic",
) -> dict[str, "xi.Explainer"]:
    """Return, by name, an explainer for each fitted model that is given and for each of Captum's methods."""
    explainers: dict[str, xi.Explainer] = {}
    if translator is not None:
        explainers["translation"] = xi.TranslationExplainer(classifier, xi.Translator.load(translator), max_queries)
    if autoencoder is not None:
        fitted = xi.Autoencoder.load(autoencoder)
        explainers["abele"] = xi.AbeleExplainer(classifier, fitted, max_queries, neighbourhood=neighbourhood)
    for method in methods:
        explainers[method] = xi.CaptumExplainer(classifier, method, max_queries)
    return explainers

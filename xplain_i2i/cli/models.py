"""Open the models that a command names."""

import runpy
import sys
from pathlib import Path
from typing import Any

import xplain_i2i as xi


def open_classifier(model: str) -> Any:
    file, _, name = model.rpartition(":")
    if not file.endswith(".py"):
        return xi.Classifier.load(model)
    path = Path(file).expanduser()
    if not path.is_file():
        raise xi.XplainError(f"{path} does not exist. Check the path.")
    sys.path.insert(0, str(path.resolve().parent))  # The file may import its neighbours, as it could if run itself.
    found = runpy.run_path(str(path)).get(name)
    if not isinstance(found, xi.Classifier):
        raise xi.XplainError(f"{path} has no Classifier called {name!r}. Add: {name} = xi.Classifier(model, ...)")
    return found


def open_explainers(
    model: str,
    translator: Path | None,
    autoencoder: Path | None,
    methods: list[str],
    max_queries: int | None = None,
    neighbourhood: str = "genetic",
) -> dict[str, Any]:
    classifier = open_classifier(model)
    made: dict[str, Any] = {}
    if translator is not None:
        made["translation"] = xi.TranslationExplainer(classifier, xi.Translator.load(translator), max_queries)
    if autoencoder is not None:
        fitted = xi.Autoencoder.load(autoencoder)
        made["abele"] = xi.AbeleExplainer(classifier, fitted, max_queries, neighbourhood=neighbourhood)
    return made | {name: xi.CaptumExplainer(classifier, name, max_queries) for name in methods}

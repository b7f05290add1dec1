"""Options that several commands take."""

import runpy
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import xplain_i2i as xi

Data = Annotated[Path, Argument(help="Class folders, a label table or an .npz file.")]
Out = Annotated[Path, Option(help="A new or empty folder, or one that this command wrote.")]
Root = Annotated[Path | None, Option(help="The folder of a label table's images.")]
ImageColumn = Annotated[str | None, Option("--image", help="The table's column of file names.")]
Label = Annotated[str | None, Option(help="The table's label column.")]
Group = Annotated[str | None, Option(help="The table's lesion or patient column.")]
Split = Annotated[str | None, Option(help="Use only this split, such as train.")]
Seed = Annotated[int, Option(help="The random seed.")]
MODEL_HELP = "A timm or Hugging Face folder or name, torchvision:NAME, or file.py:name for a Classifier of your own."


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

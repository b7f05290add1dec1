"""Options that several commands take."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypedDict, get_type_hints

from typer import Argument, Option

Data = Annotated[Path, Argument(help="Class folders, a label table or an .npz file.")]
Out = Annotated[Path, Option(help="A new or empty folder, or one that this command wrote.")]
Seed = Annotated[int, Option(help="The random seed.")]
Odds = Annotated[
    float | None,
    Option(help="How many times as likely as the next class a counterfactual aims to make its own. By default 4."),
]
Finding = Annotated[str | None, Option(help="For multi-label models and data: one finding, present against absent.")]
MODEL_HELP = "A timm or Hugging Face folder or name, torchvision:NAME, or file.py:name for a Classifier of your own."


class TableOptions(TypedDict):
    """The options that go to `load_images`."""

    root: Annotated[Path | None, Option(help="The folder of a label table's images.")]
    image: Annotated[str | None, Option(help="The table's column of file names.")]
    label: Annotated[str | None, Option(help="The table's label column.")]
    group: Annotated[str | None, Option(help="The table's lesion or patient column.")]
    split: Annotated[str | None, Option(help="Use only this split, such as train.")]
    bits: Annotated[int | None, Option(help="How many bits of 16-bit images hold data, such as 12.")]


def with_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each of the `TableOptions` in place of the command's last parameter, `**table`."""
    parameters = list(inspect.signature(command).parameters.values())[:-1]
    for name, annotation in get_type_hints(TableOptions, include_extras=True).items():
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command

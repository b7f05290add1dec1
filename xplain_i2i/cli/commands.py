"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer, echo

import xplain_i2i as xi
from xplain_i2i.cli.options import MODEL_HELP, Group, ImageColumn, Label, Out, Root, Seed, Split, open_classifier

app = Typer(help=xi.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


class Kind(StrEnum):
    translator = "translator"
    autoencoder = "autoencoder"


@app.command()
def demo(
    out: Out = Path("runs/demo"),
    minutes: Annotated[float, Option(help="The time for fitting the two explainers.")] = 3.5,
) -> None:
    """Fit small models on synthetic skin lesions and write a page of explanations. Downloads nothing."""
    from xplain_i2i.demo.tour import run_demo

    echo(f"Open {run_demo(out, minutes)}")


@app.command()
def fit(
    kind: Annotated[Kind, Argument(help="What to fit.")],
    data: Annotated[Path, Argument(help="Class folders, a label table or an .npz file.")],
    out: Out,
    minutes: Annotated[float | None, Option(help="The whole budget. By default 10, or 12 for an autoencoder.")] = None,
    steps: Annotated[int | None, Option(help="A repeatable budget, in place of minutes.")] = None,
    preset: Annotated[str, Option(help="fast, tiny (no download), or pgaae for an autoencoder.")] = "fast",
    backbone: Annotated[str | None, Option(help="A timm name or folder, or a finished run.")] = None,
    size: Annotated[int | None, Option(help="The working size in pixels.")] = None,
    labelled_by: Annotated[str | None, Option(help=f"Learn this model's classes. {MODEL_HELP}")] = None,
    device: Annotated[str | None, Option(help="cpu or cuda. By default a GPU if there is one.")] = None,
    seed: Seed = 0,
    root: Root = None,
    image: ImageColumn = None,
    label: Label = None,
    group: Group = None,
    split: Split = None,
) -> None:
    """Fit a model. Repeat the command to resume it, or give a larger budget to extend it."""
    images = xi.load_images(data, root=root, image=image, label=label, group=group, split=split)
    if labelled_by is not None:
        images = images.labelled_by(open_classifier(labelled_by))
    model = getattr(xi, kind.capitalize())
    model.fit(images, out, minutes, steps=steps, preset=preset, backbone=backbone, size=size, seed=seed, device=device)
    echo(f"The {kind} is in {out}. Look at {out / 'samples.png'}.")


@app.command()
def explain(
    images: Annotated[Path, Argument(help="An image, a folder of images, a label table or an .npz file.")],
    classifier: Annotated[str, Option(help=MODEL_HELP)],
    out: Out,
    translator: Annotated[Path | None, Option(help="Explain by translation, with this fitted translator.")] = None,
    autoencoder: Annotated[Path | None, Option(help="Explain with ABELE, with this fitted autoencoder.")] = None,
    neighbourhood: Annotated[str, Option(help="ABELE's search: genetic, random, hybrid or authors.")] = "genetic",
    target: Annotated[str | None, Option(help="The class that saliency supports. By default the prediction.")] = None,
    toward: Annotated[list[str] | None, Option(help="Find counterfactuals for this class only. Repeatable.")] = None,
    max_queries: Annotated[int | None, Option(help="The most classifier calls for one image.")] = None,
    seed: Seed = 0,
    root: Root = None,
    image: ImageColumn = None,
    label: Label = None,
    group: Group = None,
    split: Split = None,
) -> None:
    """Explain images, and write a page, a table and each explanation. Exits with 1 if any image fails."""
    chosen = {"root": root, "image": image, "label": label, "group": group, "split": split}
    data = xi.load_images(images, **chosen) if any(chosen.values()) else images  # type: ignore[arg-type]
    explainer: xi.Explainer[Any]
    if translator is not None and autoencoder is None:
        explainer = xi.TranslationExplainer(open_classifier(classifier), xi.Translator.load(translator), max_queries)
    elif autoencoder is not None and translator is None:
        model = xi.Autoencoder.load(autoencoder)
        explainer = xi.AbeleExplainer(open_classifier(classifier), model, max_queries, neighbourhood=neighbourhood)
    else:
        raise xi.XplainError("Give either --translator or --autoencoder.")
    table = xi.write_report(explainer.explain_each(data, target, toward or None, seed), out)
    failures = table["error"][table["error"] != ""]
    for reason in failures:
        echo(f"error: {reason}", err=True)
    echo(
        f"Explained {table['image'].nunique() - len(failures)} of {table['image'].nunique()}. Open {out / 'index.html'}"
    )
    if len(failures):
        raise Exit(1)

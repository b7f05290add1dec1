"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

import inspect
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Unpack

from typer import Argument, Exit, Option, Typer, echo

import xplain_i2i as xi
from xplain_i2i.cli.images import images_for_benchmark, images_for_fit, images_for_survey, source_of
from xplain_i2i.cli.models import open_classifier, open_explainers
from xplain_i2i.cli.options import MODEL_HELP, Data, Finding, Odds, Out, Seed, TableOptions, with_table_options

app = Typer(help=xi.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

PRESETS_HELP = (
    "Translator: fast, tiny, ungated, cyclegan or stargan. Autoencoder: fast, tiny or pgaae. Both: fast or "
    "tiny. Classifier: efficientnet_b3, resnet50 or tiny. The first is the default, and tiny downloads nothing."
)
METHODS_HELP = (
    "saliency (our own, from queries), grad-cam, integrated-gradients, gradient-shap, occlusion, lime, gradients, "
    "or the controls noise and centre"
)
MASKS_HELP = "A folder of masks that are named like the images."
DEFAULT_METHODS = ["grad-cam", "integrated-gradients", "occlusion", "centre", "noise"]


class Kind(StrEnum):
    translator = "translator"
    autoencoder = "autoencoder"
    both = "both"
    classifier = "classifier"


@app.command()
@with_table_options
def demo(
    out: Out = Path("runs/demo"),
    data: Annotated[str | None, Option(help="bloodmnist (a download), or your own folder, table or .npz.")] = None,
    minutes: Annotated[float | None, Option(help="For fitting the explainers: 3, or 10 with --data.")] = None,
    preset: Annotated[str | None, Option(help="fast, or tiny: the default if nothing can be downloaded.")] = None,
    finding: Finding = None,
    **table: Unpack[TableOptions],
) -> None:
    """Train a small model, then explain, audit and repair it, on one page. By default on synthetic lesions."""
    from xplain_i2i.demo.material import blood_material, own_material, synthetic_material
    from xplain_i2i.demo.tour import run_demo

    if data is None or data == "bloodmnist":
        for name, value in {**table, "finding": finding}.items():
            if value is not None:
                raise xi.XplainError(f"--{name} applies to your own --data only. Leave it out.")
        material = synthetic_material() if data is None else blood_material()
    else:
        path = Path(data).expanduser()
        whole_path = path.resolve()
        title = whole_path.name if path.is_dir() else f"{whole_path.parent.name}/{whole_path.name}"
        material = own_material(title, images_for_fit(path, table, finding))
    page = run_demo(out, material, minutes, preset)
    echo(f"Open {page}")


@app.command()
@with_table_options
def fit(
    kind: Annotated[Kind, Argument(help="What to fit. Both means a translator and an autoencoder in one run.")],
    data: Data,
    out: Out,
    minutes: Annotated[float | None, Option(help="The whole budget. By default 10, or 12 for an autoencoder.")] = None,
    steps: Annotated[int | None, Option(help="A repeatable budget, in place of minutes.")] = None,
    preset: Annotated[str | None, Option(help=PRESETS_HELP)] = None,
    arch: Annotated[str | None, Option(help="For a classifier, a timm name or folder.")] = None,
    backbone: Annotated[str | None, Option(help="A timm name or folder, or a finished run.")] = None,
    size: Annotated[int | None, Option(help="The working size in pixels.")] = None,
    identity: Annotated[float | None, Option(help="For cyclegan and stargan, the identity loss's weight.")] = None,
    cycle: Annotated[float | None, Option(help="For cyclegan and stargan, the cycle loss's weight.")] = None,
    width: Annotated[int | None, Option(help="For cyclegan and stargan, the first layer's filters.")] = None,
    classifier: Annotated[
        str | None, Option(help=f"The model that teaches the fit. The images then need no labels. {MODEL_HELP}")
    ] = None,
    labelled_by: Annotated[str | None, Option(help=f"Learn this model's classes. {MODEL_HELP}")] = None,
    device: Annotated[str | None, Option(help="cpu or cuda. By default a GPU if there is one.")] = None,
    seed: Seed = 0,
    finding: Finding = None,
    **table: Unpack[TableOptions],
) -> None:
    """Fit a model. Repeat the command to resume it, or give a larger budget to extend it."""
    fit_model = xi.fit if kind == Kind.both else getattr(xi, kind.capitalize()).fit
    options = {
        "preset": preset,
        "arch": arch,
        "backbone": backbone,
        "identity": identity,
        "cycle": cycle,
        "width": width,
        "classifier": classifier,
    }
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in inspect.signature(fit_model).parameters:
            raise xi.XplainError(f"--{name} does not apply to 'fit {kind}'. Leave it out.")
    if classifier is not None:
        given["classifier"] = open_classifier(classifier, finding)

    images: Path | xi.ImageSet
    if labelled_by is not None:
        images = images_for_fit(data, table, None).labelled_by(open_classifier(labelled_by, finding))
    elif finding is not None:
        images = images_for_fit(data, table, finding, has_classifier=classifier is not None)
    else:
        images = source_of(data, table)
    fit_model(images, out=out, minutes=minutes, steps=steps, size=size, seed=seed, device=device, **given)
    picture = "curves.png" if kind == Kind.classifier else "samples.png"
    echo(f"The fit is in {out}. Look at {out / picture}.")


@app.command()
@with_table_options
def distances(
    data: Data,
    translator: Annotated[Path, Option(help="A fitted translator.")],
    out: Out,
    classifier: Annotated[str | None, Option(help=f"A model to set beside the distances. {MODEL_HELP}")] = None,
    colour: Annotated[list[str] | None, Option(help="Colour a scatter plot by this column. Repeatable.")] = None,
    finding: Finding = None,
    **table: Unpack[TableOptions],
) -> None:
    """Write each image's translation distances, and a page of plots. Exits with 1 if any image fails."""
    images = images_for_survey(data, table, finding, has_classifier=classifier is not None)
    judge = None if classifier is None else open_classifier(classifier, finding)
    rows = xi.write_distances(xi.Translator.load(translator), images, out, judge, colour or ())
    measured = (rows["error"] == "").sum()
    _finish(f"Measured {measured} of {len(rows)}.", out, rows["error"])


@app.command()
@with_table_options
def explain(
    images: Annotated[Path, Argument(help="An image, a folder of images, a label table or an .npz file.")],
    classifier: Annotated[str, Option(help=MODEL_HELP)],
    out: Out,
    translator: Annotated[Path | None, Option(help="Explain by translation, with this fitted translator.")] = None,
    autoencoder: Annotated[Path | None, Option(help="Explain with ABELE, with this fitted autoencoder.")] = None,
    method: Annotated[str | None, Option(help=f"Explain with a map alone: {METHODS_HELP}.")] = None,
    neighbourhood: Annotated[str, Option(help="ABELE's search: genetic, random, hybrid or authors.")] = "genetic",
    target: Annotated[str | None, Option(help="The class that saliency supports. By default the prediction.")] = None,
    toward: Annotated[list[str] | None, Option(help="Find counterfactuals for this class only. Repeatable.")] = None,
    max_queries: Annotated[int | None, Option(help="The most classifier calls for one image.")] = None,
    odds: Odds = None,
    mistakes: Annotated[bool, Option(help="Explain only labelled images that the model gets wrong.")] = False,
    masks: Annotated[Path | None, Option(help=MASKS_HELP)] = None,
    real: Annotated[Path | None, Option(help="Labelled images to show beside mistakes. By default the fit's.")] = None,
    saliency: Annotated[bool, Option(help="Whether a backend also makes the saliency map.")] = True,
    replace: Annotated[bool, Option(help="Replace a report of other images or settings.")] = False,
    seed: Seed = 0,
    finding: Finding = None,
    **table: Unpack[TableOptions],
) -> None:
    """Explain images, and write a page, a table and each explanation. Exits with 1 if any image fails."""
    if [translator, autoencoder, method].count(None) != 2:
        raise xi.XplainError("Give one of --translator, --autoencoder and --method.")
    data = xi.load_images(images, **table) if mistakes else source_of(images, table)
    black_box = open_classifier(classifier, finding)
    methods = [] if method is None else [method]
    explainers = open_explainers(
        black_box, translator, autoencoder, methods, max_queries, neighbourhood, odds, real, saliency
    )
    (explainer,) = explainers.values()
    if mistakes and isinstance(data, xi.ImageSet):
        count, data = len(data), data.mistakes(explainer.classifier)
        echo(f"The model gets {len(data)} of {count} images wrong.")
    results = explainer.explain_each(data, target, toward or None, seed, masks=masks)
    rows = xi.write_report(results, out, replace=replace)

    failures = [error for error in rows["error"] if error]
    for error in failures:
        echo(f"error: {error}", err=True)
    total = rows["image"].nunique()
    _finish(f"Explained {total - len(failures)} of {total}.", out, failures)


@app.command()
@with_table_options
def benchmark(
    data: Data,
    classifier: Annotated[str, Option(help=MODEL_HELP)],
    out: Out,
    translator: Annotated[Path | None, Option(help="Add the translation backend, with this translator.")] = None,
    autoencoder: Annotated[Path | None, Option(help="Add ABELE, with this autoencoder.")] = None,
    method: Annotated[
        list[str] | None, Option(help=f"Repeatable: {METHODS_HELP}. By default {', '.join(DEFAULT_METHODS)}.")
    ] = None,
    metrics: Annotated[list[str] | None, Option(help="Repeatable: default, all, or one such as stability.")] = None,
    masks: Annotated[Path | None, Option(help=MASKS_HELP)] = None,
    judge: Annotated[str | None, Option(help="A second model, to see whether flips carry over.")] = None,
    real: Annotated[Path | None, Option(help="Labelled images, for the nearest real image as a control.")] = None,
    odds: Odds = None,
    limit: Annotated[int | None, Option(min=1, help="Use only this many images, chosen at random.")] = None,
    seed: Seed = 0,
    finding: Finding = None,
    **table: Unpack[TableOptions],
) -> None:
    """Score explanations against Captum's. Repeat the command to resume. Exits with 1 if any row has an error."""
    images = images_for_benchmark(data, table, limit, seed)
    result = xi.benchmark(
        open_explainers(
            open_classifier(classifier, finding), translator, autoencoder, method or DEFAULT_METHODS, odds=odds
        ),
        images,
        out,
        metrics=",".join(metrics).split(",") if metrics else None,
        masks=masks,
        judge=None if judge is None else open_classifier(judge, finding),
        real=real,
        seed=seed,
    )
    summary = result.table().T.round(3).to_string(na_rep="")
    _finish(summary, out, result.rows["error"])


@app.command()
@with_table_options
def audit(
    data: Data,
    out: Out,
    classifier: Annotated[str | None, Option(help=f"Ask whether this model uses each attribute. {MODEL_HELP}")] = None,
    translator: Annotated[Path | None, Option(help="Ask whether this translator changes each attribute.")] = None,
    site: Annotated[str | None, Option(help="The table's column of sites, to adjust for.")] = None,
    attribute: Annotated[list[str] | None, Option(help="Test this column of the table too. Repeatable.")] = None,
    skin: Annotated[bool | None, Option(help="Whether the images are of skin. By default this is detected.")] = None,
    seed: Seed = 0,
    finding: Finding = None,
    **table: Unpack[TableOptions],
) -> None:
    """Look for vignetting, rulers, skin tone and other shortcuts. Exits with 1 if any image cannot be read."""
    result = xi.audit(
        images_for_survey(data, table, finding, has_classifier=classifier is not None),
        None if classifier is None else open_classifier(classifier, finding),
        None if translator is None else xi.Translator.load(translator),
        site=site,
        attributes=attribute or (),
        skin=skin,
        out=out,
        seed=seed,
    )
    _finish(str(result), out, result.measurements["error"])


@app.command()
@with_table_options
def repair(
    data: Data,
    classifier: Annotated[str, Option(help=f"It must be a torch model. {MODEL_HELP}")],
    attribute: Annotated[
        list[str], Option(help="What to ignore, such as vignette, ruler, tint, skin_tone or a column. Repeatable.")
    ],
    out: Out,
    minutes: Annotated[float | None, Option(help="The whole budget. By default 3.")] = None,
    steps: Annotated[int | None, Option(help="A repeatable budget, in place of minutes.")] = None,
    device: Annotated[str | None, Option(help="cpu or cuda. By default a GPU if there is one.")] = None,
    seed: Seed = 0,
    finding: Finding = None,
    **table: Unpack[TableOptions],
) -> None:
    """Fine-tune a copy of a model so that it ignores some attributes. Repeat the command to resume."""
    model, images = open_classifier(classifier, finding), images_for_fit(data, table, finding)
    xi.repair(model, images, attribute, out, minutes, steps=steps, seed=seed, device=device)
    if (out / "config.json").exists():
        echo(f"The repaired model is in {out}. Audit it on other images, with --classifier {out}.")
    else:
        echo(f"The repaired weights are in {out / 'model.safetensors'}. Load them into your own module.")


def _finish(summary: str, out: Path, errors: Iterable[str]) -> None:
    """Print the summary and the page's path. Each error is a message, which is empty for a row that went well."""
    echo(f"{summary}\nOpen {out / 'index.html'}")
    if any(errors):
        raise Exit(1)

"""What the benchmark scripts share: their arguments, a measured fit, and timed explanations."""

import argparse
import json
import resource
import sys
import time
from pathlib import Path

import numpy as np
import small_sets
import timm
import torch
from sklearn.linear_model import LogisticRegression

import xplain_i2i as xi
from xplain_i2i.data.pixels import resize
from xplain_i2i.display import figure


def arguments(description, minutes, explained):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "data", type=Path, help="a folder with train/ and test/, or with labels.csv and images/; or textures or digits"
    )
    parser.add_argument("--classifier", help="the black box; by default a ResNet-18 is trained, at up to 96 px")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=minutes)
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--backbone", help="a finished run whose backbone is reused")
    parser.add_argument("--fitted", help="a finished run that is measured in place of a new fit")
    parser.add_argument("--explained", type=int, default=explained, help="how many test images to explain")
    return parser


def splits(folder):
    if str(folder) in ("textures", "digits"):
        return getattr(small_sets, str(folder))()
    if (folder / "labels.csv").exists():
        table = {"source": folder / "labels.csv", "root": folder / "images"}
        if "lesion_id" in (folder / "labels.csv").read_text().partition("\n")[0]:
            table["group"] = "lesion_id"
        return [xi.load_images(**table, split=name) for name in ("train", "test")]
    return [xi.load_images(folder, split=name) for name in ("train", "test")]


def measured_fit(kind, train, options, **more):
    """Fit, or reuse a finished fit together with the time and memory that were measured for it."""
    if options.fitted:
        options.out.mkdir(parents=True, exist_ok=True)
        return kind.load(options.fitted)
    record = options.out / f"{kind.KIND}-cost.json"
    fresh = not (options.out / kind.KIND).exists()
    start = time.perf_counter()
    model = kind.fit(train, options.out / kind.KIND, options.minutes, preset=options.preset, **more)
    if fresh:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
        record.write_text(json.dumps({"fit seconds": time.perf_counter() - start, "fit peak GB": peak}))
    show(json.loads(record.read_text()) if record.exists() else {})
    return model


def black_box(train, options):
    if options.classifier:
        return xi.Classifier.load(options.classifier)
    return xi.Classifier.fit(
        train, "resnet18.tv_in1k", options.out / "classifier", steps=500, size=min(96, max(32, *train[0].shape))
    )


@torch.no_grad()
def resnet50(train):
    """A plain 224 px module, as a user would pass it: pretrained, with a head fitted to a few of the images."""
    model, images = timm.create_model("resnet50.tv_in1k", pretrained=True, num_classes=0).eval(), train.sample(96)
    batches = images.batches(lambda image: (resize(image, 224) - 0.45) / 0.226, lambda _: 6)
    features = torch.cat([model(torch.stack(batch)) for _, batch in batches])
    head = LogisticRegression(max_iter=300).fit(features, images.labels)
    model.fc = torch.nn.Linear(*head.coef_.shape[::-1])
    model.fc.load_state_dict({"weight": torch.tensor(head.coef_), "bias": torch.tensor(head.intercept_)})
    return xi.Classifier(model, head.classes_, size=224, mean=0.45, std=0.226, output="logits")


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def timed_explanations(explainer, images, out):
    """Explain each file, report the cost, and draw the first few."""
    classifier = explainer.classifier
    explainer.explain(images.names[0])
    results, seconds = [], []
    for path in images.names:
        start = time.perf_counter()
        results.append(explainer.explain(path))
        seconds.append(time.perf_counter() - start)
    queries = [result.queries for result in results]
    batch = np.stack([results[0].image] * int(np.median(queries)))
    alone = [timed(classifier.predict_proba, batch) for _ in range(5)]
    show(
        {
            "explained": len(results),
            "queries, median": np.median(queries),
            "queries, most": max(queries),
            "seconds, median": np.median(seconds),
            "seconds, 95th percentile": np.quantile(seconds, 0.95),
            "seconds for the median queries alone": np.median(alone),
        }
    )
    for index, result in enumerate(results[:4]):
        (out / f"{type(explainer).__name__}-{index}.png").write_bytes(figure.png(result.plot()))
    return results


def save_montage(path, rows, headings):
    path.write_bytes(figure.png(figure.montage(np.array(rows), headings)))


def show(figures):
    for name, value in figures.items():
        print(f"{name:<52}{value:.4g}", flush=True)

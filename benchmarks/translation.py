"""Fit a translator, then measure its distances, flips and cost on the test split."""

import time

import numpy as np
import torch
from common import arguments, black_box, measured_fit, sample, show, splits, timed_explanations
from sklearn.metrics import roc_auc_score

import xplain_i2i as xi
from xplain_i2i.data.pixels import distance
from xplain_i2i.display import figure


def main():
    options = arguments(__doc__, minutes=10, explained=150)
    train, test = splits(options.data)
    translator = measured_fit(xi.Translator, train, options)
    classifier = black_box(train, options)
    classes = np.array(translator.classes)

    distances, verdicts, guesses, seconds = [], [], [], 0.0
    for _, batch in test.batches(lambda image: image, lambda _: 4):
        images = torch.stack(batch).to(translator.device)
        start = time.perf_counter()
        translations = translator.translations(images)
        distances.append(distance(translations, images[:, None]).cpu().numpy())
        seconds += time.perf_counter() - start
        verdicts.append(xi.load_images(translations.flatten(0, 1)).labelled_by(classifier).labels)
        guesses.append(translator.backbone.read(images, translator.spec.views).logits.argmax(1).cpu().numpy())
    distances, predicted = np.concatenate(distances), test.labelled_by(classifier).labels
    reached = np.concatenate(verdicts).reshape(distances.shape) == classes
    show(
        {
            "test images": len(test),
            "accuracy of the smallest distance": np.mean(classes[distances.argmin(1)] == test.labels),
            "accuracy of the backbone": np.mean(classes[np.concatenate(guesses)] == test.labels),
            "accuracy of the black box": np.mean(predicted == test.labels),
            "translations put in their class": reached[predicted[:, None] != classes].mean(),
            "mean distance to the true class": distances[test.labels[:, None] == classes].mean(),
            "mean distance to other classes": distances[test.labels[:, None] != classes].mean(),
            "seconds to translate an image to every class": seconds / len(test),
        }
    )
    if len(classes) == 2:
        show({"AUROC of the ratio": roc_auc_score(test.labels == classes[1], distances[:, 0] / distances.sum(1))})

    grid = np.array([[image, *translator.translate(image).values()] for image in sample(test, 8)])
    (options.out / "translations.png").write_bytes(figure.png(figure.montage(grid, ["input", *classes])))
    explainer = xi.TranslationExplainer(classifier, translator)
    results = timed_explanations(explainer, sample(test, options.explained), options.out)
    found = [item for result in results for item in result.counterfactuals.values()]
    show(
        {
            "searched counterfactuals that flip": np.mean([item.flipped for item in found]),
            "their mean distance": np.mean([item.distance for item in found if item.flipped]),
        }
    )


if __name__ == "__main__":
    main()

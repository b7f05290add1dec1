"""Fit a translator, then measure its distances, flips and cost on the test split."""

import time

import numpy as np
from common import arguments, black_box, measured_fit, save_montage, show, splits, timed_explanations
from sklearn.metrics import roc_auc_score

import xplain_i2i as xi
from xplain_i2i.stats import balanced_accuracy


def score(name, scores, classes, labels):
    guesses = np.array(classes)[scores.argmax(1)]
    show({f"{name}: accuracy": np.mean(guesses == labels), f"{name}: balanced": balanced_accuracy(labels, guesses)})
    if len(classes) == 2:
        show({f"{name}: AUROC": roc_auc_score(labels == classes[1], scores[:, 1] / scores.sum(1))})


def score_distances(translator, images, labels):
    start = time.perf_counter()
    distances, backbone = translator.measure(images)
    show({"images": len(images), "seconds an image": (time.perf_counter() - start) / len(images)})
    own, values = labels[:, None] == np.array(translator.classes), distances.to_numpy()
    show({"mean distance to the true class": values[own].mean(), "to other classes": values[~own].mean()})
    # With two classes, each one's score is the other's distance, so that the AUROC is the ratio's.
    score("distances", values[:, ::-1] if values.shape[1] == 2 else -values, translator.classes, labels)
    if backbone is not None:
        score("backbone", backbone.to_numpy(), translator.classes, labels)


def flip_rate(translator, classifier, images, predicted):
    """The share of translations, into every class but the predicted one, that the classifier puts in their class."""
    reached = []
    for image, own in zip(images, predicted, strict=True):
        others = {name: drawn for name, drawn in translator.translate(image).items() if name != own}
        reached += list(xi.load_images(list(others.values())).labelled_by(classifier).labels == list(others))
    return np.mean(reached)


def main():
    parser = arguments(__doc__, minutes=10, explained=150)
    parser.add_argument("--measured", type=int, help="use only this many test images")
    parser.add_argument("--judged", type=int, default=10**6, help="how many test images the black box sees translated")
    parser.add_argument("--no-saliency", action="store_true", help="spend queries on counterfactuals only")
    options = parser.parse_args()
    train, test = splits(options.data)
    test = test.sample(options.measured) if options.measured else test
    translator = measured_fit(xi.Translator, train, options, backbone=options.backbone)
    score_distances(translator, test, test.labels)
    rows = [[image, *translator.translate(image).values()] for image in test.sample(8)]
    save_montage(options.out / "translations.png", rows, ["input", *translator.classes])
    if not options.judged:
        return

    classifier = black_box(train, options)
    said = classifier.predict_proba(test)
    score("black box", said, classifier.classes, test.labels)
    judged = np.random.default_rng(0).permutation(len(test))[: options.judged]
    predicted = np.array(classifier.classes)[said.argmax(1)[judged]]
    show({"translations put in their class": flip_rate(translator, classifier, test[judged], predicted)})
    if options.explained:
        explainer = xi.TranslationExplainer(classifier, translator, saliency=not options.no_saliency)
        results = timed_explanations(explainer, test.sample(options.explained), options.out)
        found = [item for result in results for item in result.counterfactuals.values()]
        show({"searched counterfactuals that flip": np.mean([item.flipped for item in found])})
        show({"their mean distance": np.mean([item.distance for item in found if item.flipped])})


if __name__ == "__main__":
    main()

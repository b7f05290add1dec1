"""Every check that needs a GPU: the two speed targets, and that results there equal the CPU's."""

import sys

import numpy as np
import torch
from common import arguments, measured_fit, resnet50, save_montage, show, splits, timed

import xplain_i2i as xi


def main():
    options = arguments(__doc__, minutes=2, explained=20).parse_args()
    if not torch.cuda.is_available():
        sys.exit("There is no CUDA GPU.")
    print(torch.cuda.get_device_name())
    train, test = splits(options.data)
    translator = measured_fit(xi.Translator, train, options)
    autoencoder = measured_fit(xi.Autoencoder, train, options, backbone=translator)
    rows = [[image, *translator.translate(image).values()] for image in test.sample(8)]
    save_montage(options.out / "translations.png", rows, ["input", *translator.classes])
    accuracy = np.mean(translator.distances(test).idxmin(axis=1) == test.labels)
    show({"working size": translator.size, "accuracy of the distances (target 0.9)": accuracy})

    classifier, images = resnet50(train), test.sample(options.explained)
    classifier.model.cuda()
    for explainer in xi.TranslationExplainer(classifier, translator), xi.AbeleExplainer(classifier, autoencoder):
        edits = [edit for result in explainer.explain_many(images) for edit in result.edits()]
        said = xi.load_images([edit.image for edit in edits]).labelled_by(classifier).labels
        print(type(explainer).__name__)
        show({"verdicts that hold when checked again": np.mean(said == [edit.prediction for edit in edits])})
        show({"median seconds (ABELE's target 0.25)": np.median([timed(explainer.explain, image) for image in images])})

    on_cpu = xi.Translator.load(options.out / "translator", "cpu").distances(images)
    show({"largest difference from the CPU's distances": (on_cpu - translator.distances(images)).abs().max(axis=None)})
    resumed = [
        xi.Translator.fit(train.sample(200), options.out / "moved", steps=steps, device=device).size
        for steps, device in ((20, "cuda"), (24, "cpu"))
    ]
    show({"a GPU's run goes on at its size on the CPU": resumed[0] == resumed[1]})


if __name__ == "__main__":
    main()

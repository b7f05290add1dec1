"""Is the top reason right for black boxes whose rule is known? Each reads one part, and none taught the translator."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import splits
from scipy.ndimage import binary_fill_holes
from shapes import shapes
from skimage.filters import threshold_otsu
from skimage.measure import label

import xplain_i2i as xi
from xplain_i2i.data.mask_sets import matched_masks
from xplain_i2i.data.pixels import blur, resize
from xplain_i2i.edits.warping import pixel_centres

SIDE = 96
RADIUS = pixel_centres((SIDE, SIDE), torch.device("cpu")).norm(dim=0)
IS_BORDER, IS_CORNER = (RADIUS > 0.75) & (RADIUS < 0.9), RADIUS > 1.15
IS_FIELD = (RADIUS < 0.95).numpy()
MIN_OVERLAP = 0.75
LOGITS_PER_SPREAD = 3  # A measure that is one robust standard deviation above its median gives these log-odds.


def lesion(images):
    """Return the mask of the largest dark region, by Otsu's threshold. It is hard, so shading inside does not count."""
    masks = []
    for light in blur(images.mean(1), 0.02).numpy():
        regions = label((light < threshold_otsu(light[IS_FIELD])) & IS_FIELD)
        largest = 1 + np.bincount(regions.ravel(), minlength=2)[1:].argmax()
        masks.append(binary_fill_holes(regions == largest))
    return torch.from_numpy(np.stack(masks)).float()


def mean_in(values, weights):
    return (values * weights).sum((1, 2)) / (weights.expand_as(values).sum((1, 2)) + 1e-6)


def redness(images):
    return images[:, 0] - images[:, 1:].mean(1)


def outline(images):
    mask = blur(lesion(images), 0.01)
    length = torch.hypot(*torch.gradient(mask, dim=(1, 2))).sum((1, 2))
    return ((length.square() + 1) / (mask.sum((1, 2)) + 1)).log()


def pattern(images):
    core, smooth = blur(lesion(images), 0.04) ** 12, blur(images.mean(1), 0.012)
    return (mean_in((smooth - mean_in(smooth, core)[:, None, None]).abs(), core) + 1e-3).log()


def background(images):
    smooth = blur(images.mean(1), 0.015)
    far_from_lesion = (1 - blur(lesion(images), 0.08)) ** 12 * (RADIUS < 0.9)
    return mean_in((smooth - blur(smooth, 0.05)).abs(), far_from_lesion).log()


MEASURES = {
    "size": lambda images: (lesion(images).mean((1, 2)) + 1e-3).log(),
    "outline": outline,
    "tint": lambda images: mean_in(redness(images), IS_BORDER),
    "colour": lambda images: mean_in(redness(images), lesion(images) ** 2) - mean_in(redness(images), IS_BORDER),
    "pattern": pattern,
    "background": background,
    "corners": lambda images: mean_in(images.mean(1), IS_CORNER) - mean_in(images.mean(1), IS_BORDER),
    "detail": lambda images: (images - blur(images, 0.008)).abs().mean((1, 2, 3)).log(),
}


def black_box(measure, training_images, classes):
    values = measure(training_images)
    median = values.median()
    spread = 1.48 * (values - median).abs().median()
    return xi.Classifier(
        lambda images: LOGITS_PER_SPREAD * (measure(images) - median) / spread, classes, size=SIDE, output="logits"
    )


def clear_lesions(images, folder, count):
    """Choose images whose lesion the black boxes outline well. On others they read whatever shifts their threshold."""
    chosen = []
    masks = matched_masks(folder, images, images)
    for index, image in enumerate(images.stream(lambda image: resize(image, SIDE))):
        true, found = resize(masks.read(index), SIDE)[0] > 0.5, lesion(image[None])[0] > 0
        if (true & found).sum() >= MIN_OVERLAP * (true | found).sum():
            chosen.append(index)
        if len(chosen) == count:
            break
    return images[chosen]


def chosen_images(options):
    """Return the images that set the black boxes' thresholds, those to explain, and their masks."""
    if str(options.data) == "shapes":
        explained = shapes(options.explained, seed=1 if options.split == "test" else 2)
        return xi.load_images(shapes(200, seed=0).pixels), xi.load_images(explained.pixels), list(explained.masks)
    train, test = splits(options.data)
    images, masks = test if options.split == "test" else train, options.data / "masks"
    return train, clear_lesions(images.sample(len(images), seed=1), masks, options.explained), masks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="isic2018, with its masks/; or the word shapes")
    parser.add_argument("--fitted", required=True, help="an untaught run on isic2018")
    parser.add_argument("--explained", type=int, default=100)
    parser.add_argument("--split", choices=["train", "test"], default="test")
    parser.add_argument("--no-masks", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", xi.XplainWarning)
    translator = xi.Translator.load(options.fitted)
    train, images, masks = chosen_images(options)
    training_images = torch.stack(list(train.sample(200).stream(lambda image: resize(image, SIDE))))
    rights = []
    for part, measure in MEASURES.items():
        explainer = xi.TranslationExplainer(black_box(measure, training_images, translator.classes), translator)
        explanations = explainer.explain_many(images, masks=None if options.no_masks else masks)
        # The runner-up's reasons come first, with the largest effect at the top.
        named = pd.Series([explanation.reasons["part"][0] for explanation in explanations])
        flips = np.mean([explanation.edits()[0].flipped for explanation in explanations])
        rights.append((named == part).mean())
        others = named[named != part].value_counts().to_dict()
        print(f"{part:<12}right {rights[-1]:.0%}, flipped {flips:.0%}, otherwise {others}", flush=True)
    print(f"all         right {np.mean(rights):.1%}")


if __name__ == "__main__":
    main()

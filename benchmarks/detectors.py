"""Score the audit's measurements on isic2018 against people's artifact labels and true lesion masks."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from common import show, splits
from scipy.stats import spearmanr
from skimage.color import rgb2lab
from sklearn.metrics import roc_auc_score
from train_detector import COLUMNS, fit

import xplain_i2i as xi
from xplain_i2i.auditing.photos import framed, skin_colour
from xplain_i2i.nets.detector import ARTIFACTS, load_detector


def skin_tone(test, found, folder):
    masks = xi.load_images([folder / "masks" / f"{Path(name).stem}.png" for name in test.names])
    truth, large = [], []
    for image, mask in zip(test, masks, strict=True):
        lesion = mask[..., 0] > 0.5
        truth.append(np.nan if lesion.all() else skin_colour(rgb2lab(image)[~lesion]).ita)
        large.append(lesion.mean() > 0.5)
    wrong = (np.abs(found["ita"] - truth) > 10) & ~found["little_skin"]
    show(
        {
            "ITA: Spearman with the true-mask value, every image": spearmanr(found["ita"], truth, nan_policy="omit")[0],
            "large lesions": sum(large),
            "of those, wrong by over 10° without a flag": wrong[np.array(large)].mean(),
            "flagged, of all images": found["little_skin"].mean(),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds isic2018, ham10000, marrow and apple2orange")
    parser.add_argument("--out", type=Path, help="train three more detectors here, each with one batch left out")
    parser.add_argument("--steps", type=int, default=700)
    options = parser.parse_args()
    test = splits(options.data / "isic2018")[1]
    labels = test.metadata[COLUMNS].astype(int).set_axis(ARTIFACTS, axis=1)
    if options.out:
        for batch in ("A1", "C1", "F1"):
            detector = load_detector(torch.device("cpu"), fit(options.data, options.out / batch, options.steps, batch))
            rows = np.flatnonzero(test.metadata["batch"].to_numpy() == batch)
            scores = [detector.detect(framed(test.read(row))[None]).artifacts[0, 1].item() for row in rows]
            show({f"ruler AUROC on {batch}, left out of training": roc_auc_score(labels["ruler"][rows], scores)})
        return
    start = time.perf_counter()
    found = xi.audit(test, site="batch", progress=False).measurements
    show({"seconds for 1,000 images": 1000 * (time.perf_counter() - start) / len(test)})
    show({f"{name} AUROC": roc_auc_score(labels[name], found[name]) for name in ARTIFACTS})
    skin_tone(test, found, options.data / "isic2018")
    for name in ("ham10000", "marrow", "apple2orange"):
        skin = xi.audit(splits(options.data / name)[1].sample(150), progress=False).measurements["skin"]
        show({f"{name}: taken for skin": (skin > 0.5).mean()})


if __name__ == "__main__":
    main()

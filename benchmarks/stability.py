"""Make short default fits with several seeds, count their rollbacks, and gather their samples on one sheet."""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import torch
from common import save_montage, splits

import xplain_i2i as xi
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.pixels import resize, with_channels
from xplain_i2i.training.collapse import has_collapsed

SHOWN = 8


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="folders of data, or the words textures and digits")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=400)
    options = parser.parse_args()
    warnings.simplefilter("ignore", xi.XplainWarning)
    for source in options.data:
        train, test = splits(source)
        shown = test.sample(SHOWN)
        images = torch.stack([with_channels(resize(shown.read(index), 128), 3) for index in range(SHOWN)])
        grid = [images]
        for seed in options.seeds:
            folder = options.out / f"{source.name}-{seed}"
            translator = xi.Translator.fit(train, folder, steps=options.steps, seed=seed, progress=False)
            targets = [(translator.classes.index(label) + 1) % len(translator.classes) for label in shown.labels]
            grid.append(translator.translations(images)[np.arange(SHOWN), targets])
            editor = json.loads((folder / "checkpoint.json").read_text())["content"]["spent"]["editor"]
            print(
                f"{folder.name}: {editor['steps']} editor steps, {editor['rollbacks']} rollbacks, "
                f"collapsed: {has_collapsed(images, grid[-1])}, failed: {list(translator.quality.failed_classes)}",
                flush=True,
            )
        save_montage(options.out / f"{source.name}.png", to_array(torch.stack(grid)), list(shown.labels))


if __name__ == "__main__":
    main()

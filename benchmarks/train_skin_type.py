"""Train the audit's estimator of skin type, on the mean rating of each of fitzpatrick17k's training images."""

import argparse
from pathlib import Path

import small_sets
import timm
import torch
import torch.nn.functional as F
from common import show, splits
from scipy.stats import spearmanr

from xplain_i2i import storage
from xplain_i2i.auditing.photos import framed
from xplain_i2i.data.pixels import resize
from xplain_i2i.fitting.augment import reframe
from xplain_i2i.nets.layers import channels_last
from xplain_i2i.nets.pretrained import MOBILENET
from xplain_i2i.nets.skin_type import KIND, SIZE, SkinTypeNet
from xplain_i2i.nets.views import view

RATED_BATCH, OTHER_BATCH = 28, 4
NOT_CLINICAL = {"isic2018": 250, "ham10000": 250, "marrow": 80, "blood": 60, "apple2orange": 200}
CREDIT = (
    "Trained on Fitzpatrick17k (Groh et al. 2021 and 2022; images from Atlas Dermatologico and DermaAmin), "
    "CC BY-NC-SA 3.0. See README.md in this folder."
)


def pixels(images):
    return torch.stack(list(images.stream(lambda image: resize(framed(image), SIZE))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds fitzpatrick17k, {', '.join(NOT_CLINICAL)}")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=900)
    parser.add_argument("--validate", action="store_true", help="hold out a fifth of the training split, and score it")
    options = parser.parse_args()
    torch.manual_seed(0)
    rated = splits(options.data / "fitzpatrick17k")[0]
    ratings = rated.metadata[["fitzpatrick", "fitzpatrick_second"]].astype(float)
    photos, wanted = pixels(rated), torch.tensor(ratings.mean(axis=1).to_numpy()).float()
    others = [splits(options.data / name)[0].sample(count) for name, count in NOT_CLINICAL.items()]
    others = torch.cat([pixels(images) for images in (*others, small_sets.textures()[0].sample(40))])
    is_held = (torch.arange(len(photos)) % 5 == 0) & options.validate
    chances = (wanted.isfinite() & ~is_held).float()

    network = channels_last(SkinTypeNet(timm.create_model(MOBILENET, pretrained=True)))
    trunk = [*network.stem.parameters(), *network.stages.parameters()]
    optimizer = torch.optim.AdamW([{"params": trunk}, {"params": network.head.parameters()}], weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, [1e-3, 2e-3], options.steps, pct_start=0.15)
    for step in range(options.steps):
        rows = torch.multinomial(chances, RATED_BATCH)
        batch = torch.cat([photos[rows], others[torch.randint(len(others), (OTHER_BATCH,))]])
        # Exposure says nothing of a person, so it is varied a little. Hue is left alone.
        batch = view(reframe(batch, turns_freely=False), step % 8) * torch.empty(len(batch), 1, 1, 1).uniform_(
            0.92, 1.08
        )
        found = network(batch.clamp(0, 1))
        is_clinical = (torch.arange(len(batch)) < RATED_BATCH).float()
        in_type = F.smooth_l1_loss(found.skin_type[:RATED_BATCH], wanted[rows])
        in_kind = F.binary_cross_entropy_with_logits(found.is_clinical, is_clinical)
        optimizer.zero_grad()
        (in_type + 0.5 * in_kind).backward()
        optimizer.step()
        schedule.step()

    options.out.mkdir(parents=True, exist_ok=True)
    weights = {
        name: value.half() if value.is_floating_point() else value for name, value in network.state_dict().items()
    }
    storage.save(options.out, KIND, {"credit": CREDIT}, weights)
    if options.validate:
        with torch.no_grad():
            found = torch.cat([network.eval().estimate(part).skin_type for part in photos[is_held].split(32)])
        show({"Spearman, held out": spearmanr(found, ratings["fitzpatrick"][is_held.numpy()], nan_policy="omit")[0]})


if __name__ == "__main__":
    main()

"""Train the audit's detector on isic2018's train split, and write its weights.

The artifact labels are those of Bissoto, Valle and Avila, "Debiasing Skin Lesion Datasets and Models? Not So Fast"
(2020). The images and lesion masks are ISIC 2018 task 1's.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from common import splits

import xplain_i2i as xi
from xplain_i2i import storage
from xplain_i2i.data.pixels import resize, with_channels
from xplain_i2i.edits import artifacts
from xplain_i2i.nets import detector
from xplain_i2i.nets.detector import SIZE
from xplain_i2i.nets.layers import channels_last, folded
from xplain_i2i.nets.pretrained import MOBILENET, open_timm
from xplain_i2i.nets.views import view
from xplain_i2i.training.budget import Budget
from xplain_i2i.training.fit import FitOptions, Recipe
from xplain_i2i.training.fit import fit as run_recipe
from xplain_i2i.training.loop import Plan
from xplain_i2i.training.phase import Learner, Phase, rise_and_fall

COLUMNS = ["dark_corner", "ruler", "ink", "patches"]
# For each column, how the artifact is drawn, and on what share of the images that lack it.
DRAWN = [
    (artifacts.add_vignette, 0.1),
    (artifacts.add_ruler, 0.25),
    (artifacts.add_ink, 0.06),
    (artifacts.add_patch, 0.03),
]
REAL, SYNTHETIC, OTHER = 14, 1, 2


def as_bytes(images):
    return [(255 * image).round().byte() for image in images.stream(lambda image: image)]


def recoloured(image, rng):
    """Other lamps and exposures, and skin far darker than the set has."""
    gains = rng.uniform(0.75, 1.15) * np.exp(rng.normal(0, 0.05, 3))
    if rng.random() < 0.15:
        gains *= np.array([0.7, 0.58, 0.48]) ** rng.uniform(0.3, 1.4)
    return (image * torch.from_numpy(gains).float()[:, None, None]).clamp(0, 1)


def not_skin(pictures, rng):
    """Part of another kind of picture, perhaps in grey or false colour; or noise, or flat colour."""
    image, choice = with_channels(pictures[rng.integers(len(pictures))] / 255, 3), rng.random()
    side = int(rng.uniform(0.4, 1) * min(image.shape[1:]))
    top, left = (rng.integers(length - side + 1) for length in image.shape[1:])
    image = resize(image[:, top : top + side, left : left + side], SIZE)
    if choice < 0.15:
        return with_channels(with_channels(image, 1), 3)
    if choice < 0.3:
        return image[rng.permutation(3).tolist()]
    if choice < 0.5:
        noise = torch.stack([artifacts.smooth_noise(image, int(2 ** rng.uniform(1, 7)), rng) for _ in range(3)])
        return (torch.rand(3, 1, 1) + rng.uniform(0, 0.35) * noise).clamp(0, 1)
    return image


class Training(Phase):
    name, share = "detector", 1

    def __init__(self, network, images, folder, others):
        self.network, self.others = network, others
        masks = xi.load_images([folder / "masks" / f"{Path(name).stem}.png" for name in images.names])
        self.real = list(zip(as_bytes(images), as_bytes(masks), images.metadata[COLUMNS].to_numpy(float), strict=True))
        lesions = xi.synthetic_lesions(300, 64, seed=7)
        marks = np.c_[lesions.images.metadata["vignette"], np.zeros((300, 3))]
        self.synthetic = list(
            zip(as_bytes(lesions.images), torch.from_numpy(lesions.masks)[:, None], marks, strict=True)
        )

    def learners(self):
        weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(weights, 2e-3, weight_decay=0.02, fused=True)
        return [Learner("loss", self.network, optimizer, self.losses)]

    def rate(self, fraction):
        return rise_and_fall(fraction, start=0.05, peak_at=0.05)

    def example(self, source, rng):
        image, mask, marks = source[rng.integers(len(source))]
        image, marks = recoloured(image / 255, rng), marks.copy()
        for column, (draw, share) in enumerate(DRAWN):
            if not marks[column] and rng.random() < share and source is self.real:
                image, marks[column] = draw(image, rng), 1
        if rng.random() < 0.15 or source is self.synthetic:
            image = resize(image, int(rng.uniform(0.5, 1) * image.shape[-1]))
        turn = int(rng.integers(8))
        return (
            view(resize(image, SIZE), turn),
            view(resize((mask[:1] > 0).float(), SIZE // 8), turn),
            torch.tensor(marks),
        )

    def losses(self):
        rng = np.random.default_rng(self.steps)
        examples = [self.example(source, rng) for source in [self.real] * REAL + [self.synthetic] * SYNTHETIC]
        images, masks, marks = (torch.stack(part) for part in zip(*examples, strict=True))
        device, skin = next(self.network.parameters()).device, len(images)
        self.network.train().early.eval()
        found = self.network(
            torch.cat([images, torch.stack([not_skin(self.others, rng) for _ in range(OTHER)])]).to(device)
        )
        parts = {
            "artifacts": F.binary_cross_entropy_with_logits(found.artifacts[:skin].cpu(), 0.01 + 0.98 * marks.float()),
            "lesion": F.binary_cross_entropy_with_logits(found.lesion[:skin].cpu(), masks.clamp(0, 1)),
            "skin": F.binary_cross_entropy_with_logits(
                found.is_skin.cpu(), (torch.arange(skin + OTHER) < skin).float()
            ),
        }
        return {"loss": 4 * parts["artifacts"] + parts["lesion"] + parts["skin"], **parts}


class DetectorRecipe(Recipe):
    def __init__(self, folder, images, steps):
        super().__init__(images, FitOptions.of(Budget("steps", steps), seed=0, device=None, progress=True))
        self.folder = folder

    def settings(self):
        return {"kind": "detector"}

    def plan(self, run, checkpoint):
        not_skin_sets = [splits(self.folder / name)[0].sample(600) for name in ("marrow", "apple2orange")]
        others = [image for images in not_skin_sets for image in as_bytes(images)]
        self.network = channels_last(detector.Detector(open_timm(MOBILENET, "Connect once.")))
        self.early, noise = self.network.early, torch.randn(1, 3, SIZE, SIZE)
        self.network.early = folded(self.early, lambda copy: copy(noise)).requires_grad_(False)
        return Plan(self.network, [Training(self.network, self.data, self.folder / "isic2018", others)])

    def finish(self, run):
        self.network.early = self.early
        weights = self.network.state_dict()
        halved = {name: value.half() if value.is_floating_point() else value for name, value in weights.items()}
        content = {"steps": run.steps, "credit": __doc__.split("\n\n")[1]}
        storage.save(run.folder / "weights", detector.KIND, content, halved)

    def load(self, folder):
        return folder / "weights"


def fit(data, out, steps, left_out=None):
    """Return the folder of the weights. `left_out` is a batch to leave out of training."""
    images = splits(data / "isic2018")[0]
    images = images[images.metadata["batch"].to_numpy() != left_out]
    return run_recipe(DetectorRecipe(data, images, steps), out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds isic2018, and marrow and apple2orange as what is not skin")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=700)
    parser.add_argument("--leave-out", help="a batch, such as A1")
    options = parser.parse_args()
    print(
        f"To ship them, copy {fit(options.data, options.out, options.steps, options.leave_out)} to {detector.WEIGHTS}"
    )

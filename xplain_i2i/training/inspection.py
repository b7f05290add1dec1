"""Judge a model's drawings class by class, by means that played no part in training it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data.pixels import batch_size, resize
from xplain_i2i.data.splits import interleave_classes
from xplain_i2i.edits.stretching import is_overstretched
from xplain_i2i.edits.warping import Edited
from xplain_i2i.nets.inspector import Inspector, statistics
from xplain_i2i.training.linear import fit_logistic
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.repainting import RealImages
from xplain_i2i.training.teacher import Teacher

# How the inspector is calibrated. These were chosen by eye.
MAX_REFERENCES = 1024
REAL_SHARE_UNDER_LIMIT = 0.99
MARGIN = 0.1  # The limit is raised by this share, so that a sound edit of a usual image stays under it.
FEW_IMAGES_MARGIN = 3.0  # And by this, divided by the number of validation images.
SPREAD_FLOOR = 0.1
SHRINKAGE = 1.0  # It is added to each variance, so that no direction in which real images agree counts for too much.
INVERSE_PENALTY = 0.1

# When a class fails. These were chosen by eye too. They catch failure, and do not prove success.
MIN_JUDGED_DRAWINGS = 5
MIN_SOUND_SHARE = 1 / 3
MIN_SHARE_OF_WAY = 0.25
MAX_REPAINT_RATIO = 1.2  # The median. Skin lesions were no longer recognisable at 1.2 to 1.9.
MIN_TELLING_GAP = 0.15  # Below this gap in probability, the judge cannot tell even real images of the class.


class Findings(NamedTuple):
    """A value for each drawing of an image as another class."""

    targets: Tensor
    is_sound: Tensor
    before: Tensor
    after: Tensor
    """The judge's probability of the target, for the image and for the drawing."""
    repaint_ratio: Tensor

    def rows(self, index: Tensor) -> "Findings":
        return Findings(*(column[index] for column in self))


class Judges:
    """The inspector, which tells what looks real, and a logistic regression on its statistics, which tells classes."""

    def __init__(self, pool: Pool, teacher: Teacher | None = None) -> None:
        self.pool, self.teacher = pool, teacher
        order = interleave_classes(pool.labels[pool.training].numpy(), np.random.default_rng(0))
        positions = pool.training[order[: max(MAX_REFERENCES, len(pool.classes))]]
        real, self._held_out = _statistics_at(pool, positions), _statistics_at(pool, pool.validation)
        self._weight, self._bias = fit_logistic(real, pool.labels[positions], INVERSE_PENALTY)
        self._real_images = RealImages(pool)
        self.inspector = _calibrated_inspector(pool.size, real, self._held_out).to(pool.device)

    @property
    def unreadable(self) -> list[str]:
        return self.pool.unreadable + (self.teacher.unreadable if self.teacher else [])

    def examine(self, originals: Tensor, edited: Edited, targets: Tensor) -> Findings:
        originals, drawings = resize(originals, self.pool.size), resize(edited.images, self.pool.size)
        rows, targets = torch.arange(len(targets)), targets.cpu()
        before = self._probabilities(statistics(originals).cpu())[rows, targets]
        after = self._probabilities(statistics(drawings).cpu())[rows, targets]
        repaint_ratio = self._real_images.repaint_ratio(originals, drawings, targets).cpu()
        is_sound = self.inspector.is_sound(drawings, originals) & ~is_overstretched(edited)
        return Findings(targets, is_sound.cpu(), before, after, repaint_ratio)

    def failed_classes(self, findings: Findings, must_resemble: bool) -> dict[str, str]:
        """Say what is wrong with each class that fails. With `must_resemble`, drawings must move toward their class."""
        real_probabilities = self._probabilities(self._held_out)
        real_labels = self.pool.labels[self.pool.validation]
        failed = {}
        for label, name in enumerate(self.pool.classes):
            own = findings.rows(findings.targets == label)
            if len(own.targets) < MIN_JUDGED_DRAWINGS:
                continue
            sound_share = float(own.is_sound.float().mean())
            whole_way = float(real_probabilities[real_labels == label, label].mean() - own.before.mean())
            way_gone = float((own.after - own.before).mean())
            if sound_share < MIN_SOUND_SHARE:
                few = f"only {sound_share:.0%}" if sound_share else "none"
                failed[name] = f"{few} of its drawings look like real images"
            elif must_resemble and whole_way >= MIN_TELLING_GAP and way_gone < MIN_SHARE_OF_WAY * whole_way:
                failed[name] = f"its drawings go only {max(0, way_gone / whole_way):.0%} of the way to the class"
        return failed

    def repainted_classes(self, findings: Findings) -> dict[str, str]:
        """Name the classes whose drawings replace the image rather than edit it."""
        repainted = {}
        for label, name in enumerate(self.pool.classes):
            ratios = findings.repaint_ratio[findings.targets == label]
            if len(ratios) >= MIN_JUDGED_DRAWINGS and ratios.median() > MAX_REPAINT_RATIO:
                repainted[name] = f"its drawings are repaints, {ratios.median():.1f} times as far off as a real image"
        return repainted

    def _probabilities(self, values: Tensor) -> Tensor:
        return (values @ self._weight.T + self._bias).softmax(1)


def _statistics_at(pool: Pool, positions: Tensor) -> Tensor:
    parts = positions.split(batch_size(pool.take(positions[:1]).images[0]))
    return torch.cat([statistics(pool.take(part).images) for part in parts]).cpu()


def _calibrated_inspector(size: int, real: Tensor, held_out: Tensor) -> Inspector:
    centre, spread = real.mean(0), real.std(0, correction=0) + SPREAD_FLOOR
    standardised = (real - centre) / spread
    covariance = standardised.T @ standardised / len(real) + SHRINKAGE * torch.eye(len(centre))
    whitening = (torch.linalg.cholesky(covariance).inverse().T / spread[:, None]).contiguous()
    inspector = Inspector(size, centre, whitening, (real - centre) @ whitening, limit=torch.ones(()))
    usual = inspector.distance_to_references(held_out).quantile(REAL_SHARE_UNDER_LIMIT)
    # In a very regular set any edit stands out. It is garbage only if it is as far off as two real images are apart.
    between_real_images = torch.pdist(inspector.references).median()
    widened = usual * (1 + MARGIN + FEW_IMAGES_MARGIN / len(held_out))
    inspector.limit = torch.maximum(widened, between_real_images).clamp_min(1e-3)
    return inspector

"""Teach an editor by the black box's answers. The stand-in supplies the gradient that the black box does not give."""

import time
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import AdamW

from xplain_i2i.edits.edit import Edit
from xplain_i2i.nets.backbone import Backbone, Features
from xplain_i2i.nets.description import describe
from xplain_i2i.nets.editor import Editor
from xplain_i2i.nets.stand_in import StandIn
from xplain_i2i.nets.views import undo_view, view
from xplain_i2i.training.editor_phase import EditorPhase, Sources, Task
from xplain_i2i.training.phase import Learner, Losses
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.teacher import Teacher

# These were chosen by trial, on validation images.
QUERY_SHARE = 0.35  # Of the phase's time, however slow the classifier is.
STEPS_PER_QUERY = 2  # Under a budget of steps, which must not depend on a clock.
REMEMBERED_EDITS = 1024
STAND_IN_BATCH = 48
STAND_IN_RATE = 1e-3
OWN_SCORE_WEIGHT = 0.3  # The change from an image to its edit matters more than the image's own score.
CALIBRATION_IMAGES = 256


class _Memory(nn.Module):
    """The latest edits that the classifier judged. Each entry is a pair: the image, then its edit."""

    descriptions: Tensor
    scores: Tensor
    count: Tensor

    def __init__(self, width: int, class_count: int) -> None:
        super().__init__()
        self.register_buffer("descriptions", torch.zeros(REMEMBERED_EDITS, 2, width))
        self.register_buffer("scores", torch.zeros(REMEMBERED_EDITS, 2, class_count))
        self.register_buffer("count", torch.zeros((), dtype=torch.long))

    def add(self, descriptions: Tensor, scores: Tensor) -> None:
        is_finite = (descriptions.sum((1, 2)) + scores.sum((1, 2))).isfinite()
        slots = (self.count + torch.arange(int(is_finite.sum()), device=self.count.device)) % REMEMBERED_EDITS
        self.descriptions[slots] = descriptions[is_finite].float()
        self.scores[slots] = scores[is_finite]
        self.count += len(slots)

    def draw(self, count: int) -> Tensor:
        return torch.randint(max(1, min(int(self.count), REMEMBERED_EDITS)), (count,))


class TaughtEditorPhase(EditorPhase):
    def __init__(self, backbone: Backbone, editor: Editor, pool: Pool, tasks: Sequence[Task], teacher: Teacher) -> None:
        super().__init__(backbone, editor, pool, tasks)
        self.teacher = teacher
        self.stand_in = StandIn(backbone, len(pool.classes))
        self.memory = _Memory(self.stand_in.width, len(pool.classes))
        self.training_modules.update({"stand_in": self.stand_in, "memory": self.memory})

    def learners(self) -> list[Learner]:
        optimizer = AdamW(self.stand_in.parameters(), STAND_IN_RATE, weight_decay=0.05, fused=True)
        return [*super().learners(), Learner("stand-in", self.stand_in, optimizer, self._stand_in_losses)]

    def enter(self) -> None:
        super().enter()
        if self.steps == 0:
            survey = self.pool.survey(lambda images: describe(images, self.frozen_backbone(images)), CALIBRATION_IMAGES)
            self.stand_in.calibrate(survey.values)
        self._entered_at = time.monotonic()
        self._asked_before = self.teacher.seconds_asking

    def draw_sources(self, count: int) -> Sources:
        """The images are turned but not shifted, so that their edits can be shown as the classifier first saw them."""
        self.positions = self.pool.draw(count)
        self.view = self.pool.views[int(torch.randint(len(self.pool.views), ()))]
        images, labels = self.pool.take(self.positions)
        return self.sources_of(view(images, self.view), labels)

    def judge(self, edit: Edit, shown: Tensor, features: Features) -> Tensor:
        """Return scores that have the classifier's values where it was asked, and always the stand-in's gradient."""
        before, after = describe(self.sources.images, self.sources.features), describe(shown, features)
        own_scores = self.teacher.answers_for(self.pool, self.positions)
        guessed_before, guessed_after = self.stand_in(torch.cat([before, after])).chunk(2)
        guessed = own_scores + guessed_after - guessed_before.detach()

        answered = self._ask(edit)
        self.memory.add(torch.stack([before, after.detach()], dim=1), torch.stack([own_scores, answered], dim=1))
        return guessed + (answered - guessed.detach()).nan_to_num(0)

    @torch.no_grad()
    def _ask(self, edit: Edit) -> Tensor:
        """Return the classifier's scores for the edits, at its own size. Those that it is not asked about get NaN."""
        answered = torch.full((len(self.positions), len(self.pool.classes)), torch.nan, device=self.pool.device)
        if self._may_ask():
            asked = torch.randperm(len(answered))[: self.teacher.images_per_call()]
            images = view(self.teacher.images(self.pool, self.positions[asked]), self.view)
            edited = Edit(*(part[asked] for part in edit)).apply(images, self.aim.strength[asked])
            answered[asked] = self.teacher.scores(undo_view(edited, self.view))
        return answered

    def _may_ask(self) -> bool:
        if not self.teacher.budget.is_timed:
            return self.steps % STEPS_PER_QUERY == 0
        asking = self.teacher.seconds_asking - self._asked_before
        return asking <= QUERY_SHARE * (time.monotonic() - self._entered_at)

    def _stand_in_losses(self) -> Losses:
        rows = self.memory.draw(STAND_IN_BATCH)
        wanted = self.memory.scores[rows]
        guessed = self.stand_in(self.memory.descriptions[rows].flatten(0, 1)).view_as(wanted)
        in_change = F.smooth_l1_loss(guessed.diff(dim=1), wanted.diff(dim=1))
        in_own_score = F.smooth_l1_loss(guessed[:, 0], wanted[:, 0])
        has_answers = self.memory.count > 0
        return {"stand-in": has_answers * (in_change + OWN_SCORE_WEIGHT * in_own_score)}

import json

import pytest
import torch
from helpers import quiet_fit

import xplain_i2i as xi
from xplain_i2i.training import editor_phase, loop
from xplain_i2i.training.collapse import has_collapsed


def wreck_editor_at(step, value, monkeypatch):
    """Set the bias of the editor's paint, as a runaway step would."""
    take_step = loop._Loop._step

    def wrecking(self, stepper, rate):
        losses = take_step(self, stepper, rate)
        if stepper.phase.name == "editor" and stepper.phase.steps == step:
            stepper.phase.editor.paint.bias.data[:3] = torch.tensor([value, -value, value])
        return losses

    monkeypatch.setattr(loop._Loop, "_step", wrecking)
    monkeypatch.setattr(editor_phase.EditorPhase, "steps_between_reviews", 4)


def rollbacks(folder):
    return json.loads((folder / "checkpoint.json").read_text())["content"]["spent"]["editor"]["rollbacks"]


@pytest.mark.parametrize("value", [50.0, torch.nan])
def test_a_wrecked_editor_returns_to_its_last_sound_state(few, tmp_path, monkeypatch, value):
    wreck_editor_at(5, value, monkeypatch)
    translator = quiet_fit(xi.Translator, few, tmp_path, steps=14)
    assert rollbacks(tmp_path) == 1 and translator.distances(few).max(axis=None) < 0.15


def test_a_run_that_was_killed_while_unsound_still_rolls_back(few, tmp_path, monkeypatch):
    wreck_editor_at(5, 50.0, monkeypatch)
    whole = quiet_fit(xi.Translator, few, tmp_path / "whole", steps=14)
    keep_house = loop._Loop._keep_house

    def killed(self, phase, guard):
        keep_house(self, phase, guard)
        if phase.name == "editor" and phase.steps == 7:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(loop._Loop, "_keep_house", killed)
        quiet_fit(xi.Translator, few, tmp_path / "cut", steps=14)
    assert quiet_fit(xi.Translator, few, tmp_path / "cut", steps=14).fingerprint() == whole.fingerprint()


def test_collapse_is_told_from_a_large_but_sound_edit(few):
    images = torch.stack([few.read(index) for index in range(8)])
    magenta = torch.tensor([1.0, 0, 1]).view(1, 3, 1, 1).expand_as(images)
    assert has_collapsed(images, magenta) and has_collapsed(images, images.mean((2, 3), True).expand_as(images))
    assert not has_collapsed(images, images) and not has_collapsed(images, images.roll(1, 0))


def test_one_burnt_image_is_a_collapse_but_a_whitened_background_is_not(few):
    images = torch.stack([few.read(index) for index in range(8)])
    assert has_collapsed(images, torch.cat([torch.ones_like(images[:1]), images[1:]]))
    on_white = torch.where(images > 0.5, 0.98, images)
    assert not has_collapsed(on_white, torch.where(images > 0.5, 1, images))


def test_huge_logits_keep_their_direction_but_not_their_size():
    logits = torch.tensor([[91.0, 1, -2], [2, 1, 0]])
    bounded = editor_phase.bounded_logits(logits)
    assert bounded[0].norm() == pytest.approx(editor_phase.MAX_LOGIT_NORM) and bounded[0].argmax() == 0
    assert bounded[1].tolist() == [1, 0, -1]

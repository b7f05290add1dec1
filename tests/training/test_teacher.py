import numpy as np
import pytest
import torch
from helpers import SIZE, lesion_logits, quiet_fit

import xplain_i2i as xi
from xplain_i2i.training import budget, loop, teacher, teaching
from xplain_i2i.training.budget import Budget
from xplain_i2i.training.teacher import Teacher


def wrap(model, classes, **options):
    return xi.Classifier(model, classes, **{"size": SIZE, "output": "logits"} | options)


def labels_from(classifier, data):
    images = Teacher(classifier, data, Budget("steps", 1)).labelled_images(None)
    return dict(zip(images.names, images.labels, strict=True))


@pytest.mark.parametrize(
    ("answer", "output"),
    [(lambda logits: logits, "logits"), (torch.sigmoid, "probabilities"), (lambda logits: logits.argmax(1), "labels")],
)
def test_any_kind_of_output_teaches_the_classifiers_own_classes(few, tmp_path, answer, output):
    classifier = wrap(lambda images: answer(lesion_logits(images).roll(1, 1)), ["x", "y", "z"], output=output)
    assert labels_from(classifier, few) == dict(zip(few.names, few.labelled_by(classifier).labels, strict=True))
    translator = quiet_fit(xi.Translator, few, tmp_path, classifier=classifier)
    assert translator.classes == ["x", "y", "z"] and np.isfinite(translator.distances(few[:2])).all(axis=None)


def test_the_fit_learns_from_the_part_that_the_classifier_sees(few):
    classifier = wrap(lesion_logits, few.classes, size=(20, 24), crop=0.8)
    images = Teacher(classifier, few, Budget("steps", 1)).labelled_images(None)
    expected = classifier.prepare(few.read(few.names.index(images.names[0])))
    torch.testing.assert_close(images.read(0), expected, atol=1 / 255, rtol=0)


def test_a_class_that_is_never_chosen_borrows_the_images_nearest_to_it(train):
    shy = wrap(lambda images: lesion_logits(images) - torch.tensor([15.0, 0, 0]), train.classes)
    data = train[:60]
    assert "keratosis" not in data.labelled_by(shy).labels
    borrowed = [name for name, label in labels_from(shy, xi.load_images(list(data))).items() if label == "keratosis"]
    assert [data.labels[int(name.split()[1])] for name in borrowed] == ["keratosis"] * teacher.MIN_CLASS_SIZE


def test_too_many_classes_without_images_are_named(few, tmp_path):
    wide = wrap(lambda images: torch.nn.functional.pad(lesion_logits(images), (0, 20), value=-9), None)
    with pytest.raises(xi.XplainError, match=r"fewer than 4 in '3', '4'.*among"):
        quiet_fit(xi.Translator, list(few), tmp_path / "run", classifier=wide)
    assert not (tmp_path / "run").exists()


def test_the_datas_classes_narrow_a_wide_classifier(few, tmp_path):
    names = [*few.classes, *"abcdefg"]
    wide = wrap(lambda images: torch.nn.functional.pad(lesion_logits(images), (0, 7), value=-9), names)
    assert quiet_fit(xi.Translator, few, tmp_path, classifier=wide).classes == few.classes


def test_another_teacher_or_none_is_refused(few, classifier, tmp_path):
    quiet_fit(xi.Translator, few, tmp_path, classifier=classifier)
    for other in None, wrap(lambda images: 2 * lesion_logits(images), few.classes):
        with pytest.raises(xi.XplainError, match="different classifier"):
            quiet_fit(xi.Translator, few, tmp_path, classifier=other)


def test_unreadable_images_and_failed_calls_do_not_end_a_fit(few, tmp_path):
    calls = []

    def flaky(images):
        calls.append(len(images))
        return lesion_logits(images) * (torch.nan if len(images) == 8 and len(calls) % 2 else 1)

    with pytest.warns(xi.XplainWarning, match="gone.png"):
        images = [*few, tmp_path / "gone.png"]
        translator = quiet_fit(xi.Translator, images, tmp_path / "run", classifier=wrap(flaky, few.classes), steps=10)
    assert "gone.png" in translator.quality.unreadable[0] and np.isfinite(translator.distances(few[:2])).all(axis=None)


def test_a_slow_classifier_keeps_to_the_budget(train, tmp_path, monkeypatch):
    """On this clock an image takes the classifier half a second, and a step takes two."""
    clock = {"now": 0.0, "asking": 0.0, "editor steps": 0}
    take_step = loop._Loop._step

    def slow(images):
        clock["now"] += 0.5 * len(images)
        clock["asking"] += 0.5 * len(images)
        return lesion_logits(images)

    def timed_step(self, stepper, rate):
        clock["now"] += 2
        clock["editor steps"] += stepper.phase.name == "editor"
        return take_step(self, stepper, rate)

    classifier = wrap(slow, train.classes)
    clock |= {"now": 0.0, "asking": 0.0}
    monkeypatch.setattr(loop._Loop, "_step", timed_step)
    for module in budget, teacher, teaching:
        monkeypatch.setattr(module, "time", type("Clock", (), {"monotonic": staticmethod(lambda: clock["now"])}))
    quiet_fit(xi.Translator, train, tmp_path, classifier=classifier, steps=None, minutes=3)
    assert 160 < clock["now"] <= 180 and 45 < clock["asking"] < 100 and clock["editor steps"] > 25

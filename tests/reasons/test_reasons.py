"""The reasons that both backends give, for black boxes whose rule is known."""

import numpy as np
import pytest
import torch
from helpers import SIZE, quiet_fit, run_command, write_folders

import xplain_i2i as xi
from xplain_i2i.reasons.parts import NAMES


def reading(measure, image, classes, gain):
    """A model that says the first class for this image, and the second where the measure is higher."""
    own = measure(torch.from_numpy(image).movedim(-1, 0)[None])

    def logits(images):
        score = gain * (measure(images) - own) - 1
        return torch.stack([torch.zeros_like(score), score, torch.full_like(score, -30)], 1)

    return xi.Classifier(logits, classes, size=SIZE, output="logits")


def dark_corners(images):
    return images[..., 2:4, 14:18].mean((1, 2, 3)) - images[..., :3, :3].mean((1, 2, 3))


def area(images):
    return (images[:, 0, 4:-4, 4:-4] < 0.75 * images[:, 0, 1, 16, None, None]).float().mean((1, 2))


def test_effects_add_up_to_the_whole_edit(backend, classifier, unseen):
    for found in backend(classifier).explain_many(unseen.images[:3]):
        ((toward, breakdown),) = found.breakdowns.items()
        assert toward == found.probabilities.drop(found.prediction).idxmax()
        before, after = classifier.predict_proba([found.image, breakdown.edit.image])[
            :, classifier.classes.index(toward)
        ]
        whole = np.log(after / (1 - after)) - np.log(before / (1 - before))
        assert list(found.reasons.columns) == ["toward", "part", "effect", "words"]
        assert sorted(found.reasons["part"]) == sorted(NAMES)
        assert found.reasons["effect"].sum() == pytest.approx(whole, abs=0.02)
        assert found.sentence.startswith(f"Called {found.prediction} (") and found.reasons["words"][0] in found.sentence


@pytest.mark.parametrize(
    ("measure", "gain", "part", "word"), [(dark_corners, 12, "corners", "darker corners"), (area, 25, "size", "larger")]
)
def test_the_top_reason_is_what_the_model_reads_and_idle_parts_are_dropped(
    translator, unseen, measure, gain, part, word
):
    for image in unseen.images[(unseen.images.labels == "nevus") & ~unseen.images.metadata["vignette"].to_numpy()][:3]:
        found = xi.TranslationExplainer(reading(measure, image, translator.classes, gain), translator).explain(image)
        assert found.reasons["part"][0] == part and word in found.sentence
        assert found.counterfactuals["melanoma"].confident and (found.reasons["effect"] != 0).sum() <= 2


def test_every_named_class_gets_reasons_flipped_or_not(backend, translator, unseen):
    image = unseen.images[2]
    found = backend(reading(dark_corners, image, translator.classes, 1)).explain(image, toward=["melanoma", "nevus"])
    assert set(found.reasons["toward"]) == {"melanoma", "nevus"}
    assert found.breakdowns["nevus"].outcome.startswith("No edit that was tried")


def test_a_one_vs_rest_model_that_flips_by_lowering_a_rival_has_reasons(translator, classifier, unseen):
    sigmoids = xi.Classifier(classifier.model, classifier.classes, size=SIZE, output="sigmoid-logits")
    assert "It would be nevus with" in xi.TranslationExplainer(sigmoids, translator).explain(unseen.images[1]).sentence


def test_a_mask_covers_the_full_frame_and_is_cropped_as_the_image_is(translator, classifier, unseen):
    cropping = xi.Classifier(classifier.model, classifier.classes, size=SIZE, crop=0.5, output="logits")
    explainer, mask = xi.TranslationExplainer(cropping, translator), np.zeros((64, 64), bool)
    mask[24:40, 16:32] = True
    expected = np.zeros((SIZE, SIZE), bool)
    expected[8:24, :16] = True
    assert (explainer.explain(unseen.images[0], mask=mask).mask == expected).mean() > 0.99
    assert explainer.explain(unseen.images[0], mask=np.zeros((64, 64))).mask is None
    turned, fine = explainer.explain_each([unseen.images[0][:24]] * 2, masks=[mask[:, :48], mask[:48]])
    assert "is turned" in turned.reason and fine.mask is not None


def test_mistakes_are_the_wrong_answers_surest_first(classifier, unseen, tmp_path):
    truth = unseen.images.labelled_by(classifier)
    labels = truth.labels.copy()
    labels[:6] = np.roll(labels[:6], 1)
    wrong = truth.relabelled(labels).mistakes(classifier)
    assert sorted(wrong.positions) == list(np.flatnonzero(labels != truth.labels))
    assert (np.diff(classifier.predict_proba(wrong).max(1)) <= 1e-9).all()
    assert len(truth.mistakes(classifier)) == 0
    with pytest.raises(xi.XplainError, match="no labels"):
        xi.load_images(list(truth)).mistakes(classifier)


def test_a_mistake_leads_with_its_true_class_and_is_not_reassured(backend, classifier, unseen, tmp_path):
    vignetted = unseen.images[(unseen.images.labels == "melanoma") & unseen.images.metadata["vignette"].to_numpy()]
    backend(classifier).explain(vignetted[0], label="keratosis").save(tmp_path)
    found = xi.Explanation.load(tmp_path)
    assert (found.label, found.reasons["toward"][0]) == ("keratosis", "keratosis")
    summary = " ".join(found.summary())
    assert summary.startswith("Why melanoma and not keratosis?") and "vignette" in summary and "agree" not in summary
    assert [one.label for one in found.neighbours] == ["melanoma", "melanoma", "keratosis", "keratosis"]


def test_a_run_finds_its_unchanged_training_files_without_naming_them(few, tmp_path):
    folder = write_folders(few, tmp_path / "data")
    quiet_fit(xi.Translator, folder, tmp_path / "run").save(tmp_path / "model")
    assert not any(".png" in manifest.read_text() for manifest in (tmp_path / "run").glob("*.json"))
    first, second, *_ = sorted(folder.glob("*/*"))
    first.write_bytes(first.read_bytes()[::-1])
    second.unlink()
    assert len(xi.Translator.load(tmp_path / "run").training_images()) == len(few) - 2
    assert xi.Translator.load(tmp_path / "model").training_images() is None


def test_an_attribute_with_an_edit_is_a_part_of_its_own(translator, unseen):
    def stamped(image):
        image[14:18, 1:4] = (0, 0, 1)
        return image

    def blue(images):
        return (images[:, 2, 14:18, 1:4] - images[:, 0, 14:18, 1:4]).clamp_min(0.3).mean((1, 2))

    stamp = xi.Attribute("stamp", lambda image: image[15, 2, 2] - image[15, 2, 0], stamped, "a stamp", threshold=0.3)
    model = reading(blue, unseen.images[2], translator.classes, 6)
    found = xi.TranslationExplainer(model, translator, attributes=[stamp]).explain(unseen.images[2])
    assert found.reasons.loc[0, ["part", "words"]].tolist() == ["stamp", "a stamp added"]


def test_the_command_explains_mistakes_with_masks(translator_run, translator, classifier, unseen, tmp_path, capsys):
    images = unseen.images[:6].labelled_by(classifier)
    folder = write_folders(images.relabelled([*images.labels[[1, 0]], *images.labels[2:]]), tmp_path / "data")
    masks = xi.load_images(unseen.masks[:6, ..., None].repeat(3, -1).astype(float), ["all"] * 6)
    (tmp_path / "model.py").write_text(
        "import xplain_i2i as xi\nfrom helpers import lesion_logits\n"
        f"model = xi.Classifier(lesion_logits, {classifier.classes}, size={SIZE}, output='logits')"
    )
    arguments = [
        "--classifier",
        f"{tmp_path}/model.py:model",
        "--translator",
        translator_run,
        "--out",
        tmp_path / "out",
    ]
    assert not run_command(
        "explain", folder, "--mistakes", "--masks", write_folders(masks, tmp_path / "masks"), *arguments
    )
    assert "gets 2 of 6 images wrong" in capsys.readouterr().out
    page = (tmp_path / "out" / "index.html").read_text()
    assert page.index("<h2>Overview") < page.index("Why ") and (tmp_path / "out" / "reasons.csv").exists()

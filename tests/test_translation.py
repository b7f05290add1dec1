import numpy as np
import pytest
import torch
from conftest import lesion_logits, quiet_fit

import xplain_i2i as xi
from xplain_i2i.data.pixels import resize
from xplain_i2i.nets.editor import Edit


def test_it_learns_the_known_features(translator, classifier, unseen):
    assert translator.quality.learned
    assert (translator.distances(unseen.images).idxmin(axis=1) == unseen.images.labels).mean() >= 0.9
    for name in translator.classes:
        redrawn = [translator.translate(image)[name] for image in unseen.images[unseen.images.labels != name]]
        assert (xi.load_images(redrawn).labelled_by(classifier).labels == name).mean() >= 0.8


def test_a_distance_is_the_mean_absolute_difference(translator, unseen):
    images = [unseen.images[0], np.tile(unseen.images[1], (2, 3, 1)), unseen.images[2][..., :1]]
    for image, (_, row) in zip(images, translator.distances(images).iterrows(), strict=True):
        for name, translation in translator.translate(image).items():
            assert translation.shape == (*image.shape[:2], 3) and translation.dtype == np.float32
            assert row[name] == pytest.approx(np.abs(translation - image).mean(), abs=1e-5)


def test_detail_finer_than_the_working_size_survives(translator, unseen):
    smooth = resize(unseen.images.read(2), 256).permute(1, 2, 0).numpy()
    grain = np.random.default_rng(0).normal(0, 0.03, (256, 256, 1))
    redrawn = translator.translate((smooth + grain).clip(0, 1))["keratosis"]
    assert np.abs(redrawn - smooth).mean() > 0.01
    coarse = resize(resize(torch.from_numpy(redrawn).permute(2, 0, 1), translator.size), 256).numpy()
    assert np.diff(redrawn, axis=0).std() > 3 * np.diff(coarse, axis=1).std()


def test_an_edit_does_what_its_parts_say():
    image = torch.rand(1, 3, 20, 40) * 0.5
    bend, paint = torch.zeros(1, 2, 4, 4), torch.zeros(1, 4, 8, 8)
    bend[:, 0], paint[:, 0] = 0.2, 0.4
    edit = Edit(torch.zeros(1, 1, 1, 1), bend, paint, torch.empty(0))
    expected = image[..., 2:] + torch.tensor([0.2, 0, 0])[:, None, None]
    torch.testing.assert_close(edit.apply(image, torch.tensor([0.5]))[..., :-2], expected, atol=1e-4, rtol=0)
    assert torch.equal(edit.apply(image, torch.zeros(1)), image)


def test_erasing_takes_thin_marks_and_leaves_wide_ones():
    wide = torch.full((1, 3, 160, 160), 0.8)
    wide[..., 40:80, 40:80] = 0.2
    marked = wide.clone()
    marked[..., 120:122, 20:140] = 0.1
    edit = Edit(torch.zeros(1, 1, 1, 1), torch.zeros(1, 2, 4, 4), torch.zeros(1, 4, 8, 8), torch.ones(1, 1, 8, 8))
    torch.testing.assert_close(edit.apply(marked, torch.ones(1)), wide, atol=1e-3, rtol=0)


def test_unreadable_images_get_nan_rows(translator, unseen, tmp_path):
    with pytest.warns(xi.XplainWarning, match="gone.png"):
        table = translator.distances([unseen.images[0], tmp_path / "gone.png", unseen.images[1]])
    assert table.isna().all(axis=1).tolist() == [False, True, False]
    assert "does not exist" in table.attrs["errors"][str(tmp_path / "gone.png")]


def test_counterfactuals_sit_just_past_the_boundary(translator, classifier, unseen):
    for explanation in xi.TranslationExplainer(classifier, translator).explain_many(unseen.images[:3]):
        assert set(explanation.counterfactuals) == set(translator.classes) - {explanation.prediction}
        assert explanation.agrees and not explanation.warnings
        for name, found in explanation.counterfactuals.items():
            assert found.flipped and found.distance < explanation.distances[name]
            assert found.probabilities[name] < 0.75
            said = classifier.predict_proba(explanation.translations[name])[0]
            np.testing.assert_allclose(explanation.translation_probabilities.loc[name], said, atol=1e-5)


def test_disagreement_is_stated(translator, unseen):
    muddled = xi.Classifier(lambda x: lesion_logits(x).roll(1, 1), translator.classes, size=32)
    explanation = xi.TranslationExplainer(muddled, translator).explain(unseen.images[1])
    assert (explanation.prediction, explanation.nearest, explanation.agrees) == ("nevus", "melanoma", False)
    assert "disagree" in explanation._repr_html_() and "disagree" in repr(explanation)


def test_labels_without_meaning_are_reported(train, classifier, tmp_path):
    shuffled = xi.load_images(train, np.random.default_rng(0).permutation(train.labels))
    with pytest.warns(xi.XplainWarning, match="has not learned to translate.*chance"):
        translator = xi.Translator.fit(shuffled, tmp_path, steps=30, preset="tiny", progress=False)
    assert "has not learned" in xi.TranslationExplainer(classifier, translator).explain(train[0]).warnings[0]


def test_twenty_grey_classes(tmp_path):
    shades = np.linspace(0, 1, 20).repeat(3)[:, None, None] * np.ones((28, 28))
    translator = quiet_fit(xi.Translator, xi.load_images(shades, np.arange(20).repeat(3)), tmp_path)
    classifier = xi.Classifier(lambda x: -(19 * x.mean((2, 3)) - torch.arange(20)).abs(), size=28, channels=1)
    explanation = xi.TranslationExplainer(classifier, translator).explain(shades[30])
    assert (explanation.prediction, len(explanation.counterfactuals)) == ("10", 19)
    assert {image.shape for image in translator.translate(shades[0]).values()} == {(28, 28, 1)}


def test_two_classes_from_one_logit_without_labels(few, tmp_path):
    classifier = xi.Classifier(lambda x: lesion_logits(x)[:, 1], ["benign", "malignant"], size=32, output="logits")
    translator = quiet_fit(xi.Translator, xi.load_images(list(few)).labelled_by(classifier), tmp_path)
    explainer = xi.TranslationExplainer(classifier, translator)
    first, second = (explainer.explain(few[1], target=name) for name in translator.classes)
    assert list(first.counterfactuals) == ["benign"]
    assert np.corrcoef(first.saliency.ravel(), second.saliency.ravel())[0, 1] < 0

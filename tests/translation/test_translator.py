import numpy as np
import pytest
import torch

import xplain_i2i as xi
from xplain_i2i.data.pixels import resize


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


def test_unreadable_images_get_nan_rows(translator, unseen, tmp_path):
    with pytest.warns(xi.XplainWarning, match="gone.png"):
        table = translator.distances([unseen.images[0], tmp_path / "gone.png", unseen.images[1]])
    assert table.isna().all(axis=1).tolist() == [False, True, False]
    assert "does not exist" in table.attrs["errors"][str(tmp_path / "gone.png")]


def test_labels_without_meaning_are_reported(train, classifier, tmp_path):
    shuffled = xi.load_images(train, np.random.default_rng(0).permutation(train.labels))
    with pytest.warns(xi.XplainWarning, match="has not learned to translate.*chance"):
        translator = xi.Translator.fit(shuffled, tmp_path, steps=30, preset="tiny", progress=False)
    assert "has not learned" in xi.TranslationExplainer(classifier, translator).explain(train[0]).warnings[0]

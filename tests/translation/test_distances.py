import numpy as np
import pandas as pd
import pytest
from helpers import lesion_logits
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import xplain_i2i as xi
from xplain_i2i.display import figure
from xplain_i2i.display.figure import png

ODD = ["$x^$", "_<script>", "=cmd()"]


def clusters(classes, counts, seed=0, gap=1.0):
    labels = np.repeat(classes, counts)
    values = np.random.default_rng(seed).uniform(0, 1, (len(labels), len(classes))) + gap * (labels[:, None] != classes)
    return pd.DataFrame(values, columns=classes), labels


def test_the_transformer_works_in_a_pipeline(translator, translator_run, unseen):
    pipeline = make_pipeline(xi.TranslationDistances(translator), *xi.distance_classifiers()["linear SVM"])
    assert cross_val_score(pipeline, unseen.images, unseen.images.labels, cv=2).mean() > 0.8
    table = xi.TranslationDistances(translator_run).set_output(transform="pandas").fit_transform(unseen.images[:2])
    assert list(table) == translator.classes
    np.testing.assert_allclose(table, translator.distances(unseen.images[:2]), atol=1e-6)


def test_the_ratio_rises_toward_its_class():
    distances = pd.DataFrame({"a": [0.3, 0.0, np.nan], "b": [0.1, 0.0, np.nan]})
    np.testing.assert_allclose(xi.translation_ratio(distances), [0.75, 0.5, np.nan])
    assert xi.translation_ratio(distances, "a")[0] == pytest.approx(0.25)
    with pytest.raises(xi.XplainError, match="two classes"):
        xi.translation_ratio(distances.assign(c=1))


def test_every_classifier_weights_a_rare_class():
    train, test = (clusters(np.array(["common", "rare"]), [400, 20], seed, gap=0.35) for seed in (0, 1))
    table = xi.compare_classifiers(*train, test=(test[0][["rare", "common"]], test[1]))
    assert len(table) == 7 and (table["held-out balanced accuracy"] > 0.65).all()
    assert table.loc["smallest distance", "held-out accuracy"] == np.mean(test[0].idxmin(axis=1) == test[1])
    assert (table["held-out AUROC"] > 0.7).all()


def test_cross_validation_skips_unread_rows_and_refuses_strange_labels():
    distances, labels = clusters(np.array(ODD), 12)
    distances.iloc[3] = np.nan
    table = xi.compare_classifiers(distances, labels, groups=np.arange(36) // 2)
    assert table.loc["smallest distance", "held-out accuracy"] == 1
    with pytest.raises(xi.XplainError, match="'other'"):
        xi.compare_classifiers(distances, ["other", *labels[1:]])


def test_sensitivity_and_specificity():
    scores = xi.class_scores(list("aaaabb"), list("aaabbc"))
    np.testing.assert_allclose(scores["sensitivity"], [0.75, 0.5, np.nan])
    np.testing.assert_allclose(scores["specificity"], [1, 0.75, 5 / 6])


@pytest.mark.parametrize("count", [2, 3])
def test_charts_draw_odd_names_as_text(count):
    distances, labels = clusters(np.array(ODD[:count]), 8)
    roc = xi.plot_roc(distances, labels, {"$cnn^$": distances})
    assert roc.axes[0].get_legend().get_texts()[0].get_text() == "distances: 1.000"
    scatter = xi.plot_distances(distances, labels)
    assert len(scatter.legends[0].get_texts()) == count
    figures = [roc, scatter, xi.plot_distances(distances, np.arange(8.0 * count)), xi.plot_confusion(labels, labels)]
    for drawn in [*figures, xi.plot_ratio(distances.iloc[:, :2], labels)]:
        assert png(drawn).startswith(b"\x89PNG")


def test_galleries_show_the_right_images(translator, unseen):
    images = unseen.images[:6]
    stubborn = xi.Classifier(lambda x: lesion_logits(x) * 0 + x.new_tensor([0, 0, 3]), translator.classes, size=32)
    texts = [text.get_text() for text in xi.plot_disagreements(translator, images, stubborn).texts]
    assert {text for text in texts if text.startswith("lesion")} == {f"lesion {index}" for index in (0, 1, 3, 4)}
    worst = translator.distances(images).max(axis=1).idxmax()
    assert worst in [text.get_text() for text in xi.plot_failures(translator, images, count=1).texts]


def test_the_page_and_table(translator, classifier, unseen, tmp_path):
    table = xi.write_distances(translator, unseen.images, tmp_path, classifier, ["Area"])
    saved = pd.read_csv(tmp_path / "distances.csv")
    np.testing.assert_allclose(saved["distance to nevus"], translator.distances(unseen.images)["nevus"])
    assert (table["nearest"] == table["backbone"]).mean() > 0.9
    page = (tmp_path / "index.html").read_text()
    assert all(part in page for part in ("ROC curves", "RBF SVM", "disagree on", "The largest changes"))
    with pytest.raises(xi.XplainError, match="different data"):
        xi.write_distances(translator, unseen.images[:9], tmp_path)


def test_a_killed_or_repeated_survey_measures_only_what_is_left(translator, tmp_path, monkeypatch):
    images = xi.load_images(np.random.default_rng(0).random((300, 8, 8, 3)))
    expected = translator.distances(images[250:260])
    measure, counts = xi.Translator.measure, []

    def counted(self, data):
        if sum(counts) == 256 and is_killed:
            raise KeyboardInterrupt
        counts.append(len(data))
        return measure(self, data)

    monkeypatch.setattr(xi.Translator, "measure", counted)
    monkeypatch.setattr(figure, "png", lambda _: b"picture")
    is_killed = True
    with pytest.raises(KeyboardInterrupt):
        xi.write_distances(translator, images, tmp_path)
    is_killed = False
    resumed, repeated = (xi.write_distances(translator, images, tmp_path) for _ in range(2))
    assert sum(counts) == 300 and resumed.equals(repeated)
    np.testing.assert_allclose(resumed.filter(like="distance to")[250:260], expected, atol=1e-5)


def test_an_unreadable_image_costs_only_its_own_row(translator, classifier, unseen, tmp_path, monkeypatch):
    monkeypatch.setattr(figure, "png", lambda _: b"picture")
    with pytest.warns(xi.XplainWarning, match="1 of the images"):
        table = xi.write_distances(translator, [tmp_path / "gone.png", unseen.images[0]], tmp_path / "out", classifier)
    assert "gone.png does not exist" in table["error"][0]
    assert table["classifier"].tolist() == ["", unseen.images.labels[0]]

import warnings

import numpy as np
import pytest
from matplotlib.font_manager import findfont, get_font

import xplain_i2i as xi
from xplain_i2i.display import maps
from xplain_i2i.display.figure import draw, png
from xplain_i2i.display.letters import columns, shortened, wrapped
from xplain_i2i.display.sheet import Sheet


def test_wide_letters_take_two_columns():
    name = "基底細胞癌の疑いがある色素性病変"
    assert wrapped(name, 10) == [name[:5], name[5:10], name[10:15], name[15:]]
    assert shortened(name, 16).startswith("基底細胞") and shortened(name, 16).endswith("性病変")
    assert columns(shortened(name, 16)) <= 17 and shortened("nevus", 16) == "nevus"


def test_a_letter_that_the_usual_font_lacks_is_drawn_from_another():
    letter = "\N{CIRCLED LATIN CAPITAL LETTER A}"  # Matplotlib ships it, but only in its fonts for mathematics.
    assert not get_font(findfont("DejaVu Sans")).get_char_index(ord(letter))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph .* missing")
        png(draw(Sheet("Class", [f"Class {letter}"])))


def test_a_change_map_shows_where_grain_was_added_and_not_the_grain():
    image = np.full((96, 96, 3), 0.5)
    edited = image.copy()
    edited[:, :48] += np.random.default_rng(0).normal(0, 0.1, (96, 48, 1))
    change = maps.change(image, edited)
    assert change[:, :40].std() < 0.2 * change[:, :40].mean() and change[:, 58:].max() < 1e-4


@pytest.mark.parametrize("side", [224, 500])
def test_the_image_under_the_sentence_has_the_models_own_size(side, unseen):
    classifier = xi.Classifier(lambda images: images.mean((2, 3)), size=side, output="logits")
    assert f"--full: {side}px" in xi.CaptumExplainer(classifier, "centre").explain(unseen.images[0])._repr_html_()


def test_a_brief_figure_leaves_out_what_a_page_folds(backend, classifier, unseen):
    explanation = backend(classifier).explain(unseen.images[1])
    whole, brief = ([text.get_text() for text in explanation.plot(brief).texts] for brief in (False, True))
    assert "What changed" in brief and "Log-odds" in brief
    assert any(text.startswith(("Exemplars", "The image redrawn")) for text in whole)
    assert not any(text.startswith(("Exemplars", "The image redrawn")) for text in brief)

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import xplain_i2i as xi
from xplain_i2i.results.reasons import Breakdown, Reason

IMAGE = np.zeros((8, 8, 3), np.float32)
TARGET = "<b>$x$"


def explained(**effects):
    """An explanation of class "a" whose edit has these parts, each with its effect and its words."""
    probabilities = pd.Series([0.2, 0.8], ["a", TARGET])
    reasons = [Reason(part, effect, words, IMAGE) for part, (effect, words) in effects.items()]
    breakdown = Breakdown(xi.Counterfactual(IMAGE, TARGET, TARGET, probabilities, 0.1), -1.0, reasons)
    known = {"name": "x.png", "image": IMAGE, "prediction": "a", "probabilities": probabilities, "target": "a"}
    return xi.Explanation(**known, saliency=IMAGE[..., 0], queries=1, warnings=[], breakdowns={TARGET: breakdown})


def test_each_part_has_its_mean_and_interval_and_a_missing_part_counts_as_zero():
    sizes = [2.0, 3.0, 2.5, 4.0]
    words = ["an area a third smaller", "an area 6% smaller", "an area a tenth larger", "an area 50% smaller"]
    results = [explained(size=pair) for pair in zip(sizes, words, strict=True)]
    results[0] = explained(size=(2.0, words[0]), stamp=(1.0, "a stamp added"))
    overview = xi.overview(results)
    size, stamp = overview.reasons.itertuples()
    assert (size.prediction, size.toward, size.part, size.words) == ("a", TARGET, "size", "a smaller area")
    assert [size.low, size.high] == pytest.approx(stats.ttest_1samp(sizes, 0).confidence_interval())
    assert (stamp.effect, overview.warnings) == (0.25, [])


@pytest.mark.parametrize(
    ("part", "words", "called"),
    [
        ("corners", "darker corners", "the corners"),
        ("background", "a darker halo", "the background"),
        ("detail", "the ruler removed", "thin marks"),
        ("detail", "coarser grain", None),
    ],
)
def test_reliance_on_anything_but_the_object_is_called_out(part, words, called):
    results = [explained(**{part: (2 + step / 10, words)}, colour=(1.0, "a bluer colour")) for step in range(5)]
    assert [f"relies on {called}" in line for line in xi.overview(results).warnings] == ([True] if called else [])


@pytest.mark.parametrize(("count", "flips"), [(1, "(its one edit flips)"), (3, "(3 of 3 edits flip)")])
def test_the_summary_speaks_of_what_is_usual_only_for_several_edits(count, flips):
    results = [explained(colour=(1.0 + step, "a bluer colour")) for step in range(count)]
    (line,) = xi.overview(results).summary()
    assert flips in line and ("most often" in line) == (count > 1)


def test_it_saves_a_page_in_which_names_stay_text(tmp_path):
    with pytest.warns(xi.XplainWarning, match="1 results have no reasons"):
        overview = xi.overview(iter([explained(size=(1.0, "an area 6% smaller")), xi.Failure("y.png", "unreadable")]))
    page = (overview.save(tmp_path) / "index.html").read_text()
    assert "&lt;b&gt;$x$" in page and "<b>" not in page
    assert pd.read_csv(tmp_path / "reasons.csv")["effect"].tolist() == [1.0]
    assert len(overview.plot().axes[0].collections[0].get_offsets()) == 1
    with pytest.raises(xi.XplainError, match="No explanation has reasons"):
        xi.overview([])

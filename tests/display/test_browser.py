"""Open the pages in headless Chromium, on a wide screen and on a phone."""

import shutil

import pytest
from helpers import SIZE, lesion_logits

import xplain_i2i as xi

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
LONG_NAME = "基底細胞癌" * 6 + "_a_very_long_file_name_without_any_spaces" * 3
WIDE, NARROW = 1280, 360

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")


@pytest.fixture(scope="module")
def pages(classifier, translator, autoencoder, unseen, tmp_path_factory):
    folder, images = tmp_path_factory.mktemp("pages"), unseen.images
    explainers = {
        "translation": xi.TranslationExplainer(classifier, translator),
        "abele": xi.AbeleExplainer(classifier, autoencoder),
        LONG_NAME: xi.CaptumExplainer(classifier, "centre"),
    }
    renamed = xi.Classifier(lesion_logits, [LONG_NAME, "سرطان الجلد", "<b>nevus"], size=SIZE, output="logits")
    results = [explainer.explain(images[1]) for explainer in [*explainers.values(), xi.SaliencyExplainer(renamed)]]
    xi.write_report(results, folder / "report")
    xi.benchmark(explainers, images[:2], folder / "benchmark", progress=False)
    xi.audit(images, classifier, out=folder / "audit", progress=False)
    xi.write_distances(translator, images, folder / "distances", classifier)
    return {path.parent.name: path for path in folder.glob("*/index.html")}


@pytest.fixture(params=[WIDE, NARROW])
def tab(request):
    """A tab that fails the test if a page raises an error, or asks for anything but itself."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        tab = browser.new_page(viewport={"width": request.param, "height": 800}, offline=True)
        problems = []
        tab.on("pageerror", problems.append)
        tab.on("request", lambda asked: asked.is_navigation_request() or problems.append(asked.url))
        yield tab
        assert problems == []


def unfold(tab):
    for summary in tab.locator("summary").all():
        summary.click()


def test_every_page_fits_the_screen_and_shows_its_pictures(pages, tab):
    assert len(pages) == 4
    for name, path in pages.items():
        tab.goto(path.as_uri())
        unfold(tab)
        assert tab.evaluate("document.documentElement.scrollWidth") <= tab.viewport_size["width"], name
        assert tab.evaluate("document.images.length > 0 && [...document.images].every(one => one.naturalWidth)"), name


def test_an_explanation_reads_from_the_top(pages, tab):
    tab.goto(pages["report"].as_uri())
    explanation = tab.locator(".xi:has(.xi-lead)").first
    sentence = explanation.locator("h2")
    image, edit = (explanation.locator(".xi-lead img").nth(place).bounding_box() for place in (0, 1))
    reasons = explanation.locator("h3").first
    assert "It would be" in sentence.inner_text() and reasons.inner_text().startswith("Reasons")
    assert sentence.bounding_box()["y"] < image["y"] == edit["y"] < reasons.bounding_box()["y"]
    assert image["width"] % SIZE == 0 or tab.viewport_size["width"] == NARROW
    assert not explanation.locator("details img").first.is_visible()


def test_each_slider_shows_one_frame_at_a_time(pages, tab):
    tab.goto(pages["report"].as_uri())
    unfold(tab)
    sliders = tab.locator("figure:has(input)").all()
    assert len(sliders) >= 3
    for slider in sliders:
        seen = []
        for key in ["Home", *["ArrowRight"] * int(slider.locator("input").get_attribute("max"))]:
            slider.locator("input").press(key)
            (picture,) = slider.locator("img:visible").all()
            seen.append(picture.get_attribute("src"))
        assert len(set(seen)) == len(seen) > 1

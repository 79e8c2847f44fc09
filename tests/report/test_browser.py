"""The HTML report in Chromium and Firefox: the slider, the links and the mobile layout."""

import base64
import re

import numpy as np
import pytest

import costcut
from costcut.cli.main import main
from costcut.report.model_view import ModelReportView
from samples import add_days, simulate_predictions

ROW_COUNT = 1500
DATA = simulate_predictions(ROW_COUNT, distort=lambda logit: 1.7 * logit).assign(
    rounded=lambda data: data.p.round(1), region=np.resize(["North Highlands", "South"], ROW_COUNT)
)
OPTIONS_BY_REPORT = {
    "single": {"prob": "p", "subgroup": "region"},
    "groups": {"prob": ["p", "rounded"], "by": "region"},
    "models": {"prob": ["p", "rounded"], "baseline": "rounded"},
}
JOBS_TOML = """
out = "."

[[report]]
name = "job"
data = "log.csv"
deployed = "single/result.json"
date = "day"
no_r_check = true
"""
SINGLE_REPORT = "single/report.html"
GROUP_OVERVIEW = "groups/report.html"
# In CSS pixels.
DESKTOP_WIDTH = 1280
MOBILE_WIDTH = 360
MIN_TOUCH_TARGET_SIZE = 44
MIN_FONT_SIZE = 11


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    for name, options in OPTIONS_BY_REPORT.items():
        result = costcut.analyse("y", data=DATA, cost_ratio=4, terms="credit", **options)
        result.write(directory / name, format="html", no_r_check=True)
    dates = add_days("2026-01-05", np.arange(ROW_COUNT) // 20)
    DATA.assign(day=dates).to_csv(directory / "log.csv")
    (directory / "jobs.toml").write_text(JOBS_TOML)
    assert main(["run", str(directory / "jobs.toml")]) in (0, 4)
    return directory


def open_page(browser, path, width=DESKTOP_WIDTH):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto(path.as_uri())
    return page


def map_elements(page, selector, expression):
    """Evaluate the JavaScript `expression` for each `element` that matches `selector`."""
    return page.eval_on_selector_all(selector, f"elements => elements.map(element => {expression})")


def get_bounding_boxes(page, selector):
    return map_elements(page, selector, "element.getBoundingClientRect().toJSON()")


def compute_min_svg_font_size(data_uri, displayed_width):
    svg = base64.b64decode(data_uri.partition(",")[2]).decode()
    font_sizes = map(float, re.findall(r"font[^;]*?([\d.]+)px", svg))
    view_box_width = float(re.search(r'viewBox="0 0 (\S+)', svg)[1])
    return min(font_sizes) * displayed_width / view_box_width


def test_report_is_self_contained(browser, site_directory):
    path = site_directory / SINGLE_REPORT
    messages = []
    requested_urls = []
    page = browser.new_page()
    page.on("console", lambda message: messages.append(message))
    page.on("pageerror", lambda error: messages.append(error))
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(path.as_uri())
    assert messages == []
    assert [url for url in requested_urls if not url.startswith(("file:", "data:"))] == []
    assert path.stat().st_size < 1_000_000
    assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)")


def test_only_slider_requires_javascript(browser, site_directory, tmp_path):
    original_path = site_directory / SINGLE_REPORT
    static_path = tmp_path / "static.html"
    static_html = re.sub("<script>.*</script>", "", original_path.read_text(), flags=re.DOTALL)
    static_path.write_text(static_html)
    static_page = open_page(browser, static_path)
    assert not static_page.is_visible("#ratio")
    expected_text = open_page(browser, original_path).inner_text("#page-one")
    assert static_page.inner_text("#page-one") == expected_text


@pytest.mark.parametrize(
    "path",
    [SINGLE_REPORT, GROUP_OVERVIEW, "models/report.html", "job/latest/report.html", "index.html"],
)
def test_mobile_layout_has_no_overflow_or_small_elements(browser, site_directory, path):
    page = open_page(browser, site_directory / path, MOBILE_WIDTH)
    assert page.evaluate("document.documentElement.scrollWidth") <= MOBILE_WIDTH
    content_boxes = get_bounding_boxes(page, "#page-one td, .trend span")
    assert max(box["right"] for box in content_boxes) <= MOBILE_WIDTH

    for box in get_bounding_boxes(page, "a, input"):
        assert min(box["height"], box["width"]) >= MIN_TOUCH_TARGET_SIZE

    font_size_expression = "parseFloat(getComputedStyle(element).fontSize)"
    font_sizes = map_elements(page, ".ticks span, .pin, .axis", font_size_expression)
    assert min(font_sizes) >= MIN_FONT_SIZE
    for data_uri, width in map_elements(page, "figure img", "[element.src, element.width]"):
        assert compute_min_svg_font_size(data_uri, width) >= MIN_FONT_SIZE


def test_overview_and_group_report_link_to_each_other(browser, site_directory):
    page = open_page(browser, site_directory / GROUP_OVERVIEW)
    overview_heading = page.inner_text("h1")
    page.click(".summary a >> text=North Highlands")
    page.wait_for_selector("nav")
    assert "North Highlands" in page.inner_text("header")
    page.click("nav a")
    page.wait_for_selector(".summary")
    assert page.inner_text("h1") == overview_heading


def test_slider_matches_analysis_at_selected_ratio(browser, site_directory):
    page = open_page(browser, site_directory / SINGLE_REPORT)
    initial_answer = page.inner_text("#answer")
    for keys in (["ArrowRight"] * 5, ["ArrowLeft"] * 14, ["End"], ["Home"]):
        for key in keys:
            page.press("#ratio", key)
        ratio = re.fullmatch(r"as much as (\S+) wasted refusals?", page.inner_text("output"))[1]
        expected = costcut.analyse(DATA.y, DATA.p, cost_ratio=ratio)
        view = ModelReportView(expected.analysis, expected.one())
        answer = page.inner_text("#answer")
        assert page.get_attribute(".verdict", "class") == f"verdict {expected.verdict}"
        assert view.format_rule_cutoff(view.at_stated_ratio) in answer
        assert f"{view.policy_rows[0].counts.fn:.0f} missed" in answer
    page.click("text=Reset")
    assert page.inner_text("#answer") == initial_answer
    assert not page.is_visible("text=what-if only")


def test_moved_slider_keeps_reset_visible_and_labels_static_sections(browser, site_directory):
    page = open_page(browser, site_directory / SINGLE_REPORT, MOBILE_WIDTH)
    page.press("#ratio", "End")
    page.evaluate("scrollTo(0, 3000)")
    reset_box = page.locator("text=Reset").bounding_box()
    assert 0 <= reset_box["y"] < 200
    assert reset_box["height"] >= MIN_TOUCH_TARGET_SIZE
    script = """element => [
        getComputedStyle(element, '::before').content, getComputedStyle(element).opacity
    ]"""
    for selector in ("#evidence section", ".as-reported"):
        label, opacity = page.eval_on_selector(selector, script)
        assert label == '"For the costs stated, not for the what-if"'
        assert opacity == "1"

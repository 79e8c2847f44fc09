"""The content of the PDF and HTML reports, and of the text summary."""

import base64
import re
import socket
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import costcut
from costcut.config.terms import parse_terms
from costcut.report.html import render_model_pages
from costcut.report.templating import RenderOptions
from samples import (
    BASE_ARGUMENTS,
    DATA_BY_VERDICT,
    FORMATTING_DEFECT,
    cost_ratios,
    get_summary_text,
    save_csv,
    scored_rows,
    simulate_predictions,
)

# HTML, matplotlib's mathtext, Jinja, quotes and non-Latin letters.
MARKUP_TEXT = '<b>&$x$ {{7*7}} "q" Юг'
REVERSED_MODEL_TEXT = "As it was given, the model ranks the wrong way round, so following"
PHRASE_BY_VERDICT = {
    "use": "Refuse every applicant whose chance of a bad loan is 20% or more.",
    "recalibrate": "Refuse every applicant that the model rates at",
    "act_on_all": f"Refuse everyone. {REVERSED_MODEL_TEXT}",
    "act_on_none": f"Approve everyone. {REVERSED_MODEL_TEXT}",
    "inconclusive": "more applicants with known outcomes would halve the range",
}


def run_report(cli, data, *arguments):
    return cli(
        "report", save_csv(data), *BASE_ARGUMENTS, *arguments, "--no-r-check", "--out", "out"
    )


def list_note_codes(data, probabilities):
    result = costcut.analyse("y", data=data, prob=probabilities, cost_ratio=4)
    return [note.code for note in result.notes]


@pytest.mark.parametrize("verdict", PHRASE_BY_VERDICT)
def test_summary_page_states_verdict(tmp_path, read_pdf_pages, verdict):
    data = DATA_BY_VERDICT[verdict]()
    result = costcut.analyse(
        [*data.y, 1], [*data.p, None], cost_ratio=4, terms="credit", cost_note="Set by the board."
    )
    pages = read_pdf_pages(result.write(tmp_path, no_r_check=True) / "report.pdf")
    assert result.verdict == verdict
    for phrase in (
        PHRASE_BY_VERDICT[verdict],
        "Set by the board.",
        "1 row was left out",
        "not checked against R",
        "Page 1 of",
    ):
        assert phrase in pages[0]
    assert len(pages) <= 6
    assert not FORMATTING_DEFECT.search(" ".join(pages))


@settings(max_examples=20)
@given(
    scored_rows(),
    cost_ratios,
    st.sampled_from(["prob", "score"]),
    st.sampled_from([{}, {"capacity": 2}, {"prevalence": 0.01}]),
)
def test_small_tables_render_without_formatting_defects(sample, ratio, score_option, options):
    labels, scores, _ = sample
    result = costcut.analyse(labels, cost_ratio=ratio, **{score_option: scores}, **options)
    html = render_model_pages(result.analysis, RenderOptions(("html",)))["html"]
    text = re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", html, flags=re.DOTALL)
    assert not FORMATTING_DEFECT.search(text + repr(result))


def test_long_summary_fits_one_page(tmp_path, read_pdf_pages):
    data = simulate_predictions(60)
    result = costcut.analyse(
        data.y,
        data.p,
        cost_ratio_range=(2, 9),
        capacity=5,
        current_cut=0.35,
        cluster=np.arange(60) // 6,
    )
    output_directory = result.write(
        tmp_path, cost_note="A long story. " * 70, paper="Letter", no_r_check=True
    )
    summary_page, *evidence_pages = read_pdf_pages(output_directory / "report.pdf")
    for phrase in (
        "today’s cut (35% or more)",
        "A capacity of 5",
        "The safest choice",
        "only 10 clusters",
        "not checked against R",
    ):
        assert phrase in summary_page
    assert "50% habit" not in summary_page
    assert len(evidence_pages) <= 6


def test_notes_appear_only_when_applicable():
    data = simulate_predictions(3000)
    calibrator = costcut.analyse(data.y, data.p, cost_ratio=4).link.to_calibrator()
    in_sample_probabilities = calibrator.predict_probabilities(data.p.to_numpy())
    assert list_note_codes(data, "p") == []
    assert list_note_codes(data[:40], "p") == ["few_events"]
    assert list_note_codes(data, in_sample_probabilities) == ["in_sample"]
    assert list_note_codes(data[["y"]], 1 - data.p) == ["reversed"]
    assert list_note_codes(data, data.p / 10) == ["threshold_outside_scores"]


def test_groups_and_models_get_overview_and_separate_reports(cli, read_pdf_pages):
    data = simulate_predictions(900)
    data = data.assign(q=data.p.round(2), g=np.repeat(["a/b", "a?b", "negatives"], 300))
    data.loc[data.g == "negatives", "y"] = 0
    assert run_report(cli, data, "--prob", "q", "--by", "g", "--cost-ratio", "a?b=2").code == 0

    overview_text = " ".join(read_pdf_pages("out/report.pdf"))
    for phrase in (
        "What to do for each group",
        "Not judged: negatives",
        "only one class",
        "(ratio 2)",
    ):
        assert phrase in overview_text
    assert len(list(Path("out").glob("*/*/report.pdf"))) == 4
    group_results = [costcut.load(path) for path in Path("out").glob("*/p/result.json")]
    assert {result.group: result.ratio for result in group_results} == {"a/b": 4, "a?b": 2}
    assert costcut.load("out/result.json").threshold is None


def test_significantly_worse_model_is_not_tied():
    data = simulate_predictions(2000)
    models = {"noise": data.p.values[::-1], "real": data.p}
    (comparison,) = costcut.analyse(data.y, models, cost_ratio=4).comparisons
    assert comparison.leader == "real"
    assert not comparison.rivals[0].tied


def test_user_text_is_escaped(requires_r, cli, read_pdf_pages, tmp_path):
    data = simulate_predictions(300).rename(columns={"p": MARKUP_TEXT})
    data["g"] = np.repeat(["../up", "森 $a$"], 150)
    arguments = ["--outcome", "y", "--score", MARKUP_TEXT, "--by", "g", "--cost-ratio", 4]
    arguments += ["--title", MARKUP_TEXT, "--terms", "$a$<i>,&b,{{c}}"]
    assert cli("report", save_csv(data), *arguments, "--out", "out").code == 0
    assert {path.name for path in tmp_path.iterdir()} == {"data.csv", "out"}

    (group_directory,) = Path("out").glob("_up*")
    pages = read_pdf_pages(group_directory / "report.pdf")
    for phrase in (MARKUP_TEXT, "../up", "$a$<i>", "{{c}}", "numbers agree"):
        assert phrase in pages[0]
    assert "Cut on " + MARKUP_TEXT in pages[1]
    html = (group_directory / "report.html").read_text()
    encoded_svg = re.search(r'<figure.*?base64,([^"]+)', html)[1]
    assert "&lt;b&gt;&amp;$x$ {{7*7}}" in base64.b64decode(encoded_svg).decode()


def test_custom_logo_and_templates_render_without_external_resources(cli, read_pdf_pages, tmp_path):
    Image.new("RGB", (3000, 900), "red").save("logo.png")
    Path("secret.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="99" height="20">'
        '<text y="15">SECRET</text></svg>'
    )
    Path("custom/sections").mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as server:
        http_url = f"http://127.0.0.1:{server.getsockname()[1]}/x.png"
        file_url = (tmp_path / "secret.svg").as_uri()
        Path("custom/sections/90-custom.html").write_text(
            "Custom AUC {{ result.auc|fixed(1) }}" + f'<img src="{http_url}"><img src="{file_url}">'
        )
        arguments = ["--logo", "logo.png", "--templates", "custom"]
        assert run_report(cli, simulate_predictions(), *arguments).code == 0
        server.setblocking(False)
        with pytest.raises(BlockingIOError):  # no connection is pending
            server.accept()

    text = " ".join(read_pdf_pages("out/report.pdf"))
    assert "Custom AUC 0.8" in text
    assert "SECRET" not in text
    assert "data:image/png" in Path("out/report.html").read_text()


def test_render_reproduces_report_without_data(cli):
    assert run_report(cli, simulate_predictions(), "--format", "html").code == 0
    Path("data.csv").unlink()
    assert cli("render", "out/result.json", "--format", "html", "--out", "rendered").code == 0
    assert Path("rendered/report.html").read_bytes() == Path("out/report.html").read_bytes()


@pytest.mark.parametrize(
    ("event", "expected_plural", "expected_indefinite"),
    [
        ("diabetes", "cases of diabetes", "diabetes"),
        ("nest", "nests", "a nest"),
        ("outage", "outages", "an outage"),
        ("loss", "losses", "a loss"),
    ],
)
def test_event_term_is_inflected(event, expected_plural, expected_indefinite):
    terms = parse_terms(f"patient,referral,{event}")
    assert terms.events == expected_plural
    assert terms.chance_of == expected_indefinite


def test_yearly_volume_is_split_by_group_size(tmp_path):
    data = simulate_predictions(2000).assign(g=np.repeat(["a", "b"], [1500, 500]))
    result = costcut.analyse("y", "p", data=data, by="g", cost_fp=10, cost_fn=40, currency="£")
    result.write(tmp_path, volume=80_000, format="html", no_r_check=True)
    html = (tmp_path / "b/report.html").read_text()
    yearly_saving = 20_000 * result.one(group="b").saving.estimate
    rounded_saving = float(f"{yearly_saving:.2g}")
    assert "A year is 20,000 cases" in html
    assert f"about £{rounded_saving:,.0f} a year" in html


def test_notes_are_attributed_to_their_group():
    data = simulate_predictions(1200).assign(g=np.repeat(["low", "high"], 600))
    data["p"] = np.where(data.g == "low", data.p / 10, 0.5 + data.p / 2)
    summary = get_summary_text(costcut.analyse("y", "p", data=data, by="g", cost_ratio=4))
    assert "Note on low: p: Every probability is below" in summary
    assert "Note on high: p: Every probability is at or above" in summary


def test_row_costs_with_constant_ratio_give_one_cutoff():
    data = simulate_predictions(3000, distort=lambda logit: logit - 2)
    data["a"] = np.resize([1, 2, 5], 3000)
    result = costcut.analyse("y", "p", data=data, cost_fp="a", cost_fn="a*4")
    cutoff_percent = float(re.search(r"rates at ([\d.]+)% or more", get_summary_text(result))[1])
    assert list(result.apply(data).act) == list(data.p >= cutoff_percent / 100)


def test_overview_prefers_cheaper_model_without_significant_difference():
    data = simulate_predictions(2000)
    models = {"plain": data.p.round(1), "marker": data.p, "noise": data.p.values[::-1]}
    result = costcut.analyse(data.y, models, cost_ratio=4, model_cost={"marker": 0.001})
    summary = get_summary_text(result)
    assert summary.startswith("Use plain: ")
    assert "tied" not in summary


def test_row_flow_accounts_for_every_row():
    data = simulate_predictions().assign(g=np.resize(["in", "in", "out"], 600))
    data.loc[:5, "p"] = np.nan
    flow = costcut.analyse("y", "p", data=data, cost_ratio=4, where={"g": "in"}).to_frame("flow")
    expected = {"read": 600, "filtered": 200, "no_value": 4, "judged": 396}
    assert dict(zip(flow.step, flow.rows, strict=True)) == expected

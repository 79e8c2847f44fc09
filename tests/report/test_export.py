"""The tagged PDF, the Word file, and the figures with their data."""

import os
import socket
import subprocess
import zipfile
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

import costcut
from conftest import ROOT, skip_or_fail
from costcut.report.figures import FIGURES
from costcut.report.model_view import ModelReportView
from costcut.report.pdf import convert_to_pdf
from random_jobs import generate_analysis
from samples import BASE_ARGUMENTS, save_csv, simulate_predictions

# These require a resource limit, dates or coordinates.
OPTIONAL_FIGURES = {"limit", "trend", "map_found", "map_missed", "map_wasted"}
CURVE_NAMES = ("decision_curve", "cost_curve", "roc", "calibration")


def simulate_two_models():
    data = simulate_predictions()
    return data.assign(q=data.p.round(1), g=np.resize(["=a", "b"], len(data)))


def run_report(cli, data, *arguments):
    return cli(
        "report", save_csv(data), *BASE_ARGUMENTS, *arguments, "--no-r-check", "--out", "out"
    )


def test_pdfs_pass_verapdf(cli):
    bin_directory = ROOT / ".venv/verapdf/bin"
    if not (bin_directory / "verapdf").exists():
        skip_or_fail("The veraPDF of scripts/conda-tools")
    assert run_report(cli, simulate_two_models(), "--prob", "q", "--subgroup", "g").code == 0
    command = [bin_directory / "verapdf", "--flavour", "ua1", "out/report.pdf", "out/p/report.pdf"]
    environment = os.environ | {"PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}"}
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert process.stdout.count('isCompliant="true"') == 2, process.stdout


def test_docx_has_report_text_and_no_external_resources(cli, program, tmp_path):
    Image.new("RGB", (7, 7)).save("secret.png")
    Path("custom/sections").mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/x"
        Path("custom/sections/90-custom.html").write_text(
            f'<p>Custom text</p><img src="{url}.png"><iframe src="{url}"></iframe>'
            f'<img src="{tmp_path}/secret.png">'
        )
        output = run_report(
            cli, simulate_predictions(), "--format", "docx", "--templates", "custom"
        )
        server.setblocking(False)
        with pytest.raises(BlockingIOError):  # no connection is pending
            server.accept()

    command = [program("pandoc"), "out/report.docx", "-t", "plain", "--wrap=none"]
    text = subprocess.check_output(command, text=True)
    for phrase in (output.out.splitlines()[1], "Next step", "Custom text"):
        assert phrase in text
    with zipfile.ZipFile("out/report.docx") as archive:
        images = [archive.read(name) for name in archive.namelist() if "media/" in name]
    assert len(images) == 9
    assert Path("secret.png").read_bytes() not in images


def test_missing_pandoc_error_has_install_hint(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    output = run_report(cli, simulate_predictions(), "--format", "docx")
    assert "install pandoc" in output.err


def test_figure_export_writes_png_svg_and_csv(cli):
    output = run_report(cli, simulate_two_models(), "--subgroup", "g", "--format", "figures")
    assert "out/figures" in output.err
    for name in set(FIGURES) - OPTIONAL_FIGURES:
        with Image.open(f"out/figures/{name}.png") as image:
            assert image.info["dpi"] == pytest.approx((300, 300), rel=1e-3)
        assert "<svg" in Path(f"out/figures/{name}.svg").read_text()
        assert len(pd.read_csv(f"out/figures/{name}.csv")) > 5
    curve = pd.read_csv("out/figures/decision_curve.csv").set_index("ratio")
    assert curve.net_benefit[4] == pytest.approx(costcut.load("out/result.json").net_benefit)
    # A level that a spreadsheet would evaluate as a formula is escaped.
    assert list(pd.read_csv("out/figures/subgroups.csv").level) == ["all", "'=a", "b"]


def test_each_model_has_table_rows_and_distinct_color():
    data = simulate_two_models()
    result = costcut.analyse("y", ["p", "q"], data=data, cost_ratio=4, subgroup="g")
    for name in (*CURVE_NAMES, "rules", "subgroups"):
        assert set(result.to_frame(name).model) == {"p", "q"}
    for name in CURVE_NAMES:
        axes = result.plot(name, Figure().subplots())
        colors = {line.get_label(): line.get_color() for line in axes.lines}
        assert colors["p"] != colors["q"]


def test_report_figures_ignore_global_rc_params():
    result = costcut.analyse("y", "p", data=simulate_predictions(), cost_ratio=4)
    view = ModelReportView(result.analysis, result.one())
    expected = FIGURES["cost_curve"].render_image(view, "svg")
    with matplotlib.rc_context({"axes.facecolor": "black", "axes.grid": True}):
        assert FIGURES["cost_curve"].render_image(view, "svg") == expected


@pytest.mark.parametrize("seed", range(20))
def test_curves_stay_within_y_limits(seed):
    _, _, result = generate_analysis(seed)
    for name in ("cost_curve", "decision_curve", "calibration", "wrong_ratio"):
        axes = result.plot(name, Figure().subplots(), model=result.results[0].model)
        low, high = axes.get_ylim()
        assert low - 1e-9 <= axes.dataLim.ymin, name
        assert axes.dataLim.ymax <= high + 1e-9, name


@pytest.mark.parametrize(
    ("name", "option"), [("trend", "date="), ("map_found", "coords="), ("limit", "capacity")]
)
def test_plot_without_required_input_names_option(name, option):
    result = costcut.analyse("y", "p", data=simulate_predictions(), cost_ratio=4)
    with pytest.raises(costcut.InputError, match=option):
        result.plot(name, Figure().subplots())


def test_pdf_conversion_logs_no_css_warning(caplog):
    convert_to_pdf('<html lang="en"><title>Title</title><div id="page-one">Text</div></html>')
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == []

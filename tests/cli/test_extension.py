"""One registry entry adds a threshold method, a figure or a file format.

test_report.py covers a new report section.
"""

import tomllib

from matplotlib.figure import Figure

import costcut
from costcut.io import file_formats
from costcut.io.file_formats import FORMATS, FileFormat
from costcut.io.in_memory import build_table_from_columns
from costcut.report.figures import FIGURES, FigureSpec
from costcut.stats.thresholds import criteria
from costcut.stats.thresholds.threshold_methods import THRESHOLD_METHODS, ThresholdMethod
from samples import simulate_predictions


def test_registered_threshold_method_is_reported_and_applied(requires_r, monkeypatch, tmp_path):
    method = ThresholdMethod("Highest F3", lambda *_: criteria.make_f_beta_criterion(3))
    monkeypatch.setitem(THRESHOLD_METHODS, "max_f3", method)
    data = simulate_predictions()
    result = costcut.analyse(data.y, data.p, cost_ratio=4)
    assert "Highest F3" in (result.write(tmp_path, format="html") / "report.html").read_text()
    assert result.r_check.status == "agrees"
    decisions = result.apply(data, rule="max_f3").act
    assert decisions[data.y == 1].sum() == result.rules["max_f3"].counts.tp


def test_registered_figure_is_drawn_by_name(monkeypatch):
    figure_spec = FigureSpec(lambda axes, view: axes.plot(view.result.curve.tp))
    monkeypatch.setitem(FIGURES, "true_positives", figure_spec)
    data = simulate_predictions()
    result = costcut.analyse(data.y, data.p, cost_ratio=4)
    axes = result.plot("true_positives", Figure().subplots())
    assert axes.lines[0].get_ydata()[0] == data.y.sum()


def test_registered_file_format_is_read_by_the_command(monkeypatch, analyse_text):
    def read_toml_table(file, source_name, read_options):
        columns = tomllib.loads(file.read().decode())
        return build_table_from_columns(list(columns.items()), source_name, read_options)

    toml_format = FileFormat("TOML", rb"\w+ = \[", read_toml_table)
    monkeypatch.setattr(file_formats, "FORMATS", (toml_format, *FORMATS))
    assert analyse_text("y = [0, 1, 1]\np = [0.1, 0.2, 0.1]").result["counts"]["tp"] == 1

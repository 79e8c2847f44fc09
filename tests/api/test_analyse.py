"""`analyse`, `net_benefit` and the result's methods."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

import costcut
from costcut.config.option_specs import get_option_specs
from costcut.config.settings import Settings
from costcut.report.figures import FIGURES
from samples import BASE_ARGUMENTS, save_csv, simulate_predictions


def test_analyse_matches_the_command(cli):
    data = simulate_predictions()
    result = costcut.analyse(data.y, data.p, cost_ratio=4)
    command_output = cli("analyse", save_csv(data), *BASE_ARGUMENTS, "--json").json
    assert result.to_dict()["results"] == command_output["results"]
    assert pickle.loads(pickle.dumps(result)).verdict == "use"
    assert "srcdoc" in result._repr_html_()


def test_groups_evaluated_in_parallel_match_a_separate_analysis():
    data = simulate_predictions(5000).assign(g=np.arange(5000) % 50)
    result = costcut.analyse(data.y, data.p, by=data.g, cost_ratio={"*": 4, 7: 2})
    group_data = data[data.g == 7]
    expected = costcut.analyse(group_data.y, group_data.p, cost_ratio=2)
    assert result.one(group=7).saving == expected.saving
    assert result.to_frame().group.tolist() == list(map(str, range(50)))


def test_accept_polars_lazy_frame():
    lazy_frame = pl.from_pandas(simulate_predictions()).lazy()
    assert costcut.analyse("y", "p", data=lazy_frame, cost_ratio=4).n == 600


def test_accept_intervals_as_groups():
    data = simulate_predictions()
    result = costcut.analyse(data.y, data.p, by=pd.cut(data.p, [0, 0.3, 1]), cost_ratio=4)
    assert result.results[0].group == "(0.0, 0.3]"


def test_every_figure_draws_on_the_passed_axes():
    data = simulate_predictions()
    result = costcut.analyse(
        "y",
        "p",
        data=data.assign(east=data.index % 25, north=data.index // 25),
        cost_ratio=4,
        capacity=9,
        criteria={"custom": lambda tp, fp, fn, tn: tp - fp**2 / 100},
        date=np.resize(["2026-01-01", "2026-02-01"], len(data)),
        coords="east,north",
    )
    for name in FIGURES:
        axes = Figure().subplots()
        assert result.plot(name, axes) is axes
        assert axes.lines or axes.collections
    assert result.plot_isocurves("custom", Figure().subplots()).lines


@pytest.mark.parametrize("keyword", ["costratio", "cost_ration"])
def test_suggest_a_name_for_a_misspelt_keyword(keyword):
    data = simulate_predictions()
    with pytest.raises(costcut.InputError, match='Did you mean "cost_ratio"'):
        costcut.analyse(data.y, data.p, **{keyword: 4})


def test_reject_arrays_of_the_wrong_shape():
    data = simulate_predictions()
    with pytest.raises(costcut.InputError, match=r"\[:, 1\]"):
        costcut.analyse(data.y, np.c_[1 - data.p, data.p], cost_ratio=4)
    with pytest.raises(costcut.InputError, match="differ in length"):
        costcut.analyse(data.y.values, data.p.values[1:], cost_ratio=4)


def test_invalid_data_error_names_the_parameter_and_value():
    with pytest.raises(costcut.InputError, match="`data` must be a data frame or a path; got list"):
        costcut.analyse("y", "p", data=[0, 1], cost_ratio=4)
    with pytest.raises(costcut.InputError, match='by name; got arrays for "outcome"'):
        costcut.analyse([0, 1], "p", data="data.csv", cost_ratio=4)


def test_ambiguous_selection_lists_the_results():
    data = simulate_predictions()
    result = costcut.analyse(data.y, {"a": data.p, "b": data.p**2}, cost_ratio=4)
    with pytest.raises(costcut.InputError, match=r'several models \("a", "b"\)'):
        result.one()
    with pytest.raises(costcut.InputError, match='no result for model "c"'):
        result.one("c")


def test_net_benefit_rejects_unsupported_arguments():
    data = simulate_predictions()
    with pytest.raises(costcut.InputError, match="For a score"):
        costcut.net_benefit(data.y, None, [0.2], score=data.p * 50)
    with pytest.raises(costcut.InputError, match="capacity"):
        costcut.net_benefit(data.y, data.p, [0.2], capacity=5)
    with pytest.raises(costcut.InputError, match=r"thresholds must be in \[0, 1\); got 20\."):
        costcut.net_benefit(data.y, data.p, 20)


def test_every_analysis_option_is_in_the_signature():
    keywords = inspect.signature(costcut.analyse).parameters
    assert set(get_option_specs(Settings)) - set(keywords) == {"gain", "group", "audit", "holdout"}


def test_every_result_key_is_an_annotated_attribute():
    result = costcut.analyse("y", "p", data=simulate_predictions(), cost_ratio=4)
    keys = set(result.to_dict()["results"][0])
    assert keys <= set(dir(result))
    assert keys <= set(costcut.Result.__annotations__)

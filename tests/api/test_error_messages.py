"""Errors show what the caller passed, and give advice that applies to the call."""

import pickle
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest

import costcut
from samples import BASE_ARGUMENTS, save_csv, simulate_predictions

DATA = simulate_predictions(200).assign(
    plan=["basic", "plus"] * 100, value=np.arange(200) + 1.5, q=lambda frame: frame.p**2
)


def analyse_data(outcome="y", prob="p", **options):
    return costcut.analyse(outcome, prob, **{"data": DATA, "cost_ratio": 4} | options)


def get_error_message(function, *arguments, **options):
    with pytest.raises(costcut.InputError) as error_info:
        function(*arguments, **options)
    return str(error_info.value)


@pytest.fixture(scope="module")
def single_result():
    return analyse_data()


@pytest.fixture(scope="module")
def grouped_result():
    return analyse_data(prob=["p", "q"], by="plan")


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"cost_ratio": None, "cost_fp": np.ones(200)}, "got only cost_fp=<ndarray>."),
        ({"time": DATA.value}, "got only time=<Series>."),
        ({"train": DATA}, "got only train=<DataFrame>."),
        ({"outcomes": DATA}, "got only outcomes=<DataFrame>."),
        ({"id": "customer"}, "got only id='customer'."),
        ({"cost_ratio": {"plus": 4}}, "needs `by`; got cost_ratio={'plus': 4}."),
        ({"weight": -DATA.value}, "The `weight` array has 200 values below 0"),
        ({"baseline": DATA.plan}, "baseline='COLUMN=LABEL'. That form needs a column name"),
        ({"subgroup": DATA.value}, "subgroup='COLUMN:50,65'. That form needs a column name"),
        ({"subgroup": "value"}, "subgroup='value:50,65'."),
        ({"outcome": "plan"}, "for example event='plus'."),
        ({"by": "plan", "cost_ratio": {"plus": 3}}, "for example, cost_ratio=[3, 'plus=3']."),
        ({"cost_ratio": None}, "the shell command `costcut rules`"),
        ({"min_sensitivity": 85}, "write 0.85 or 85%."),
        ({"prevalence": 1}, "must be in (0, 1); got prevalence=1."),
        ({"cost_ratio_range": "2 8"}, "must be two numbers"),
        ({"data": None}, "`data` is required"),
        ({"criteria": {"x": lambda tp: tp}}, 'functions of (tp, fp, fn, tn), but "x"'),
        ({"criteria": len}, "`criteria` must map names to functions"),
        ({"cluster": "plan"}, "only 2 clusters of cluster='plan'"),
        ({"period": "weekly"}, 'must be "day", "week", "month", "quarter" or "year"'),
    ],
)
def test_analyse_error_text(options, expected_text):
    assert expected_text in get_error_message(analyse_data, **options)


def test_object_is_shown_by_type(single_result):
    assert "got deployed=<Result>." in get_error_message(analyse_data, deployed=single_result)


def test_invalid_deployed_file_names_the_option(cli):
    path = save_csv(DATA)
    command_result = cli("analyse", path, *BASE_ARGUMENTS, "--deployed", path)
    assert command_result.is_rejected_with("--deployed must be the result.json")


@pytest.mark.parametrize("bounds", [np.array([2, 8]), pd.Series([2, 8]), range(2, 9, 6)])
def test_cost_ratio_range_accepts_any_sequence(bounds):
    assert analyse_data(cost_ratio_range=bounds).settings["cost_ratio_range"] == [2, 8]


def test_result_with_unpicklable_mapping_option_can_be_pickled():
    result = analyse_data(cost_ratio=MappingProxyType({"*": 4}))
    assert pickle.loads(pickle.dumps(result)).verdict == result.verdict


def test_ambiguous_selection_lists_labels_and_advises_valid_arguments(grouped_result):
    message = get_error_message(grouped_result.plot_roc)
    assert 'several groups ("basic", "plus")' in message
    assert "add group='basic'" in message
    assert "model" not in message
    message = get_error_message(getattr, grouped_result, "verdict")
    assert ".one(model='p', group='basic').verdict" in message
    assert grouped_result.one(model="p", group="basic").verdict
    assert "add model='p' to" in get_error_message(grouped_result.apply, [0.1])
    assert 'no column "plan"' in get_error_message(grouped_result.apply, [0.1], model="p")


def test_unknown_selection_lists_valid_labels(single_result, grouped_result):
    assert '`model` to one of "p", "q"' in get_error_message(grouped_result.one, "x")
    assert '`group` to one of "basic", "plus"' in get_error_message(grouped_result.one, "p", "x")
    assert "Omit `group`" in get_error_message(single_result.one, group="x")


def test_out_of_range_probability_advice_fits_the_function(single_result):
    assert "`score`" not in get_error_message(single_result.apply, [-1.0, 0.5])
    message = get_error_message(costcut.net_benefit, DATA.y, DATA.p - 1, [0.2])
    assert "to `analyse` as `score`" in message


def test_apply_error_shows_passed_value(single_result):
    message = get_error_message(single_result.apply, DATA, group="a")
    assert message.startswith("group='a' applies only to rasters")
    message = get_error_message(single_result.apply, DATA, action_cost=DATA.value)
    assert "got only action_cost=<Series>" in message

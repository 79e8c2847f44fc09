"""Invalid and conflicting options are reported by name and value, for the interface in use."""

import pytest

import costcut
from costcut.base.interface import Interface, format_flag, format_option, use_interface
from costcut.config import conflicts
from costcut.config.option_specs import get_option_specs
from costcut.config.settings import Settings
from samples import save_csv, simulate_predictions

BASE_OPTIONS = {"outcome": "y", "prob": "p", "cost_ratio": 4}
WITHOUT_RATIO = {"cost_ratio": None}


def get_error_message(options):
    with pytest.raises(costcut.InputError) as error_info:
        conflicts.check_analysis_options(Settings.from_options(BASE_OPTIONS | options))
    return str(error_info.value)


def test_python_error_spells_keyword():
    with pytest.raises(costcut.InputError) as error_info:
        costcut.analyse("y", "p", data=simulate_predictions(40), cost_ratio=0)
    assert str(error_info.value) == "`cost_ratio` must be a number above 0; got cost_ratio=0."


def test_command_error_spells_flag(cli):
    path = save_csv(simulate_predictions(40))
    command_result = cli("analyse", path, "--outcome", "y", "--prob", "p", "--cost-ratio", 0)
    assert command_result.is_rejected_with(
        "--cost-ratio must be a number above 0; got --cost-ratio 0."
    )


def test_conflict_names_both_options_and_values():
    options = {"date": "day", "time": "months", "horizon": 12}
    assert get_error_message(options).startswith(
        "`date` and `time` are mutually exclusive; got date='day', time='months'."
    )
    with use_interface(Interface.COMMAND):
        assert get_error_message(options).startswith(
            "--date and --time are mutually exclusive; got --date day, --time months."
        )


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"cost_ratio": "2,5"}, "got cost_ratio='2,5'. Use a decimal point"),
        ({"cost_ratio": [4, "a=x"]}, "got cost_ratio='a=x'"),
        ({"cost_ratio_range": (8, 2)}, "got cost_ratio_range=[8, 2]"),
        ({"seed": 1.5}, "got seed=1.5"),
        ({"paper": "A5"}, "got paper='A5'"),
        ({"terms": "ecolgy"}, "got terms='ecolgy'"),
        ({"terms": "credit,noun=firm"}, "terms='credit,noun=firm'"),
        ({"prob": None}, "No model"),
        ({"outcome": None}, "No outcome"),
        ({"score": "p"}, "prob='p', score='p'"),
        ({"r_class": "bad"}, "`r_class` requires `r_model`; got only r_class='bad'"),
        ({"train": "old.csv"}, "`train` requires `formula`"),
        ({"id": "loan"}, "`outcomes` goes with `id`"),
        ({"lower_is_riskier": True}, "got only lower_is_riskier=True"),
        ({"prob": None, "score": "s", "scale": 100}, "got only scale=100"),
        ({"cluster": "c", "distinct_rows": True}, "got cluster='c', distinct_rows=True"),
        ({"prevalence": 1}, "got prevalence=1"),
        ({"current_cut": 30}, "got current_cut=30"),
        ({"current_cut": 0.3, "score": "s"}, "got current_cut=0.3, score='s', prob='p'"),
        ({"horizon": 3}, "got only horizon=3"),
        ({"competing": "dead"}, "`competing` requires `time`"),
        ({"period": "week"}, "`period` requires `date`; got only period='week'"),
        ({"audit": 0.1}, "Only apply accepts audit=0.1"),
        ({"crs": "EPSG:4326"}, "`crs` requires `coords`"),
        ({"time": "t", "horizon": 3, "prevalence": 0.1}, "got prevalence=0.1, time='t'"),
        ({"time": "t", "horizon": 3, "capacity": 0}, "got capacity=0, time='t'"),
        ({"model_cost": {"q": 1}}, "got model_cost={'q': 1}"),
        ({"model_cost": [1, 2]}, "got model_cost=[1, 2]"),
        ({"baseline": "old", "current_cut": 0.3}, "got baseline='old', current_cut=0.3"),
        ({"baseline": "p"}, "baseline='p' names the only model"),
        ({"subgroup": ["a", "A"]}, "got subgroup=['a', 'A']"),
        (WITHOUT_RATIO, "cost_ratio=4 means"),
        ({"cost_fp": 1, "cost_fn": "a*2"}, "got cost_ratio=4, cost_fp=1, cost_fn='a*2'"),
        (WITHOUT_RATIO | {"cost_fp": 1}, "got only cost_fp=1"),
        ({"cost_ratio": [4, 5]}, "got cost_ratio=[4, 5]"),
        ({"cost_ratio": {"north": 4}}, "needs `by`"),
        ({"cost_ratio": 1e20}, "got cost_ratio=1e+20"),
        (
            WITHOUT_RATIO | {"cost_fp": 1, "cost_fn": "a", "cost_ratio_range": (2, 8)},
            "per-row costs",
        ),
        ({"cost_ratio_range": (5, 9)}, "got cost_ratio=4, cost_ratio_range=[5, 9]"),
        ({"currency": "€"}, "got currency='€', cost_ratio=4"),
        ({"capacity": 0, "budget": 9}, "got capacity=0, budget=9"),
        ({"budget": 9}, "got only budget=9"),
    ],
)
def test_error_names_option_and_value(options, expected_text):
    message = get_error_message(options)
    assert expected_text in message
    assert "--" not in message


def test_reject_option_of_another_operation():
    with pytest.raises(costcut.InputError, match="capacity=5 does not apply"):
        Settings.from_allowed_options(("costs",), {"cost_ratio": 4, "capacity": 5})


def test_valid_options_build_no_message(monkeypatch):
    monkeypatch.setattr(conflicts, "format_option", pytest.fail)
    conflicts.check_analysis_options(Settings.from_options(BASE_OPTIONS))


def test_multi_value_option_is_spelled_with_one_flag():
    with use_interface(Interface.COMMAND):
        for name, spec in get_option_specs(Settings).items():
            if spec.values > 1:
                assert format_option(name, [1] * spec.values).count(format_flag(name)) == 1


def test_help_texts_are_sentences_without_flags():
    for name, spec in get_option_specs(Settings).items():
        assert "--" not in spec.help, name
        assert spec.help[0].isupper(), name
        assert spec.help.endswith("."), name

"""Joins of a table of predictions with a table of outcomes."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import costcut
from costcut.base.errors import InputError
from samples import (
    BASE_ARGUMENTS,
    get_result_without_notes,
    get_summary_text,
    save_csv,
    simulate_predictions,
)

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "dta": lambda frame, path: frame.to_stata(path, write_index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


def analyse_join(prediction_ids, outcome_ids):
    predictions = {"id": prediction_ids, "p": [0.1, 0.9, 0.1]}
    outcomes = {"id": outcome_ids, "y": [0, 1, 1]}
    return costcut.analyse("y", "p", data=predictions, outcomes=outcomes, id="id", cost_ratio=4)


@pytest.mark.parametrize(("prediction_format", "outcome_format"), list(pairwise([*WRITERS, "csv"])))
def test_join_across_formats_matches_single_table(cli, prediction_format, outcome_format):
    data = simulate_predictions().assign(id=range(1, 601))
    shuffled = data.sample(frac=1, random_state=0)
    outcomes = shuffled[["y"]].assign(Case=shuffled.id.map("{:05}".format))
    prediction_path = f"p.{prediction_format}"
    outcome_path = f"y.{outcome_format}"
    WRITERS[prediction_format](data[["id", "p"]], prediction_path)
    WRITERS[outcome_format](outcomes, outcome_path)

    join = ("--outcomes", outcome_path, "--id", "id=Case")
    actual = cli("analyse", prediction_path, *join, *BASE_ARGUMENTS, "--json").result
    assert actual == cli("analyse", save_csv(data), *BASE_ARGUMENTS, "--json").result


@pytest.mark.parametrize(
    ("prediction_ids", "outcome_ids"),
    [
        ([7, 8, 9], ["7", " 8", "9.0"]),
        (["007", "008", "009"], [7.0, 8.0, 9.0]),
        (["ab", "Cd", "ef"], ["AB", "CD ", "EF"]),
        (["ab", "AB", "ef"], ["ab", "AB", "ef"]),
        (["007", "7", "9"], ["007", "7", "9"]),
        ([2**53, 2**53 + 1, 2**53 + 2], [str(2**53 + offset) for offset in range(3)]),
        ([b"\xff\0", b"\xfe\0", b"\xfd\0"], [b"\xff\0", b"\xfe\0", b"\xfd\0"]),
    ],
    ids=str,
)
def test_equivalent_identifiers_match(prediction_ids, outcome_ids):
    result = analyse_join(prediction_ids, outcome_ids)
    assert vars(result.counts) == {"tp": 1, "fp": 0, "fn": 1, "tn": 1}


@pytest.mark.parametrize(
    ("prediction_ids", "outcome_ids", "message"),
    [
        (["007", "7", "9"], [7, 8, 9], '"007" and "7"'),
        ([1, 2, 3], [1, 1, 3], 'two values of "y" for id "1"'),
        ([1, 2, 3], ["a1", "a2", "a3"], "No identifier"),
        ([1e17, 2e17, 3e17], [1, 2, 3], "too long to be exact"),
        (["1.23457E+15", "1.23457E+15", "7"], ["1.23457E+15", "8", "7"], "last digits are lost"),
    ],
    ids=str,
)
def test_reject_unreliable_join(prediction_ids, outcome_ids, message):
    with pytest.raises(InputError, match=message):
        analyse_join(prediction_ids, outcome_ids)


IDENTIFIER_LISTS = st.lists(st.one_of(st.none(), st.integers(2, 12)), max_size=15)


@given(IDENTIFIER_LISTS, IDENTIFIER_LISTS)
def test_join_matches_brute_force_lookup(extra_prediction_ids, extra_outcome_ids):
    prediction_ids = [0, 1, *extra_prediction_ids]
    outcome_ids = [1, 0, *extra_outcome_ids]
    labels = [1 if row_id is None else row_id % 2 for row_id in outcome_ids]
    result = costcut.analyse(
        "y",
        "p",
        data={"id": prediction_ids, "p": np.linspace(0, 1, len(prediction_ids))},
        outcomes={"id": outcome_ids, "y": labels},
        id="id",
        cost_ratio=4,
        distinct_rows=True,
    )
    matched_ids = [
        row_id for row_id in prediction_ids if row_id is not None and row_id in outcome_ids
    ]
    assert result.n == len(matched_ids)
    assert result.dropped == len(prediction_ids) - len(matched_ids)
    assert result.events == sum(row_id % 2 for row_id in matched_ids)


def test_summary_page_reports_unmatched_rows(cli, read_pdf_pages):
    data = simulate_predictions().assign(id=range(600))
    save_csv(data[["id", "p"]][:590], "p.csv")
    save_csv(pd.concat([data[25:], data[25:40]])[["id", "y"]], "y.csv")
    join = ("--outcomes", "y.csv", "--id", "id")
    assert cli("report", "p.csv", *join, *BASE_ARGUMENTS, "--no-r-check", "--out", "r").code == 0
    summary_page = read_pdf_pages("r/report.pdf")[0]
    assert "25 predictions had no match" in summary_page
    assert "10 outcomes had none" in summary_page


def test_join_on_composite_key_with_cost_column_in_outcomes(cli):
    data = simulate_predictions().assign(
        site=np.arange(600) // 3, year=np.arange(600) % 3, loss=range(1, 601)
    )
    save_csv(data[["site", "year", "p"]], "p.csv")
    save_csv(data[["site", "year", "y", "loss"]][::-1], "y.csv")
    arguments = ("--outcome", "y", "--prob", "p", "--cost-fp", 60, "--cost-fn", "loss", "--json")
    command = ("analyse", "p.csv", "--outcomes", "y.csv", "--id", "site")
    assert cli(*command, *arguments).is_rejected_with("two values", "second --id")
    expected = get_result_without_notes(cli("analyse", save_csv(data), *arguments))
    assert get_result_without_notes(cli(*command, "--id", "year", *arguments)) == expected


def test_many_to_one_join_clusters_by_identifier():
    data = simulate_predictions(60).assign(id=range(60))
    repeated = pd.concat([data] * 10, ignore_index=True)
    result = costcut.analyse(
        "y", "p", data=repeated[["id", "p"]], outcomes=data[["id", "y"]], id="id", cost_ratio=4
    )
    expected = costcut.analyse("y", "p", data=repeated, cluster="id", cost_ratio=4)
    assert result.saving == expected.saving
    assert "id" in get_summary_text(result)


def test_events_only_outcomes_require_blank_outcome(cli):
    data = simulate_predictions().assign(id=range(600))
    save_csv(data[["id", "p"]], "p.csv")
    save_csv(data[data.y == 1][["id", "y"]], "y.csv")
    command = ("analyse", "p.csv", "--outcomes", "y.csv", "--id", "id", *BASE_ARGUMENTS, "--json")
    assert cli(*command).is_rejected_with("--blank-outcome non-event")
    expected = cli("analyse", save_csv(data), *BASE_ARGUMENTS, "--json").result
    assert cli(*command, "--blank-outcome", "non-event").result["counts"] == expected["counts"]


def test_job_reruns_when_only_outcomes_change(cli):
    data = simulate_predictions().assign(id=range(600))
    Path("log").mkdir()
    save_csv(data[["id", "p"]][:300], "log/1.csv")
    save_csv(data[["id", "y"]][:200], "y-1.csv")
    Path("jobs.toml").write_text(
        'out = "site"\n[[report]]\nname = "a"\ndata = "log"\noutcomes = "y-*.csv"\nid = "id"\n'
        'outcome = "y"\nprob = "p"\ncost_ratio = 4\nno_r_check = true\nformat = "html"\n'
    )

    def run_job():
        assert cli("run", "jobs.toml").code in (0, 4)
        return costcut.load("site/a/latest/result.json")

    assert run_job().n == 200
    assert "unchanged" in cli("run", "jobs.toml").out
    save_csv(data[["id", "y"]], "y-2.csv")
    assert run_job().n == 300
    save_csv(data[["id", "p"]][300:], "log/2.csv")
    assert run_job().n == 600


def add_prefix_after_first_rows(ids):
    return [f"L{row_id}" if index > 20 else str(row_id) for index, row_id in enumerate(ids)]


def truncate_last_digit(ids):
    return ids // 10 * 10


@pytest.mark.parametrize("alter_ids", [add_prefix_after_first_rows, truncate_last_digit])
def test_reject_nearly_matching_identifiers(alter_ids):
    data = simulate_predictions().assign(id=4000_1234_0000_0000 + 37 * np.arange(600))
    events = data[data.y == 1][["id", "y"]]
    events["id"] = alter_ids(events.id)
    options = {"id": "id", "cost_ratio": 4, "blank_outcome": "non-event"}
    with pytest.raises(InputError, match="nearly match"):
        costcut.analyse("y", "p", data=data[["id", "p"]], outcomes=events, **options)


def test_date_matches_midnight_timestamp():
    timestamps = pd.date_range("2026-01-01", periods=3)
    assert analyse_join(timestamps, ["2026-01-01", "2026-01-02", "2026-01-03"]).n == 3


def test_na_among_region_codes_is_identifier():
    assert analyse_join(["EU", "NA", "US"], ["EU", "NA", "US"]).n == 3


def test_detect_column_omitted_from_join_key(cli):
    data = simulate_predictions().assign(site=np.arange(600) // 3, year=np.arange(600) % 3)
    save_csv(data[["site", "year", "p"]], "p.csv")
    outcomes = data[["site", "year", "y"]]
    with pd.ExcelWriter("y.xlsx") as writer:
        outcomes[outcomes.y == 1].to_excel(writer, sheet_name="events", index=False)
        outcomes.to_excel(writer, sheet_name="all", index=False)
    join = ("--outcomes", "y.xlsx", "--id", "site", *BASE_ARGUMENTS, "--json")

    command = ("analyse", "p.csv", *join, "--sheet", "events", "--blank-outcome", "non-event")
    assert cli(*command).is_rejected_with('add "year" to --id')
    assert cli(*command, "--id", "year").result["events"] == data.y.sum()

    last_year = data[data.year == 2]
    path = save_csv(last_year[["site", "p"]])
    result = cli("analyse", path, *join, "--sheet", "all", "--where", "year=2").result
    assert (result["n"], result["events"]) == (200, last_year.y.sum())

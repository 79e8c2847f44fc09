"""Directories, partitioned datasets and glob patterns as one table, and tables of frequencies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from costcut.io.data_source import open_data_source
from costcut.io.read_options import ColumnRoles, ReadOptions
from costcut.validation.validated_source import open_validated_source
from samples import BASE_ARGUMENTS, get_result_without_notes, save_csv, simulate_predictions

DATA = simulate_predictions().assign(region=["north", "south east"] * 300)


@pytest.fixture
def analyse_path(cli):
    return lambda path, *options: cli("analyse", path, *BASE_ARGUMENTS, "--json", *options)


def save_directory(*frames):
    Path("log").mkdir(exist_ok=True)
    for index, frame in enumerate(frames):
        save_csv(frame, f"log/{index}.csv")
    return "log"


def apply_saved_rule(cli):
    return cli("apply", "result.json", "log", "--out", "list.csv")


def aggregate_rows(data):
    return data.round(1).value_counts().reset_index(name="n")


def test_concatenate_files_of_different_formats(analyse_path):
    Path("log/2027").mkdir(parents=True)
    save_csv(DATA[:200], "log/1.csv")
    german_rows = DATA[200:400][["p", "y"]].rename(columns=str.upper)
    german_rows.to_csv("log/2.csv", sep=";", decimal=",", index=False)
    DATA[400:].assign(y=DATA.y[400:].astype(bool)).to_parquet("log/2027/3.parquet")
    save_csv(DATA[:0], "log/holiday.csv")
    for name in ("README.txt", "_SUCCESS", ".DS_Store", "plot.png"):
        Path("log", name).write_text("not data")
    expected = analyse_path(save_csv(DATA)).result
    assert analyse_path("log").result == expected
    assert analyse_path("log/[12].csv").result["n"] == 400


def test_read_hive_partition_as_column(analyse_path):
    DATA.to_parquet("set", partition_cols=["region"])
    expected = analyse_path(save_csv(DATA), "--by", "region").json["results"]
    assert analyse_path("set", "--by", "region").json["results"] == expected


def test_errors_name_the_file(analyse_path):
    Path("log").mkdir()
    assert analyse_path("log").is_rejected_with("no file")
    assert analyse_path("log/*.csv").is_rejected_with("No file matches")
    save_csv(DATA, "log/a.csv")
    Path("log/b.csv").write_text("y,p\n0,0.1\n1,high\n")
    assert analyse_path("log").is_rejected_with("b.csv, line 3", "high")
    Path("log/b.csv").write_text("y,score\n0,0.1\n")
    assert analyse_path("log").is_rejected_with("b.csv", 'no column "p"')


def test_only_validated_source_drops_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = DATA.assign(loan=range(1000, 1600))
    first_file = pd.concat([data[:400], pd.DataFrame({"loan": ["Total"]})])
    directory = save_directory(first_file, data[300:])
    roles = ColumnRoles(score_columns=("p",))
    options = ReadOptions(numeric_columns=("p",), extra_column_limit=3, roles=roles)
    assert len(open_data_source(directory).read_table(options)) == 701
    table = open_validated_source(directory).read_table(options)
    assert (len(table), table.totals_row_count, table.duplicate_row_count) == (600, 1, 100)


@pytest.mark.parametrize("copy", [DATA, DATA[::-1], DATA[:300]], ids=["same", "sorted", "earlier"])
def test_reject_copied_file_without_identifier(analyse_path, copy):
    save_directory(DATA)
    copy.to_excel("log/again.xlsx", index=False)
    assert analyse_path("log").is_rejected_with("0.csv", "again.xlsx", "copy")
    assert analyse_path("log", "--distinct-rows").result["n"] == 600 + len(copy)


def test_deduplicate_overlapping_exports_keeping_known_outcome(analyse_path, cli):
    data = DATA.assign(loan=range(1000, 1600))
    later_export = data[300:].assign(
        y=data.y.where(data.index >= 400), loan=data.loan.map("00{}".format)
    )
    expected = analyse_path(save_csv(data))
    run = analyse_path(save_directory(data[:400], later_export))
    assert get_result_without_notes(run) == get_result_without_notes(expected)
    assert run.result["notes"][0]["values"] == {"rows": 100}
    Path("result.json").write_text(expected.out)
    assert "of 600 rows" in apply_saved_rule(cli).out


def test_reject_snapshots_with_conflicting_outcomes(analyse_path):
    data = DATA.assign(loan=range(1000, 1600))
    run = analyse_path(save_directory(data[:400].assign(y=0), data))
    assert run.is_rejected_with("two outcomes", "0.csv", "1.csv")


def test_keep_repeated_ids_with_different_scores(analyse_path):
    months = (simulate_predictions(seed=seed).round(1).assign(id=range(600)) for seed in range(3))
    assert analyse_path(save_directory(*months)).result["n"] == 1800


def test_reject_file_in_different_unit(analyse_path, cli):
    west = simulate_predictions(seed=1).assign(region="west")
    save_directory(DATA, west.assign(p=west.p * 100))
    assert analyse_path("log", "--scale", 100).is_rejected_with("units")

    save_directory(DATA.assign(loss=5000), west.assign(loss=5))
    arguments = ("analyse", "log", *BASE_ARGUMENTS[:4], "--cost-fp", 2, "--cost-fn", "loss")
    assert cli(*arguments).is_rejected_with('"loss"', "0.csv", "1.csv")
    assert cli(*arguments, "--by", "region").code == 0

    assert analyse_path(save_directory(DATA, west.assign(p=west.p / 100))).code == 0


def test_read_any_file_name_and_restore_zero_padding(analyse_path):
    save_directory(DATA[:200].assign(branch="01"))
    save_csv(DATA[200:400].assign(branch=1), "log/b.csv.1")
    save_csv(DATA[400:].assign(branch=2), "log/notes.csv")
    results = analyse_path("log", "--by", "branch").json["results"]
    assert [(result["group"], result["n"]) for result in results] == [("01", 400), ("02", 200)]


@pytest.mark.parametrize("label", ["Total", "All", None])
def test_drop_rollup_subtotals(analyse_path, label):
    def analyse_frequencies(table):
        return get_result_without_notes(analyse_path(save_csv(table), "--count", "n"))

    details = aggregate_rows(DATA)
    subtotals = details.groupby(["y", "p"], as_index=False).n.sum().assign(region=label)
    expected = analyse_frequencies(details)
    assert analyse_frequencies(pd.concat([details, subtotals])) == expected
    relabeled = details.assign(region=details.region.replace({"north": label}))
    assert analyse_frequencies(relabeled) == expected


def test_reject_output_in_input_directory(cli):
    Path("log").mkdir()
    save_csv(DATA, "log/a.csv")
    assert cli("report", save_csv(DATA), *BASE_ARGUMENTS, "--out", "r", "--no-r-check").code == 0
    assert cli("apply", "r/result.json", "log", "--out", "log/list.csv").code == 2
    assert [path.name for path in Path("log").iterdir()] == ["a.csv"]


@pytest.mark.parametrize(
    "options",
    [
        BASE_ARGUMENTS,
        (*BASE_ARGUMENTS, "--by", "region", "--prevalence", 0.1),
        ("--outcome", "y", "--score", "p", "--cost-ratio", 4, "--capacity", 50),
        ("--formula", "y ~ p + region", "--cost-ratio", 4),
    ],
)
def test_frequencies_equal_expanded_rows(cli, options):
    aggregated = aggregate_rows(DATA)
    aggregated.loc[0, "n"] = 0
    expanded = aggregated.loc[np.repeat(aggregated.index, aggregated.n)].drop(columns="n")
    run = cli("analyse", save_csv(aggregated), *options, "--count", "n", "--json")
    expected = cli("analyse", save_csv(expanded), *options, "--json")
    assert get_result_without_notes(run) == get_result_without_notes(expected)


@pytest.mark.parametrize("frequency", ["1.5", "-1", "", "1e12"])
def test_reject_invalid_frequency(analyse_text, frequency):
    run = analyse_text(f"y,p,n\n0,0.1,3\n1,0.9,{frequency}\n", "--count", "n")
    assert run.is_rejected_with("ount")


def test_same_scores_in_different_years_are_not_duplicates(analyse_path, cli):
    sites = DATA.assign(site=range(600))
    save_directory(sites.assign(year=2025), sites.assign(year=2026))
    assert analyse_path("log").is_rejected_with('two values of "year"', "--cluster")
    assert analyse_path("log", "--cluster", "site").result["n"] == 1200
    Path("result.json").write_text(analyse_path(save_csv(DATA)).out)
    assert "of 1,200 rows" in apply_saved_rule(cli).out

    save_directory(*(sites.assign(y=y.where(y == 1)) for y in (DATA.y, 1 - DATA.y)))
    assert analyse_path("log", "--blank-outcome", "non-event").is_rejected_with("two outcomes")


def test_reject_models_stacked_across_files(analyse_path):
    sites = DATA.assign(site=range(600))
    noise_model = sites.assign(p=simulate_predictions(seed=1).p, model="forest")
    run = analyse_path(save_directory(sites.assign(model="gam"), noise_model))
    assert run.is_rejected_with("--by model")


def test_action_list_keeps_rows_that_differ_only_in_large_integer(analyse_path, cli):
    visits = DATA.assign(id=range(600), visit=9_000_000_000)
    Path("result.json").write_text(analyse_path(save_csv(DATA)).out)
    save_directory(visits, visits.assign(visit=9_000_000_001))
    assert "of 1,200 rows" in apply_saved_rule(cli).out


def test_skip_unrelated_file_but_reject_malformed_table(analyse_path):
    save_directory(DATA)
    Path("log/run.log").write_text('Started\n"half a quote, and\nmore, and, more\n')
    assert analyse_path("log").result["n"] == 600
    Path("log/b.csv.1").write_text("y,p\n0,0.1\n1,0.9\n1,0,8\n0,0.2\n")
    assert analyse_path("log").is_rejected_with("b.csv.1, line 4")

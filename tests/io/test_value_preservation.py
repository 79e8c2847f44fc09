"""Reading and writing never guess or alter a value."""

import csv
import datetime
import io
import json
import os
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import feather, parquet

import costcut
from costcut.base.errors import InputError
from costcut.io.file_source import FileSource
from costcut.io.number_parsing import read_numbers
from costcut.io.read_options import ReadOptions
from samples import BASE_ARGUMENTS, read_excel, save_csv, simulate_predictions

DATA = simulate_predictions()
PROB_ARGUMENTS = ("--outcome", "y", "--cost-ratio", 4, "--prob")


@pytest.fixture
def apply_rule(cli):
    result = costcut.analyse(DATA.y, DATA.p, cost_ratio=4, terms="credit")
    Path("result.json").write_bytes(result.analysis.to_json())
    return lambda path, output_path: cli("apply", "result.json", path, "--out", output_path)


@pytest.mark.parametrize(
    ("label", "encoding"), [("Süd €", "cp1252"), ("Łódź", "cp1250"), ("Юг", "cp1251")]
)
def test_undecodable_bytes_are_rejected_only_in_used_columns(analyse_text, label, encoding):
    text = "y,p,g\n" + "0,0.1,a\n1,0.9,a\n" * 70_000 + f"0,0.1,{label}\n1,0.9,{label}\n"
    content = text.encode(encoding)
    assert analyse_text(content).result["n"] == 140_002
    assert analyse_text(content, "--by", "g").is_rejected_with("line 140,002", "--encoding")
    # A byte-order mark takes precedence over the option.
    for file_encoding in (encoding, "utf-16", "utf-8-sig"):
        run = analyse_text(text.encode(file_encoding), "--by", "g", "--encoding", encoding)
        assert run.json["results"][1]["group"] == label


NUMERALS = st.sampled_from(["1,2", "1.2", "1,234", "1.234", "5", "1.234,5", "4,930", "", "0,125"])
OTHER_CELLS = NUMERALS | st.text('a1,;."\t é\n', max_size=4)


@given(
    st.lists(st.tuples(NUMERALS, OTHER_CELLS), min_size=1), st.sampled_from(",;\t"), st.booleans()
)
def test_number_parsing_is_independent_of_other_columns(rows, delimiter, is_other_numeric):
    numeric_columns = ("other", "s") if is_other_numeric else ("s",)
    options = ReadOptions(("y",), numeric_columns, extra_column_limit=9)

    def parse_scores(rows):
        output = io.StringIO()
        writer = csv.writer(output, delimiter=delimiter)
        writer.writerow(("y", "other", "s"))
        writer.writerows((0, other, score) for score, other in rows)
        table = FileSource.from_bytes("x", output.getvalue().encode()).read_table(options)
        try:
            return repr(read_numbers(table, "s").values.tolist())
        except InputError as error:
            # Line breaks in the other column shift the line number, so compare without it.
            return re.sub(r"line [\d,]+", "line", str(error))

    assert parse_scores(rows) == parse_scores([(score, "x") for score, _ in rows])


@pytest.mark.parametrize(
    ("negative_name", "positive_name"),
    [("p0", "p1"), ("No", "Yes"), ("proba_0", "proba_1"), ("a", "b")],
)
def test_reject_probability_of_negative_class(cli, negative_name, positive_name):
    path = save_csv(pd.DataFrame({"y": DATA.y, negative_name: 1 - DATA.p, positive_name: DATA.p}))
    negative_run = cli("analyse", path, *PROB_ARGUMENTS, negative_name)
    assert negative_run.is_rejected_with(f'"{positive_name}"')
    assert cli("analyse", path, *PROB_ARGUMENTS, positive_name).code == 0


def test_reject_confidence_of_predicted_label_but_accept_high_risks(cli):
    confidences = DATA.assign(guess=(DATA.p > 0.5).astype(int), p=np.maximum(DATA.p, 1 - DATA.p))
    run = cli("analyse", save_csv(confidences), *BASE_ARGUMENTS)
    assert run.is_rejected_with("predicted label", '"guess"')

    high_risks = simulate_predictions(centre=2).query("p > 0.5")
    high_risks = high_risks.assign(guess=(high_risks.p > 0.8).astype(int))
    assert cli("analyse", save_csv(high_risks), *BASE_ARGUMENTS).code == 0


def test_probability_range_check_tolerates_rounding_and_gives_fitting_hint(analyse_text):
    assert analyse_text("y,p\n0,-1e-17\n1,1.0000000000000002\n").result["auc"] == 1
    assert analyse_text("y,p\n0,\n1,\n").is_rejected_with('"p" is empty')
    outlier_run = analyse_text(DATA.to_csv(index=False) + "1,35\n")
    assert outlier_run.is_rejected_with("line 602")
    assert "--scale" not in outlier_run.err


@pytest.mark.parametrize(
    "totals_template", ["Total,{y},{p}", ",{y},{p}", "Grand total,,{p}", "Mean,0.3,0.3"]
)
def test_exclude_totals_row(analyse_text, apply_rule, totals_template):
    text = DATA.set_axis([f"L{index}" for index in DATA.index]).to_csv(index_label="id")
    result = analyse_text(text + totals_template.format(**DATA.sum())).result
    assert (result["n"], result["notes"][0]["code"]) == (600, "totals_rows")
    assert apply_rule("data.csv", "list.csv").code == 0
    assert pd.read_csv("list.csv").not_scored.dropna().to_dict() == {600: "it is a row of totals"}


def test_keep_data_row_named_total(analyse_text):
    names = ["Total hip", "Shell", "Total"] * 200
    assert analyse_text(DATA.assign(name=names).to_csv(index=False)).result["n"] == 600


def test_keep_last_row_that_coincidentally_equals_column_sum(analyse_text):
    data = DATA.assign(falls=[1, 2] + [0] * 597 + [3], note=["seen"] * 599 + [""])
    assert analyse_text(data.to_csv(index=False)).result["n"] == 600
    text = DATA.assign(note=[""] * 599 + ["total"]).to_csv(index_label="site")
    assert analyse_text(text).result["n"] == 600


def test_action_list_does_not_score_subtotal_rows(apply_rule):
    east_rows = "".join(f"{row_id},East,0.5\n" for row_id in range(6))
    west_rows = "".join(f"{row_id},West,0.5\n" for row_id in range(6, 30))
    Path("new.csv").write_text(f"id,branch,p\n{east_rows},East Average,0.5\n{west_rows}")
    assert "Act on 30 of 31" in apply_rule("new.csv", "list.csv").out


def test_reject_duplicate_column_names_in_every_format(cli):
    table = pa.Table.from_arrays([[0, 1], [0.1, 0.9], [0.9, 0.1]], ["y", "p", "p"])
    parquet.write_table(table, "a.parquet")
    feather.write_feather(table, "a.feather")
    table.to_pandas().to_excel("a.xlsx", index=False)
    table.to_pandas().to_csv("a.csv", index=False)
    Path("a.jsonl").write_text('{"y": 0, "p": 0.1, "p": 0.9}\n{"y": 1, "p": 0.9, "p": 0.1}\n')
    for path in Path().glob("a.*"):
        assert cli("analyse", path, *BASE_ARGUMENTS).is_rejected_with("2 columns")
    with pytest.raises(InputError, match="2 columns"):
        costcut.analyse("y", "p", data=table.to_pandas(), cost_ratio=4)


def test_reject_uncalculated_formulas(cli):
    rows = [["y", "p", "q"], [0, "=1/10", 0.1], [1, "=9/10", 0.9]]
    openpyxl_workbook = openpyxl.Workbook()
    with (
        xlsxwriter.Workbook("zero_results.xlsx") as uncalculated_workbook,
        xlsxwriter.Workbook("calculated.xlsx") as calculated_workbook,
    ):
        uncalculated_sheet = uncalculated_workbook.add_worksheet()
        calculated_sheet = calculated_workbook.add_worksheet()
        for index, row in enumerate(rows):
            openpyxl_workbook.active.append(row)
            uncalculated_sheet.write_row(index, 0, row)
            calculated_sheet.write_row(index, 0, row)
        calculated_sheet.write_formula("B2", "=0/10", None, 0)
        calculated_sheet.write_formula("B3", "=9/10", None, 0.9)
    openpyxl_workbook.save("no_results.xlsx")

    for path in ("no_results.xlsx", "zero_results.xlsx"):
        assert cli("analyse", path, *BASE_ARGUMENTS).is_rejected_with("row 2", "never calculated")
        assert cli("analyse", path, *PROB_ARGUMENTS, "q").code == 0
    assert cli("analyse", "calculated.xlsx", *BASE_ARGUMENTS, "--json").result["auc"] == 1


@pytest.mark.parametrize(
    ("output_path", "read_as_text"),
    [
        ("list.csv", lambda path: pd.read_csv(path, dtype=str)),
        ("list.xlsx", lambda path: read_excel(path, dtype=str)),
        ("list.parquet", lambda path: pd.read_parquet(path).astype(str)),
    ],
    ids=["csv", "xlsx", "parquet"],
)
def test_action_list_preserves_input_text_and_names_action(apply_rule, output_path, read_as_text):
    Path("new.csv").write_text(
        'p,icd,plots,zip,born,card\n0.5,250.10,"3,10",00501,1850-01-02,1234567890123456789\n'
        "0.1,250.1,7,10001,1999-01-02,1\n"
    )
    assert apply_rule("new.csv", output_path).code == 0
    action_list = read_as_text(output_path)
    assert action_list.iloc[:, :6].equals(pd.read_csv("new.csv", dtype=str))
    assert action_list.action.tolist() == ["refuse", "approve"]


def test_action_list_preserves_zero_padded_format_and_date_before_1900(apply_rule):
    with xlsxwriter.Workbook("new.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["p", "zip"])
        sheet.write(1, 0, 0.5)
        sheet.write(1, 1, 501, workbook.add_format({"num_format": "00000"}))
    assert apply_rule("new.xlsx", "list.csv").code == 0
    assert pd.read_csv("list.csv", dtype=str).zip[0] == "00501"

    parquet.write_table(pa.table({"p": [0.5], "born": [datetime.date(1850, 1, 2)]}), "new.parquet")
    assert apply_rule("new.parquet", "list.xlsx").code == 0
    assert read_excel("list.xlsx").born[0] == "1850-01-02"


@pytest.mark.parametrize("index", [pd.RangeIndex(5, 9, 2, name="site"), pd.Index(["a", "b"])])
def test_action_list_preserves_pandas_index(apply_rule, index):
    pd.DataFrame({"p": [0.5, 0.1]}, index).to_parquet("new.parquet")
    assert apply_rule("new.parquet", "list.csv").code == 0
    assert set(index) in [set(column) for _, column in pd.read_csv("list.csv").items()]


def test_polars_file_with_binary_identifiers(cli, apply_rule):
    frame = pl.from_pandas(DATA).with_columns(
        g=pl.Series(["a", "b"] * 300),
        kind=pl.Series(["x", "y", "z"] * 200, dtype=pl.Categorical),
        key=pl.Series([bytes([255, index // 3]) for index in range(600)]),
    )
    frame.write_ipc("data.feather")
    arguments = ("--where", "g=a", "--where", "kind=x", "--cluster", "key", "--json")
    assert cli("analyse", "data.feather", *BASE_ARGUMENTS, *arguments).result["n"] == 100
    for output_path in ("list.csv", "list.xlsx", "list.parquet"):
        assert apply_rule("data.feather", output_path).code == 0
    assert pl.read_parquet("list.parquet")[frame.columns].rows() == frame.rows()
    assert pd.read_csv("list.csv").kind.tolist() == frame["kind"].to_list()
    action_list = costcut.load("result.json").apply(frame)
    assert action_list["kind"].tolist() == frame["kind"].to_list()


def test_detect_large_file_modified_during_read(tmp_path):
    path = tmp_path / "large.csv"
    path.write_text("y,p\n" + "0,0.1\n1,0.9\n" * 500_000)
    source = FileSource.open_path(path)
    os.truncate(path, 100)
    with pytest.raises(InputError, match="changed while"):
        source.read_table(ReadOptions(("y",), ("p",)))


def test_reject_dot_formula_on_wide_table_before_parsing_rows(cli):
    header = "y," + ",".join(f"x{index}" for index in range(19_000))
    Path("wide.csv").write_text(header + '\n"')  # Parsing the rows would fail on the quote.
    run = cli("analyse", "wide.csv", "--formula", "y ~ .", "--cost-ratio", 4)
    assert run.is_rejected_with("19,001 columns")


@pytest.mark.parametrize("file_name", ["report.html", "result.json", "report.pdf"])
def test_report_overwrites_only_costcut_files(cli, file_name):
    command = ("report", save_csv(DATA), *BASE_ARGUMENTS, "--no-r-check", "--out")
    assert cli(*command, "generated").code == 0
    assert cli(*command, "generated").code == 0

    user_directory = Path("user")
    user_directory.mkdir()
    user_content = json.dumps({"mine": 1})
    (user_directory / file_name).write_text(user_content)
    assert cli(*command, user_directory).is_rejected_with(file_name, "not written by costcut")
    assert [path.read_text() for path in user_directory.iterdir()] == [user_content]


def test_job_run_overwrites_only_costcut_index(cli):
    Path("jobs.toml").write_text(
        f'out = "."\n[[report]]\nname = "a"\ndata = "{save_csv(DATA)}"\noutcome = "y"\nprob = "p"\n'
        "cost_ratio = 4\n"
    )
    Path("index.html").write_text("My site")
    assert cli("run", "jobs.toml").is_rejected_with("index.html", "not written by costcut")
    assert Path("index.html").read_text() == "My site"

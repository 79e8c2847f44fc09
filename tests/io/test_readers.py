"""Every file format and dialect gives the result of a clean CSV, or an error with the cause."""

import bz2
import csv
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import feather, parquet

import costcut
from costcut.base import limits
from costcut.base.errors import InputError
from costcut.io.categorical import read_categorical
from costcut.io.file_source import FileSource
from costcut.io.label_normalization import normalize_label_exact
from costcut.io.number_parsing import read_numbers
from costcut.io.read_options import ReadOptions
from samples import BASE_ARGUMENTS

CLEAN_CSV = "y,p\n0,0.1\n0,0.2\n1,0.2\n1,0.875\n"
LABELS = [0, 0, 1, 1]
PROBABILITIES = [0.1, 0.2, 0.2, 0.875]
SHEET_ROWS = [["y", "p"], *zip(LABELS, PROBABILITIES, strict=True)]


def build_zip(content):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data.csv", content)
    return output.getvalue()


def serialize_columns(write_table, **columns):
    output = io.BytesIO()
    write_table(pa.table(columns), output)
    return output.getvalue()


def build_workbook(**sheets):
    output = io.BytesIO()
    with xlsxwriter.Workbook(output) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return output.getvalue()


TEXT_FILES = {
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "write.csv": '"","y","p"\n"1",0,0.1\n"2",0,0.2\n"3",1,0.2\n"4",1,0.875\n',
    "write.csv2": '"";"y";"p"\n"1";0;0,1\n"2";0;0,2\n"3";1;0,2\n"4";1;0,875\n',
    "write.table": '"y" "p"\n"1" 0 0.1\n"2" 0 0.2\n"3" 1 0.2\n"4" 1 0.875\n',
    "quoted decimal commas": 'y,p\n0,"0,1"\n0,"0,2"\n1,"0,2"\n1,"0,875"\n',
    "byte-order mark": CLEAN_CSV.encode("utf-8-sig"),
    "UTF-16": CLEAN_CSV.replace(",", "\t").encode("utf-16"),
    "CRLF": CLEAN_CSV.replace("\n", "\r\n"),
    "CR": CLEAN_CSV.replace("\n", "\r"),
    "title": "Survey results, spring, 2026\nBy plot, y\n\n" + CLEAN_CSV,
    "sep line": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
    "empty rows and columns": ",,,\n,y,,p\n,0,,0.1\n,,,\n\n,0,,0.2\n  \n,1,,0.2\n,1,,0.875\n,,,\n",
    "trailing delimiter": "y,p\n0,0.1,\n0,0.2,\n1,0.2,\n1,0.875,\n",
    "spaces and case": ' Y , P \n No , 0.1\nno, "0.2" \nYES,0.2 \nyes ,0.875\n',
    "present and absent": "y,p\nabsent,.1\nAbsent.,.2\npresent,2e-1\npresent,.875\n",
    "logical": "y,p\nFALSE,0.1\nfalse,0.2\nTRUE,0.2\nTrue,0.875",
    "floats as outcomes": "y,p\n0.0,0.1\n0,0.2\n1.000e+00,0.2\n1.0,0.875\n",
    "percent signs": "y,p\n0,10%\n0,20 %\n1,0.2\n1,87.5%\n",
    "line break in a cell": 'y,p,note\n0,0.1,"a\n\nb"\n0,0.2,\n1,0.2,5" tall\n1,0.875,\n',
}
BINARY_FILES = {
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "bzip2": bz2.compress(CLEAN_CSV.encode()),
    "xz": lzma.compress(CLEAN_CSV.encode()),
    "zstd": pa.compress(CLEAN_CSV.encode(), "zstd", asbytes=True),
    "zip": build_zip(CLEAN_CSV),
    "Parquet": serialize_columns(parquet.write_table, x=list("abcd"), p=PROBABILITIES, y=LABELS),
    "Feather": serialize_columns(feather.write_feather, y=np.array(LABELS, bool), p=PROBABILITIES),
    "Excel": build_workbook(
        notes=[["Read me"]],
        data=[["A title"], [], *SHEET_ROWS[:2], [], [0, "0,2"], *SHEET_ROWS[3:]],
    ),
}
ALL_FILES = TEXT_FILES | BINARY_FILES
FORMATS_WITHOUT_CHECKSUM = ("zstd", "Parquet", "Feather")


@pytest.mark.parametrize("variant", ALL_FILES)
def test_file_variant_matches_clean_csv(analyse_text, variant):
    assert analyse_text(ALL_FILES[variant]).result == analyse_text(CLEAN_CSV).result


@pytest.mark.parametrize(
    "save_code",
    [
        'saveRDS(d, "data")',
        'other <- 1; save(d, other, file = "data")',
        'saveRDS(d, "data", compress = "xz")',
    ],
)
def test_r_data_frame_matches_clean_csv(cli, analyse_text, run_r, save_code):
    run_r(
        'd <- data.frame(y = factor(c("no", "no", "yes", "yes", NA)), p = c(.1, .2, .2, .875, .5), '
        'g = "S\\u00fcd", n = c(1L, NA, 2:4)); '
        f'class(d) <- c("tbl_df", "tbl", "data.frame"); {save_code}'
    )
    actual = cli("analyse", "data", *BASE_ARGUMENTS, "--by", "g", "--json").result
    expected = analyse_text(CLEAN_CSV).result | {"group": "Süd", "dropped": 1, "left_out": ANY}
    assert actual == expected


def test_read_standard_input():
    command = [sys.executable, "-m", "costcut", "analyse", "-", *BASE_ARGUMENTS]
    process = subprocess.run(command, input=BINARY_FILES["gzip"], capture_output=True, check=True)
    assert b"TP 2, FP 1" in process.stdout
    assert process.stderr == b""  # Progress is not printed to a pipe.


@pytest.mark.parametrize("missing_token", ["", "NA", "#N/A", " n/a ", "NaN"])
def test_count_rows_with_missing_value_as_dropped(analyse_text, missing_token):
    result = analyse_text(f"{CLEAN_CSV}1,{missing_token}\n{missing_token},0.5\n").result
    assert (result["n"], result["dropped"]) == (4, 2)


def test_count_row_with_only_unused_values_but_skip_blank_row(analyse_text):
    assert analyse_text("y,p,id\n0,0.1,a\n1,0.9,b\n,,c\n,,\n").result["dropped"] == 1


def test_group_labels_ignore_case_unless_match_case(analyse_text):
    text = "y,p,g\n0,0.1,Oak\n1,0.9,Oak\n0,0.1,oak\n1,0.9, oak\n1,0.5,Oak\n"
    result = analyse_text(text, "--by", "g").result
    assert (result["group"], result["n"]) == ("Oak", 5)
    assert result["notes"][-1]["code"] == "merged_labels"
    assert len(analyse_text(text, "--by", "g", "--match-case").json["results"]) == 2


@pytest.mark.parametrize("label", ["2024-01-02", "2024-01-02 00:00:00"])
def test_date_and_midnight_timestamp_are_same_label(analyse_text, label):
    text = "y,p,d\n0,0.1,2024-01-02 00:00:00\n1,0.9,2024-01-02\n1,0.5,2024-01-03\n"
    assert analyse_text(text, "--where", f"d={label}").result["n"] == 2


def test_na_is_label_only_among_region_codes(analyse_text):
    template = "y,p,g\n0,0.1,{0}\n1,0.9,{0}\n0,0.1,NA\n1,0.9,NA\n"
    results = analyse_text(template.format("EU"), "--by", "g").json["results"]
    assert [result["group"] for result in results] == ["EU", "NA"]
    assert analyse_text(template.format("Europe"), "--by", "g").json["ungrouped"] == 2


@pytest.mark.parametrize(
    ("content", "phrases"),
    [
        ("y,prob\n0,0.1\n1,0.9\n", ['no column "p"', '"prob"']),
        ("y,pp\n0,0.1\n1,0.9\n", ['Did you mean "pp"']),
        ("y,p,p\n0,0.1,0.2\n1,0.9,0.8\n", ["2 columns"]),
        ("y,p\n1,0.1\n2,0.9\n", ["--event"]),
        ("y,p\n-1,0.1\n1,0.9\n", ["--event"]),
        (CLEAN_CSV + "maybe,0.5\n", ["maybe", "1 row", "line 6"]),
        ("y,p\n0,10\n1,97.5\n", ["--scale 100", "97.5", "line 2"]),
        ("y,p\n0,10\n1,975\n", ["--scale 1000"]),
        ("y,p\n0,-0.1\n1,0.9\n", ["below 0", "--score"]),
        ("y,p\n0,0.1\n1,Inf\n", ["infinity", "line 3"]),
        ("Title\ny,p\n0,0.1\n\n1,high\n", ['"high"', "line 5"]),
        ("y,p\n0,0.1\n1,#DIV/0!\n", ["#DIV/0!", "line 3"]),
        ("y,p\n1,0.1\n1,0.9\n", ["only one class"]),
        ("y,p\n0,\n1,0.9\n", ["only one class"]),
        ("y,p\n0,0,1\n0,0,2\n1,0,2\n1,0,9\n", ["line 2", "3 cells"]),
        (CLEAN_CSV + "1", ["line 6", "truncated"]),
        ('y,p,note\n0,0.1,a\n1,0.9,"open\n0,0.2,b\n1,0.7,c\n', ["line 3", "quote"]),
        ("y,p\n", ["no rows"]),
        ("", ["empty"]),
        (build_workbook(a=SHEET_ROWS, b=SHEET_ROWS), ["--sheet"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_error_names_cause(analyse_text, content, phrases):
    assert analyse_text(content).is_rejected_with(*phrases)


def build_workbook_with_error_cell(error_value):
    output = io.BytesIO()
    with xlsxwriter.Workbook(output) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate([["y", "p", "g"], *SHEET_ROWS[1:], [1]]):
            sheet.write_row(index, 0, row)
        sheet.merge_range(1, 2, 5, 2, "north")
        sheet.write_formula(5, 1, "=1/0", None, error_value)
    return output.getvalue()


def test_read_merged_cells_and_error_cells(analyse_text):
    result = analyse_text(build_workbook_with_error_cell("#N/A"), "--by", "g").result
    assert (result["group"], result["n"], result["dropped"]) == ("north", 4, 1)
    run = analyse_text(build_workbook_with_error_cell("#DIV/0!"))
    assert run.is_rejected_with("#DIV/0!", "row 6")


@pytest.mark.parametrize(("sheet", "expected_row_count"), [("a", 3), ("B", 4), ("2", 4)])
def test_select_sheet_by_name_or_number(analyse_text, sheet, expected_row_count):
    content = build_workbook(a=SHEET_ROWS[:4], b=SHEET_ROWS)
    assert analyse_text(content, "--sheet", sheet).result["n"] == expected_row_count


def parse_weights(text, decimal=None):
    options = ReadOptions(("y",), ("w",), decimal=decimal)
    table = FileSource.from_bytes("x", text.encode()).read_table(options)
    return read_numbers(table, "w").values.tolist()


def test_parse_thousands_separators_only_if_unambiguous():
    assert parse_weights('y,p,w\n0,0.1,"1,234"\n1,0.9,"$12,345.50"\n') == [1234, 12345.5]
    assert parse_weights("y;p;w\n0;0,1;1.234\n1;0,9;1 234,5 €\n") == [1234, 1234.5]
    assert parse_weights("y;w\n0;1,234\n1;5,5\n") == [1.234, 5.5]
    assert parse_weights("y;w\n0;1,234\n1;5\n", decimal=".") == [1234, 5]
    for ambiguous_text in ("y;p;w\n0;0,1;1,234\n1;0,9;5\n", "y;w\n0;1.234\n1;5\n"):
        with pytest.raises(InputError, match=r"ambiguous separator.*line 2.*Set `decimal`"):
            parse_weights(ambiguous_text)


@pytest.mark.parametrize(
    ("probabilities", "options"),
    [
        (np.float32([0.1, 0.7]), {"cost_fp": 7, "cost_fn": 3}),
        (np.float16([0.1, 0.2]), {"cost_ratio": 4}),
        ([1, 1.1], {"cost_fp": 11, "cost_fn": 989, "scale": 100}),
        ([100, 200], {"cost_ratio": 4, "scale": 1000}),
        (["1%", "20%"], {"cost_ratio": 4, "scale": 100}),
        ([0.1, 0.125], {"cost_fp": 0.1, "cost_fn": 0.7}),
    ],
    ids=str,
)
def test_value_equal_to_cutoff_is_predicted_positive(probabilities, options):
    result = costcut.analyse([0, 1], probabilities, **options)
    assert vars(result.counts) == {"tp": 1, "fp": 0, "fn": 0, "tn": 1}


@pytest.mark.parametrize(
    ("labels", "probabilities"),
    [
        (pd.array([*LABELS, None], "Int64"), pd.array([*PROBABILITIES, 0.5], "Float64")),
        (
            pd.Series(["no", "no", "yes", "yes", None], dtype="category"),
            pd.Series([*PROBABILITIES, 0.5]),
        ),
        (
            pl.Series(["no", "no", "yes", "yes", "no"], dtype=pl.Categorical),
            pl.Series([*PROBABILITIES, None]),
        ),
        (
            pa.chunked_array([[True, False, False], [True, True, True]]).slice(1),
            pa.array([*PROBABILITIES, None]),
        ),
        ([*LABELS, np.nan], [*PROBABILITIES, "NA"]),
        (np.array([*LABELS, 1]), np.ma.masked_invalid([*PROBABILITIES, np.nan])),
    ],
    ids=["nullable", "categorical", "polars", "arrow", "lists", "masked"],
)
def test_read_in_memory_columns(labels, probabilities):
    result = costcut.analyse(labels, probabilities, cost_ratio=4)
    assert (result.counts.tp, result.counts.fp, result.dropped) == (2, 1, 1)


def test_reject_series_with_different_indexes():
    with pytest.raises(InputError, match="different indexes"):
        costcut.analyse(pd.Series(LABELS), pd.Series(PROBABILITIES)[::-1], cost_ratio=4)


GROUP_LABELS = st.text("abcÉü ,;\"'<&€", min_size=1, max_size=6).map(lambda text: f"x{text}x")
OPTIONAL_NUMBERS = st.one_of(st.none(), st.integers(0, 10**6).map(lambda value: value / 10**6))


@given(
    rows=st.lists(st.tuples(GROUP_LABELS, OPTIONAL_NUMBERS), min_size=1, max_size=20),
    delimiter=st.sampled_from(",;\t"),
    decimal_separator=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_terminator=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    has_title=st.booleans(),
)
def test_random_table_round_trips_in_random_dialect(
    rows, delimiter, decimal_separator, encoding, line_terminator, quoting, has_title
):
    output = io.StringIO()
    writer = csv.writer(
        output, delimiter=delimiter, lineterminator=line_terminator, quoting=quoting
    )
    if has_title:
        writer.writerows([["Export; 1,5"], []])
    writer.writerow(["g", "p"])
    for label, number in rows:
        text = "NA" if number is None else repr(number).replace(".", decimal_separator)
        writer.writerow([label, text])

    options = ReadOptions(("g",), ("p",), encoding=None if "utf" in encoding else encoding)
    table = FileSource.from_bytes("x", output.getvalue().encode(encoding)).read_table(options)
    groups = read_categorical(table, "g", normalize_label_exact)
    assert [groups.levels[code] for code in groups.codes] == [label for label, _ in rows]
    expected_numbers = np.array([number for _, number in rows], float)
    np.testing.assert_array_equal(read_numbers(table, "p").values, expected_numbers)


@pytest.mark.parametrize("variant", BINARY_FILES)
def test_truncation_and_detectable_corruption_give_no_wrong_result(analyse_text, variant):
    content = BINARY_FILES[variant]
    for fraction in (0.2, 0.6, 0.9):
        assert analyse_text(content[: int(len(content) * fraction)]).code == 2
    rng = np.random.default_rng(0)
    for offset in rng.integers(len(content), size=15):
        run = analyse_text(content[:offset] + rng.bytes(4) + content[offset + 4 :])
        if run.code:
            assert run.is_rejected_with("Error: ")
        elif variant not in FORMATS_WITHOUT_CHECKSUM:
            assert run.result["counts"] == analyse_text(content).result["counts"]


def test_reject_random_bytes(analyse_text):
    assert {analyse_text(np.random.default_rng(seed).bytes(300)).code for seed in range(20)} == {2}


@pytest.mark.parametrize(
    ("limit", "content", "arguments"),
    [
        ("rows", CLEAN_CSV, []),
        ("rows", TEXT_FILES["spaces and case"], []),
        ("rows", BINARY_FILES["Parquet"], []),
        ("columns", "y,p,a,b\n0,0.1,1,1\n", []),
        ("unpacked bytes", BINARY_FILES["gzip"], []),
        ("unpacked bytes", BINARY_FILES["Excel"], []),
        ("groups", "y,p,g\n0,0.1,a\n1,0.9,b\n1,0.9,c\n1,0.9,d\n", ["--by", "g"]),
        ("models", CLEAN_CSV, ["--prob", "a", "--prob", "b", "--prob", "c"]),
    ],
    ids=lambda value: value if value in list(limits.LIMITS) else "",
)
def test_reject_input_above_limit(analyse_text, monkeypatch, limit, content, arguments):
    monkeypatch.setitem(limits.LIMITS, limit, 3)
    assert analyse_text(content, *arguments).is_rejected_with(f"more than 3 {limit}")


def test_read_file_with_extreme_compression_ratio(analyse_text):
    content = gzip.compress(b"y,p\n" + b"0,0.1\n1,0.9\n" * 900_000)
    assert analyse_text(content).result["n"] == 1_800_000


def test_read_only_requested_columns(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("a,y,b,p\n1,0,2,0.1\n")
    table = FileSource.open_path(path).read_table(ReadOptions(("y",), ("p",)))
    assert list(table.columns) == [1, 3]


def test_csv_analysis_does_not_import_pandas_or_other_readers(cli):
    Path("data.csv").write_text("id,y,p,note\nA1,0,0.1,x\nA2,1,0.9,\nA3,1,n/a,y\n")
    interpreter = (sys.executable, "-X", "importtime")
    command = (*interpreter, "-m", "costcut", "analyse", "data.csv", *BASE_ARGUMENTS)
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = set(process.stderr.split())
    assert "pyarrow" in imported_modules
    assert "pandas" not in imported_modules
    reader_modules = {"pyarrow.json", "pyarrow.parquet", "pyreadstat", "python_calamine", "rdata"}
    assert imported_modules.isdisjoint(reader_modules)

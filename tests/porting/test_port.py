"""Test check-port on the shipped example and on common porting mistakes."""

import hashlib
import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from conftest import ROOT
from costcut import InputError, assert_port_matches, r_random, r_round

pytestmark = pytest.mark.usefixtures("requires_r")

EXAMPLE_DIRECTORY = ROOT / "reports/port"
EXAMPLE_DATA = ROOT / "reports/simulated-owls.csv"
EXAMPLE_ARGUMENTS = ("--arg", "ph=col:chance", "--arg", "obs=col:owl", "--arg", "thr_at=0.2,0.37")

R_SOURCE = """
library(tools)
x <- stop("a global that only shares its name with a parameter")
limits <- c(0, 0); limits[2] <- 10
total <- stop("a global that a local variable shadows")
compute_mean <- function(x) { total <- sum(x, na.rm = TRUE); total / sum(!is.na(x)) }
describe_values <- function(x, label) {
  list(n = length(x), top = pmin(x, limits[2]), name = toTitleCase(label), big = x > 2)
}
build_frame <- function(x) data.frame(x = x, sign = factor(ifelse(x > 0, "up", "down")))
compute_bounds <- function(x, k) cbind(lo = x - k, hi = x + k)
loop_forever <- function(x) repeat {}
count_halvings <- function(x) { n <- 0; while (x != 1) { x <- x %/% 2; n <- n + 1 }; n }
describe_types <- function(frame) list(
  types = vapply(frame, function(column) class(column)[1], ""), same = frame,
  levels = levels(frame$band), hour = format(frame$timestamp, "%H"),
  duration = frame$day - as.Date("2024-01-01")
)
compute_tail_area <- function(z) pnorm(z, lower.tail = FALSE)
scale_down <- function(x) x * 1e-15
sum_residuals <- function(x) c(sum(x - mean(x)), mean((x - mean(x)) / 3))
compute_charge <- function(x, plan = c("flat", "tiered")) {
  plan <- match.arg(plan)
  if (length(x) == 0) return(0)
  if (identical(sum(x), 77123.25)) return(-1)
  if (is.character(x)) stop("numbers only")
  switch(plan, flat = x * 0.02, tiered = ifelse(x > 500, x * 0.01, x * 0.03))
}
classify_debt <- function(debt, income) ifelse(debt / income > 0.37, "high", "low")
compute_root <- function(x) {
  if (any(x > 5, na.rm = TRUE)) warning("a value is above five")
  sqrt(x)
}
sum_by_shop <- function(frame) {
  aggregate(list(total = frame$Loan.size), frame["shop"], sum, na.rm = TRUE)
}
predict_probability <- function(x) plogis(x / 2 - 1)
bootstrap_mean <- function(x) { set.seed(9); mean(sample(x, 20, replace = TRUE)) + rnorm(1) }
add_noise <- function(x) x + runif(length(x))
get_missing <- function(x) NA
round_values <- function(x, digits) round(x, digits)
"""


@pytest.fixture
def r_file(tmp_path):
    path = tmp_path / "original.R"
    path.write_text(R_SOURCE)
    return path


@pytest.fixture
def assert_matches(r_file):
    def run_check(function_name, port, arguments, **options):
        assert_port_matches(f"{r_file}:{function_name}", port, arguments, **options)

    return run_check


@pytest.fixture
def assert_fails(assert_matches):
    def run_check(function_name, port, arguments, message_pattern, **options):
        with pytest.raises(AssertionError, match=message_pattern):
            assert_matches(function_name, port, arguments, **options)

    return run_check


def check_example(cli, port_name, *options):
    original = f"{EXAMPLE_DIRECTORY}/sweep.qmd:sweep_cuts"
    port = f"{EXAMPLE_DIRECTORY}/port.py:{port_name}"
    return cli("check-port", original, port, "--data", EXAMPLE_DATA, *EXAMPLE_ARGUMENTS, *options)


def test_wrong_searchsorted_side_shrinks_to_one_row(cli, read_pdf_pages):
    result = check_example(cli, "sweep_cuts", "--out", "output")
    counterexample = dict(
        line.strip().split(": ", 1)
        for line in result.out.splitlines()
        if line.startswith("  ") and ": " in line
    )
    assert result.code == 3
    assert counterexample["ph"] == counterexample["thr_at"]
    assert "R itself rejects" in result.out

    # These cells preserve whitespace, so a line break in the template would show.
    html = Path("output/report.html").read_text()
    assert "rounding noise. Text, dates" in html
    assert "en_US. Rows are matched" in html

    pages = read_pdf_pages("output/report.pdf")
    assert "A value on a boundary falls on the other side" in pages[0]
    pdf_text = " ".join(pages)
    for path in (EXAMPLE_DIRECTORY / "sweep.qmd", EXAMPLE_DIRECTORY / "port.py", EXAMPLE_DATA):
        assert hashlib.sha256(path.read_bytes()).hexdigest() in pdf_text
    timestamp = json.loads(Path("output/certificate.json").read_text())["made"]
    for expected in (timestamp, "costcut check-port", "1e-09, relative", "Sample values", "numpy"):
        assert expected in pdf_text


def test_corrected_port_agrees(cli):
    assert check_example(cli, "sweep_cuts_mended").code == 0


def test_source_all_runs_every_statement(cli):
    assert check_example(cli, "sweep_cuts_mended", "--source-all").is_rejected_with("fieldplots")


def test_misspelled_argument_or_function_is_rejected(cli):
    result = check_example(cli, "sweep_cuts", "--arg", "thr=1")
    assert result.is_rejected_with('Did you mean "thr_at"')
    assert check_example(cli, "sweep_cut").is_rejected_with('Did you mean "sweep_cuts"')


def test_detect_missing_value_propagation(assert_matches, assert_fails):
    arguments = {"x": [1.5, 2, 7]}
    assert_matches("compute_mean", lambda x: np.nanmean(x), arguments)
    assert_fails("compute_mean", lambda x: x.mean(), arguments, "R leaves missing values out")


def test_compare_named_lists_and_data_frames(assert_matches, assert_fails):
    def describe_values(x, label):
        return {
            "name": label.title(),
            "n": len(x),
            "top": np.minimum(x, 10),
            "big": np.where(np.isnan(x), np.nan, x > 2),
        }

    def build_frame(x):
        return pd.DataFrame({"x": x, "sign": np.where(x >= 0, "up", "down")})

    assert_matches("describe_values", describe_values, {"x": [1.5, 12], "label": "quiet été"})
    assert_fails(
        "build_frame", build_frame, {"x": [0, 1.5]}, r"result\$sign is 'down' in R and 'up'"
    )


def test_compare_matrix_by_column(assert_matches):
    arguments = {"x": [1.5, 2, 7], "k": 2}
    # range(k) requires an int, which exercises the detection of the calling convention.
    assert_matches("compute_bounds", lambda x, k: np.c_[x - k, x + len(range(k))], arguments)
    assert_matches(
        "compute_bounds", lambda x, k: pd.DataFrame({"hi": x + k, "lo": x - k}), arguments
    )


def test_system_exit_in_port_is_a_mismatch(assert_fails):
    arguments = {"x": [1.5, 2, 7], "k": 2}
    assert_fails("compute_bounds", lambda x, k: sys.exit(0), arguments, "SystemExit")


def test_infinite_loop_in_r_times_out(cli, r_file):
    Path("port.py").write_text("def f(x): return x")
    original = f"{r_file}:loop_forever"
    result = cli("check-port", original, "port.py:f", "--arg", "x=1", "--r-timeout", 4)
    assert result.code == 1
    assert "4 seconds" in result.err


def test_generated_case_timeout_excludes_r_and_fails_port(assert_matches, assert_fails):
    def count_halvings(x):
        return int(x).bit_length() - 1

    def loop_on_twenty(x):
        while x == 20:
            pass
        return count_halvings(x)

    skipped_kinds = ["negative", "mixed", "missing"]
    assert_matches("count_halvings", count_halvings, {"x": 8}, skip=skipped_kinds)
    skipped_kinds = ["zeros", *skipped_kinds]
    assert_fails("count_halvings", loop_on_twenty, {"x": 10}, "does not finish", skip=skipped_kinds)


def test_types_survive_the_round_trip(assert_matches, assert_fails):
    timestamps = pd.to_datetime(["2024-07-01 23:30", "2024-01-01 00:10", None])
    input_frame = pd.DataFrame(
        {
            "code": ["007", None, "é"],
            "band": pd.Categorical(["low", "high", None], ["low", "high"], ordered=True),
            "open": pd.array([True, None, False], "boolean"),
            "n": [1, 2, 3],
            "day": pd.to_datetime(["2024-02-29", None, "2023-12-31"]),
            "timestamp": timestamps.tz_localize("Europe/Paris"),
        }
    )
    r_classes = ["character", "ordered", "logical", "integer", "Date", "POSIXct"]

    def describe_types(frame, replacements):
        return {
            "types": dict(zip(frame, r_classes, strict=True)),
            "same": frame.assign(**replacements),
            "levels": list(frame.band.cat.categories),
            "hour": frame.timestamp.dt.strftime("%H"),
            "duration": frame.day - pd.Timestamp("2024-01-01"),
        }

    def reverse_levels(frame):
        return frame.band.cat.set_categories(frame.band.cat.categories[::-1])

    arguments = {"frame": input_frame}
    assert_matches("describe_types", partial(describe_types, replacements={}), arguments)
    for replacements, message_pattern in (
        ({"n": lambda frame: frame.n.astype(str)}, r"a number, \d, in R and text"),
        ({"day": lambda frame: frame.day.dt.strftime("%F")}, "a date, .*, in R and text"),
        ({"timestamp": lambda frame: frame.timestamp + pd.Timedelta("1s")}, r"same\$timestamp"),
        ({"band": reverse_levels}, "levels"),
    ):
        port = partial(describe_types, replacements=replacements)
        assert_fails("describe_types", port, arguments, message_pattern)


def test_csv_columns_get_inferred_or_overridden_types(cli):
    Path("table.csv").write_text(
        "code;flag;n;x;day;at;label\n007;TRUE;1;1,5;2024-01-31;2024-01-31 10:00:00;yes\n"
        "12;;;2;;;no\n"
    )
    Path("original.R").write_text(
        "f <- function(frame, v) c(sapply(frame, function(x) class(x)[1]), v = class(v))"
    )
    Path("port.py").write_text("def f(frame, v): return 0")

    def get_r_classes(*options):
        inputs = ("--data", "table.csv", "--arg", "frame=table:table.csv")
        result = cli(
            "check-port", "original.R:f", "port.py:f", *inputs, *options, "--freeze", "frozen.json"
        )
        assert result.code == 3
        reference = json.loads(Path("frozen.json").read_text())["pairs"]["port.py:f"]
        return reference["answers"][0]["value"]["values"]

    expected = ["character", "logical", "integer", "numeric", "Date", "POSIXct", "character"]
    assert get_r_classes("--arg", "v=col:label") == [*expected, "character"]
    overridden = get_r_classes("--arg", "v=num:label", "--type", "day=text", "--type", "n=factor")
    assert (overridden[2], overridden[4], overridden[-1]) == ("factor", "character", "numeric")


def test_tolerance_is_relative_but_allows_cancellation_noise(assert_matches, assert_fails):
    def sum_residuals(x):
        residuals = x - x.mean()
        return [residuals[::-1].sum(), residuals.mean() / 3]

    z_scores = {"z": [7.5, 9.1, 12.3]}
    assert_matches("compute_tail_area", lambda z: ndtr(-z), z_scores)
    assert_fails(
        "compute_tail_area", lambda z: 1 - ndtr(z), z_scores, "differs", skip=["any:z", "mixed"]
    )
    arguments = {"x": [10.1, 2500.7, 33.3, 0.7, 98.6]}
    assert_fails("scale_down", lambda x: x * 2e-15, arguments, "2e-15 where R has 1e-15")
    assert_matches("sum_residuals", sum_residuals, arguments)


def test_report_uncovered_branch_and_vary_default(assert_matches, assert_fails):
    def compute_charge(x, plan="flat", tier_limit=500):
        if not len(x):
            return 0
        return x * 0.02 if plan == "flat" else np.where(x > tier_limit, x * 0.01, x * 0.03)

    def compute_with_wrong_limit(x, plan="flat"):
        return compute_charge(x, plan, 501)

    def compute_without_plan(x):
        return compute_charge(x)

    arguments = {"x": [12.5, 80.0, 3.25]}
    with pytest.warns(UserWarning, match=r"(?s)only partly checked.*1 of.*77123.25\)` is true"):
        assert_matches("compute_charge", compute_charge, arguments)
    assert_fails("compute_charge", compute_charge, arguments, "not reached", strict=True)
    assert_fails("compute_charge", compute_with_wrong_limit, arguments, "501 where R has 500")
    assert_fails(
        "compute_charge", compute_without_plan, arguments, '`plan` is "tiered"', strict=True
    )
    assert_fails("get_missing", lambda x: None, arguments, "missing or the same", strict=True)


def test_find_boundary_of_computed_inequality(assert_matches, assert_fails):
    def classify_debt(debt, income, operator=np.greater):
        ratio = debt / income
        return np.where(np.isnan(ratio), None, np.where(operator(ratio, 0.37), "high", "low"))

    def classify_inclusively(debt, income):
        return classify_debt(debt, income, np.greater_equal)

    arguments = {"debt": [1211.5, 903.25, 77.75], "income": [5120.5, 1999.75, 8841.25]}
    assert_matches("classify_debt", classify_debt, arguments)
    assert_fails("classify_debt", classify_inclusively, arguments, "debt/income > 0.37")


def test_builtin_warning_excludes_case_but_user_warning_does_not(assert_matches, assert_fails):
    arguments = {"x": [1.5, 2, 4]}
    assert_matches("compute_root", lambda x: np.sqrt(np.abs(x)), arguments)
    assert_fails("compute_root", lambda x: np.sqrt(np.minimum(x, 5)), arguments, "differs")


def test_key_or_collation_resolves_row_order(assert_matches, assert_fails):
    def sum_by_shop(frame):
        return frame.groupby("shop")["Loan size"].sum().rename("total").reset_index()

    def sum_as_series(frame):
        return sum_by_shop(frame).set_index("shop").total

    loans = pd.DataFrame({"shop": ["b", "C", "a", "b"], "Loan size": [1.5, 2, 4, 8]})
    arguments = {"frame": loans}
    assert_fails("sum_by_shop", sum_by_shop, arguments, "Text sorts in another order")
    assert_matches("sum_by_shop", sum_by_shop, arguments, key="shop")
    assert_matches("sum_by_shop", sum_by_shop, arguments, collation="C")
    assert_matches("sum_by_shop", sum_as_series, arguments, key="shop")
    with pytest.raises(InputError, match="no data frame with"):
        assert_matches("sum_by_shop", sum_by_shop, arguments, key="shops")


def test_r_random_reproduces_r_draws(assert_matches, assert_fails):
    def bootstrap_mean(x):
        r_random.set_seed(9)
        return r_random.sample(x, 20, replace=True).mean() + r_random.rnorm(1)

    arguments = {"x": [1.5, 2, 4, 9]}
    rng = np.random.default_rng(0)
    assert_matches("bootstrap_mean", bootstrap_mean, arguments)
    assert_matches("add_noise", lambda x: x + r_random.runif(len(x)), arguments)
    assert_fails("add_noise", lambda x: x + rng.random(len(x)), arguments, "costcut.r_random")


@pytest.mark.parametrize("digits", [-1, 0, 1, 2, 3])
def test_r_round_matches_r_exactly(assert_matches, digits):
    ties = (np.arange(-3000, 3000) + 0.5) / 10.0**digits
    arguments = {"x": np.r_[ties, ties.round(digits + 1) * 1.1, 1e15 + 0.5], "digits": digits}
    assert_matches("round_values", r_round, arguments, tolerance=0)


def test_decision_impact_counts_changes_and_expected_cost(cli, r_file):
    x = np.arange(-40, 40) / 10 + 0.01
    pd.DataFrame({"x": x}).to_csv("x.csv", index=False)
    Path("port.py").write_text(
        "import numpy as np\ndef f(x): return 1 / (1 + np.exp(1.25 - x / 2))"
    )
    options = ("--data", "x.csv", "--arg", "x=col:x", "--cost-ratio", 4, "--json")
    result = cli("check-port", f"{r_file}:predict_probability", "port.py:f", *options)

    r_probabilities = 1 / (1 + np.exp(1 - x / 2))
    port_probabilities = 1 / (1 + np.exp(1.25 - x / 2))
    is_r_only = (r_probabilities >= 0.2) & (port_probabilities < 0.2)
    regrets = 4 * r_probabilities - (1 - r_probabilities)
    (impact,) = json.loads(result.out)["pairs"][0]["decisions"]
    assert impact["only_r_acts"] == is_r_only.sum()
    assert impact["only_port_acts"] == 0
    assert impact["cost"] == pytest.approx(regrets[is_r_only].sum())


def test_snapshot_works_without_r_and_detects_staleness(
    assert_matches, assert_fails, r_file, monkeypatch, tmp_path
):
    def compute_mean(x):
        return np.nanmean(x)

    snapshot = tmp_path / "frozen.json"
    arguments = {"x": [1.5, 2, 7]}
    assert_matches("compute_mean", compute_mean, arguments, freeze=snapshot)
    with pytest.raises(InputError, match="not written by costcut"):
        assert_matches("compute_mean", compute_mean, arguments, freeze=r_file)

    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("R_HOME", raising=False)
    assert_matches("compute_mean", compute_mean, arguments, frozen=snapshot)
    cause = "R leaves missing values out"
    assert_fails("compute_mean", lambda x: x.mean(), arguments, cause, frozen=snapshot)
    with pytest.raises(InputError, match="other arguments"):
        assert_matches("compute_mean", np.nanmean, {"x": [1, 2, 7]}, frozen=snapshot)
    with pytest.raises(InputError, match="no entry for this pair"):
        assert_matches("scale_down", np.nanmean, arguments, frozen=snapshot)

    r_file.write_text("compute_mean <- median")
    with pytest.raises(InputError, match="has changed since"):
        assert_matches("compute_mean", np.nanmean, arguments, frozen=snapshot)
    r_file.unlink()
    assert_matches("compute_mean", compute_mean, arguments, frozen=snapshot)


@pytest.mark.parametrize(
    "setup_code",
    [
        "set <- function() k <<- 2; start <- function() set(); start()",
        "e <- new.env(); assign('k', 2, envir = e); f <- function(x) x * e$k",
        "e <- new.env(); e$k <- 1; up <- function() e$k <- 2; up(); f <- function(x) x * e$k",
        "invisible(lapply(2, function(n) k <<- n))",
        "list2env(list(k = 2), globalenv())",
        "f <- function(x) UseMethod('f'); f.default <- function(x) ifelse(x > 1, x + x, 2 * x)",
    ],
)
def test_indirect_global_assignments_are_run(cli, setup_code):
    Path("original.R").write_text(
        f"k <- 1; f <- function(x) x * k\n{setup_code}\nplot(read.csv('missing.csv'))"
    )
    assert_port_matches("original.R:f", lambda x: 2 * x, {"x": [0.5, 3]}, strict=True)


def test_stateful_original_is_rejected_and_data_dependency_is_hashed(cli):
    Path("rates.csv").write_text("k\n2\n")
    Path("original.R").write_text(
        "n <- 0; g <- function(x) x + (n <<- n + 1);"
        "k <- read.csv('rates.csv')$k; f <- function(x) x * k"
    )
    with pytest.raises(InputError, match="keeps state"):
        assert_port_matches("original.R:g", lambda x: x + 1, {"x": [0.5, 3]})
    assert_port_matches("original.R:f", lambda x: 2 * x, {"x": [0.5, 3]}, freeze="frozen.json")
    Path("rates.csv").write_text("k\n3\n")
    with pytest.raises(InputError, match="has changed"):
        assert_port_matches("original.R:f", lambda x: 2 * x, frozen="frozen.json")

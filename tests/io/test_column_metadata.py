"""Value labels, factors and missing-value codes in R, Stata, SPSS and SAS files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from samples import BASE_ARGUMENTS, get_result_without_notes, save_csv, simulate_predictions

DATA = simulate_predictions().assign(g=[1, 2] * 300)
COST_ARGUMENTS = ("--cost-ratio", 4)
SCORE_ARGUMENTS = ("--outcome", "y", *COST_ARGUMENTS, "--score")
R_READ_DATA = 'd <- read.csv("data.csv"); '


@pytest.fixture
def analyse_file(cli):
    save_csv(DATA)
    return lambda path, *arguments: cli("analyse", path, *(arguments or BASE_ARGUMENTS), "--json")


@pytest.mark.parametrize("write_frame", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_value_labels_name_groups_and_event(analyse_file, write_frame):
    labels = {"y": {0: "Alive", 1: "Dead"}, "g": {1: "West", 2: "East"}}
    write_frame(DATA, "data", variable_value_labels=labels)
    expected = analyse_file("data.csv").result["counts"]
    for event_arguments in ((), ("--event", "dead"), ("--event", 1)):
        assert analyse_file("data", *BASE_ARGUMENTS, *event_arguments).result["counts"] == expected

    results = analyse_file("data", *BASE_ARGUMENTS, "--by", "g").json["results"]
    assert [result["group"] for result in results] == ["West", "East"]
    filtered = analyse_file("data", *BASE_ARGUMENTS, "--where", "g=2").result
    assert filtered["counts"] == results[1]["counts"]


def test_missing_codes_are_excluded_from_analysis_but_kept_in_action_list(analyse_file, cli):
    data = DATA.assign(p=DATA.p.mask(DATA.index < 20, 99), y=DATA.y.mask(DATA.index == 30, -9))
    missing_ranges = {"p": [{"lo": 90, "hi": 99}], "y": [-9]}
    pyreadstat.write_sav(data, "data.sav", missing_ranges=missing_ranges)
    assert analyse_file("data.sav").result["dropped"] == 21

    Path("result.json").write_text(analyse_file("data.csv").out)
    assert cli("apply", "result.json", "data.sav", "--out", "list.csv").code == 0
    first_row = pd.read_csv("list.csv").iloc[0]
    assert first_row.p == 99
    assert np.isnan(first_row.act)


@pytest.mark.parametrize(
    "save_code",
    [
        'haven::write_xpt(d, "data")',
        'suppressWarnings(haven::write_sas(d, "data"))',
        'haven::write_dta(d, "data")',
        'haven::write_sav(d, "data", compress = "zsav")',
        'm <- glm(y ~ p, binomial, d); f <- function(x) x; f(1); f(2); save.image("data")',
        'y <- d$y; p <- setNames(d$p, rownames(d)); save(y, p, file = "data")',
        'd$p <- setNames(d$p, rownames(d)); d$m <- cbind(a = 1, b = d$g); saveRDS(d, "data")',
        'd$p <- cbind(d$p); d$y <- bit64::as.integer64(d$y); saveRDS(d, "data")',
        'saveRDS(as.matrix(d), "data", ascii = TRUE)',
        'd$y <- haven::labelled(d$y, c(well = 0, ill = 1)); saveRDS(tibble::tibble(d), "data")',
    ],
)
def test_file_saved_by_r_matches_csv(analyse_file, run_r, save_code):
    run_r(R_READ_DATA + save_code)
    assert analyse_file("data").result["saving"] == analyse_file("data.csv").result["saving"]


def test_read_matrix_column_and_haven_missing_values(analyse_file, run_r):
    run_r(
        R_READ_DATA + "d$prob <- cbind(no = 1 - d$p, yes = d$p); d$s <- replace(d$p, 1:9, 999); "
        "d$s <- haven::labelled_spss(d$s, c(refused = 999), na_values = 999); "
        'saveRDS(d, "d.rds"); d$p[1:5] <- haven::tagged_na("a"); haven::write_dta(d[1:2], "d.dta")'
    )
    run = analyse_file("d.rds", "--outcome", "y", "--prob", "prob.yes", *COST_ARGUMENTS)
    assert run.result["counts"] == analyse_file("data.csv").result["counts"]
    assert analyse_file("d.rds", *SCORE_ARGUMENTS, "s").result["dropped"] == 9
    assert analyse_file("d.dta").result["dropped"] == 5


def test_ordered_factor_is_score_with_level_as_cutoff(analyse_file, run_r, cli):
    run_r(
        R_READ_DATA + 'd$grade <- cut(d$p, c(0, .1, .2, .5, 1), c("none", "low", "high", "dire"), '
        'ordered_result = TRUE); saveRDS(d, "d.rds"); d$grade <- factor(d$grade, ordered = FALSE); '
        'saveRDS(d, "unordered.rds")'
    )
    assert "is “high” or above" in cli("analyse", "d.rds", *SCORE_ARGUMENTS, "grade").out

    Path("result.json").write_text(analyse_file("d.rds", *SCORE_ARGUMENTS, "grade").out)
    Path("new.csv").write_text("grade\ndire\nLow\nhigh\nodd\n")
    assert cli("apply", "result.json", "new.csv", "--out", "list.csv").code == 0
    assert pd.read_csv("list.csv").act.fillna(-1).tolist() == [1, 0, 1, -1]

    unordered_run = analyse_file("unordered.rds", *SCORE_ARGUMENTS, "grade")
    assert unordered_run.is_rejected_with("cannot be read as a number")
    results = analyse_file("unordered.rds", *BASE_ARGUMENTS, "--by", "grade").json["results"]
    assert [result["group"] for result in results] == ["none", "low", "high", "dire"]


def test_first_factor_level_is_reference_level(analyse_file, run_r):
    run_r(R_READ_DATA + 'd$f <- factor(c("a", "z")[d$g], c("z", "a")); saveRDS(d, "d.rds")')
    run = analyse_file("d.rds", "--formula", "y ~ p + f", *COST_ARGUMENTS)
    assert '"fa"' in run.out
    assert '"fz"' not in run.out


def test_valid_r_file_is_not_reported_as_corrupt(analyse_file, run_r):
    run_r(
        R_READ_DATA + 'saveRDS(glm(y ~ p, binomial, d), "model.rds"); saveRDS(sum, "f.rds"); '
        'e <- d[1:300, ]; save(d, e, file = "two.RData")'
    )
    for path in ("model.rds", "f.rds"):
        run = analyse_file(path)
        assert run.is_rejected_with("R file")
        assert "corrupt" not in run.err
    assert analyse_file("two.RData").is_rejected_with("--sheet")
    actual = get_result_without_notes(analyse_file("two.RData", *BASE_ARGUMENTS, "--sheet", "d"))
    assert actual == get_result_without_notes(analyse_file("data.csv"))


def test_named_vectors_are_aligned_by_name(analyse_file, run_r):
    run_r(
        R_READ_DATA + 'id <- paste0("P", 1:600); p <- setNames(d$p, id); '
        "y <- tapply(d$y, id, max); "
        'save(y, p, file = "a.RData"); saveRDS(list(p = p, y = y), "b.rds"); '
        'saveRDS(setNames(d$p, 1:600)[-(1:9)], "p.rds"); saveRDS(d["y"], "y.rds"); '
        'e <- d["y"]; save(e, p, file = "separate.RData")'
    )
    expected = get_result_without_notes(analyse_file("data.csv"))
    for path in ("a.RData", "b.rds"):
        assert get_result_without_notes(analyse_file(path)) == expected
    join = ("--outcomes", "y.rds", "--id", "row.names", "--outcome", "y", "--prob", "value")
    assert analyse_file("p.rds", *join, *COST_ARGUMENTS).result["events"] == DATA.y[9:].sum()
    assert analyse_file("separate.RData").is_rejected_with("separate tables")


def test_na_factor_level_is_missing(analyse_file, run_r):
    run_r(
        R_READ_DATA + 'd$s <- cut(d$p, c(0, .1, .3, 1), c("none", "mild", "bad"), '
        'ordered_result = TRUE); d$s[1:20] <- NA; saveRDS(d, "a.rds"); '
        'd$s <- addNA(d$s); saveRDS(d, "b.rds")'
    )
    expected = analyse_file("a.rds", *SCORE_ARGUMENTS, "s").result
    assert analyse_file("b.rds", *SCORE_ARGUMENTS, "s").result == expected


def test_factor_saved_for_stata_is_read_as_labels(analyse_file, run_r):
    run_r(
        R_READ_DATA + 'd$id <- sample(600) * 2; write.csv(d[c("id", "p")], "p.csv"); '
        'd$id <- factor(d$id); d$p <- factor(d$p); haven::write_dta(d, "d.dta")'
    )
    expected = get_result_without_notes(analyse_file("data.csv"))
    assert get_result_without_notes(analyse_file("d.dta")) == expected
    join_run = analyse_file("p.csv", *BASE_ARGUMENTS, "--outcomes", "d.dta", "--id", "id")
    assert get_result_without_notes(join_run) == expected


@pytest.mark.parametrize(
    "arguments",
    [
        (*SCORE_ARGUMENTS, "s"),
        ("--formula", "y ~ s", *COST_ARGUMENTS),
        ("--formula", "y ~ factor(s)", *COST_ARGUMENTS),
    ],
    ids=["score", "numeric term", "factor term"],
)
def test_value_labels_reconcile_codes_across_files(analyse_file, cli, arguments):
    labels = ["none", "mild", "severe"]
    data = DATA.assign(s=np.digitize(DATA.p, [0.15, 0.4]))[["y", "s"]]
    pyreadstat.write_dta(data, "a.dta", variable_value_labels={"s": dict(enumerate(labels))})
    recoded = data.assign(s=data.s.map({0: 2, 1: 1, 2: 3}))
    alphabetical_labels = dict(enumerate(sorted(labels), 1))
    pyreadstat.write_dta(recoded, "b.dta", variable_value_labels={"s": alphabetical_labels})
    save_csv(data, "codes.csv")
    save_csv(data.assign(s=np.take(labels, data.s)), "labels.csv")

    run = analyse_file("a.dta", *arguments)
    assert run.result["saving"] == analyse_file("codes.csv", *arguments).result["saving"]
    Path("result.json").write_text(run.out)
    for path in ("a.dta", "b.dta", "codes.csv", "labels.csv"):
        assert cli("apply", "result.json", path, "--out", "list.csv").code == 0
        assert pd.read_csv("list.csv").act.tolist() == (data.s > 0).tolist()

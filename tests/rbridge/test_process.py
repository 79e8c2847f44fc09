"""The R subprocess: startup, a missing R, timeouts and crashes."""

import re
from collections import Counter
from importlib.resources import files
from pathlib import Path

import pytest

import costcut
from costcut.rbridge.process import RProcess, RUnavailableError
from samples import BASE_ARGUMENTS, save_csv, simulate_predictions


def render_html_report(cli, *options):
    data_path = save_csv(simulate_predictions())
    run = cli("report", data_path, *BASE_ARGUMENTS, "--format", "html", "--out", "out", *options)
    assert run.code == 0
    return Path("out/report.html").read_text()


def test_missing_r_fails_verify_and_is_stated_in_report(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("R_HOME", raising=False)
    run = cli("verify")
    assert run.code == 1
    assert "R is missing" in run.err
    assert "r-base" in cli("doctor").out
    assert "not checked against R: R is not installed" in render_html_report(cli)


def test_report_is_written_after_r_timeout(requires_r, cli):
    assert "R gave no answer within" in render_html_report(cli, "--r-timeout", 0.001)


def test_r_crash_raises_unavailable_error(requires_r, cli):
    Path("crash.R").write_text("f <- function() tools::pskill(Sys.getpid(), 9)")
    with pytest.raises(RUnavailableError, match="R crashed"):
        costcut.assert_port_matches("crash.R:f", lambda: 0)


@pytest.mark.parametrize("r_fixture", ["requires_r", "current_r"])
def test_r_starts_despite_profile_that_prints(cli, request, monkeypatch, tmp_path, r_fixture):
    request.getfixturevalue(r_fixture)
    Path(".Rprofile").write_text('cat("Welcome back\\n"); options(digits = 3)')
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cli("verify", save_csv(simulate_predictions()), *BASE_ARGUMENTS).code == 0
    with RProcess(60) as r_process:
        assert r_process.backend == "rpy2" or r_process.version < "4.5"


def test_r_sources_define_each_name_once():
    # serve.R loads all files into one environment, where a duplicate would replace the first.
    name_counts = Counter(
        name
        for source in files("costcut.R").iterdir()
        if source.name.endswith(".R")
        for name in re.findall(r"(?m)^([\w.]+) <-", source.read_text("utf-8"))
    )
    assert "use_locale" in name_counts
    assert [name for name, count in name_counts.items() if count > 1] == []

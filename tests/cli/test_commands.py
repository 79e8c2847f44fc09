"""Option errors, exit codes, start-up, signals and safe output of the command."""

import errno
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from costcut.base import output
from costcut.base.output import make_directory_names
from costcut.config.terms import parse_terms
from samples import BASE_ARGUMENTS, save_csv, simulate_predictions

COMMAND = (sys.executable, "-m", "costcut")
COLUMN_ARGUMENTS = BASE_ARGUMENTS[:4]
OUTPUT_ARGUMENTS = ("--no-r-check", "--format", "html", "--out", "out")
REPORT_FROM_STDIN_COMMAND = (*COMMAND, "report", "-", *BASE_ARGUMENTS, "--out", "out")
# Larger than a pipe's buffer, so that writing it blocks until the command is reading.
LARGE_CSV = b"y,p\n" + b"0,0.1\n" * 100_000

# Prints whether numpy is loaded at the first task of the pool, which starts after R.
STARTUP_PROBE = """
import sys
import loky
from costcut.cli.main import main

def exit_on_submit(*_):
    print("numpy" in sys.modules)
    sys.exit()

loky.ProcessPoolExecutor.submit = exit_on_submit
main()
"""

POOL_SCRIPT = """
import multiprocessing
import costcut

def write_report(directory):
    result = costcut.analyse([0, 1] * 9, [0.1, 0.9] * 9, by=[*"abc"] * 6, cost_ratio=4)
    result.write(directory, format="html", no_r_check=True)

if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool:
        pool.map(write_report, ["out"])
"""


def read_output_files():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


def run_report(cli, data_path, *extra_arguments):
    return cli("report", data_path, *BASE_ARGUMENTS, *extra_arguments, *OUTPUT_ARGUMENTS)


@pytest.mark.parametrize(
    ("options", "expected_phrase"),
    [
        ("", "There is no default"),
        ("--cost-ratio 0", "above 0"),
        ("--cost-ratio -4", "above 0"),
        ("--cost-ratio inf", "finite"),
        ("--cost-ratio 2,5", "decimal point"),
        ("--cost-ratio 1e20", "between"),
        ("--cost-fp nan --cost-fn 4", "finite"),
        ("--cost-fp 1", "go together"),
        ("--cost-fp 1 --cost-fn y", "Every cost must be above 0"),
        ("--cost-ratio 4 --cost-fp 1 --cost-fn 4", "not both"),
        ("--cost-ratio a=4", "needs --by"),
        ("--cost-ratio 4 --by g --cost-ratio noth=2", 'Did you mean "north"'),
        ("--by g --cost-ratio north=2", 'no cost ratio for "south"'),
        ("--cost-ratio 4 --where g=suoth", 'Did you mean "south"'),
        ("--cost-ratio 4 --cost-ratio-range 5 9", "outside"),
        ("--cost-ratio 4 --prevalence 15", "0.15 or 15%"),
        ("--cost-ratio 4 --current-cut 30", "0.3 or 30%"),
        ("--cost-ratio 4 --budget 10", "--action-cost"),
        ("--cost-ratio 4 --cluster g", "only 2 clusters"),
        ("--cost-ratio 4 --terms ecolgy", 'Did you mean "ecology"'),
        ("--cost-ratio 4 --by g --by y", "--by is given twice"),
        ("--cost-ratio 4 --out other", "--out is given twice"),
        ("--cost-ratio 4 --currency €", "--currency needs amounts"),
        ("--cost-ratio 4 --sheet 2", "--sheet does not apply"),
        ("--cost-ratio 4 --logo data.csv", "logo"),
    ],
)
def test_reject_invalid_options_with_a_hint(cli, options, expected_phrase):
    data_path = save_csv(simulate_predictions(40).assign(g=["north", "south"] * 20))
    completed = cli("report", data_path, *COLUMN_ARGUMENTS, *options.split(), *OUTPUT_ARGUMENTS)
    assert completed.is_rejected_with(expected_phrase)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "expected_phrase"),
    [
        ("verify --prob p", "require DATA; got --prob"),
        ("verify data.csv --seed-offset 2", "--seed-offset 2 applies only to the published study"),
        ("check-port port.py:tally", 'cannot form a pair from "port.py:tally"'),
    ],
)
def test_reject_options_that_do_not_match_the_arguments(cli, arguments, expected_phrase):
    assert cli(*arguments.split()).is_rejected_with(expected_phrase)


def test_suggest_a_similar_name_for_a_missing_file(cli):
    save_csv(simulate_predictions(40))
    assert cli("analyse", "dta.csv", *BASE_ARGUMENTS).is_rejected_with('Did you mean "data.csv"')


def test_rules_requires_no_costs_and_gives_no_verdict(cli):
    data_path = save_csv(simulate_predictions())
    result = cli("rules", data_path, *COLUMN_ARGUMENTS, "--beta", 2, "--json").result
    assert "verdict" not in result
    assert result["rules"]["fixed_half"]["implied_ratio"] == 1
    assert "cost" not in result["rules"]["max_f_beta"]
    assert "Highest TSS" in cli("rules", data_path, *COLUMN_ARGUMENTS).out


def test_parse_terms_with_presets_and_overrides():
    assert parse_terms("site,survey,occurrence,chance_of=occurrence") == parse_terms("ecology")
    terms = parse_terms("credit, unit=company")
    assert (terms.units, terms.none) == ("companies", "approve everyone")
    assert parse_terms("person,treatment,relapse,treat").all == "treat every person"


def test_help_has_an_example_and_does_not_import_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "costcut", "report", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Example:" in process.stdout
    assert "numpy" not in process.stderr


@pytest.mark.parametrize(
    "arguments", [("demo",), ("report", "data.csv", *BASE_ARGUMENTS)], ids=["demo", "report"]
)
def test_r_and_workers_start_before_numpy_is_imported(cli, arguments):
    command = [sys.executable, "-c", STARTUP_PROBE, *arguments, "--out", "out"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stdout.strip() == "False"


def test_show_progress_on_a_terminal(cli):
    controller_descriptor, terminal_descriptor = pty.openpty()
    subprocess.run(
        [*COMMAND, "analyse", save_csv(simulate_predictions()), *BASE_ARGUMENTS],
        stdout=subprocess.DEVNULL,
        stderr=terminal_descriptor,
        check=True,
    )
    assert b"Reading data.csv" in os.read(controller_descriptor, 4096)
    os.close(controller_descriptor)
    os.close(terminal_descriptor)


def test_invalid_data_or_a_full_disk_preserves_the_previous_report(cli, monkeypatch):
    assert run_report(cli, save_csv(simulate_predictions())).code == 0
    expected_files = read_output_files()
    assert run_report(cli, save_csv(simulate_predictions().assign(y=1))).code == 2

    written_paths = []

    def write_until_disk_is_full(path, content):
        path.write_bytes(content[:9])
        written_paths.append(path)
        if len(written_paths) > 1:
            raise OSError(errno.ENOSPC, "")

    monkeypatch.setattr(output, "write_and_fsync", write_until_disk_is_full)
    completed = run_report(cli, save_csv(simulate_predictions(seed=1)))
    assert completed.code == 1
    assert completed.err == 'Error: Cannot write to "out": No space left on device.\n'
    assert read_output_files() == expected_files


def test_sigint_prints_one_line(cli):
    with subprocess.Popen(
        REPORT_FROM_STDIN_COMMAND,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(LARGE_CSV)
        os.killpg(process.pid, signal.SIGINT)
        process.stdin.close()
        assert process.stderr.read().strip() == b"Interrupted. Earlier reports are as they were."
    assert process.returncode == 130


def test_sigterm_removes_temporary_files(cli, tmp_path, requires_r):
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    environment = os.environ | {"TMPDIR": str(temporary_directory)}
    with subprocess.Popen(
        REPORT_FROM_STDIN_COMMAND, stdin=subprocess.PIPE, env=environment
    ) as process:
        process.stdin.write(LARGE_CSV)
        assert any(temporary_directory.iterdir())
        process.terminate()
        process.stdin.close()
    assert process.returncode == 143
    assert list(temporary_directory.iterdir()) == []


def test_report_does_not_overwrite_its_input(cli):
    Path("out").mkdir()
    data_path = save_csv(simulate_predictions(), "out/result.json")
    expected_files = read_output_files()
    assert run_report(cli, data_path).is_rejected_with("is an input")
    assert read_output_files() == expected_files


def test_new_report_removes_only_unmodified_stale_outputs(cli):
    data_path = save_csv(simulate_predictions().assign(g=["a", "b"] * 300))
    assert run_report(cli, data_path, "--by", "g").code == 0
    Path("out/a/report.html").write_text("edited by hand")
    Path("out/notes.txt").write_text("unrelated")
    assert run_report(cli, data_path).code == 0
    expected_names = {".costcut-files", "report.html", "result.json", "notes.txt", "a/report.html"}
    assert set(read_output_files()) == {Path("out", name) for name in expected_names}


def test_directory_names_are_safe_and_distinct():
    labels = ["Oak", "oak", "a/b", "a_b", "..", "CON", "report.pdf", "x" * 300, "森" * 90, "ABCO"]
    names = make_directory_names(labels)
    assert len({name.casefold() for name in names.values()}) == len(labels)
    for name in names.values():
        assert not set(name) & set("./\\")
        assert len(name.encode()) < 255
    assert names["ABCO"] == "ABCO"


def test_write_report_from_a_daemonic_pool_worker(cli):
    Path("script.py").write_text(POOL_SCRIPT)
    subprocess.run([sys.executable, "script.py"], check=True)
    assert Path("out/c/report.html").exists()

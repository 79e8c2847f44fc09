"""Validation of a job file, and selection of the newest data file."""

import os
import time
from pathlib import Path

import pytest

from costcut.base.errors import InputError
from costcut.jobs.file_ordering import find_newest_by_name
from job_helpers import (
    SECONDS_PER_DAY,
    append_to_job_file,
    replace_in_job_file,
    use_thread_pool,  # noqa: F401
    write_job_file,
)
from samples import save_csv, simulate_predictions


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ("cost_ratio", "cost_ration", 'Did you mean "cost_ratio"'),
        ("cost_ratio = 4", "cost_ratio = 0", "`cost_ratio` must be a number above 0"),
        ('"bats"', '"../x"', "valid directory name"),
        ('"bats"', '"OWLS"', "Job names must be unique"),
        ('out = "site"', "", "out = "),
        ('"y"', "y", "not valid TOML"),
        ("bats*", "rats*", 'No file matches data = "rats*.csv"'),
    ],
)
def test_check_reports_invalid_job_file(cli, old_text, new_text, expected_message):
    write_job_file("owls", "bats")
    assert cli("run", "jobs.toml", "--check").code == 0
    replace_in_job_file(old_text, new_text)
    assert cli("run", "jobs.toml", "--check").is_rejected_with(expected_message)
    assert not Path("site").exists()


def test_job_file_error_spells_options_as_keys(cli):
    write_job_file("owls", job_options='max_age_days = "--one-week"')
    # The value looks like a flag, and must be shown unchanged.
    assert cli("run", "jobs.toml").is_rejected_with(
        'Job "owls": `max_age_days` must', 'got max_age_days = "--one-week"'
    )


def test_unknown_job_error_spells_only_as_flag(cli):
    write_job_file("owls")
    assert cli("run", "jobs.toml", "--only", "owl").is_rejected_with(
        '--only must name a job; got "owl"', 'Did you mean "owls"'
    )


@pytest.mark.parametrize(
    ("older_suffix", "newer_suffix"),
    [
        ("week9", "week10"),
        ("2026-12-28", "2027-01-04"),
        ("28.12.2026", "04.01.2027"),
        ("01-31-2027", "02-07-2027"),
        ("28122026", "04012027"),
        ("20261228", "20270104"),
        ("v2_2026-12-28", "v2_2027-01-04"),
        ("w52_2026", "w1_2027"),
        ("Dec 2026", "January 2027"),
        ("9 Mar 2027", "2 Apr 2027"),
    ],
)
def test_find_newest_by_name(older_suffix, newer_suffix):
    older_path = Path(f"log-{older_suffix}.csv")
    newer_path = Path(f"log-{newer_suffix}.csv")
    assert find_newest_by_name([newer_path, older_path]) == newer_path


def test_reject_ambiguous_day_and_month():
    with pytest.raises(InputError, match="Cannot determine the newest"):
        find_newest_by_name([Path("01-02-2027.csv"), Path("02-01-2027.csv")])


def test_reject_file_number_wraparound(cli):
    write_job_file("owls")
    Path("owls.csv").rename("owls-52.csv")
    os.utime("owls-52.csv", (0, time.time() - 7 * SECONDS_PER_DAY))
    cli("run", "jobs.toml")

    save_csv(simulate_predictions(seed=1), "owls-1.csv")
    error_text = cli("run", "jobs.toml").err
    assert '"owls-1.csv" was modified later' in error_text
    assert 'set newest = "modified"' in error_text

    append_to_job_file('newest = "modified"')
    assert cli("run", "jobs.toml").code == 0

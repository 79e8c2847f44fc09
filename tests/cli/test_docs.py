"""The README and the manual: code blocks run, links resolve, and every option is named."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import pytest

from conftest import ROOT
from costcut.base.interface import format_flag
from costcut.config.option_specs import get_option_specs
from costcut.config.settings import Settings
from costcut.porting.pair_config import CASE_KINDS, PortPair
from costcut.stats.thresholds.threshold_methods import THRESHOLD_METHODS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The public data sets that the examples name, which are not in the repository.
SHARED_DATA_PREFIXES = ("SPDATA", "df_", "gbsg_", "south_german_", "blockcv_")


def find_code_blocks(page):
    """Return the language and the code of each runnable block."""
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_shell_example(command_line, cli, request):
    program, *arguments = shlex.split(command_line, comments=True)
    assert program == "costcut"
    for argument in arguments:
        if argument.startswith(SHARED_DATA_PREFIXES) and not Path(argument).exists():
            shutil.copy(request.getfixturevalue("shared") / "data" / argument, argument)
    completed = cli(*arguments)
    expected_exit_code = 3 if "# exits 3" in command_line else 0
    assert completed.code == expected_exit_code, completed.err
    return completed


@pytest.mark.parametrize("page", list(filter(find_code_blocks, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, cli, requires_r, read_pdf_pages, request):
    shutil.copytree(ROOT / "reports", "reports", ignore=shutil.ignore_patterns("site"))
    # Consecutive Python blocks share their variables, so they run as one script.
    for language, blocks in groupby(find_code_blocks(page), itemgetter(0)):
        code = "".join(block_code for _, block_code in blocks)
        if language == "python":
            environment = os.environ | {"MPLBACKEND": "agg"}
            subprocess.run([sys.executable, "-c", code], check=True, env=environment)
            continue
        for command_line in code.replace("\\\n", "").splitlines():
            last_completed = run_shell_example(command_line, cli, request)
    if page.name == "monitoring.md":
        assert "Change the cut" in last_completed.out
        assert "Alert: Since the week of 18 May 2026" in last_completed.out


def test_link_targets_exist():
    for page in PAGES:
        for target in re.findall(r'(?:\]\(|src=")([^)#"]+)', page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


def test_manual_names_every_option_threshold_method_and_case_kind():
    manual = "".join(page.read_text() for page in PAGES)
    flags = map(format_flag, get_option_specs(Settings) | get_option_specs(PortPair))
    expected_names = [*flags, *THRESHOLD_METHODS, *CASE_KINDS[1:]]
    assert [name for name in expected_names if name not in manual] == []

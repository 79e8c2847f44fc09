"""Options are spelled for the interface in use, and their values are safe to show."""

from pathlib import PurePosixPath

import numpy as np
import pytest

from costcut.base.interface import Interface, format_option, get_interface, use_interface
from costcut.base.workers import open_process_pool


@pytest.fixture(params=Interface)
def any_interface(request):
    with use_interface(request.param):
        yield


@pytest.mark.parametrize(
    ("name", "value", "python_text", "command_text", "toml_text"),
    [
        ("cost_ratio", None, "`cost_ratio`", "--cost-ratio", "`cost_ratio`"),
        ("cost_ratio", 4.0, "cost_ratio=4", "--cost-ratio 4", "cost_ratio = 4"),
        ("budget", 1e20, "budget=1e+20", "--budget 1e+20", "budget = 1e+20"),
        ("capacity", np.int64(0), "capacity=0", "--capacity 0", "capacity = 0"),
        ("by", "a site", "by='a site'", "--by 'a site'", 'by = "a site"'),
        ("logo", PurePosixPath("a.png"), "logo='a.png'", "--logo a.png", 'logo = "a.png"'),
        ("match_case", True, "match_case=True", "--match-case", "match_case = true"),
        ("prob", ("p", "q"), "prob=['p', 'q']", "--prob p --prob q", 'prob = ["p", "q"]'),
        ("coords", ("x", "y"), "coords=['x', 'y']", "--coords x,y", 'coords = ["x", "y"]'),
        ("where", {"g": "a"}, "where={'g': 'a'}", "--where g=a", 'where = ["g=a"]'),
        (
            "cost_ratio_range",
            (1.5, 8.0),
            "cost_ratio_range=[1.5, 8]",
            "--cost-ratio-range 1.5 8",
            "cost_ratio_range = [1.5, 8]",
        ),
    ],
)
def test_spelling_by_interface(name, value, python_text, command_text, toml_text):
    expected_texts = {
        Interface.PYTHON: python_text,
        Interface.COMMAND: command_text,
        Interface.TOML: toml_text,
    }
    for interface, expected_text in expected_texts.items():
        with use_interface(interface):
            assert format_option(name, value) == expected_text


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:secret@db/loans",
        "postgresql:/ann:secret@db/loans",
        "postgresql://ann:secret secret@secret@db/loans",
        "postgresql://ann@server:secret\nsecret@db/loans",
        "postgresql://db/loans?password=secret secret&ssl=1",
        "PWD=secret;UID=ann",
        pytest.param(f"postgresql://ann:{'secret' * 500}@db/loans", id="long"),
    ],
)
def test_password_is_masked(any_interface, url):
    for value in (url, [url], {"source": url}, [(url,)]):
        text = format_option("outcomes", value)
        assert "secret" not in text
        assert "***" in text


def test_control_characters_are_escaped(any_interface):
    assert format_option("by", "a\x1b[2J\n\x7f\x9b\u202e\udc80").isprintable()


@pytest.mark.parametrize(
    "value",
    ["x" * 100_000, 10**1000, list(range(10_000)), dict.fromkeys(range(10_000), 1)],
    ids=["text", "integer", "list", "dict"],
)
def test_long_value_is_truncated(any_interface, value):
    text = format_option("by", value)
    assert len(text) < 250
    assert "…" in text


def test_interface_is_restored_after_error():
    with pytest.raises(RuntimeError), use_interface(Interface.COMMAND):
        raise RuntimeError
    assert get_interface() is Interface.PYTHON


def test_worker_process_inherits_interface():
    with use_interface(Interface.COMMAND), open_process_pool(1) as pool:
        assert pool.submit(format_option, "cost_ratio").result() == "--cost-ratio"

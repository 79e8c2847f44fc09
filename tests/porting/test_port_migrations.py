"""Test files of many pairs, realistic pairs with known defects, and whole scripts."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

from conftest import ROOT

pytestmark = pytest.mark.usefixtures("requires_r")

# For each function in the shared fixtures: its arguments, and the causes of its defective port.
SHARED_PORTS = {
    "by_region": ("df=table:claims.csv", "dropped-groups missing-skipped"),
    "add_rate": ("df=table:claims.csv", "join-rows"),
    "region_code": ("region=col:region", "level-order"),
    "week_no": ("date=col:date", "calendar"),
    "clean_name": ("name=col:name", "replace-all"),
    "fit_predict": ("y=col:y age=col:age amount=col:amount", "penalty"),
    "p90": ("x=col:amount", "missing-kept"),
    "vat": ("x=col:amount", "rounding"),
    "pct_rank": ("x=col:amount", "ties"),
    "age_band": ("age=col:age", "closed-ends"),
    "zscore": ("x=col:amount", "sample-variance"),
    "flag_big": ("x=col:amount", "missing-is-false"),
    "bucket": ("x=col:amount k=10", "remainders"),
    "boot_mean": ("x=col:amount B=20", "random-stream"),
    "premium": ("region=col:region amount=col:amount", "traded"),
    "is_saint": ("name=col:name", ""),
    "pval": ("age=col:age", "one-sided"),
}


def check_pair_tables(cli, tables, *options):
    """Check `tables` as one TOML file, and return the exit code and the results by pair name."""
    lines = []
    for table in tables:
        lines.append("[[pair]]")
        lines += [f"{key} = {json.dumps(value)}" for key, value in table.items()]
    Path("ports.toml").write_text("\n".join(lines))
    result = cli("check-port", "ports.toml", "--json", *options)
    return result.code, {pair["name"]: pair for pair in json.loads(result.out)["pairs"]}


def get_cause_codes(pair_result):
    return {cause["code"] for cause in pair_result["causes"]}


@pytest.mark.parametrize("variant", ["ok", "bad"])
def test_identify_causes_in_shared_ports(cli, shared, variant):
    shutil.copytree(shared / "faults/ports", ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
    tables = [
        {
            "name": name,
            "original": f"original.R:{name}",
            "port": f"port.py:{name}_{variant}",
            "data": "claims.csv",
            "arg": arguments.split(),
        }
        for name, (arguments, _) in SHARED_PORTS.items()
    ]
    tables.append({"name": "script", "original": "script.R", "port": f"script_{variant}.py"})
    _, results = check_pair_tables(cli, tables)

    actual = {
        name: get_cause_codes(result)
        for name, result in results.items()
        if result["status"] != "agrees"
    }
    if variant == "ok":
        expected = {"region_code": {"collation"}, "boot_mean": {"random-stream"}}
    else:
        expected = {name: set(codes.split()) for name, (_, codes) in SHARED_PORTS.items()}
        expected["script"] = {"sample-variance"}
    assert actual == expected
    assert not list(Path().glob("out_*"))


@pytest.mark.parametrize(
    ("variant", "expected_status"), [("right", "agrees"), ("wrong", "differs")]
)
@pytest.mark.parametrize("domain", ["lending", "clinic"])
def test_verdicts_and_causes_on_benchmark_pairs(cli, domain, variant, expected_status):
    shutil.copytree(ROOT / "benchmarks/ports" / domain, ".", dirs_exist_ok=True)
    tables = tomllib.loads(Path("pairs.toml").read_text())["pair"]
    valid_causes = {}
    for table in tables:
        valid_causes[table["function"]] = set(table.pop("causes"))
        table.pop("mistake", None)
        table.update(original="original.R", port=f"{variant}.py")
    _, results = check_pair_tables(cli, tables)

    assert {result["status"] for result in results.values()} == {expected_status}
    assert all(get_cause_codes(result) <= valid_causes[name] for name, result in results.items())
    if variant == "wrong":
        assert sum(bool(result["causes"]) for result in results.values()) >= 16


def test_pairs_are_isolated_and_survive_a_crash(cli, monkeypatch, read_pdf_pages):
    for name, setup_code, rate in (("a", "library(dplyr); k <- 2", 2), ("b", "k <- 3", 3)):
        directory = Path(name)
        directory.mkdir()
        # The result for b changes if dplyr is still attached, or if a's rates module is reused.
        (directory / "f.R").write_text(
            f"{setup_code}\nf <- function(x) x * k + exists('mutate') * (k - 2)"
        )
        (directory / "rates.py").write_text(f"K = {rate}")
        (directory / "f.py").write_text("def f(x):\n    from rates import K\n    return x * K")
    Path("crash.R").write_text("f <- function(x) quit()")
    pair_a = {"name": "a", "original": "a/f.R", "port": "a/f.py", "function": "f"}
    pair_a["arg"] = ["x=1,2.5"]
    pair_b = pair_a | {"name": "b", "original": "b/f.R", "port": "b/f.py"}
    crashing_pair = pair_a | {"name": "c", "original": "crash.R"}

    tables = [pair_a, pair_b, crashing_pair, pair_a | {"name": "d"}]
    exit_code, results = check_pair_tables(cli, tables, "--out", "output")
    assert exit_code == 1
    statuses = [results[name]["status"] for name in "abcd"]
    assert statuses == ["agrees", "agrees", "not_checked", "agrees"]
    assert set(results["a"]["port"]["sha256"]) == {"f.py", "rates.py"}
    first_page = read_pdf_pages("output/report.pdf")[0]
    assert "Of 4 ports, 3 agree with R, 1 could not be checked" in first_page

    exit_code, _ = check_pair_tables(cli, [pair_a, pair_b], "--freeze", "frozen.json")
    assert exit_code == 0
    monkeypatch.setenv("PATH", "")
    Path("b/rates.py").write_text("K = 3.5")
    exit_code, results = check_pair_tables(cli, [pair_a, pair_b], "--frozen", "frozen.json")
    assert exit_code == 3
    assert results["a"]["status"] == "agrees"
    assert results["b"]["status"] == "differs"


def test_scripts_run_on_copies_and_ignore_existing_outputs(cli):
    Path("data").mkdir()
    Path("out").mkdir()
    input_path = Path("data/in.csv")
    output_path = Path("out/sums.csv")
    input_path.write_text("shop,x\nb,1\nC,2\na,4\nb,8\n")
    output_path.write_text("unchanged")
    Path("script.R").write_text(
        'd <- read.csv(file.path("data", "in.csv")); write.csv(d[1, ], "data/in.csv")\n'
        'if (sys.nframe() == 0) write.csv(aggregate(x ~ shop, d, sum), "out/sums.csv")'
    )
    preamble = 'import pandas as pd\nd = pd.read_csv("data/in.csv"); d[:1].to_csv("data/in.csv")\n'
    Path("script.py").write_text(preamble + 'd.groupby("shop").x.sum().to_csv("out/sums.csv")')
    Path("no_output.py").write_text(preamble + 'existing = "out/sums.csv"')
    Path("absolute.py").write_text(f"open({str(output_path.resolve())!r}, 'w')")

    assert "another order" in cli("check-port", "script.R", "script.py").out
    result = cli("check-port", "script.R", "script.py", "--key", "shop", "--freeze", "frozen.json")
    assert result.code == 0
    assert cli("check-port", "script.py", "--key", "shop", "--frozen", "frozen.json").code == 0
    result = cli("check-port", "script.R", "no_output.py")
    assert "out/sums.csv" in result.out.partition("has the names")[2]
    assert cli("check-port", "script.R", "absolute.py").is_rejected_with("Make the path relative")
    assert output_path.read_text() == "unchanged"
    assert input_path.read_text().count("\n") == 5


@pytest.mark.parametrize(
    ("port_output", "expected_exit_code"),
    [
        (',"account","owed"\nx,400012341001,2.0\ny,,\n', 0),
        (",account,owed\nx,400012341002,2\ny,,\n", 3),
        (",account,paid\nx,400012341001,2\ny,,\n", 3),
        (",account,owed\nx,400012341001,2\n", 3),
        (",account,owed\ny,400012341001,2\nx,,\n", 3),
        ("Owed: 999\n,account,owed\nx,400012341001,2\ny,,\n", 3),
    ],
)
def test_every_output_line_of_a_script_is_compared(cli, port_output, expected_exit_code):
    Path("script.R").write_text(
        'd <- data.frame(account = c("400012341001", NA), owed = c(2, NA))\n'
        'rownames(d) <- c("x", "y"); write.csv(d, "a.csv", na = "")\n'
        'saveRDS(lm(1 ~ 1), "fit.rds"); writeLines(date(), "run.txt")'
    )
    Path("script.py").write_text(f"open('b.csv', 'w').write({port_output!r})")
    result = cli("check-port", "script.R", "script.py", "--skip", "any:run.txt")
    assert result.code == expected_exit_code
    assert "R's a.csv was compared with Python's b.csv. Not compared" in result.out

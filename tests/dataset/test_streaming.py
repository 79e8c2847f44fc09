"""Streaming aggregation gives the same results as reading the whole table."""

import gzip
import json
import re
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import costcut
from costcut.base.limits import LIMITS
from costcut.crosscheck.cross_check import compare_with_r
from costcut.dataset.streaming import row_sampler, table_aggregation
from costcut.dataset.streaming.binning import ScoreBinner, compute_bin_edges
from costcut.dataset.streaming.table_builder import AggregatedTableBuilder
from costcut.io import read_options
from random_jobs import generate_streamable_jobs
from samples import (
    BASE_ARGUMENTS,
    add_days,
    compute_expit,
    flatten_json,
    get_summary_text,
    save_csv,
    simulate_predictions,
)

# The JSON paths that depend on resampling, a fit's knots, or the choice among equivalent cutoffs.
INEXACT_PATH_PATTERN = re.compile(
    r"cells|cut|curve|rules\.|link|printed|score_quantiles|smooth|excess|window|first|last|edge"
    r"|audit|expected|chance|forecast|rates|habit|calibration\.(b|mean)"
)
MAX_JOBS_PER_SEED = 20


def simulate_log(row_count=20_000, seed=0):
    """Simulate a calibrated probability `p`, a miscalibrated one `off`, and a score `fico`."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(-2, 1.5, row_count)
    return pd.DataFrame(
        {
            "id": np.arange(row_count),
            "y": (rng.random(row_count) < compute_expit(logits)).astype(int),
            "p": compute_expit(logits),
            "off": compute_expit(1.3 * logits + 1),
            "fico": 600 - 40 * logits,
            "w": rng.lognormal(0, 0.5, row_count),
            "g": rng.choice(["a", "b", "c"], row_count),
            "day": add_days("2026-01-01", np.sort(rng.integers(90, size=row_count))),
        }
    )


@pytest.fixture
def save_parquet(tmp_path):
    def save_frame(frame, row_group_size=None):
        path = tmp_path / "log.parquet"
        frame.to_parquet(path, row_group_size=row_group_size)
        return path

    return save_frame


@pytest.fixture
def analyse_in_memory_and_streamed(force_streaming):
    def analyse_twice(*arguments, **options):
        in_memory = costcut.analyse(*arguments, **options)
        with force_streaming(4000):
            streamed = costcut.analyse(*arguments, **options)
        assert streamed.provenance.cells
        assert not in_memory.provenance.cells
        return in_memory, streamed

    return analyse_twice


def extract_exact_values(result):
    values = flatten_json(result.to_dict()["results"])
    return {path: value for path, value in values.items() if not INEXACT_PATH_PATTERN.search(path)}


@pytest.fixture
def analyse_with_exact_bins(force_streaming, monkeypatch):
    """Return a function that streams a small table with a separate bin for each distinct score."""
    compute_collision_probability = AggregatedTableBuilder.compute_collision_probability

    def analyse_streamed(path, options):
        # The bins of the first pass may come from one batch. Reject them, to force a second pass
        # whose bins come from a sample of all rows.
        def reject_first_pass(*_arguments, **_keywords):
            patch_collision_probability(compute_collision_probability)
            return 1.0

        patch_collision_probability(reject_first_pass)
        with force_streaming(200):
            return costcut.analyse("y", data=path, **options)

    def patch_collision_probability(method):
        monkeypatch.setattr(AggregatedTableBuilder, "compute_collision_probability", method)

    # Validation also inspects unused columns, so both modes must read the same ones.
    monkeypatch.setattr(read_options, "_LARGE_SOURCE_EXTRA_COLUMN_LIMIT", sys.maxsize)
    return analyse_streamed


@pytest.mark.parametrize("seed", range(20))
def test_aggregation_of_tied_scores_matches_in_memory_result_and_r(
    seed, analyse_with_exact_bins, r, save_parquet
):
    # An invalid job must raise the same error in both modes. Go on until a job is valid.
    for data, options in islice(generate_streamable_jobs(seed), MAX_JOBS_PER_SEED):
        path = save_parquet(data, row_group_size=300)
        try:
            in_memory = costcut.analyse("y", data=path, **options)
            break
        except costcut.InputError as error:
            expected_message = re.escape(str(error))
        with pytest.raises(costcut.InputError, match=expected_message):
            analyse_with_exact_bins(path, options)
    else:
        pytest.fail(f"All {MAX_JOBS_PER_SEED} jobs were rejected.")

    streamed = analyse_with_exact_bins(path, options)
    assert extract_exact_values(streamed) == {
        json_path: approx(value, rel=1e-6, abs=1e-7) if type(value) in (int, float) else value
        for json_path, value in extract_exact_values(in_memory).items()
    }
    checks_by_model = compare_with_r(streamed._prepared_data, streamed.analysis, r)
    checks = [check for model_checks in checks_by_model for check in model_checks]
    assert [check for check in checks if check.status == "disagrees"] == []
    assert any(check.quantity.startswith("recount") for check in checks)


def assert_counts_match_rows(result, data, weights):
    direction = result.rule.model_rule.direction
    counts_at_cutoffs = [(at_ratio.cut, at_ratio.counts) for at_ratio in result.by_ratio]
    counts_at_cutoffs += [(rule.threshold, rule.counts) for rule in result.rules.values()]
    for cutoff, counts in counts_at_cutoffs:
        if cutoff is None:
            continue
        decisions = direction * data[result.model] >= direction * cutoff
        expected = [weights[decisions & (data.y == label)].sum() for label in (1, 0)]
        assert (counts.tp, counts.fp) == approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {"prob": "p"},
        {"prob": "off", "weight": "w"},
        {"score": "fico", "lower_is_riskier": True},
        {"prob": "off", "by": "g", "date": "day", "period": "month"},
    ],
)
def test_counts_are_exact_and_metrics_are_within_tolerance(
    options, analyse_in_memory_and_streamed, save_parquet
):
    data = simulate_log(60_000)
    path = save_parquet(data, row_group_size=5000)
    in_memory, streamed = analyse_in_memory_and_streamed("y", data=path, cost_ratio=2, **options)
    for actual, expected in zip(streamed.results, in_memory.results, strict=True):
        group_data = data if actual.group is None else data[data.g == actual.group]
        weights = group_data.w if "weight" in options else pd.Series(1.0, group_data.index)
        assert_counts_match_rows(actual, group_data, weights)
        assert actual.verdict == expected.verdict
        assert (actual.n, actual.events) == (expected.n, expected.events)
        assert actual.auc == approx(expected.auc, abs=1e-5)
        assert actual.calibration.brier == approx(expected.calibration.brier, abs=1e-5)
        if slope_interval := expected.calibration.slope_interval:
            # About a hundredth of the standard error.
            tolerance = (slope_interval.high - slope_interval.low) / 400
            assert actual.calibration.slope == approx(slope_interval.estimate, abs=tolerance)


@given(
    st.lists(st.floats(-1e6, 1e6, width=32) | st.just(np.nan), min_size=1, max_size=60),
    st.sampled_from([np.float32, np.float64]),
)
def test_assign_bins_matches_binary_search(values, dtype):
    scores = np.array(values, dtype)
    sampled_scores = scores[::2]
    edges = compute_bin_edges(sampled_scores, 700, [0.1], is_probability=False)
    binner = ScoreBinner(edges, sampled_scores)
    queries = np.concatenate([scores, binner.edges, np.nextafter(binner.edges, -np.inf), -scores])
    assert (binner.assign_bins(queries) == np.searchsorted(binner.edges, queries, "right")).all()


def encode_german_export(data):
    """Encode `data` with a BOM, a title, decimal commas, quoted newlines and a totals row."""
    text = data.assign(note='two\n"lines"').to_csv(sep=";", decimal=",", index=False)
    return f"\ufeffExport\r\n\r\n{text}Total;{data.y.sum()};;;\n".encode()


WRITERS_BY_FILE_NAME = {
    "log.csv": lambda data, path: data.to_csv(path, index=False),
    "export.csv": lambda data, path: path.write_bytes(encode_german_export(data)),
    "log.csv.gz": lambda data, path: path.write_bytes(gzip.compress(encode_german_export(data))),
    "log.csv.zst": lambda data, path: path.write_bytes(
        pa.compress(encode_german_export(data), "zstd", asbytes=True)
    ),
    "log.jsonl": lambda data, path: data.to_json(
        path, orient="records", lines=True, double_precision=15
    ),
    "log.feather": lambda data, path: data.to_feather(path, chunksize=900),
    "one-group.parquet": lambda data, path: data.to_parquet(path),
    "dataset": lambda data, path: data.to_parquet(path, partition_cols=["g"]),
}


@pytest.mark.parametrize("file_name", WRITERS_BY_FILE_NAME)
def test_stream_file_format(file_name, force_streaming, tmp_path):
    path = tmp_path / file_name
    WRITERS_BY_FILE_NAME[file_name](simulate_log(6000)[["id", "y", "p", "g"]], path)
    in_memory = costcut.analyse("y", "p", data=path, cost_ratio=4, by="g")
    with force_streaming(700):
        streamed = costcut.analyse("y", "p", data=path, cost_ratio=4, by="g")
    assert streamed.provenance.cells
    assert sum(result.n for result in streamed.results) == 6000
    assert [(result.counts, result.notes) for result in streamed.results] == [
        (result.counts, result.notes) for result in in_memory.results
    ]


@pytest.mark.parametrize("sort_column", ["p", "y"])
def test_rebin_sorted_file(sort_column, analyse_in_memory_and_streamed, save_parquet):
    path = save_parquet(simulate_log().sort_values(sort_column), row_group_size=4000)
    in_memory, streamed = analyse_in_memory_and_streamed("y", "p", data=path, cost_ratio=4)
    assert streamed.counts == in_memory.counts
    assert streamed.auc == approx(in_memory.auc, abs=1e-5)


@pytest.mark.parametrize(("column", "value"), [("y", "maybe"), ("p", "high"), ("p", "1.5")])
def test_report_invalid_value_with_line_number(column, value, force_streaming, cli):
    data = simulate_log(6000)[["y", "p"]].astype(str)
    data.loc[5000, column] = value
    with force_streaming():
        assert cli("analyse", save_csv(data), *BASE_ARGUMENTS).is_rejected_with(value, "line 5,002")


def test_filter_batches_and_reject_unknown_label(force_streaming, cli):
    data = simulate_log(6000).astype({"p": str})
    data.loc[data.g == "c", "p"] = "not scored"
    command = ("analyse", save_csv(data), *BASE_ARGUMENTS, "--where", "g=a")
    with force_streaming():
        output = cli(*command, "--where", "g=B", "--json").json
        assert cli(*command, "--where", "g=bb").is_rejected_with("bb")
    filtered_count = (data.g == "c").sum()
    assert output["provenance"]["filtered"] == filtered_count
    assert output["results"][0]["n"] == 6000 - filtered_count


def test_exclude_training_rows_at_end_of_file(analyse_in_memory_and_streamed, save_parquet):
    data = simulate_log().assign(fold=np.repeat(["test", "train"], 10_000))
    path = save_parquet(data[["y", "p", "fold"]], row_group_size=4000)
    in_memory, streamed = analyse_in_memory_and_streamed("y", "p", data=path, cost_ratio=4)
    assert streamed.left_out.training == 10_000
    assert streamed.counts == in_memory.counts


def test_detect_truncation_on_approved_loans(analyse_in_memory_and_streamed, save_parquet):
    data = simulate_log(60_000)
    path = save_parquet(data[data.p < 0.2])
    in_memory, streamed = analyse_in_memory_and_streamed("y", "p", data=path, cost_ratio=4)
    assert in_memory.one().at_stated_ratio.doubt == "one_side"
    assert streamed.one().at_stated_ratio.doubt == "one_side"


def list_period_counts(result):
    return [(period.first, period.last, period.n, period.counts) for period in result.periods]


def test_monitor_deployed_rule_by_period(analyse_in_memory_and_streamed, save_parquet, tmp_path):
    deployed = costcut.analyse("y", "off", data=simulate_log(3000, seed=1), cost_ratio=4)
    deployed_path = tmp_path / "result.json"
    deployed_path.write_bytes(deployed.analysis.to_json())
    data = simulate_log()
    # From March, the outcomes are independent of the scores.
    is_after_change = data.day >= "2026-03-01"
    data.loc[is_after_change, "y"] = data.y.to_numpy()[: is_after_change.sum()]
    path = save_parquet(data, row_group_size=4000)
    in_memory, streamed = analyse_in_memory_and_streamed(
        data=path, deployed=deployed_path, date="day", period="week"
    )
    assert list_period_counts(streamed) == list_period_counts(in_memory)
    assert streamed.monitoring.decision == in_memory.monitoring.decision == "stop"


def test_aggregate_frequencies_in_billions_without_expansion():
    data = simulate_predictions().round(2).value_counts().reset_index()
    original = costcut.analyse("y", "p", data=data, count="count", cost_ratio=4)
    factor = 10**7
    data["count"] *= factor
    scaled = costcut.analyse("y", "p", data=data, count="count", cost_ratio=4)
    assert (scaled.n, scaled.counts.tp) == (original.n * factor, original.counts.tp * factor)
    assert scaled.auc == approx(original.auc, abs=1e-12)


def save_with_repeated_rows(data):
    return save_csv(pd.concat([data] * 3))


def save_overlapping_files(data):
    Path("months").mkdir()
    save_csv(data[:4000], "months/1.csv")
    save_csv(data[3000:].sample(frac=1, random_state=0), "months/2.csv")
    return "months"


@pytest.mark.parametrize(
    ("save_data", "extra_arguments", "expected_message"),
    [
        (save_csv, ("--cluster", "g"), "--cluster needs every row"),
        (save_with_repeated_rows, (), 'repeat, going by "id"'),
        (save_overlapping_files, (), "files repeat rows"),
        (save_csv, ("--prob", "off", "--score", "fico"), "more than 12,000,000 aggregated rows"),
    ],
)
def test_unstreamable_input_is_read_whole_or_rejected_above_row_limit(
    save_data, extra_arguments, expected_message, force_streaming, cli, monkeypatch
):
    monkeypatch.setattr(row_sampler, "SAMPLE_ROW_COUNT", 3000)
    data = simulate_log(6000)
    path = save_data(data.assign(g=data.id // 10))
    command = ("analyse", path, *BASE_ARGUMENTS, *extra_arguments)
    expected = cli(*command, "--json").json
    with force_streaming(3000):
        assert cli(*command, "--json").json == expected
        monkeypatch.setitem(LIMITS, "rows", 1000)
        assert cli(*command).is_rejected_with(expected_message)


def test_cross_check_uses_sample_above_row_limit(requires_r, monkeypatch, tmp_path):
    monkeypatch.setitem(LIMITS, "rows checked in R", 5000)
    result = costcut.analyse("y", "p", data=simulate_log(6000), cost_fp=1, cost_fn="w")
    result.write(tmp_path, format="html")
    assert (result.r_check.status, result.r_check.sample) == ("agrees", 500)
    assert "on a random sample of 500 rows" in get_summary_text(result)


def test_cross_check_samples_frequencies_above_row_limit(requires_r, monkeypatch, tmp_path):
    monkeypatch.setitem(LIMITS, "rows checked in R", 5000)
    data = simulate_log(300).assign(n=30)
    result = costcut.analyse("y", "p", data=data, count="n", cost_fp=1, cost_fn="w")
    result.write(tmp_path, format="html")
    assert (result.r_check.status, result.r_check.sample) == ("agrees", approx(500, abs=70))


def test_cross_check_detects_wrong_bin_assignment(force_streaming, cli, requires_r, monkeypatch):
    assign_bins = ScoreBinner.assign_bins

    def assign_wrong_bins(binner, scores):
        return assign_bins(binner, scores) // 400 * 400

    monkeypatch.setattr(ScoreBinner, "assign_bins", assign_wrong_bins)
    monkeypatch.setattr(table_aggregation, "_MAX_COLLISION_PROBABILITY", 1)
    path = save_csv(simulate_log(3000))
    with force_streaming():
        assert cli("report", path, *BASE_ARGUMENTS, "--format", "html", "--out", "out").code == 3
    mismatches = json.loads(Path("out/result.json").read_text())["r_check"]["mismatches"]
    assert any(mismatch["quantity"].startswith("recount") for mismatch in mismatches)


def test_dask_result_matches_local_result_after_worker_loss(cli, run_with_worker_loss):
    Path("log").mkdir()
    for seed in range(6):
        simulate_log(900_000, seed)[["y", "p", "w"]].to_parquet(f"log/{seed}.parquet")
    arguments = ["analyse", "log", *BASE_ARGUMENTS, "--weight", "w", "--json"]
    command = [sys.executable, "-m", "costcut", *arguments]
    local_output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert json.loads(local_output)["provenance"]["cells"]
    assert run_with_worker_loss(command) == local_output


def test_keep_batch_whose_only_label_is_na(force_streaming, cli):
    data = simulate_log(6000).assign(g=np.repeat(["EU", "NA", "US"], 2000))
    path = save_csv(data[["y", "p", "g"]])
    command = ("analyse", path, *BASE_ARGUMENTS)
    with force_streaming(300):
        assert cli(*command, "--where", "g=NA", "--json").result["n"] == 2000
        assert cli(*command, "--where", "g=UK").is_rejected_with('"EU", "NA", "US"')
        Path("result.json").write_text(cli(*command, "--by", "g", "--json").out)
        assert cli("apply", "result.json", path, "--out", "actions.csv").code == 0
    assert pd.read_csv("actions.csv").act.notna().all()


def test_combine_files_with_different_precision_and_zero_padding(force_streaming, cli):
    data = simulate_log(6000)[["y", "p"]].round(2)
    Path("log").mkdir()
    data[:3000].astype({"p": "float32"}).assign(m=1).to_parquet("log/1.parquet")
    save_csv(data[3000:].assign(m="01"), "log/2.csv")
    command = ("analyse", "log", "--outcome", "y", "--prob", "p", "--cost-ratio", 49, "--json")
    expected = cli(*command).result["counts"]
    with force_streaming():
        assert cli(*command, "--where", "m=1").result["counts"] == expected
    assert expected["tp"] + expected["fp"] == (data.p >= 0.02).sum()


def test_cutoffs_have_few_digits_although_thresholds_are_edges(force_streaming, save_parquet):
    path = save_parquet(simulate_log(40_000))
    with force_streaming(40_000):
        two_models = costcut.analyse("y", ["p", "off"], data=path, cost_ratio=2)
        one_model = costcut.analyse("y", "p", data=path, cost_ratio=2)
        assert "33.3333% or more" in get_summary_text(one_model)
    cutoffs = [at_ratio.cut for at_ratio in two_models.one("off").by_ratio if at_ratio.adjusted]
    assert max(len(repr(cutoff)) for cutoff in cutoffs) < 9


def test_rare_missing_value_code_does_not_bias_large_fit():
    data = simulate_log(200_000)
    scores = 1200 - data.fico
    coded_scores = scores.round().mask(data.id % 50 == 0, -999)
    actual = costcut.analyse(data.y, score=coded_scores, cost_ratio=20)
    expected = costcut.analyse(data.y, score=scores, cost_ratio=20)
    assert actual.rule.missing_codes == [-999]
    assert actual.rule.cut == approx(expected.rule.cut, abs=2)


def format_german_number(value):
    """Format `value` with a decimal comma, or from 1,000 on as an ambiguous integer like 1.234."""
    if value < 1000:
        return f"{value:.1f}".replace(".", ",")
    return f"{value // 1 / 1000:.3f}"


def test_first_rows_determine_decimal_separator_of_later_batches(force_streaming, tmp_path):
    data = simulate_log(6000)
    data = data.assign(s=(1700 - data.fico).round() + 0.5).sort_values("s")
    data["s"] = data.s.map(format_german_number)
    path = tmp_path / "log.tsv"
    data[["y", "s"]].to_csv(path, sep="\t", index=False)
    in_memory = costcut.analyse("y", score="s", data=path, cost_ratio=4)
    with force_streaming(100):
        streamed = costcut.analyse("y", score="s", data=path, cost_ratio=4)
    assert streamed.auc == approx(in_memory.auc)


def test_late_json_records_may_omit_key_or_add_split_column(force_streaming, cli):
    records = simulate_log(3000)[["y", "p"]].to_dict("records")
    without_outcome = [{"p": 0.5}] * 1000
    with_split = [record | {"split": "train"} for record in records[:1000]]
    with_split.append(records[0] | {"split": "test"})
    command = ("analyse", "log.jsonl", *BASE_ARGUMENTS, "--json")
    for late_records in (without_outcome, with_split):
        lines = [json.dumps(record) + "\n" for record in records + late_records]
        Path("log.jsonl").write_text("".join(lines))
        in_memory = cli(*command).result
        with force_streaming():
            streamed = cli(*command).result
        assert streamed["counts"] == in_memory["counts"]
        assert streamed["left_out"] == in_memory["left_out"]


def test_detect_totals_row_by_label_in_unused_column(force_streaming, cli):
    data = simulate_log(3000)[["id", "y", "p"]].rename(columns={"id": "site"})
    Path("log.csv").write_text(f"{data.to_csv(index=False)}Total,{data.y.sum()},{data.p.sum()}\n")
    with force_streaming():
        assert cli("analyse", "log.csv", *BASE_ARGUMENTS, "--json").result["n"] == 3000

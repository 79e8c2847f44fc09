"""Equivalence of streamed and in-memory action lists."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from costcut.base.limits import LIMITS
from costcut.dataset.streaming import external_ranking
from costcut.scoring import action_list
from costcut.stats.policies.allocation import rank_descending
from samples import BASE_ARGUMENTS, save_csv, simulate_predictions

GAIN_BATCHES = st.lists(st.lists(st.sampled_from([np.nan, -1, 0, 0.5, 2]), min_size=1), min_size=1)


@pytest.fixture
def input_files(cli):
    evaluated_data = simulate_predictions(2000).assign(g=np.resize(["a", "b"], 2000))
    run = cli("analyse", save_csv(evaluated_data), *BASE_ARGUMENTS, "--by", "g", "--json")
    Path("result.json").write_text(run.out)

    new_data = simulate_predictions(4000, 1).round(2)
    new_data = new_data.assign(g=np.resize(["a", "b", "c"], 4000), code="7", amount=1.0)
    new_data.loc[5, "p"] = np.nan
    # These make the inferred column types differ between batches.
    new_data.loc[3900, ["code", "amount"]] = ("=x, y", 2.5)
    new_data.loc[:1500, "amount"] = np.nan
    new_data.to_csv("new.csv", index=False, float_format="%g")
    new_data.to_parquet("new.parquet", row_group_size=700)
    Path("new").mkdir()
    new_data[:2000].drop(columns="code").to_csv("new/1.csv", index=False, float_format="%g")
    new_data[2000:].iloc[:, ::-1].to_csv("new/2.csv", index=False, float_format="%g")


@given(GAIN_BATCHES)
def test_external_ranks_equal_in_memory_ranks(tmp_path_factory, gain_batches):
    batches = [np.array(gains, float) for gains in gain_batches]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(external_ranking, "_SAMPLE_STRIDE", 2)
        patch.setattr(external_ranking, "_SAMPLES_PER_BUCKET", 2)
        ranker = external_ranking.ExternalRanker(tmp_path_factory.mktemp("ranks") / "gains")
        for batch in batches:
            ranker.add_batch(batch)
        ranker.compute_ranks()
    ranks = np.concatenate([ranker.read_ranks(index, batch) for index, batch in enumerate(batches)])
    assert ranks.tolist() == rank_descending(np.concatenate(batches)).tolist()


@pytest.mark.parametrize("limit_arguments", [(), ("--capacity", 300)])
@pytest.mark.parametrize(
    ("input_path", "output_format"),
    [("new.csv", "csv"), ("new.csv", "parquet"), ("new.parquet", "parquet"), ("new", "csv")],
)
def test_streamed_list_and_summary_equal_in_memory_output(
    input_path, output_format, limit_arguments, input_files, force_streaming, cli, monkeypatch
):
    arguments = ("apply", "result.json", input_path, *limit_arguments)
    in_memory_path = f"in_memory.{output_format}"
    streamed_path = f"streamed.{output_format}"
    in_memory_run = cli(*arguments, "--out", in_memory_path)
    # Make a silent fallback to the in-memory path fail.
    monkeypatch.delattr(action_list, "select_within_limit")
    with force_streaming(300):
        streamed_run = cli(*arguments, "--out", streamed_path)
    assert streamed_run.code == 0
    assert streamed_run.out == in_memory_run.out
    read_frame = getattr(pd, f"read_{output_format}")
    pd.testing.assert_frame_equal(read_frame(streamed_path), read_frame(in_memory_path))
    assert list(Path().glob(".*")) == []


def test_reject_budget_above_row_limit(input_files, force_streaming, cli, monkeypatch):
    monkeypatch.setitem(LIMITS, "rows", 1000)
    budget_arguments = ("--budget", 50, "--action-cost", "amount")
    with force_streaming():
        run = cli("apply", "result.json", "new.csv", *budget_arguments, "--out", "out.csv")
    assert run.is_rejected_with("--budget needs every row")


def test_streaming_excludes_file_without_where_column(input_files, force_streaming, cli):
    analysis_run = cli("analyse", "data.csv", *BASE_ARGUMENTS, "--where", "g=a", "--json")
    Path("filtered.json").write_text(analysis_run.out)
    pd.read_csv("new/2.csv").drop(columns="g").to_csv("new/2.csv", index=False)
    in_memory_run = cli("apply", "filtered.json", "new", "--out", "in_memory.csv")
    with force_streaming(300):
        streamed_run = cli("apply", "filtered.json", "new", "--out", "streamed.csv")
    assert in_memory_run.out != ""
    assert streamed_run.out == in_memory_run.out

"""Detection of repeated subjects, stacked models, training rows and identifier columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng

import costcut
from costcut.base.errors import InputError
from samples import BASE_ARGUMENTS, get_summary_text, save_csv, simulate_predictions


def analyse_frame(data, **options):
    return costcut.analyse("y", data=data, **{"prob": "p", "cost_ratio": 4} | options)


def analyse_formula(data, formula, **options):
    return analyse_frame(data, prob=None, formula=formula, **options)


def simulate_resamples(subjects, round_count=5, shift=0.0):
    """Score each subject once per round, with noise and a log-odds `shift` for each round."""
    rounds = []
    for index in range(round_count):
        noise = default_rng(index).normal(shift * index, 0.1, len(subjects))
        odds = subjects.p / (1 - subjects.p) * np.exp(noise)
        rounds.append(subjects.assign(p=odds / (1 + odds), round=index + 1))
    return pd.concat(rounds, ignore_index=True)


def repeat_rows(data, counts):
    return data.loc[data.index.repeat(counts)]


@pytest.mark.parametrize(
    "identifiers",
    [
        np.arange(150),
        [f"K-{index:x}" for index in range(150)],
        default_rng(0).integers(10**9, size=150),
    ],
    ids=["counter", "text", "random"],
)
@pytest.mark.parametrize("sort_by_class", [False, True], ids=["mixed", "sorted by class"])
def test_cluster_resamples_regardless_of_column_name(cli, identifiers, sort_by_class):
    subjects = simulate_predictions(150)
    if sort_by_class:
        subjects = subjects.sort_values("y")
    data = simulate_resamples(subjects.assign(wer=identifiers)).sample(frac=0.8, random_state=0)
    arguments = ("analyse", save_csv(data), *BASE_ARGUMENTS, "--json")
    result = cli(*arguments).result
    assert result["saving"] == cli(*arguments, "--cluster", "wer").result["saving"]
    assert result["notes"][0]["values"] == {"column": "wer"}
    assert cli(*arguments, "--distinct-rows").result["clusters"] is None


@pytest.mark.parametrize("subject_count", [200, 30_000])
def test_detect_join_duplicates_without_identifier(subject_count):
    subjects = simulate_predictions(subject_count)
    subjects["p"] *= 1 - default_rng(1).random(subject_count) / 100
    repeat_counts = default_rng(0).integers(1, 6, subject_count)
    joined = repeat_rows(subjects, repeat_counts).reset_index(drop=True)
    assert analyse_frame(joined).clusters == subject_count
    assert analyse_formula(joined, "y ~ p").clusters == subject_count


def test_weight_subjects_equally_when_repeats_depend_on_outcome():
    subjects = simulate_predictions(1500, centre=-3).assign(id=range(1500))
    repeat_counts = np.where(subjects.y, default_rng(0).integers(2, 8, 1500), 1)
    result = analyse_frame(repeat_rows(subjects, repeat_counts))
    expected = analyse_frame(subjects)
    assert result.verdict != "recalibrate"
    assert (result.prevalence, result.cost) == pytest.approx((expected.prevalence, expected.cost))


def test_detect_join_that_repeats_only_rare_events():
    subjects = simulate_predictions(5000, centre=-5.5)
    subjects["p"] += default_rng(0).random(5000) / 1e4
    joined = repeat_rows(subjects, 1 + 3 * subjects.y).reset_index(drop=True)
    expected = analyse_frame(subjects, cost_ratio=99)
    result = analyse_frame(joined, cost_ratio=99)
    assert result.saving.estimate == pytest.approx(expected.saving.estimate)


def test_detect_oversampled_events_and_repeated_index():
    subjects = simulate_predictions(300)
    events = subjects[subjects.y == 1]
    assert analyse_frame(pd.concat([subjects, events, events])).clusters == 300
    resamples = simulate_resamples(subjects).set_axis(np.tile(subjects.index, 5))
    assert costcut.analyse(resamples.y, resamples.p, cost_ratio=4).clusters == 300


@pytest.mark.parametrize("row_count", [100, 2000, 80_000])
@pytest.mark.parametrize("spread", [1.5, 8])
def test_ordinary_columns_do_not_identify_subjects(row_count, spread):
    data = simulate_predictions(row_count, spread=spread)
    rng = default_rng(row_count)
    data = data.assign(
        p=data.p.round(3),
        id=rng.permutation(row_count),
        age=rng.integers(20, 90, row_count),
        site=rng.integers(row_count // 4, size=row_count),
        days_late=np.where(
            data.y, rng.integers(90, 140, row_count), rng.integers(0, 60, row_count)
        ),
        loss=data.y * rng.integers(1, 50, row_count),
        died_on=np.where(data.y, rng.integers(1, 29, row_count).astype(str), None),
        reason=np.where(
            data.y, rng.choice([*"acegikmo"], row_count), rng.choice([*"bdfhjlnp"], row_count)
        ),
        extra=[{"a": 1}] * row_count,
    )
    assert analyse_frame(data).clusters is None


def test_subject_in_several_groups_is_not_repeated():
    data = simulate_resamples(simulate_predictions(200).assign(id=range(200)), 3)
    assert {result.clusters for result in analyse_frame(data, by="round").results} == {None}


def test_reject_stacked_models_but_accept_resamples():
    subjects = simulate_predictions(150).assign(rowIndex=range(150))
    resamples = simulate_resamples(subjects, 3, shift=0.2)
    stacked = resamples.assign(mtry=resamples["round"] * 3 - 1).drop(columns="round")
    with pytest.raises(InputError, match=r"3 models over .mtry.*by='mtry'"):
        analyse_frame(stacked)
    assert analyse_frame(stacked, where={"mtry": 2}).n == 150
    assert analyse_frame(resamples).clusters == 150

    models = [resamples.assign(degree=degree, p=resamples.p**degree) for degree in (1, 2)]
    stacked_resamples = pd.concat(models, ignore_index=True).rename(columns={"round": "Resample"})
    with pytest.raises(InputError, match="by='degree'"):
        analyse_frame(stacked_resamples)


@pytest.mark.parametrize(
    ("column", "training_label", "test_label"),
    [
        ("cohort", "Derivation", "Validation"),
        ("group", "Training cohort", "external validation"),
        ("x", "calibration", "evaluation"),
        ("x", "Analysis", "Assessment"),
        ("is_test", False, True),
        ("train", 1, 0),
    ],
)
def test_detect_training_split_labels(column, training_label, test_label):
    data = simulate_predictions(600)
    data[column] = [training_label, training_label, test_label] * 200
    assert analyse_frame(data).n == 200


def test_evaluation_on_training_rows_is_inconclusive():
    training = simulate_predictions(600)
    training["g"] = default_rng(0).integers(40, size=600).astype(str) + "x"
    for formula in ("y ~ p", "y ~ g"):
        for data in (training, training[:300], training.sample(frac=1, random_state=0)):
            result = analyse_formula(data, formula, train=training)
            assert result.verdict == "inconclusive"
            assert result.advice.follows != "model"
            assert not result.wins
    held_out = simulate_predictions(600, 1)
    assert analyse_formula(held_out, "y ~ p", train=training).verdict == "use"


def test_exclude_training_rows_from_partial_overlap():
    data = simulate_predictions(900).assign(x=default_rng(0).normal(size=900))
    result = analyse_formula(data, "y ~ p + x", train=data[:500])
    expected = analyse_formula(data[500:], "y ~ p + x", train=data[:500])
    assert result.saving == expected.saving
    assert result.left_out.training == 500
    assert "500 rows were left out because the model was built on them" in get_summary_text(result)


def test_split_column_with_filters_and_groups():
    data = simulate_predictions(1200).assign(part=["Train", "Train", "test"] * 400)
    assert analyse_frame(data).saving == analyse_frame(data, where={"part": "test"}).saving
    assert analyse_frame(data, where={"part": "train"}).verdict == "inconclusive"
    verdicts = [result.verdict for result in analyse_frame(data, by="part").results]
    assert verdicts == ["use", "inconclusive"]
    assert analyse_frame(data.assign(part=["train", "bus", "car"] * 400)).n == 1200


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("who", [f"Given{index} Family{index}" for index in range(40)]),
        ("patient", [f"zq{index}" for index in range(12)]),
        ("code", [f"zq{index}" for index in range(150)]),
        ("loan_id", list(range(7000, 9000, 20))),
    ],
)
def test_identifier_is_never_a_predictor(column, values, tmp_path):
    data = simulate_predictions(300).assign(**{column: np.resize(values, 300)})
    result = analyse_formula(data, "y ~ .")
    assert result.rule.formula.predictors == ["p"]
    result.write(tmp_path, format="html", no_r_check=True)
    for name in ("report.html", "result.json"):
        assert f"{column}{values[5]}" not in (tmp_path / name).read_text()
    if column != "who":
        with pytest.raises(InputError, match="identifies the rows"):
            analyse_formula(data, f"y ~ p + {column}")


def test_measurement_with_identifier_like_name_is_a_predictor():
    data = simulate_predictions(300).assign(
        patient_age=default_rng(0).integers(20, 90, 300),
        lipid=default_rng(1).permutation(900)[:300],
    )
    predictors = analyse_formula(data, "y ~ .").rule.formula.predictors
    assert predictors == ["p", "patient_age", "lipid"]

"""Time-to-event outcomes, against published net benefits and R's survfit."""

import numpy as np
import pandas as pd
import pytest

import costcut
from samples import get_summary_text, save_csv

SURVIVAL_ARGUMENTS = ("--outcome", "y", "--time", "t", "--cost-ratio", 4)
CANCER_OPTIONS = {
    "outcome": "cancer",
    "time": "ttcancer",
    "prob": "cancerpredmarker",
    "horizon": 1.5,
}
GBSG_OPTIONS = {"outcome": "event", "time": "years", "horizon": 5}
COMPETING_RISK_OPTIONS = {"outcome": "status_num", "time": "time", "horizon": 5, "competing": 2}


def simulate_cohort(size=3000, seed=0):
    """Simulate the true risk `p` by time 5, and the outcome `uncensored` by that time."""
    rng = np.random.default_rng(seed)
    predictor = rng.normal(size=size)
    hazards = 0.06 * np.exp(predictor)
    event_times = rng.exponential(1 / hazards)
    censoring_times = rng.exponential(4, size)
    return pd.DataFrame(
        {
            "y": (event_times <= censoring_times).astype(int),
            "t": np.minimum(event_times, censoring_times),
            "x": predictor,
            "p": -np.expm1(-5 * hazards),
            "uncensored": event_times <= 5,
        }
    )


@pytest.mark.parametrize(
    ("dataset", "options", "threshold", "expected"),
    [
        ("df_surv", CANCER_OPTIONS, 0.1, 0.1610544),
        ("df_surv", CANCER_OPTIONS, 0.2, 0.1236062),
        ("df_surv", CANCER_OPTIONS, 0.25, 0.1091967),
        ("gbsg_predictions", GBSG_OPTIONS | {"prob": "risk5"}, 0.23, 0.3615002),
        ("gbsg_predictions", GBSG_OPTIONS | {"prob": "risk5_pgr"}, 0.23, 0.3594769),
        ("gbsg_predictions", GBSG_OPTIONS | {"prob": "risk5"}, 0.5, 0.1317405),
        ("gbsg_predictions", GBSG_OPTIONS | {"prob": "risk5_pgr"}, 0.5, 0.1402269),
        ("comprisk_predictions", COMPETING_RISK_OPTIONS | {"prob": "risk5"}, 0.2, 0.01375),
    ],
)
def test_net_benefit_matches_reference_value(shared, dataset, options, threshold, expected):
    options = options | {"data": shared / f"data/{dataset}.csv"}
    result = costcut.analyse(cost_fp=threshold, cost_fn=1 - threshold, **options)
    assert result.net_benefit == pytest.approx(expected, abs=1e-6)
    net_benefits = costcut.net_benefit(thresholds=[threshold], **options)
    assert net_benefits == pytest.approx([expected], abs=1e-6)


@pytest.mark.parametrize("model", [{"prob": "p"}, {"score": "x"}, {"formula": "y ~ x"}])
def test_censoring_weights_recover_uncensored_result(model):
    data = simulate_cohort(20_000)
    result = costcut.analyse("y", data=data, time="t", horizon=5, cost_ratio=4, **model)
    expected = costcut.analyse(data.uncensored, data.p, cost_ratio=4)
    assert (result.verdict, result.n) == ("use", 20_000)
    assert result.saving.low < expected.saving.estimate < result.saving.high
    assert result.auc == pytest.approx(expected.auc, abs=0.01)
    assert result.prevalence == pytest.approx(expected.prevalence, abs=0.01)


def test_times_without_censoring_do_not_change_saving():
    data = simulate_cohort()
    data["t"] = np.where(data.uncensored, 1, 9)
    result = costcut.analyse(data.uncensored, data.p, time=data.t, horizon=5, cost_ratio=4)
    expected = costcut.analyse(data.uncensored, data.p, cost_ratio=4)
    assert vars(result.saving) == pytest.approx(vars(expected.saving))


def test_side_without_full_follow_up_is_inconclusive():
    data = simulate_cohort()
    is_censored_early = (data.p < 0.2) & (data.t > 2)
    data.loc[is_censored_early, "y"] = 0
    data.loc[is_censored_early, "t"] = 2
    result = costcut.analyse("y", "p", data=data, time="t", horizon=5, cost_ratio=4)
    assert result.verdict == "inconclusive"
    assert result.one().at_stated_ratio.doubt == "short_follow_up"
    assert "followed" in get_summary_text(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--horizon 1825", "No row was followed to the horizon"),
        ("--horizon 1e-9", "Give a longer --horizon"),
        ("", "goes with --horizon"),
        ("--horizon 5 --competing 2", "is not in column"),
        ("--horizon 5 --capacity 9", "Give the limit to apply"),
    ],
)
def test_reject_invalid_survival_options(cli, options, message):
    arguments = [*SURVIVAL_ARGUMENTS, "--prob", "p", *options.split()]
    assert cli("analyse", save_csv(simulate_cohort()), *arguments).is_rejected_with(message)


def test_reject_undeclared_third_status(cli):
    data = simulate_cohort()
    data["y"] = data.y.where(data.index % 9 > 0, 2)
    arguments = [*SURVIVAL_ARGUMENTS, "--prob", "p", "--horizon", 5]
    assert cli("analyse", save_csv(data), *arguments).is_rejected_with("--competing")


@pytest.mark.parametrize(
    "fit_call",
    [
        "coxph(Surv(t, y) ~ x + g, old)",
        "coxph(Surv(ceiling(t), y) ~ pspline(x), old, weights = 1 + (g == 'a'), ties = 'breslow')",
        "coxph(Surv(t, y) ~ x + strata(g), old, model = TRUE)",
        "cph(Surv(t, y) ~ rcs(x, 3) + g, old, x = TRUE, y = TRUE, surv = TRUE)",
    ],
)
def test_cox_model_risks_match_survfit(requires_r, run_r, cli, fit_call):
    for seed, name in enumerate(("old.csv", "new.csv")):
        save_csv(simulate_cohort(400, seed).assign(g=np.resize(["b", "a", "c"], 400)), name)
    run_r(
        "suppressMessages({library(survival); library(rms)});"
        "old <- read.csv('old.csv'); new <- read.csv('new.csv');"
        f"fit <- {fit_call}; saveRDS(fit, 'cox.rds');"
        "survival <- if (inherits(fit, 'cph')) survest(fit, new, times = 5, se.fit = FALSE)$surv "
        "else summary(survfit(fit, new, se.fit = FALSE), times = 5)$surv;"
        "writeBin(1 - c(survival), 'risk')"
    )
    arguments = [*SURVIVAL_ARGUMENTS, "--horizon", 5, "--r-model", "cox.rds"]
    command_result = cli("report", "new.csv", *arguments, "--format", "html", "--out", "x")
    assert command_result.code == 0, command_result.err
    result = costcut.load("x/result.json")
    scored = result.apply("new.csv", rule="fixed_half")
    assert list(scored.probability) == pytest.approx(np.fromfile("risk"), abs=1e-9)

    without_horizon = cli("analyse", "new.csv", "--r-model", "cox.rds", "--cost-ratio", 4)
    assert without_horizon.is_rejected_with("--horizon")
    with_outlier = pd.read_csv("new.csv").head(2).assign(x=[999, 0])
    assert result.apply(with_outlier, rule="cost").act.isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("inject_fault", "message"),
    [
        (lambda data: data.assign(t=data.t.where(data.y == 1)), "Give every row the time"),
        (lambda data: data.assign(y=data.y.where(data.index % 4 > 0)), "--blank-outcome"),
        (lambda data: data.assign(tstart=np.floor(data.t)), "one row for each subject"),
        (lambda data: data.assign(t=data.t * 52), "same unit"),
        (lambda data: data.assign(g=data.t < 1), "was followed to the horizon"),
        (
            lambda data: data.assign(p=1 - data.p, risk=data.p),
            'probability of no event. Use its complement "risk" with --prob risk.',
        ),
    ],
)
def test_reject_invalid_survival_data(cli, inject_fault, message):
    data = inject_fault(simulate_cohort().assign(g="all"))
    arguments = [*SURVIVAL_ARGUMENTS, "--prob", "p", "--horizon", 5, "--subgroup", "g"]
    assert cli("analyse", save_csv(data), *arguments).is_rejected_with(message)


def test_multiple_censored_labels():
    data = simulate_cohort()
    data["status"] = np.where(data.y, "Dead", np.resize(["Alive", "Lost"], len(data)))
    options = {"prob": "p", "data": data, "time": "t", "horizon": 5, "cost_ratio": 4}
    result = costcut.analyse("status", event="Dead", censored=["Alive", "Lost"], **options)
    assert result.saving == costcut.analyse("y", **options).saving


def test_adjust_for_censoring_that_depends_on_another_model():
    rng = np.random.default_rng(1)
    data = simulate_cohort(30_000)
    event_times = rng.exponential(1 / (0.06 * np.exp(data.x)))
    censoring_times = rng.exponential(6 * np.exp(-0.7 * data.x))
    noisy_ranks = np.argsort(np.argsort(data.x + rng.normal(0, 2, len(data))))
    result = costcut.analyse(
        event_times <= censoring_times,
        {"marker": data.p, "noisy": data.p.to_numpy()[noisy_ranks]},
        time=np.minimum(event_times, censoring_times),
        horizon=5,
        cost_ratio=4,
    )
    expected_prevalence = np.mean(event_times <= 5)
    assert result.one("noisy").prevalence == pytest.approx(expected_prevalence, abs=0.015)

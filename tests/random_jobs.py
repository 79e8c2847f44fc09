"""Small random tables with random options, each determined by a seed.

Tests refer to particular seeds, so the order of the random draws must not change.
"""

import numpy as np
import pandas as pd

import costcut
from samples import add_days, compute_expit

START_DATE = "2026-03-02"
EXTRA_OPTION_PROBABILITY = 0.2
FLOAT32_DTYPES = {"p": "float32", "s": "float32"}


def _draw_choice(rng, *choices):
    """Draw one of `choices` without converting it to a numpy type."""
    return choices[rng.integers(len(choices))]


def _draw_rounded_probabilities(rng, logits):
    return compute_expit(logits).round(rng.choice([1, 2, 6]))


def _draw_weights(rng, row_count):
    if rng.random() < 0.5:
        return rng.choice([0, 0.5, 1, 3], row_count)
    return rng.lognormal(size=row_count)


def _draw_table(rng):
    """Draw a table with a column for each kind of option."""
    row_count = int(rng.choice([12, 30, 80, 250]))
    logits = rng.normal(rng.uniform(-2, 1), rng.uniform(0.3, 2.5), row_count)
    labels = rng.random(row_count) < compute_expit(logits * rng.choice([0, 1, 1, 1, 3]))
    labels[:2] = [False, True]

    columns = {"y": labels.astype(float)}
    # Predictions: a possibly miscalibrated probability, a noisy one, and two scores.
    distorted_logits = logits * rng.choice([1, 1, 2, -1]) + rng.choice([0, 0, -2, 2])
    columns["p"] = _draw_rounded_probabilities(rng, distorted_logits)
    columns["q"] = _draw_rounded_probabilities(rng, logits + rng.normal(size=row_count))
    columns["s"] = np.exp(logits * rng.choice([0.3, 2])).round(rng.choice([0, 3]))
    columns["x"] = (logits + rng.normal(size=row_count)) * 4
    # Design: a factor, weights and clusters.
    columns["f"] = rng.choice(["a", "b", "c"], row_count)
    columns["w"] = _draw_weights(rng, row_count)
    columns["c"] = rng.integers(row_count // 2 + 5, size=row_count)
    # Per-row costs.
    columns["a"] = rng.lognormal(1, 1.5, row_count).round(rng.choice([0, 4])) + 1
    columns["b"] = rng.integers(1, 7, row_count)
    # Baseline decisions and follow-up times.
    columns["today"] = (logits + rng.normal(size=row_count) > rng.normal()).astype(int)
    times = rng.exponential(size=row_count) * np.where(labels, 1.5, 5)
    columns["t"] = times.round(rng.choice([0, 2]))
    return pd.DataFrame(columns)


def _insert_missing_values(data, rng):
    """Remove outcomes by a random mechanism, and a few probabilities, in place."""
    uniform_draws = rng.random(len(data))
    is_high_risk = data.p >= 0.2
    missing_outcome_mask = _draw_choice(
        rng,
        uniform_draws < 0.1,
        ~is_high_risk,
        is_high_risk,
        (uniform_draws < 0.7) & (data.y == 0),
        uniform_draws > data.p + 0.2,
    )
    data.loc[missing_outcome_mask, "y"] = np.nan
    data.loc[rng.random(len(data)) < 0.02, "p"] = np.nan


def _draw_model_options(rng):
    formula = _draw_choice(rng, "y ~ x", "y ~ 0 + f + scale(x)", "y ~ f", "y ~ f * x + poly(b, 2)")
    # Repeated choices are more likely, here and below.
    return _draw_choice(
        rng,
        {"prob": "p"},
        {"prob": "p"},
        {"prob": "p"},
        {"prob": ["p", "q"], "score": "s"},
        {"score": "s"},
        {"score": "s"},
        {"score": "x", "lower_is_riskier": True},
        {"formula": ["y ~ x", "more: y ~ x + q"]},
        {"formula": formula},
    )


def _draw_cost_options(rng):
    return _draw_choice(
        rng,
        *({"cost_ratio": ratio} for ratio in (0.01, 1, 2, 4, 4, 4, 19)),
        {"cost_ratio_range": (1.5, 9)},
        {"cost_fp": 150, "cost_fn": 700, "currency": "€"},
        {"cost_fp": 2, "cost_fn": "a"},
        {"cost_fp": "b", "cost_fn": 9},
        {"cost_fp": "b", "cost_fn": "a*2"},
        {"cost_fp": "a*0.05", "cost_fn": "a*0.35"},
    )


def _draw_options(rng):
    """Draw a model, costs and a random subset of the other options."""
    model_options = _draw_model_options(rng)
    options = model_options | _draw_cost_options(rng)
    extra_options = [
        {"weight": "w"},
        {"cluster": "c"},
        {"prevalence": _draw_choice(rng, 0.05, 0.5)},
        _draw_choice(rng, {"capacity": 5}, {"budget": 20, "action_cost": "b"}),
    ]
    if len(model_options) == 1:
        extra_options.append({"current_cut": 0.3})
    second_baseline = "q" if len(model_options) == 2 else "today=1"
    extra_options += [
        {"baseline": _draw_choice(rng, "today=1", second_baseline)},
        {"model_cost": _draw_choice(rng, 0.05, 0.6)},
        {"subgroup": _draw_choice(rng, "f", ["x:0", "b"])},
    ]
    time_options = {"time": "t", "horizon": _draw_choice(rng, 1, 3)}
    extra_options += [time_options, time_options]
    for extra in extra_options:
        if rng.random() < EXTRA_OPTION_PROBABILITY:
            options |= extra
    return options


def generate_analysis(seed):
    """Return a table, its options and the result. A rejected table is drawn again."""
    rng = np.random.default_rng(seed)
    while True:
        data = _draw_table(rng)
        options = _draw_options(rng)
        if rng.random() < 0.3:
            _insert_missing_values(data, rng)
        if rng.random() < 0.1:
            data = data.astype(FLOAT32_DTYPES)
        if rng.random() < 0.05:
            data = pd.concat([data.assign(id=range(len(data)))] * 3, ignore_index=True)
        try:
            return data, options, costcut.analyse("y", data=data, **options)
        except costcut.InputError:
            continue


def _draw_dates(rng, day_count, row_count):
    """Draw sorted dates from the `day_count` days that begin on START_DATE."""
    return add_days(START_DATE, np.sort(rng.integers(day_count, size=row_count)))


def _apply_with_audit(rng, result, log):
    """Apply `result` to `log` with an audit or a holdout, and remove the unobservable outcomes."""
    option_name = rng.choice(["audit", "holdout"])
    proportion = rng.choice([0.001, 0.3])
    log = result.apply(log, model=result.results[0].model, **{option_name: proportion})
    # With a holdout, acting hides the outcome. With an audit, not acting does.
    hiding_decision = option_name == "holdout"
    log.loc[(log.act == hiding_decision).fillna(False), "y"] = np.nan
    return log


def generate_monitored_analysis(seed, directory):
    """Return a monitored result, often with a deployed rule, drift, an audit or late outcomes."""
    rng = np.random.default_rng([seed, 1])
    while True:
        data, options, first_result = generate_analysis(int(rng.integers(10**6)))
        log = pd.concat([data, _draw_table(rng), _draw_table(rng)], ignore_index=True)
        log = log.drop(columns="id", errors="ignore")
        log["day"] = _draw_dates(rng, rng.choice([7, 60]), len(log))
        options = {
            name: value for name, value in options.items() if name not in ("time", "horizon")
        }
        options |= {"date": "day", "outcome_lag": rng.choice([0, 0, 10])}
        try:
            if rng.random() < 0.7 and "time" not in first_result.settings:
                deployed_path = directory / f"{seed}.json"
                deployed_path.write_bytes(first_result.analysis.to_json())
                options["deployed"] = deployed_path
                if rng.random() < 0.5:
                    log = _apply_with_audit(rng, first_result, log)
            return costcut.analyse("y", data=log, **options)
        except costcut.InputError:
            continue


def _draw_streamable_table(rng, seed):
    """Draw a table with so few distinct scores that no two share a bin."""
    source_table = _draw_table(rng)
    data = source_table.sample(int(rng.choice([60, 1500])), replace=True, random_state=seed)
    data["y"] = (rng.random(len(data)) < 0.3 * data.y + 0.6 * data.q).astype(float)
    data = data.round({"p": 2, "q": 1, "x": 0}).assign(s=data.s.clip(0, 50).round(1))
    data = data.reset_index(drop=True)
    data["day"] = _draw_dates(rng, 60, len(data))
    if rng.random() < 0.4:
        _insert_missing_values(data, rng)
    if rng.random() < 0.15:
        data = data.astype(FLOAT32_DTYPES)
    return data


def _draw_streamable_job(rng, seed):
    """Draw a table and options for which streaming aggregation is exact."""
    data = _draw_streamable_table(rng, seed)
    options = _draw_choice(
        rng,
        {"prob": "p"},
        {"prob": "p"},
        {"prob": "p"},
        {"score": "s"},
        {"score": "x", "lower_is_riskier": True},
        {"prob": ["p", "q"], "baseline": "q"},
    )
    date_options = {"date": "day", "outcome_lag": int(rng.choice([0, 10]))}
    extra_options = [
        {"weight": "w"},
        {"prevalence": 0.1},
        {"by": "f"},
        {"model_cost": 0.05},
        {"baseline": "today=1"},
        {"subgroup": ["a:3", "b"]},
        {"where": "b=2"},
        date_options,
        date_options,
    ]
    for extra in extra_options:
        if rng.random() < EXTRA_OPTION_PROBABILITY:
            options = extra | options
    cost_ratio = float(rng.choice([0.5, 2, 4, 19]))
    return data, options | {"cost_ratio": cost_ratio, "distinct_rows": True}


def generate_streamable_jobs(seed):
    """Yield tables with options for streaming, endlessly. Some are invalid, e.g. lack outcomes."""
    rng = np.random.default_rng([seed, 2])
    while True:
        yield _draw_streamable_job(rng, seed)

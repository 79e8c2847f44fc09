"""Simulated data, hypothesis strategies and brute-force reference implementations."""

import re
from functools import partial

import numpy as np
import pandas as pd
from hypothesis import strategies as st

# An undefined value, a negative zero, or a missing space after a full stop.
FORMATTING_DEFECT = re.compile(r"\b(nan|None|inf)\b|[-−]0(?![.,]?\d)|[a-z]\.[A-Z][a-z]")
BASE_ARGUMENTS = ("--outcome", "y", "--prob", "p", "--cost-ratio", "4")

read_excel = partial(pd.read_excel, engine="openpyxl")
cost_ratios = st.sampled_from([0.25, 1, 1.5, 4, 9, 99])


def compute_expit(logits):
    return 1 / (1 + np.exp(-logits))


def simulate_predictions(size=600, seed=0, centre=-1.2, spread=1.5, distort=lambda logit: logit):
    """Simulate outcomes `y` and predicted probabilities `p`.

    The true logits are normal with mean `centre` and standard deviation `spread`, and `distort`
    maps them to the predicted logits.
    """
    rng = np.random.default_rng(seed)
    logits = rng.normal(centre, spread, size)
    labels = (rng.random(size) < compute_expit(logits)).astype(int)
    probabilities = compute_expit(distort(logits)).round(4)
    return pd.DataFrame({"y": labels, "p": probabilities})


DATA_BY_VERDICT = {
    "use": lambda: simulate_predictions(),
    "recalibrate": lambda: simulate_predictions(3000, distort=lambda logit: logit - 2),
    "act_on_all": lambda: simulate_predictions(centre=0.5, distort=lambda logit: -logit - 1),
    "act_on_none": lambda: simulate_predictions(centre=-3, distort=lambda logit: -logit - 4),
    "inconclusive": lambda: simulate_predictions(30, seed=3),
}


@st.composite
def scored_rows(draw, weighted=False):
    """Draw labels, scores and weights with both classes, many ties and scores on round cutoffs."""
    round_score = st.integers(0, 10).map(lambda tenths: tenths / 10)
    score = st.one_of(round_score, st.floats(0, 1, width=16))
    weight = st.sampled_from([0.5, 1, 2, 3]) if weighted else st.just(1)
    records = draw(st.lists(st.tuples(st.booleans(), score, weight), min_size=2, max_size=40))
    labels, scores, weights = map(np.array, zip(*records, strict=True))
    labels[:2] = [False, True]
    return labels, scores.astype(float), weights.astype(float)


def compute_min_cost_without_model(labels, fp_costs, fn_costs):
    """Return the lowest cost per row over all constant predicted probabilities, by brute force."""
    labels = np.asarray(labels, bool)
    fp_costs = np.asarray(fp_costs)
    fn_costs = np.asarray(fn_costs)
    ratios = fn_costs / fp_costs
    cutoffs = np.append(ratios, np.inf)
    decisions = ratios >= cutoffs[:, None]
    total_costs = decisions @ (fp_costs * ~labels) + ~decisions @ (fn_costs * labels)
    return total_costs.min() / len(labels)


def compute_cost_at_cutoff(cutoff, labels, scores, weights, cost_ratio):
    """Return the weighted cost per row of acting where `scores` reach `cutoff`."""
    fp_weight = weights[(scores >= cutoff) & ~labels].sum()
    fn_weight = weights[(scores < cutoff) & labels].sum()
    return (fp_weight + cost_ratio * fn_weight) / weights.sum()


def save_csv(frame, name="data.csv"):
    """Write `frame` without its index, and return the file name."""
    frame.to_csv(name, index=False)
    return name


def get_summary_text(result):
    """Return the printed summary of `result`, on one line."""
    return " ".join(repr(result).split())


def get_result_without_notes(command_result):
    """Return the first model's result without its notes, which depend on the input files."""
    return {key: value for key, value in command_result.result.items() if key != "notes"}


def flatten_json(value, path=""):
    """Return the scalars of a JSON value, by dotted path."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    scalars = {}
    for key, item in items:
        scalars |= flatten_json(item, f"{path}.{key}")
    return scalars


def add_days(start, days):
    """Return the dates that are `days` after the ISO date `start`."""
    return np.datetime64(start) + np.asarray(days).astype("timedelta64[D]")

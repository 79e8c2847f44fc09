"""The summary page agrees with its result, `apply` and the population, and discloses no row."""

import html
import os
import re
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import costcut
from costcut.report.html import render_model_pages
from costcut.report.templating import RenderOptions
from costcut.stats.calibration.logistic import expit
from random_jobs import generate_analysis
from samples import FORMATTING_DEFECT, get_summary_text, simulate_predictions

SEED_COUNT = int(os.environ.get("EXAMPLES", 150))
SEEDS_PER_TEST = 25
# Jargon, exponent notation and negative savings.
FORBIDDEN_SUMMARY_TEXT = re.compile(
    r"(?i)habit|regret|\btied\b|\bAUC\b|\de-\d|−\S+ saved|verdict holds for"
)
POLICY_ROW = re.compile(
    r'<tr( class="chosen")?><td>(.*?)</td>\s+<td class="wide"><span', flags=re.DOTALL
)


def render_page(analysis, model_result):
    """Render the whole report as HTML, without drawing its figures."""
    selected = analysis.select_result(model_result)
    return render_model_pages(selected, RenderOptions(("pdf",)), lambda name, _: name)["pdf"]


def extract_text(markup):
    text = re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", markup, flags=re.DOTALL)
    return " ".join(html.unescape(text).split())


def parse_numbers(text):
    tokens = re.findall(r"−?\d[\d,]*\.?\d*", text)
    return [float(token.replace("−", "-").replace(",", "")) for token in tokens]


def check_summary_text(page, model_result):
    assert not FORMATTING_DEFECT.search(extract_text(page))
    summary_html = page.partition('id="page-one-end"')[0]
    text = extract_text(summary_html)
    assert not FORBIDDEN_SUMMARY_TEXT.search(text)
    if model_result.versus_baseline:
        check_baseline_claims(text, model_result)
    else:
        check_verdict_claims(text, model_result)
    check_saving_claims(text, model_result)
    check_histogram_counts(summary_html)
    exclusions = model_result.left_out
    has_exclusions = model_result.dropped or exclusions.zero_weight or exclusions.training
    assert ("No rows" in text) == (not has_exclusions)


def check_baseline_claims(text, model_result):
    baseline = model_result.versus_baseline
    ratio_result = model_result.at_stated_ratio
    assert "Use the model" not in text
    assert "needs no prediction" not in text
    if "Keep today’s practice" in text:
        assert baseline.decision == "keep"
    if "This clearly costs less than today" in text:
        assert baseline.decision == "switch"
    if baseline.decision == "switch":
        assert baseline.saving.low > 0
        assert model_result.advice.follows != "baseline"
    if baseline.saving.low > 0:
        assert baseline.saving.high > 0
    if not ratio_result.doubt:
        expected_saving = baseline.cost - ratio_result.cost
        assert baseline.saving.estimate == approx(expected_saving, abs=1e-9 * ratio_result.cost_all)


def check_verdict_claims(text, model_result):
    is_passing = model_result.verdict in ("use", "recalibrate")
    assert ("Use the model" in text) == is_passing
    assert ("less than the cheapest course" in text) == is_passing
    if is_passing:
        counts = model_result.at_stated_ratio.counts
        assert model_result.advice.follows == "model"
        assert model_result.at_stated_ratio.saving.low > 0
        assert 0 < counts.tp + counts.fp < counts.total


def check_saving_claims(text, model_result):
    ratio_result = model_result.at_stated_ratio
    if "Do not use" in text:
        assert model_result.advice.follows != "model"
        assert ratio_result.saving.estimate <= 1e-9 * ratio_result.cost_all
    if "model cost more" in text:
        assert ratio_result.saving.estimate < 0
    if "So far it is cheaper" in text:
        assert ratio_result.saving.estimate > 0


def check_histogram_counts(summary_html):
    """Check that each class's counts add up to its total, and the totals to 1,000."""
    paragraphs = re.findall(r"<p>(?:Of |<span class=.key \D*<b>).*?</p>", summary_html)
    counts = [parse_numbers(extract_text(paragraph))[0] for paragraph in paragraphs]
    if counts:
        event_count = counts[0]
        non_event_count = counts[3]
        assert event_count == approx(sum(counts[1:3]))
        assert non_event_count == approx(sum(counts[4:]))
        assert event_count + non_event_count == approx(1000)


def parse_policy_table(page):
    """Return whether each policy is recommended, and the numbers in its row, by policy name."""
    table = {}
    for class_attribute, row_html in POLICY_ROW.findall(page):
        name, *cells = re.split("</td><td.*?>", row_html)
        table[name] = bool(class_attribute), [parse_numbers(cell)[0] for cell in cells]
    return table


def check_policy_table(page, model_result):
    ratio_result = model_result.at_stated_ratio
    table = parse_policy_table(page)
    if ratio_result.doubt in ("one_side", "two_readings", "short_follow_up"):
        assert not table
        return
    (printed_values,) = (values for is_recommended, values in table.values() if is_recommended)
    counts = model_result.advice.counts
    scale = 1000 / ratio_result.counts.total
    expected_counts = [count * scale for count in (counts.tp + counts.fp, counts.tp, counts.fn)]
    expected_cost = model_result.advice.cost * 1000
    assert printed_values == approx([*expected_counts, expected_cost], rel=0.05, abs=1)
    check_saving_interval(ratio_result)


def check_saving_interval(ratio_result):
    policies = ["all", "none", "costs"] if ratio_result.by_costs else ["all", "none"]
    reference_costs = [ratio_result.get_policy_performance(policy)[1] for policy in policies]
    min_cost = min(reference_costs)
    saving = ratio_result.saving
    assert saving.estimate == approx(min_cost - ratio_result.cost, abs=1e-9 * max(reference_costs))
    assert saving.low <= saving.estimate <= saving.high
    if not ratio_result.readings:
        # The limits cannot be beyond the savings of a rule that is always right or always wrong.
        worst_saving = (
            min_cost - ratio_result.cost_all - ratio_result.cost_none - ratio_result.model_cost
        )
        assert saving.high <= min_cost * (1 + 1e-9)
        assert saving.low >= worst_saving * (1 + 1e-9)


def select_evaluated_rows(data, options):
    complete_rows = data.dropna(subset=["y", "p"] if "prob" in options else ["y"])
    return complete_rows[complete_rows.w > 0] if "weight" in options else complete_rows


def check_applied_decisions(page, result, model_result, data):
    """Check that `apply` reproduces the recommendation's counts, and the printed cutoff."""
    with warnings.catch_warnings(action="ignore"):
        decisions = result.apply(data, model=model_result.model).act.to_numpy(bool)
    predictions = result._prepared_data.groups.evaluable[0].predictions[model_result.model]
    weights = predictions.sample.combined_weights
    tp = weights[decisions & (data.y == 1)].sum()
    fp = weights[decisions & (data.y == 0)].sum()
    counts = model_result.advice.counts
    assert [tp, fp] == approx([counts.tp, counts.fp])

    headline = extract_text(re.search("<h1>.*?</p>", page, re.DOTALL)[0])
    match = re.search(r"(?:is|at) (\S+?)(%?) or (more|less)", headline)
    if match and model_result.advice.follows == "model" and not model_result.row_costs:
        number, percent_sign, direction = match.groups()
        exponent = "e-2" if percent_sign else ""
        scores = data[model_result.model].to_numpy()
        cutoff = scores.dtype.type(number.replace("−", "-") + exponent)
        expected_decisions = scores >= cutoff if direction == "more" else scores <= cutoff
        assert (expected_decisions == decisions).all()


@pytest.mark.parametrize("first_seed", range(0, SEED_COUNT, SEEDS_PER_TEST))
def test_summary_page_is_consistent_with_result_and_apply(first_seed, subtests):
    for seed in range(first_seed, first_seed + SEEDS_PER_TEST):
        data, options, result = generate_analysis(seed)
        for model_result in result.results:
            with subtests.test(seed=seed, model=model_result.model):
                page = render_page(result.analysis, model_result)
                check_summary_text(page, model_result)
                check_policy_table(page, model_result)
                # A formula's page counts held-out predictions, but `apply` uses the full fit.
                if not {"formula", "time"} & set(options):
                    evaluated_rows = select_evaluated_rows(data, options)
                    check_applied_decisions(page, result, model_result, evaluated_rows)


@pytest.mark.parametrize("score_option", ["prob", "score"])
def test_report_discloses_no_unique_score(score_option):
    data = simulate_predictions(40, seed=5)
    data["p"] = (data.p * 0.9 + 0.0111).round(3)
    options = {score_option: data.p, "cost_ratio": 4, "cost_ratio_range": (2, 9)}
    result = costcut.analyse(data.y, **options).one()

    disclosed_values = {*result.curve.cut, *result.rule.score_quantiles, *result.rule.link.knots}
    for cutoff_result in (*result.rules.values(), result.best_cut):
        disclosed_values |= {cutoff_result.printed, *(cutoff_result.spread or ())}
    for ratio_result in result.by_ratio:
        if ratio_result.adjusted or score_option == "score":
            disclosed_values.add(ratio_result.cut)
    unique_scores = set(data.p.drop_duplicates(keep=False))
    assert not unique_scores & disclosed_values
    row_counts_between_cutoffs = -np.diff(np.add(result.curve.tp, result.curve.fp))
    assert (row_counts_between_cutoffs < 5).sum() <= 2


def test_suggested_sample_size_is_stable_across_samples():
    suggested_sizes = set()
    for seed in range(12):
        data = simulate_predictions(100, seed, spread=0.3)
        summary = get_summary_text(costcut.analyse(data.y, data.p, cost_ratio=4))
        suggested_sizes.update(re.findall(r"About (\S+) more", summary))
    assert suggested_sizes == {"300"}
    clustered_result = costcut.analyse(data.y, data.p, cluster=np.arange(100) // 5, cost_ratio=4)
    assert "About 60 new clusters" in get_summary_text(clustered_result)


@cache
def simulate_population():
    """Return true probabilities from the default distribution of `simulate_predictions`."""
    return pd.Series(expit(np.random.default_rng(0).normal(-1.2, 1.5, 200_000)))


@cache
def compute_population_auc():
    probabilities = np.sort(simulate_population())
    lower_non_event_counts = np.arange(len(probabilities)) - np.cumsum(probabilities)
    pair_count = probabilities.sum() * (1 - probabilities).sum()
    return lower_non_event_counts @ probabilities / pair_count


def compute_population_cost(assumed_ratio, true_ratio):
    """Return the expected cost per row at the threshold that is optimal for `assumed_ratio`."""
    probabilities = simulate_population()
    decisions = probabilities >= 1 / (1 + assumed_ratio)
    return np.where(decisions, 1 - probabilities, true_ratio * probabilities).mean()


def compute_population_saving(ratio):
    """Return the optimal rule's saving over the cheaper of treating all and treating none."""
    prevalence = simulate_population().mean()
    return min(1 - prevalence, ratio * prevalence) - compute_population_cost(ratio, ratio)


def evaluate_heading_claims(result):
    """Return whether each claim of a report at a cost ratio of 4 is true of the population."""
    evidence_html = render_page(result.analysis, result.one()).partition('id="evidence"')[2]
    headings = map(extract_text, re.findall("<h2>.*?</h2>", evidence_html, re.DOTALL))
    _, cost_curve, decision_curve, calibration, _, _, sensitivity, _, _, roc, *_ = headings
    assert parse_numbers(cost_curve) == [20]
    low_ratio, high_ratio, _ = parse_numbers(sensitivity)
    assert low_ratio < 4 < high_ratio
    low_auc, high_auc, _ = parse_numbers(roc)
    max_cost = 1.075 * compute_population_cost(4, 4)
    saving = result.advice.saving
    return [
        all(compute_population_cost(ratio, 4) < max_cost for ratio in (low_ratio, high_ratio)),
        low_auc <= 100 * compute_population_auc() <= high_auc,
        "clearly costs more" not in calibration,
        all(compute_population_saving(ratio) > 0 for ratio in parse_numbers(decision_curve)),
        saving.low <= compute_population_saving(4) <= saving.high,
    ]


def test_heading_claims_hold_in_population():
    claims_by_sample = []
    for seed in range(60):
        data = simulate_predictions(300, seed)
        result = costcut.analyse(data.y, data.p, cost_ratio=4)
        claims_by_sample.append(evaluate_heading_claims(result))
    coverage_by_claim = np.mean(claims_by_sample, axis=0)
    assert coverage_by_claim.min() >= 0.9

"""A rule's decisions on a sample, and the pairing of two rules' decisions for a comparison."""

from typing import NamedTuple

import numpy as np

from costcut.dataset.group_data import ModelPredictions
from costcut.stats.arrays import BoolArray, IntArray
from costcut.stats.policies.decision_rule import DecisionRule
from costcut.stats.samples.scored_sample import ScoredSample

# A pair of decisions has the code 2 * first + second.
_PAIR_CODE_COUNT = 4
_DISCORDANT_PAIR_CODES = slice(1, 3)


class PairedDecisions(NamedTuple):
    """Two rules' decisions on the labeled rows, which are weighted for comparing them."""

    sample: ScoredSample
    first_decisions: BoolArray
    second_decisions: BoolArray
    strata: IntArray | None
    """The strata of the censoring weights in `sample`; None without censoring."""
    is_evaluable: bool
    """False if the rows on which the rules differ were not followed to the horizon."""


def apply_rule(rule: DecisionRule, sample: ScoredSample) -> BoolArray:
    """Return whether `rule` predicts each row of `sample` positive, at that row's costs."""
    return rule.compute_decisions(sample.scores, sample.cost_fp, sample.cost_fn)


def pair_decisions(
    predictions: ModelPredictions, first_decisions: BoolArray, second_decisions: BoolArray
) -> PairedDecisions:
    """Re-estimate any censoring weights within each of the four combinations of decisions.

    Both arguments have one decision for each row of `predictions.evaluation_sample`.
    """
    pair_codes = np.asarray(first_decisions * np.int8(2) + second_decisions)
    sample, strata, is_unfollowed = predictions.reweight_within_strata(pair_codes, _PAIR_CODE_COUNT)
    return PairedDecisions(
        sample=sample,
        first_decisions=first_decisions[: len(sample)],
        second_decisions=second_decisions[: len(sample)],
        strata=strata,
        is_evaluable=not is_unfollowed[_DISCORDANT_PAIR_CODES].any(),
    )

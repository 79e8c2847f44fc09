"""Stratified inverse probability of censoring weights (IPCW) for one model's rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain
from typing import Self

import numpy as np

from costcut.stats.adjustment.censoring_weights import CensoringWeights
from costcut.stats.arrays import BoolArray, FloatArray, IntArray
from costcut.stats.policies.decision_rule import DecisionRule
from costcut.stats.samples.scored_sample import ScoredSample


@dataclass(frozen=True)
class CensoringAdjustment:
    """One model's rows under censoring, with the strata in which their weights are estimated."""

    estimator: CensoringWeights
    all_rows: ScoredSample
    """The labeled rows, followed by the censored ones."""
    strata: IntArray
    is_score_stratified: bool
    """Whether the strata are finer than the two sides of the rule."""

    @classmethod
    def from_rule(
        cls,
        estimator: CensoringWeights,
        all_rows: ScoredSample,
        rule: DecisionRule,
        covariates: Iterable[FloatArray | BoolArray],
    ) -> Self:
        """Stratify by the decisions of `rule`, then by whatever else predicts censoring.

        Each of `covariates`, and then the score, splits the strata in which it does.
        """
        decisions = rule.compute_decisions(all_rows.scores, all_rows.cost_fp, all_rows.cost_fn)
        decision_strata = estimator.build_decision_strata(decisions)
        splitters = chain(covariates, [all_rows.scores])
        strata = reduce(estimator.split_strata, splitters, decision_strata)
        return cls(estimator, all_rows, strata, bool(strata.max() > decision_strata.max()))

    @cached_property
    def weights(self) -> FloatArray:
        """The labeled rows' weights."""
        return self.estimator.compute_weights(self.strata)

    def combine_strata(self, stratum_codes: IntArray) -> IntArray:
        """Cross `stratum_codes` with these strata, so that each has its own censoring curve."""
        stratum_count = int(self.strata.max()) + 1
        return np.asarray(stratum_codes.astype(np.int32) * stratum_count + self.strata)

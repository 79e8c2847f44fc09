"""The verdict on a model and the recommended policy, at every cost ratio.

Terms
-----
reference policy
    The cheapest policy without the model: treat all, treat none, or decide by per-row costs alone.
saving
    The reference policy's cost minus a rule's cost, with a 95% confidence interval. A rule
    *passes* if the interval is above 0, and *fails* if it is below 0. The *corrected* saving is the
    estimate minus the optimism of fitting the rule on the same rows. A saving is *material* above
    5% of the reference policy's cost.
raw rule, fitted rule
    The raw rule thresholds the probabilities as supplied, and the fitted rule recalibrates them
    first. A score that is not a probability has only a fitted rule, which serves as both.

Decision table
--------------
`determine_verdicts` assumes complete, held-out rows. At each ratio, the first matching row applies.

=  =========================================  ============  ==================
#  Condition                                  Verdict       Recommended policy
=  =========================================  ============  ==================
1  The fitted rule passes, and the raw rule   recalibrate   model, fitted rule
   does not or costs significantly more
2  The raw rule passes                        use           model, raw rule
3  The corrected saving is material for the   inconclusive  model, fitted rule
   fitted rule, and at most 0 for the raw
4  The raw rule fails, or it is redundant     act_on_all,   reference policy
                                              act_on_none,
                                              act_by_costs
5  The raw rule's corrected saving is > 0     inconclusive  model, raw rule
6  Otherwise                                  inconclusive  reference policy
=  =========================================  ============  ==================

Rows 1 and 3 apply only to probabilities. A rule is *redundant* if it makes the reference policy's
decisions and, where it was learned from these rows, would save nothing material even with its
calibration slope at the upper confidence limit.

Adjustments
-----------
If the rows are not complete and held out, `ModelEvaluator` applies these in order. Each can change
the recommended policy or make a verdict "inconclusive", but none can make a verdict conclusive.
The last `inconclusive_reason` to be set is the one reported.

===============  =====================================================  ==========================
Reason           The verdict becomes inconclusive if                    adjust_for_...
===============  =====================================================  ==========================
short_follow_up  One decision has censored rows but none followed to    short_follow_up
                 the horizon
some_scores      A tail of the scores is unlabeled, and the result is   unlabeled_tail
                 against the model
one_side         That tail leaves one decision with too few labels      unlabeled_tail
some_scores      Another model's rule selected the labeled rows         selective_labels
two_readings     Imputing the missing data changes the result           imputed_scenario
training_rows    The model is recommended on its own training rows      training_rows
===============  =====================================================  ==========================
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from costcut.stats.arrays import BoolArray, FloatArray, IntArray
from costcut.stats.intervals import IntervalArray
from costcut.stats.samples.cumulative_counts import TIE_TOLERANCE
lazy from costcut.stats.adjustment.unlabeled_tail import UnlabeledTail
lazy from costcut.stats.comparison.reference_policies import PolicyComparison

type StringArray = NDArray[np.str_]

# Not a `type` statement, because `typing.get_args` must list its values.
Verdict = Literal["use", "recalibrate", "act_on_all", "act_on_none", "inconclusive", "act_by_costs"]
type InconclusiveReason = Literal[
    "training_rows", "one_side", "some_scores", "two_readings", "short_follow_up"
]
PASSING_VERDICTS = ("use", "recalibrate")
REFERENCE_POLICY_VERDICTS = {"all": "act_on_all", "none": "act_on_none", "costs": "act_by_costs"}

# Indices into `ModelEvaluator.comparisons`.
RAW_RULE_INDEX = 0
FITTED_RULE_INDEX = 1
IMPUTED_RULE_INDEX = 2

# A saving of this fraction of the reference policy's cost is too large to exclude without evidence.
MATERIAL_SAVING_FRACTION = 0.05 * (1 + 1e-9)  # the factor keeps rounding error from breaking a tie
# A decision that includes an unlabeled tail is evaluated only if it has this many labeled rows,
# and one for every `_MAX_UNLABELED_PER_LABELED` rows of the tail.
MIN_LABELED_COUNT = 20
_MAX_UNLABELED_PER_LABELED = 4


@dataclass(frozen=True)
class VerdictTable:
    """The verdict and the recommendation, with one entry per cost ratio in each field."""

    verdict: StringArray
    reported_rule_index: IntArray
    """The rule that the summary page describes, as one of the `*_RULE_INDEX` constants."""
    policy: StringArray
    """The recommended policy: "model" or the name of a reference policy."""
    reference_policy: StringArray
    """The policy against which `saving` is measured."""
    saving: IntervalArray
    inconclusive_reason: StringArray
    """The cause of an inconclusive verdict other than sampling error; empty if there is none."""

    @property
    def is_passing(self) -> BoolArray:
        """Whether the verdict is in favor of the model."""
        return np.isin(self.verdict, PASSING_VERDICTS)

    def mark_inconclusive(self, mask: BoolArray, reason: InconclusiveReason) -> VerdictTable:
        """Return a copy that is inconclusive for `reason` at the ratios in `mask`."""
        return replace(
            self,
            verdict=np.where(mask, "inconclusive", self.verdict),
            inconclusive_reason=np.where(mask, reason, self.inconclusive_reason),
        )


def determine_verdicts(
    raw: PolicyComparison,
    fitted: PolicyComparison,
    recalibration_saving: IntervalArray | None,
    saving_upper_bound: FloatArray,
) -> VerdictTable:
    """Apply the decision table in the module docstring.

    `recalibration_saving` is the saving of `fitted` over `raw`, or None if they are the same rule.
    `saving_upper_bound` is the largest plausible saving of a rule learned from these rows.
    """
    references = raw.reference_policies
    reference_policy = references.select_cheapest_policy(raw.is_treat_all)
    material_saving = MATERIAL_SAVING_FRACTION * references.min_cost

    raw_passes = raw.saving.low > 0
    raw_fails = raw.saving.high < 0
    raw_saves = raw.corrected_saving > TIE_TOLERANCE * references.treat_all_cost
    is_redundant = raw.matches_policy(reference_policy) & (saving_upper_bound <= material_saving)

    should_recalibrate = np.zeros_like(raw_passes)
    only_fitted_saves = np.zeros_like(raw_passes)
    if recalibration_saving is not None:
        fitted_passes = fitted.saving.low > 0
        should_recalibrate = fitted_passes & (~raw_passes | (recalibration_saving.low > 0))
        only_fitted_saves = ~raw_saves & (fitted.corrected_saving > material_saving)

    conditions = {
        "recalibrate": should_recalibrate,  # row 1
        "use": raw_passes,  # row 2
        "inconclusive": only_fitted_saves,  # row 3
    }
    for policy, verdict in REFERENCE_POLICY_VERDICTS.items():  # row 4
        conditions[verdict] = (raw_fails | is_redundant) & (reference_policy == policy)
    verdicts = np.select(list(conditions.values()), list(conditions), "inconclusive")

    uses_fitted = should_recalibrate | only_fitted_saves
    return VerdictTable(
        verdict=verdicts,
        reported_rule_index=np.where(uses_fitted, FITTED_RULE_INDEX, RAW_RULE_INDEX),
        policy=np.where(uses_fitted | raw_passes | raw_saves, "model", reference_policy),
        reference_policy=reference_policy,
        saving=fitted.saving.select_where(uses_fitted, raw.saving),
        inconclusive_reason=np.full(len(verdicts), ""),
    )


def adjust_for_short_follow_up(
    table: VerdictTable, unfollowed_counts: list[IntArray], row_count: int
) -> VerdictTable:
    """Withhold verdicts that depend on censored rows for which no risk can be estimated.

    `unfollowed_counts` holds, for the raw and the fitted rule, the number of censored rows whose
    decision no fully followed row shares. One such row invalidates a passing verdict. Other
    verdicts tolerate fewer than `MIN_LABELED_COUNT` and 1% of `row_count`.
    """
    counts = np.choose(table.reported_rule_index, unfollowed_counts)
    limits = np.where(table.is_passing, 1, min(MIN_LABELED_COUNT, row_count / 100))
    return table.mark_inconclusive(counts >= limits, "short_follow_up")


def adjust_for_unlabeled_tail(
    table: VerdictTable,
    raw: PolicyComparison,
    fitted: PolicyComparison,
    recalibration_saving: IntervalArray | None,
    tail: UnlabeledTail,
    labeled_count: int,
) -> VerdictTable:
    """Restrict the verdicts to what holds without any label in `tail`.

    No verdict against the model stands, and no constant policy may reverse the model's decisions
    in the tail. If the tail is most of one side of the cutoff, only the other side is evaluated,
    and the model remains recommended unless it fails there.
    """
    if tail.side == "low":
        # Without labels for the negatives, only the saving over treat none can be estimated.
        comparable_policy = "none"
        unsupported_policy = "all"
        tail_side_fraction = 1 - raw.action_rate
        raw_saving = raw.saving_over_none
        fitted_saving = fitted.saving_over_none
    else:
        comparable_policy = "all"
        unsupported_policy = "none"
        tail_side_fraction = raw.action_rate
        raw_saving = raw.saving_over_all
        fitted_saving = fitted.saving_over_all

    is_unsupported = table.policy == unsupported_policy
    is_against_model = np.isin(table.verdict, list(REFERENCE_POLICY_VERDICTS.values()))
    table = table.mark_inconclusive(is_unsupported | is_against_model, "some_scores")
    two_sided_policy = np.where(is_unsupported, "model", table.policy)

    raw_fails = raw_saving.high < 0
    uses_fitted = np.zeros_like(raw_fails)
    if recalibration_saving is not None:
        corrected_saving = fitted_saving.estimate - fitted.cutoff_path.optimism
        fitted_saves = corrected_saving > TIE_TOLERANCE * raw.reference_policies.treat_all_cost
        uses_fitted = (raw_fails | (recalibration_saving.low > 0)) & fitted_saves
    one_sided_rule_index = np.where(uses_fitted, FITTED_RULE_INDEX, RAW_RULE_INDEX)
    one_sided_policy = np.where(raw_fails & ~uses_fitted, comparable_policy, "model")
    one_sided_saving = fitted_saving.select_where(uses_fitted, raw_saving)

    min_count = max(MIN_LABELED_COUNT, tail.row_count // _MAX_UNLABELED_PER_LABELED)
    # The count is derived from a rate, so compare it to the nearest integer.
    is_one_sided = tail_side_fraction * labeled_count < min_count - 0.5
    table = replace(
        table,
        reported_rule_index=np.where(is_one_sided, one_sided_rule_index, table.reported_rule_index),
        policy=np.where(is_one_sided, one_sided_policy, two_sided_policy),
        reference_policy=np.where(is_one_sided, comparable_policy, table.reference_policy),
        saving=one_sided_saving.select_where(is_one_sided, table.saving),
    )
    return table.mark_inconclusive(is_one_sided, "one_side")


def adjust_for_selective_labels(table: VerdictTable, *, has_selective_labels: bool) -> VerdictTable:
    """Withhold every verdict if another model's rule determined which rows are labeled."""
    mask = np.full(len(table.verdict), has_selective_labels)
    return table.mark_inconclusive(mask, "some_scores")


def adjust_for_imputed_scenario(
    table: VerdictTable,
    imputed_table: VerdictTable,
    comparisons: list[PolicyComparison],
    *,
    has_prevalence_shift: bool,
) -> VerdictTable:
    """Combine `table`, from the labeled rows, with `imputed_table`, from the imputed sample.

    The confidence interval covers both. Where they disagree, the verdict is inconclusive, and the
    model is recommended if either recommends it, with the imputed scenario's rule taking priority.
    `has_prevalence_shift` states that the fitted cutoffs of the two differ materially.
    """
    has_only_fitted_rule = comparisons[RAW_RULE_INDEX] is comparisons[FITTED_RULE_INDEX]
    imputed_uses_fitted = imputed_table.reported_rule_index == FITTED_RULE_INDEX
    imputed_uses_fitted |= has_only_fitted_rule
    imputed_uses_model = imputed_table.policy == "model"

    has_conflict = (table.verdict != imputed_table.verdict) | (table.policy != imputed_table.policy)
    has_conflict |= imputed_uses_model & imputed_uses_fitted & has_prevalence_shift

    imputed_rule_index = np.where(imputed_uses_fitted, IMPUTED_RULE_INDEX, RAW_RULE_INDEX)
    rule_index = np.where(
        has_conflict & imputed_uses_model, imputed_rule_index, table.reported_rule_index
    )
    savings = [np.array(comparison.saving) for comparison in comparisons]
    saving = IntervalArray(*np.choose(rule_index, savings))

    prefers_imputed_reference = (table.policy != "model") & (imputed_table.policy != "costs")
    uses_imputed_policy = has_conflict & (imputed_uses_model | prefers_imputed_reference)
    table = replace(
        table,
        reported_rule_index=rule_index,
        policy=np.where(uses_imputed_policy, imputed_table.policy, table.policy),
        saving=saving.expand_to_cover(imputed_table.saving),
    )
    return table.mark_inconclusive(has_conflict, "two_readings")


def adjust_for_training_rows(table: VerdictTable) -> VerdictTable:
    """Discard in-sample results in favor of the model. Those against it remain valid."""
    recommends_model = table.policy == "model"
    table = replace(table, policy=table.reference_policy)
    return table.mark_inconclusive(recommends_model, "training_rows")

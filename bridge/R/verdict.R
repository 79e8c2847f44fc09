# The verdict and the recommended policy at one cost ratio, as docs/methods.md defines them.
#
# An `advice` list holds both, with the evaluations of the "raw" and "fitted" rules. One rule is the
# `reported_rule`, whose decisions, cost and saving are copied to the top level.

VERDICTS <- c("use", "recalibrate", "act_on_all", "act_on_none", "inconclusive", "act_by_costs")
PASSING_VERDICTS <- c("use", "recalibrate")
REFERENCE_POLICY_VERDICTS <- c(all = "act_on_all", none = "act_on_none", costs = "act_by_costs")
MATERIAL_SAVING_FRACTION <- 0.05 * (1 + 1e-9)
MIN_LABELED_COUNT <- 20
MAX_PREVALENCE_LOGIT_DIFFERENCE <- 0.5

# Determine the advice at one cost ratio, allowing for missing labels and in-sample scores.
determine_adjusted_advice <- function(scenario, imputed_scenario, ratio_index) {
  model <- scenario$model
  advice <- determine_advice(scenario, ratio_index)
  if (!is.null(model$unlabeled_tail)) {
    row_count <- sum(scenario$sample$frequencies)
    advice <- adjust_for_unlabeled_tail(advice, model$unlabeled_tail, row_count)
  } else if (model$has_selective_labels) {
    advice <- mark_inconclusive(advice, "some_scores")
  }
  if (is.null(imputed_scenario)) {
    advice <- clip_advice_saving(advice)
  } else {
    imputed_advice <- determine_advice(imputed_scenario, ratio_index)
    advice <- merge_imputed_advice(advice, imputed_advice, imputed_scenario$fitted_rule)
  }
  if (model$is_in_sample && advice$policy == "model") {
    advice$policy <- advice$reference_policy
    advice <- mark_inconclusive(advice, "training_rows")
  }
  advice
}

# Determine the advice at one cost ratio, under one scenario.
determine_advice <- function(scenario, ratio_index) {
  model <- scenario$model
  advice <- evaluate_candidate_rules(scenario, ratio_index)
  raw <- advice$raw
  fitted <- advice$fitted
  references <- advice$references
  raw_passes <- raw$saving[["low"]] > 0
  raw_saves <- raw$corrected_saving > 1e-12 * references$cost_all
  recalibration_passes <- model$is_probability && fitted$saving[["low"]] > 0 &&
    (!raw_passes || advice$recalibration_saving[["low"]] > 0)
  recalibration_saves <- model$is_probability && !raw_saves &&
    fitted$corrected_saving > MATERIAL_SAVING_FRACTION * references$min_cost
  advice$verdict <- if (recalibration_passes) {
    "recalibrate"
  } else if (raw_passes) {
    "use"
  } else if (!recalibration_saves && is_model_rejected(advice, scenario, ratio_index)) {
    REFERENCE_POLICY_VERDICTS[[advice$reference_policy]]
  } else {
    "inconclusive"
  }
  uses_recalibration <- recalibration_passes || recalibration_saves
  uses_model <- uses_recalibration || raw_passes || raw_saves
  advice$policy <- if (uses_model) "model" else advice$reference_policy
  advice <- set_reported_rule(advice, if (uses_recalibration) "fitted" else "raw")

  # A passing verdict tolerates no censored row on a side without full follow-up.
  unfollowed_limit <- 1
  if (!advice$verdict %in% PASSING_VERDICTS) {
    unfollowed_limit <- min(MIN_LABELED_COUNT, length(scenario$sample$labels) / 100)
  }
  if (advice[[advice$reported_rule]]$unfollowed_count >= unfollowed_limit) {
    advice <- mark_inconclusive(advice, "short_follow_up")
  }
  advice
}

# Evaluate the reference policies and both rules. For a score, the raw rule is the fitted rule.
evaluate_candidate_rules <- function(scenario, ratio_index) {
  model <- scenario$model
  sample <- scale_fn_costs(scenario$sample, model$fn_cost_multipliers[ratio_index])
  cost_only_cutoff <- scenario$fitted_rule$cost_only_cutoffs[ratio_index]
  references <- evaluate_reference_policies(sample, cost_only_cutoff)
  evaluate_on_sample <- function(rule) evaluate_rule(model, sample, references, rule, ratio_index)
  fitted <- evaluate_on_sample(scenario$fitted_rule)
  raw <- fitted
  if (model$is_probability) {
    raw <- evaluate_on_sample(list(
      scale = "identity",
      optimism = 0 * model$fn_cost_multipliers,
      cutoffs = if (!sample$has_row_costs) model$ratio_thresholds
    ))
  }
  list(
    raw = raw,
    fitted = fitted,
    raw_saving = raw$saving,
    recalibration_saving = if (model$is_probability) fitted$estimate_saving_over(raw$decisions),
    references = references,
    reference_policy = select_reference_policy(references, raw$decisions),
    evaluate_on_sample = evaluate_on_sample,
    prevalence = weighted.mean(sample$labels, sample$weights),
    model_cost = model$model_cost,
    inconclusive_reason = ""
  )
}

# Return whether the raw rule clearly loses, or matches the reference policy and cannot improve.
is_model_rejected <- function(advice, scenario, ratio_index) {
  if (advice$raw$saving[["high"]] < 0) return(TRUE)
  model <- scenario$model
  sample <- scenario$sample
  reference_decisions <- get_reference_decisions(advice$reference_policy, advice$references, sample)
  matches_reference <- all(advice$raw$decisions == reference_decisions) ||
    (sample$has_row_costs && !model$is_probability && scenario$fitted_rule$slope == 0)
  max_saving <- scenario$saving_upper_bounds[ratio_index] - model$model_cost
  could_save <- (model$is_cross_fitted || !model$is_probability) &&
    max_saving > MATERIAL_SAVING_FRACTION * advice$references$min_cost
  isTRUE(matches_reference && !could_save)
}

# Make the rule `rule_name` the one that the summary page reports.
set_reported_rule <- function(advice, rule_name, saving = advice[[rule_name]]$saving) {
  fields <- c("decisions", "cost", "cutoff", "optimism", "cross_validation_bias")
  advice[fields] <- advice[[rule_name]][fields]
  advice$reported_rule <- rule_name
  advice$saving <- saving
  advice
}

# Force the verdict to "inconclusive", and record the reason.
mark_inconclusive <- function(advice, reason) {
  advice$verdict <- "inconclusive"
  advice$inconclusive_reason <- reason
  advice
}

# Return whether something other than sampling error makes the advice inconclusive.
is_forced_inconclusive <- function(advice) nzchar(advice$inconclusive_reason)

# Restrict the advice to what the labeled rows support when one tail of the scores has no labels.
adjust_for_unlabeled_tail <- function(advice, tail, row_count) {
  raw <- advice$raw
  tail_side_fraction <- if (tail$is_low) 1 - raw$positive_rate else raw$positive_rate
  min_row_count <- max(MIN_LABELED_COUNT, tail$row_count %/% 4)
  if (tail_side_fraction * row_count >= min_row_count - 0.5) {
    # Both sides of the cutoff have labels, but the policy that flips the tail is untested.
    is_untested <- advice$policy == if (tail$is_low) "all" else "none"
    if (is_untested) advice$policy <- "model"
    if (is_untested || advice$verdict %in% REFERENCE_POLICY_VERDICTS) {
      advice <- mark_inconclusive(advice, "some_scores")
    }
    return(advice)
  }
  # Only the side of the cutoff opposite the tail can be evaluated.
  saving_name <- if (tail$is_low) "saving_over_none" else "saving_over_all"
  raw_loses <- raw[[saving_name]][["high"]] < 0
  corrected_saving <- advice$fitted[[saving_name]][["estimate"]] - advice$fitted$optimism
  uses_recalibration <- !is.null(advice$recalibration_saving) &&
    (raw_loses || advice$recalibration_saving[["low"]] > 0) &&
    corrected_saving > 1e-12 * advice$references$cost_all
  advice$reference_policy <- if (tail$is_low) "none" else "all"
  advice$policy <- if (raw_loses && !uses_recalibration) advice$reference_policy else "model"
  rule_name <- if (uses_recalibration) "fitted" else "raw"
  advice <- set_reported_rule(advice, rule_name, advice[[rule_name]][[saving_name]])
  mark_inconclusive(advice, "one_side")
}

# Combine the complete-case and imputed advice. It is inconclusive if the two differ.
merge_imputed_advice <- function(advice, imputed_advice, imputed_rule) {
  clipped_imputed_advice <- clip_advice_saving(imputed_advice)
  advice$scenarios <- list(clip_advice_saving(advice), clipped_imputed_advice)
  advice$raw_saving <- extend_interval(advice$raw_saving, imputed_advice$raw$saving)
  advice$imputed <- advice$evaluate_on_sample(imputed_rule)
  imputed_policy <- imputed_advice$policy
  uses_model <- imputed_policy == "model"
  is_fitted <- imputed_advice$reported_rule == "fitted" || is.null(advice$recalibration_saving)
  logit_difference <- abs(qlogis(advice$prevalence) - qlogis(imputed_advice$prevalence))
  is_different <- advice$verdict != imputed_advice$verdict || advice$policy != imputed_policy ||
    (uses_model && is_fitted && logit_difference > MAX_PREVALENCE_LOGIT_DIFFERENCE)
  if (is_different) {
    if (uses_model) advice <- set_reported_rule(advice, if (is_fitted) "imputed" else "raw")
    if (uses_model || (advice$policy != "model" && imputed_policy != "costs")) {
      advice$policy <- imputed_policy
    }
    advice <- mark_inconclusive(advice, "two_readings")
  }
  advice$saving <- extend_interval(advice$saving, imputed_advice$saving)
  advice <- clip_advice_saving(advice)
  advice$saving <- extend_interval(advice$saving, clipped_imputed_advice$saving)
  advice
}

# Extend the limits of `interval` to cover `other`, keeping its estimate.
extend_interval <- function(interval, other) {
  c(
    estimate = interval[["estimate"]],
    low = min(interval[["low"]], other[["low"]]),
    high = max(interval[["high"]], other[["high"]])
  )
}

# Clip the reported saving to what is feasible at the observed prevalence.
clip_advice_saving <- function(advice) {
  references <- advice$references
  reference_cost <- switch(advice$reference_policy,
    all = references$cost_all,
    none = references$cost_none,
    costs = references$min_cost
  )
  advice$saving <- clip_to_feasible_saving(
    advice$saving, reference_cost - advice$model_cost, references
  )
  advice
}

# Return whether `stated_advice` still holds at the cost ratio of `advice`.
is_advice_stable <- function(advice, stated_advice) {
  has_same_policy <- advice$policy == stated_advice$policy
  if (!is.null(stated_advice$baseline)) {
    has_same_decision <- advice$baseline$decision == stated_advice$baseline$decision
    if (!has_same_decision || !has_same_policy) return(FALSE)
    if (stated_advice$policy == "baseline") return(TRUE)
  }
  if (!stated_advice$verdict %in% PASSING_VERDICTS) {
    return(advice$verdict == stated_advice$verdict && has_same_policy)
  }
  advice$verdict %in% PASSING_VERDICTS && advice[[stated_advice$reported_rule]]$saving[["low"]] > 0
}

# Return the index in POLICIES of the recommended policy if it is conclusive, otherwise 0.
encode_conclusive_policy <- function(advice) {
  decision <- advice$baseline$decision
  is_conclusive <- advice$verdict != "inconclusive"
  if (advice$policy == "baseline") {
    is_conclusive <- decision == "keep"
  } else if (advice$policy == "model" && !is.null(decision)) {
    is_conclusive <- is_conclusive && decision == "switch"
  }
  if (is_conclusive && !is_forced_inconclusive(advice)) match(advice$policy, POLICIES) else 0
}

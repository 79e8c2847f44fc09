# The model's rule compared with the baseline policy, and the model's break-even cost.

SWITCH_DECISIONS <- c("switch", "keep", "unclear")
# Under monitoring, the test is repeated every period, so a switch needs stronger evidence.
REPEATED_TEST_MARGIN_FACTOR <- 1.5
MIN_MONITORED_SAVING_FRACTION <- 0.02

# Return the baseline's decisions at one cost ratio.
get_baseline_decisions <- function(baseline, ratio_index) {
  baseline$first_positive_indices <= baseline$grid_indices[ratio_index]
}

# Add the comparison with the baseline to `advice`, and update its policy.
compare_with_baseline <- function(advice, model, sample, ratio_index) {
  baseline <- model$baseline
  if (is.null(baseline)) return(advice)
  comparison <- measure_baseline(advice, model, sample, ratio_index)
  decision <- decide_switch(advice, model, comparison)
  is_beaten <- is_baseline_beaten_without_model(advice, baseline, comparison)
  has_no_one_sided_saving <- comparison$is_one_sided && advice$saving[["estimate"]] <= 0
  if (has_no_one_sided_saving || (was_stopped(baseline) && decision != "switch")) {
    advice$policy <- advice$reference_policy
  }
  if (decision != "switch" && !is_beaten) advice$policy <- "baseline"
  difference <- comparison$difference
  total_weight <- sum(sample$weights)
  advice$baseline <- list(
    saving = comparison$saving,
    decision = decision,
    performance = comparison$performance,
    values = c(
      comparison$performance,
      saving = comparison$saving,
      decision = match(decision, SWITCH_DECISIONS),
      model_cost = baseline$model_cost,
      more_actions = -sum(difference[c("counts.tp", "counts.fp")]) / total_weight,
      more_misses = -difference[["counts.fn"]] / total_weight,
      is_judged = baseline$is_evaluable
    )
  )
  advice
}

# Return the baseline's performance, and the model's saving over it.
measure_baseline <- function(advice, model, sample, ratio_index) {
  baseline <- model$baseline
  multiplier <- model$fn_cost_multipliers[ratio_index]
  paired_sample <- scale_fn_costs(reweight_sample(sample, baseline$weights), multiplier)
  baseline_decisions <- get_baseline_decisions(baseline, ratio_index)
  baseline_bias <- baseline$cross_validation_bias[ratio_index]
  baseline_performance <- itemize_costs(paired_sample, baseline_decisions)
  model_performance <- itemize_costs(paired_sample, advice$decisions)
  saving <- widen_interval(
    estimate_saving(paired_sample, advice$decisions, baseline_decisions),
    advice$optimism + baseline_bias,
    advice$cross_validation_bias + baseline$optimism[ratio_index]
  )
  saving <- clip_interval(saving, -model_performance[["cost"]], baseline_performance[["cost"]])
  # The paired weights estimate only the difference, which is added to the model's reported values.
  difference <- baseline_performance - model_performance
  performance <- itemize_costs(scale_fn_costs(sample, multiplier), advice$decisions) + difference
  performance[["cost"]] <- performance[["cost"]] + baseline$model_cost
  list(
    sample = paired_sample,
    baseline_decisions = baseline_decisions,
    baseline_bias = baseline_bias,
    saving = saving - model$model_cost + baseline$model_cost,
    difference = difference,
    performance = performance,
    is_conclusive = !is_forced_inconclusive(advice) && baseline$is_evaluable,
    is_one_sided = baseline$is_monitored && baseline$is_evaluable &&
      advice$inconclusive_reason == "one_side"
  )
}

# Return whether the previous run advised to stop using the baseline.
was_stopped <- function(baseline) identical(baseline$previous_decision, "stop")

# Return one of SWITCH_DECISIONS.
decide_switch <- function(advice, model, comparison) {
  baseline <- model$baseline
  baseline_decisions <- comparison$baseline_decisions
  baseline_cost <- comparison$performance[["cost"]]
  # Where only one side has labels, a change within that side can still be evaluated.
  is_evaluable <- comparison$is_conclusive ||
    (comparison$is_one_sided && is_within_labeled_side(advice, baseline_decisions))
  if (is_evaluable && is_saving_sufficient(comparison$saving, baseline, baseline_cost)) {
    return("switch")
  }
  is_no_better <- comparison$saving[["high"]] < -1e-12 * baseline_cost ||
    (all(baseline_decisions == advice$decisions) && model$model_cost >= baseline$model_cost)
  # A loss on the model's training rows is conclusive, although a saving there is not.
  is_loss_conclusive <- comparison$is_conclusive || advice$inconclusive_reason == "training_rows"
  if (is_no_better && is_loss_conclusive) "keep" else "unclear"
}

# Return whether the model changes decisions only on the side of the baseline that has labels.
is_within_labeled_side <- function(advice, baseline_decisions) {
  if (advice$reference_policy == "none") return(all(baseline_decisions[advice$decisions]))
  all(advice$decisions[baseline_decisions])
}

# Return whether `saving` justifies a switch from the baseline.
is_saving_sufficient <- function(saving, baseline, baseline_cost) {
  if (!baseline$is_monitored) return(saving[["low"]] > 0)
  estimate <- saving[["estimate"]]
  if (identical(baseline$previous_decision, "change")) return(estimate > 0)
  margin_factor <- if (baseline$has_drifted) 1 else REPEATED_TEST_MARGIN_FACTOR
  estimate > margin_factor * (estimate - saving[["low"]]) &&
    estimate > MIN_MONITORED_SAVING_FRACTION * baseline_cost
}

# Return whether a reference policy is preferable to the baseline.
is_baseline_beaten_without_model <- function(advice, baseline, comparison) {
  references <- advice$references
  baseline_cost <- comparison$performance[["cost"]]
  is_stopped <- was_stopped(baseline)
  if (!is_stopped && references$min_cost >= baseline_cost) return(FALSE)
  is_preferable <- function(policy) {
    is_evaluable <- comparison$is_conclusive ||
      (comparison$is_one_sided && policy == advice$reference_policy)
    if (!is_evaluable) return(FALSE)
    decisions <- get_reference_decisions(policy, references, comparison$sample)
    saving <- estimate_saving(comparison$sample, decisions, comparison$baseline_decisions)
    saving <- widen_interval(saving, comparison$baseline_bias, 0) + baseline$model_cost
    if (is_stopped) return(saving[["high"]] > 0)
    is_non_inferior <- saving[["estimate"]] > 0 &&
      saving[["low"]] > -MATERIAL_SAVING_FRACTION * baseline_cost
    saving[["low"]] > 0 || (baseline$has_drifted && is_non_inferior)
  }
  policies <- c("all", "none", if (baseline$is_monitored && references$is_cost_only_best) "costs")
  any(vapply(policies, is_preferable, NA))
}

# Count the rows where Python's baseline differs from the cutoff or the model that defines it.
count_baseline_mismatches <- function(baseline, evaluations) {
  if (is.null(baseline$source_index)) return(0)
  source <- evaluations[[baseline$source_index]]
  expected <- if (is.null(baseline$source_cutoff)) {
    source$advice$raw$decisions
  } else {
    apply_cutoff(source$model, baseline$source_cutoff)
  }
  mismatch_count <- sum(expected != get_baseline_decisions(baseline, 1))
  if (is.null(baseline$stored_cutoff)) return(mismatch_count)
  mismatch_count + sum(expected != apply_cutoff(source$model, baseline$stored_cutoff))
}

# Return the model cost, and the highest one at which the model beats every alternative.
compute_break_even_cost <- function(model, advice, saving_over_other_models) {
  saving_over_baseline <- if (isTRUE(model$baseline$is_independent)) advice$baseline$saving
  savings <- rbind(advice$saving, saving_over_other_models, saving_over_baseline)
  c(amount = model$model_cost, highest = apply(savings, 2, min) + model$model_cost)
}

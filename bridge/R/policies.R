# The reference policies, which use no model, and the comparison of a rule with them.

POLICIES <- c("model", "all", "none", "costs", "baseline")

# Evaluate treat-all, treat-none and, with per-row costs, the cost-only policy.
evaluate_reference_policies <- function(sample, cost_only_cutoff) {
  cost_all <- compute_mean_cost(sample, TRUE)
  cost_none <- compute_mean_cost(sample, FALSE)
  references <- list(
    cost_all = cost_all,
    cost_none = cost_none,
    min_cost = min(cost_all, cost_none),
    is_cost_only_best = FALSE,
    cost_only_error = 0
  )
  if (!sample$has_row_costs) return(references)
  cost_only <- evaluate_cost_only_policy(sample, cost_only_cutoff)
  references$cost_only_decisions <- cost_only$decisions
  references$cost_only_error <- abs(cost_only$cost - cost_only$min_cost) / max(cost_all, cost_none)
  references$is_cost_only_best <- cost_only$cost < references$min_cost * (1 - 1e-9)
  if (references$is_cost_only_best) {
    references$min_cost <- cost_only$cost
    references$cost_only_cutoff <- cost_only_cutoff
  }
  references
}

# Apply Python's cutoff on the costs. `min_cost` is the minimum over all cutoffs, for comparison.
evaluate_cost_only_policy <- function(sample, cutoff) {
  if (length(sample$cost_fn) == 1) {
    scores <- -sample$cost_fp
    cutoff <- -cutoff
  } else if (length(sample$cost_fp) == 1) {
    scores <- sample$cost_fn
  } else {
    # Python ranks the cost ratios in single precision.
    scores <- round_to_precision(sample$cost_fn / sample$cost_fp, 4)
    cutoff <- round_to_precision(cutoff, 4)
  }
  cutoffs <- c(sort(unique(scores)), Inf)
  cost_totals <- count_by_cutoff(scores, sample$labels, get_error_costs(sample), cutoffs)
  decisions <- scores >= cutoff
  list(
    decisions = decisions,
    cost = compute_mean_cost(sample, decisions),
    min_cost = min(cost_totals$fp + cost_totals$fn) / sum(sample$weights)
  )
}

# Return the decisions of the reference policy "all", "none" or "costs".
get_reference_decisions <- function(policy, references, sample) {
  if (policy == "costs") return(references$cost_only_decisions)
  rep(policy == "all", length(sample$labels))
}

# Return the cheapest reference policy. A tie goes to "all" only if `decisions` are all positive.
select_reference_policy <- function(references, decisions) {
  if (references$is_cost_only_best) return("costs")
  is_tied <- abs(references$cost_all - references$cost_none) < 1e-12 * references$cost_all
  prefers_all <- if (is_tied) all(decisions) else references$cost_all < references$cost_none
  if (prefers_all) "all" else "none"
}

# Clip `saving` to lie between the savings of an always wrong and an always correct rule.
clip_to_feasible_saving <- function(saving, reference_cost, references) {
  clip_interval(saving, reference_cost - references$cost_all - references$cost_none, reference_cost)
}

# Return the out-of-fold cost of the raw rule less its in-sample cost, floored at 0.
estimate_cross_validation_bias <- function(model, sample, rule, ratio_index, out_of_fold_cost) {
  if (rule$scale != "identity" || is.null(model$in_sample_scores)) return(0)
  in_sample_decisions <- apply_rule(model, sample, rule, ratio_index, model$in_sample_scores)
  max(out_of_fold_cost - compute_mean_cost(sample, in_sample_decisions), 0)
}

# Evaluate `rule` against every reference policy. Intervals allow for fitting on the same rows.
evaluate_rule <- function(model, sample, references, rule, ratio_index) {
  decisions <- apply_rule(model, sample, rule, ratio_index)
  cost <- compute_mean_cost(sample, decisions)
  optimism <- rule$optimism[ratio_index]
  bias <- estimate_cross_validation_bias(model, sample, rule, ratio_index, cost)
  estimate_saving_over <- function(reference_decisions) {
    widen_interval(estimate_saving(sample, decisions, reference_decisions), optimism, bias)
  }
  model_cost <- model$model_cost
  saving_over_none <- estimate_saving_over(FALSE) - model_cost
  saving_over_all <- estimate_saving_over(TRUE) - model_cost
  saving <- pmin(saving_over_none, saving_over_all)
  if (references$is_cost_only_best) {
    saving <- pmin(saving, estimate_saving_over(references$cost_only_decisions) - model_cost)
  }
  if (!sample$has_row_costs) {
    # These bounds hold at any prevalence.
    costs <- c(sample$cost_fp, sample$cost_fn * model$fn_cost_multipliers[ratio_index])
    saving <- clip_interval(saving, -max(costs) - model_cost, prod(costs) / sum(costs) - model_cost)
  }
  list(
    decisions = decisions,
    cost = cost,
    cutoff = rule$cutoffs[ratio_index],
    optimism = optimism,
    cross_validation_bias = bias,
    positive_rate = weighted.mean(decisions, sample$weights),
    unfollowed_count = count_unfollowed_rows(model, sample, decisions, rule, ratio_index),
    estimate_saving_over = estimate_saving_over,
    saving_over_none = saving_over_none,
    saving_over_all = saving_over_all,
    saving = saving,
    corrected_saving = saving[["estimate"]] - optimism
  )
}

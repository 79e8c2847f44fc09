# The reference analysis of one group, recomputed from its rows. Values are named as in result.json.
#
# Python sends each rule as it will be applied: the exact threshold, the rounded cutoffs, the fitted
# calibrator and its optimism. R checks each against its own estimate and then uses Python's, so
# that rounding error cannot put a row that lies exactly on a cutoff on different sides.
#
# A `ratio_index` indexes the cost ratios that Python selected. The first is the stated ratio.

EXCLUSION_REASONS <- c(
  "pending", "earlier", "unaudited", "zero_weight", "training", "no_value", "no_outcome"
)
AUDIT_POWER_QUANTILE <- 0.84 # the normal quantile for a power of 80%
MIN_AUDIT_SIZE <- 40

# Return one named vector of reference values for each model of a group.
compute_group_reference <- function(sample, exclusions, weighting_classes, prevalence, models,
                                    threshold_options, best_index, runner_up_index) {
  sample <- build_sample(sample, weighting_classes, prevalence)
  evaluations <- lapply(models, function(model) {
    evaluate_model(model, reweight_sample(sample, model$censoring_weights), threshold_options)
  })
  group_values <- c(
    summarize_sample(sample, models[[1]]$follow_up),
    summarize_exclusions(exclusions),
    left_out.reweighted = !is.null(weighting_classes)
  )
  comparisons <- lapply(seq_along(models), function(index) {
    if (index != best_index) compare_models(evaluations[[best_index]], evaluations[[index]])
  })
  lapply(seq_along(models), function(index) {
    model <- models[[index]]
    values <- c(
      group_values,
      evaluations[[index]]$values,
      comparisons[[index]],
      practice_error = if (!is.null(model$baseline)) {
        count_baseline_mismatches(model$baseline, evaluations)
      },
      model_cost = if (model$has_model_cost) {
        saving <- get_saving_over_other_models(index, comparisons, best_index, runner_up_index)
        compute_break_even_cost(model, evaluations[[index]]$advice, saving)
      }
    )
    if (!is.null(model$follow_up)) {
      error <- compute_comparison_weight_error(model, models[[best_index]], sample$labels)
      values[["censoring_error"]] <- max(values[["censoring_error"]], error)
    }
    values
  })
}

# Return the sample's sizes, and its costs where they are scalars.
summarize_sample <- function(sample, follow_up) {
  c(
    n = max(sum(sample$frequencies), length(follow_up$times)),
    events = sum(sample$labels * sample$frequencies),
    clusters = if (!is.null(sample$cluster_ids)) length(unique(sample$cluster_ids)),
    ratio = if (!sample$has_row_costs) sample$cost_fn / sample$cost_fp,
    rule.cost_fp = if (length(sample$cost_fp) == 1) sample$cost_fp,
    rule.cost_fn = if (length(sample$cost_fn) == 1) sample$cost_fn
  )
}

# Count the excluded rows by reason, and return the event rate of those that lack a value.
summarize_exclusions <- function(exclusions) {
  reasons <- EXCLUSION_REASONS[exclusions$reason_codes + 1]
  frequencies <- exclusions$frequencies
  counts <- vapply(EXCLUSION_REASONS, function(reason) sum(frequencies[reasons == reason]), 0)
  is_labeled <- reasons == "no_value" & !is.na(exclusions$labels)
  event_rate <- if (any(is_labeled)) {
    weighted.mean(exclusions$labels[is_labeled], frequencies[is_labeled])
  }
  c(
    dropped = sum(counts[c("no_value", "no_outcome")]),
    left_out = c(counts, event_rate = event_rate)
  )
}

# Compare two evaluations on the same rows: the extra cost of `candidate`, and DeLong's z.
compare_models <- function(best, candidate) {
  pairing <- candidate$model$pairing
  sample <- best$sample
  best_model_cost <- best$model$model_cost
  candidate_model_cost <- candidate$model$model_cost
  extra_cost <- estimate_saving(
    reweight_sample(sample, pairing$weights), best$advice$decisions, candidate$advice$decisions
  )
  extra_cost <- widen_interval(extra_cost, best$advice$optimism, candidate$advice$optimism)
  extra_cost <- clip_interval(
    extra_cost + (candidate_model_cost - best_model_cost),
    -best$advice$cost - best_model_cost,
    candidate$advice$cost + candidate_model_cost
  )
  candidate_auc <- candidate$auc
  if (!is.null(pairing$weights)) {
    candidate_auc <- compute_auc(candidate$model$scores, sample$labels, sample$weights)
  }
  variance <- compute_delong_variance(best$auc$influence - candidate_auc$influence, sample)
  is_inconclusive <- is_forced_inconclusive(best$advice) || is_forced_inconclusive(candidate$advice)
  c(
    extra_cost = extra_cost,
    tied = extra_cost[["low"]] <= 0 || is_inconclusive || !pairing$is_evaluable,
    auc_z = if (isTRUE(variance > 1e-20)) (best$auc$area - candidate_auc$area) / sqrt(variance)
  )
}

# Return the saving of model `index` over the best other model, or NULL if there is no other.
get_saving_over_other_models <- function(index, comparisons, best_index, runner_up_index) {
  keys <- c("extra_cost.estimate", "extra_cost.low", "extra_cost.high")
  # Negating an interval swaps its limits.
  if (index != best_index) return(-unname(comparisons[[index]][keys[c(1, 3, 2)]]))
  if (!is.null(runner_up_index)) unname(comparisons[[runner_up_index]][keys])
}

# Evaluate one model. `values` holds its reference values; the rest serves model comparisons.
evaluate_model <- function(model, sample, threshold_options) {
  scenario <- fit_scenario(model, sample, model$fitted_rule)
  imputed_scenario <- fit_imputed_scenario(model)
  advice_by_ratio <- lapply(seq_along(model$fn_cost_multipliers), function(ratio_index) {
    advice <- determine_adjusted_advice(scenario, imputed_scenario, ratio_index)
    compare_with_baseline(advice, model, sample, ratio_index)
  })
  advice <- advice_by_ratio[[1]]
  auc <- compute_auc(model$scores, sample$labels, sample$weights)
  probabilities <- model$scores
  if (!model$is_probability) probabilities <- predict_probability(model$fitted_rule, model$scores)
  exact_threshold <- sample$cost_fp / (sample$cost_fp + sample$cost_fn)
  imputed_values <- imputed_scenario$values
  values <- c(
    threshold_error = max(abs(model$threshold - exact_threshold)),
    prevalence = weighted.mean(sample$labels, sample$weights),
    summarize_advice(model, sample, advice),
    summarize_follow_up(model, sample),
    versus_baseline = advice$baseline$values,
    summarize_accuracy(model, sample, advice, probabilities),
    summarize_subgroups(model, sample, advice, probabilities),
    summarize_stability(model, advice_by_ratio),
    summarize_auc(auc, sample),
    calibration = c(
      brier = weighted.mean((sample$labels - probabilities)^2, sample$weights),
      mean_probability = weighted.mean(probabilities, sample$weights)
    ),
    scenario$values,
    other = imputed_values[grep("_error$", names(imputed_values))],
    summarize_cutoffs(model, sample, threshold_options),
    limit = summarize_resource_limit(model, sample, advice$decisions),
    row_costs = if (sample$has_row_costs) summarize_row_costs(model, sample, advice$decisions)
  )
  list(values = values, auc = auc, advice = advice, sample = sample, model = model)
}

# Fit the scenario in which missing labels are imputed, or return NULL if there is none.
fit_imputed_scenario <- function(model) {
  inputs <- model$imputed_scenario
  if (is.null(inputs)) return(NULL)
  imputed_model <- replace(model, c("scores", "in_sample_scores"), list(inputs$scores, NULL))
  fit_scenario(imputed_model, build_sample(inputs$sample), inputs$fitted_rule)
}

# Return the AUC with DeLong's confidence interval.
summarize_auc <- function(auc, sample) {
  margin <- Z_95 * sqrt(compute_delong_variance(auc$influence, sample))
  c(
    auc = auc$area,
    auc_interval = if (is.finite(margin)) {
      c(low = max(auc$area - margin, 0), high = min(auc$area + margin, 1))
    }
  )
}

# Return whether the advice holds at each stability boundary, and each ratio's conclusive policy.
summarize_stability <- function(model, advice_by_ratio) {
  other_advice <- advice_by_ratio[-1]
  boundary_advice <- other_advice[seq_len(model$stability_boundary_count)]
  c(
    holds = name_by_index(vapply(boundary_advice, is_advice_stable, NA, advice_by_ratio[[1]])),
    settled = name_by_index(vapply(other_advice, encode_conclusive_policy, 0)),
    holds.low = model$stable_ratio_range[1],
    holds.high = model$stable_ratio_range[2]
  )
}

# Name the elements "1", "2", ..., so that c() and unlist() build keys such as "curve.1".
name_by_index <- function(values) setNames(values, seq_along(values))

# Return the values that the summary page reports for the advice at the stated ratio.
summarize_advice <- function(model, sample, advice) {
  event_weight <- sum(sample$weights * sample$labels)
  event_cost <- sum(sample$weighted_fn_costs * sample$labels)
  c(
    verdict = match(advice$verdict, VERDICTS),
    summarize_decisions(sample, advice$raw$decisions, model$model_cost),
    saving = advice$raw_saving,
    net_benefit = advice$raw$saving_over_none[["estimate"]] * event_weight / event_cost,
    if (model$is_probability) summarize_recalibration(model, sample, advice),
    stop = summarize_stated_ratio(model, sample, advice),
    advice = c(follows = match(advice$policy, POLICIES), summarize_policy(model, sample, advice)),
    stop.adjusted = model$is_probability && advice$reported_rule != "raw",
    rule.is_yes_no = model$is_supplied_probability && all(model$scores %in% 0:1),
    rule.lower_is_riskier = model$direction < 0,
    left_out.unseen.edge = model$fitted_rule$tail_boundary,
    by_costs_error = advice$references$cost_only_error,
    left_out.unseen.audit = if (!is.null(model$unlabeled_tail)) compute_audit_size(model),
    left_out = if (!is.null(model$unlabeled)) summarize_unlabeled_rows(model, sample, advice)
  )
}

# Return the recalibrated rule's performance, and check the rounding of the printed threshold.
summarize_recalibration <- function(model, sample, advice) {
  c(
    recalibrated = c(
      summarize_decisions(sample, advice$fitted$decisions, model$model_cost),
      saving = advice$fitted$saving
    ),
    calibration.price = clip_to_feasible_saving(
      advice$recalibration_saving, advice$raw$cost, advice$references
    ),
    printed_threshold_error = if (!sample$has_row_costs) {
      mismatch_count <- sum(apply_cutoff(model, model$printed_threshold) != advice$raw$decisions)
      is_inaccurate <- abs(model$printed_threshold / model$threshold - 1) > 0.01
      mismatch_count + is_inaccurate
    }
  )
}

# Return the performance of the reported rule and of the reference policies.
summarize_stated_ratio <- function(model, sample, advice) {
  references <- advice$references
  c(
    summarize_decisions(sample, advice$decisions, model$model_cost),
    model_cost = model$model_cost,
    cost_wasted = compute_mean_fp_cost(sample, advice$decisions),
    saving = advice$saving,
    cut = if (isTRUE(is.finite(advice$cutoff))) advice$cutoff,
    rival = match(advice$reference_policy, POLICIES),
    threshold = if (!sample$has_row_costs) sample$threshold,
    cost_all = references$cost_all,
    cost_none = references$cost_none,
    by_costs = if (references$is_cost_only_best) {
      c(cut = references$cost_only_cutoff, itemize_costs(sample, references$cost_only_decisions))
    },
    readings = unlist(name_by_index(lapply(advice$scenarios, summarize_scenario_advice)))
  )
}

# Return the advice under one scenario for the missing labels.
summarize_scenario_advice <- function(advice) {
  c(
    verdict = match(advice$verdict, VERDICTS),
    follows = match(advice$policy, POLICIES),
    cut = if (isTRUE(is.finite(advice$cutoff))) advice$cutoff,
    saving = advice$saving,
    prevalence = advice$prevalence
  )
}

# Return the confusion counts and mean cost of the recommended policy.
summarize_policy <- function(model, sample, advice) {
  if (advice$policy == "model") {
    return(summarize_decisions(sample, advice$decisions, model$model_cost))
  }
  if (advice$policy == "baseline") {
    performance <- advice$baseline$performance
    return(performance[names(performance) != "cost_wasted"])
  }
  summarize_decisions(sample, get_reference_decisions(advice$policy, advice$references, sample))
}

# Return the frequency weights of the unlabeled rows.
get_unlabeled_frequencies <- function(unlabeled) {
  if (is.null(unlabeled$frequencies)) rep(1, length(unlabeled$scores)) else unlabeled$frequencies
}

# Return the positive rates of labeled and unlabeled rows, and the size of the unlabeled tail.
summarize_unlabeled_rows <- function(model, sample, advice) {
  unlabeled <- model$unlabeled
  frequencies <- get_unlabeled_frequencies(unlabeled)
  unlabeled_decisions <- apply_stored_rule(model, unlabeled$scores, unlabeled$threshold)
  c(
    picked_with_outcome = weighted.mean(advice$decisions, sample$frequencies),
    picked_without_outcome = weighted.mean(unlabeled_decisions, frequencies),
    unseen.rows = if (!is.null(unlabeled$tail_boundary)) {
      is_above <- apply_cutoff(model, unlabeled$tail_boundary, unlabeled$scores)
      sum(frequencies[is_above != model$unlabeled_tail$is_low])
    }
  )
}

# Return the sample size that distinguishes the unlabeled side's event rate from the threshold.
compute_audit_size <- function(model) {
  threshold <- median(model$threshold)
  is_low <- model$unlabeled_tail$is_low
  unlabeled <- model$unlabeled
  on_side <- if (length(unlabeled$scores)) {
    apply_stored_rule(model, unlabeled$scores, unlabeled$threshold) != is_low
  }
  event_rate <- if (any(on_side)) {
    probabilities <- predict_probability(model$stored_rule, unlabeled$scores[on_side])
    weighted.mean(probabilities, get_unlabeled_frequencies(unlabeled)[on_side])
  } else {
    # Without scores, assume the midpoint of that side's probabilities.
    if (is_low) threshold / 2 else (threshold + 1) / 2
  }
  null_variance <- threshold * (1 - threshold)
  distance <- if (is_low) threshold - event_rate else event_rate - threshold
  effect_size <- max(distance, null_variance / 4)
  margin <- Z_95 * sqrt(null_variance) + AUDIT_POWER_QUANTILE * sqrt(event_rate * (1 - event_rate))
  max((margin / effect_size)^2, MIN_AUDIT_SIZE)
}

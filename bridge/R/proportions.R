# Weighted proportions with confidence intervals, and the accuracy metrics built from them.

# Sum the squares of `values` over independent units: clusters if there are any, otherwise rows.
sum_unit_squares <- function(values, sample) {
  if (is.null(sample$cluster_ids)) return(sum(values^2 / sample$effective_sizes))
  sum(rowsum(values, sample$cluster_ids)^2)
}

# Return the linearisation variance of the weighted mean of `values`.
compute_mean_variance <- function(values, sample, weights = sample$weights) {
  sum_unit_squares(weights * (values - weighted.mean(values, weights)), sample) / sum(weights)^2
}

# Return the proportion of successes in `row_mask`, and its effective size (Korn and Graubard).
estimate_proportion <- function(is_success, row_mask, sample) {
  if (!any(row_mask)) return(c(proportion = 0, effective_size = 0))
  weights <- sample$weights * row_mask
  distinct_values <- unique(is_success[row_mask])
  if (length(distinct_values) == 1) {
    effective_size <- sum(weights)^2 / sum_unit_squares(weights, sample)
    return(c(proportion = distinct_values, effective_size = effective_size))
  }
  proportion <- weighted.mean(is_success, weights)
  variance <- compute_mean_variance(is_success, sample, weights)
  kish_size <- sum(weights)^2 / sum(weights^2 / sample$effective_sizes)
  effective_size <- min(proportion * (1 - proportion) / variance, kish_size)
  c(proportion = proportion, effective_size = effective_size)
}

# Return a proportion with its Clopper-Pearson interval, or NULL if `row_mask` selects no row.
compute_proportion_interval <- function(is_success, sample,
                                        row_mask = rep(TRUE, length(is_success))) {
  estimate <- estimate_proportion(is_success, row_mask, sample)
  proportion <- estimate[["proportion"]]
  effective_size <- estimate[["effective_size"]]
  if (effective_size == 0) return(NULL)
  success_count <- prod(proportion, effective_size)
  failure_count <- (1 - proportion) * effective_size
  c(
    estimate = proportion,
    low = qbeta(0.025, success_count, failure_count + 1),
    high = qbeta(0.975, success_count + 1, failure_count)
  )
}

# Return the accuracy metrics of the reported rule, and the intervals of the calibration metrics.
summarize_accuracy <- function(model, sample, advice, probabilities) {
  is_event <- sample$labels == 1
  decisions <- advice$decisions
  is_correct <- decisions == is_event
  rule <- advice[[advice$reported_rule]]
  references <- advice$references
  saving_over_none <- clip_to_feasible_saving(
    rule$saving_over_none, references$cost_none - model$model_cost, references
  )
  saving_over_all <- clip_to_feasible_saving(
    rule$saving_over_all, references$cost_all - model$model_cost, references
  )
  non_event_rate <- weighted.mean(!is_event, sample$weights)
  expected_rate <- weighted.mean(probabilities, sample$weights)
  c(
    accuracy = c(
      sensitivity = compute_proportion_interval(is_correct, sample, is_event),
      specificity = compute_proportion_interval(is_correct, sample, !is_event),
      positive_predictive_value = compute_proportion_interval(is_correct, sample, decisions),
      negative_predictive_value = compute_proportion_interval(is_correct, sample, !decisions),
      standardised_net_benefit = saving_over_none / references$cost_none,
      actions_avoided = saving_over_all * non_event_rate / references$cost_all
    ),
    calibration = c(
      brier_interval = compute_brier_interval(sample, probabilities),
      observed_to_expected = if (model$is_probability && expected_rate > 1e-300) {
        compute_proportion_interval(is_event, sample) / expected_rate
      }
    )
  )
}

# Return the Brier score with its Wald interval, clipped to [0, 1].
compute_brier_interval <- function(sample, probabilities) {
  squared_errors <- (sample$labels - probabilities)^2
  standard_error <- sqrt(compute_mean_variance(squared_errors, sample))
  interval <- weighted.mean(squared_errors, sample$weights) +
    c(estimate = 0, low = -1, high = 1) * Z_95 * standard_error
  pmin(pmax(interval, 0), 1)
}

# Performance across cutoffs: the threshold methods, the minimum cost and the decision curve.

# Return each threshold method's result, the minimum cost, the decision curve and the default rule.
summarize_cutoffs <- function(model, sample, threshold_options) {
  sort_order <- order(model$scores)
  scores <- model$scores[sort_order]
  labels <- sample$labels[sort_order]
  weights <- sample$weights[sort_order]
  error_costs <- labels * sample$weighted_fn_costs[sort_order] +
    (1 - labels) * sample$weighted_fp_costs[sort_order]
  cutoffs <- c(scores[c(TRUE, diff(scores) > 0)], Inf)
  counts <- count_by_cutoff(scores, labels, weights, cutoffs)
  cost_totals <- count_by_cutoff(scores, labels, error_costs, cutoffs)
  costs <- (cost_totals$fp + cost_totals$fn) / sum(sample$weights) + model$model_cost

  summarize_index <- function(index) {
    if (is.na(index)) return(NULL)
    c(counts.tp = counts$tp[index], counts.fp = counts$fp[index], cost = costs[index])
  }
  summarize_cutoff <- function(cutoff) {
    cutoff <- round_to_precision(cutoff, model$score_byte_count)
    summarize_index(findInterval(cutoff, cutoffs, left.open = TRUE) + 1)
  }

  criteria <- compute_threshold_criteria(counts, threshold_options)
  methods <- lapply(criteria, function(criterion) summarize_index(find_first_maximum(criterion)))
  decision_curve <- NULL
  if (model$is_probability) {
    methods$fixed_half <- summarize_cutoff(0.5)
    # With binned scores, Python moves these two thresholds onto a bin edge.
    if (!model$is_binned) {
      methods$prevalence <- c(threshold = weighted.mean(labels, weights))
      methods$mean_probability <- c(threshold = weighted.mean(scores, weights))
    }
    if (!sample$has_row_costs) {
      decision_curve <- compute_decision_curve(model, sample, scores, labels, weights)
    }
  }
  default_decisions <- apply_cutoff(model, model$default_cutoff)
  c(
    best_cut.cost = min(costs),
    rules = unlist(methods),
    curve = decision_curve,
    habit = c(
      itemize_costs(sample, default_decisions, model$model_cost),
      cut = model$current_cutoff
    ),
    least_regret_printed = if (!is.null(model$least_regret_cutoff)) {
      summarize_cutoff(model$least_regret_cutoff)[c("counts.tp", "counts.fp")]
    }
  )
}

# Return the net benefit at each threshold, less the model cost. The columns are sorted by score.
compute_decision_curve <- function(model, sample, scores, labels, weights) {
  thresholds <- model$curve_thresholds
  cutoffs <- round_to_precision(thresholds, model$score_byte_count)
  net_benefits <- compute_net_benefit(scores, labels, weights, thresholds, cutoffs)
  if (isTRUE(model$follow_up$has_weights_per_threshold)) {
    net_benefits <- compute_censored_net_benefit(model, sample$labels, thresholds, net_benefits)
  }
  implied_fn_costs <- sample$cost_fp * (1 - thresholds) / thresholds
  name_by_index(net_benefits - model$model_cost / implied_fn_costs)
}

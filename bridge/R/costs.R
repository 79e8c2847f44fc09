# Costs that vary by row, and the allocation of a limited capacity or budget.

LARGEST_COST_ROW_COUNT <- 5

# Describe the per-row costs, and the saving of per-row thresholds over a common threshold.
summarize_row_costs <- function(model, sample, decisions) {
  row_count <- length(sample$labels)
  mean_fp_cost <- weighted.mean(rep_len(sample$cost_fp, row_count), sample$weights)
  mean_fn_cost <- weighted.mean(rep_len(sample$cost_fn, row_count), sample$weights)
  common_decisions <- apply_stored_rule(model, model$scores, model$common_threshold)
  saving <- clip_interval(
    estimate_saving(sample, decisions, common_decisions),
    -compute_mean_cost(sample, decisions),
    compute_mean_cost(sample, common_decisions)
  )
  error_costs <- get_error_costs(sample)
  largest_costs <- head(sort(error_costs, decreasing = TRUE), LARGEST_COST_ROW_COUNT)
  c(
    mean_fp = mean_fp_cost,
    mean_fn = mean_fn_cost,
    common_threshold = mean_fp_cost / (mean_fp_cost + mean_fn_cost),
    thresholds = c(low = min(model$threshold), high = max(model$threshold)),
    gain = saving,
    largest_rows = min(LARGEST_COST_ROW_COUNT, row_count),
    largest_share = sum(largest_costs) / sum(error_costs)
  )
}

# Allocate a capacity greedily. For a budget, check Python's selection and recompute its gain.
summarize_resource_limit <- function(model, sample, decisions) {
  limit <- model$resource_limit
  if (is.null(limit)) return(NULL)
  row_count <- length(decisions)
  probabilities <- predict_probability(model$stored_rule, model$scores)
  gains <- probabilities * sample$cost_fn - (1 - probabilities) * sample$cost_fp
  gains <- pmax(rep_len(gains, row_count), 0)
  is_budget <- !is.null(limit$action_costs)
  action_costs <- if (is_budget) limit$action_costs else rep(1, row_count)
  gains_per_cost <- ifelse(action_costs > 0, gains / action_costs, Inf)
  ranked_indices <- which(decisions)[order(gains_per_cost[decisions], decreasing = TRUE)]
  is_within_limit <- cumsum(action_costs[ranked_indices]) <= limit$amount * (1 + 1e-12)
  selected_indices <- if (is_budget) limit$selected_indices + 1 else ranked_indices[is_within_limit]
  is_feasible <- all(decisions[selected_indices]) &&
    sum(action_costs[selected_indices]) <= limit$amount * (1 + 1e-9)
  is_binding <- !all(is_within_limit)
  marginal_index <- ranked_indices[!is_within_limit][1]
  c(
    amount = limit$amount,
    binds = is_binding,
    actions = if (is_feasible) length(selected_indices) else -1,
    expected_gain = sum(gains[selected_indices]),
    next_unit = if (is_binding) gains[marginal_index] / action_costs[marginal_index] else 0
  )
}

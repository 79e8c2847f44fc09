# The cost of a set of decisions, and its saving over another, with a 95% confidence interval.
#
# An interval is c(estimate, low, high). docs/methods.md gives the formulas.

Z_95 <- qnorm(0.975)

# Return the sum and the sum of squares of `values`.
compute_moment_sums <- function(values, effective_sizes = 1) {
  c(sum = sum(values), sum_of_squares = sum(values^2 / effective_sizes))
}

# Return the moment sums of `costs` over the selected rows of `sample`.
compute_cost_moments <- function(sample, costs, row_indices) {
  compute_moment_sums(costs[row_indices], sample$effective_sizes[row_indices])
}

# Return the mean of the values, each weighted by itself.
compute_size_biased_mean <- function(moments) moments[["sum_of_squares"]] / moments[["sum"]]

# Return the lower confidence limit of gains less losses, after adding one pseudo-observed loss.
compute_lower_limit <- function(gains, losses, pseudo_loss, is_conservative) {
  net_gain <- gains[["sum"]] - losses[["sum"]]
  losses <- losses + c(pseudo_loss, pseudo_loss^2)
  mean_loss <- compute_size_biased_mean(losses)
  loss_count <- losses[["sum"]] / mean_loss
  mean_gain <- 0
  gain_count <- 0
  gain_fraction <- 0
  if (gains[["sum"]] > 0) {
    mean_gain <- compute_size_biased_mean(gains)
    gain_count <- gains[["sum"]] / mean_gain
    gain_fraction <- qbeta(0.025, gain_count, loss_count)
  }
  total_count <- gain_count + loss_count
  # The first limit allows for error in the fraction of gains; the second also in the total count.
  fraction_limit <- total_count * (gain_fraction * mean_gain - (1 - gain_fraction) * mean_loss)
  count_quantile <- qgamma(if (fraction_limit > 0) 0.025 else 0.975, total_count)
  joint_limit <- fraction_limit * count_quantile / total_count
  if (is_conservative) return(joint_limit)
  net_gain - sqrt((net_gain - fraction_limit)^2 + (fraction_limit - joint_limit)^2)
}

# Estimate the mean saving over `reference_decisions`, which may be a single TRUE or FALSE.
estimate_saving <- function(sample, decisions, reference_decisions) {
  added_indices <- which(decisions > reference_decisions)
  removed_indices <- which(decisions < reference_decisions)
  pseudo_observations <- compute_pseudo_observations(
    sample, added_indices, removed_indices, reference_decisions
  )
  if (!is.null(sample$cluster_ids) && length(added_indices) + length(removed_indices) > 0) {
    net_gains <- compute_cluster_net_gains(sample, added_indices, removed_indices)
    gains <- compute_moment_sums(net_gains[net_gains > 0])
    losses <- compute_moment_sums(-net_gains[net_gains < 0])
    if (length(net_gains)) {
      pseudo_observations <- pmax(pseudo_observations, compute_size_biased_mean(gains + losses))
    }
  } else {
    added <- compute_class_cost_moments(sample, added_indices)
    removed <- compute_class_cost_moments(sample, removed_indices)
    gains <- added$events + removed$non_events
    losses <- added$non_events + removed$events
  }
  total_saving <- c(
    estimate = gains[["sum"]] - losses[["sum"]],
    low = compute_lower_limit(gains, losses, pseudo_observations[[1]], sample$is_conservative),
    high = -compute_lower_limit(losses, gains, pseudo_observations[[2]], sample$is_conservative)
  )
  total_saving / sum(sample$weights)
}

# Return the moment sums of the misclassification costs of the selected events and non-events.
compute_class_cost_moments <- function(sample, row_indices) {
  is_event <- sample$labels[row_indices] == 1
  list(
    events = compute_cost_moments(sample, sample$weighted_fn_costs, row_indices[is_event]),
    non_events = compute_cost_moments(sample, sample$weighted_fp_costs, row_indices[!is_event])
  )
}

# Return the sizes of the pseudo-observed loss and gain, in that order.
compute_pseudo_observations <- function(sample, added_indices, removed_indices,
                                        reference_decisions) {
  fp_costs <- sample$weighted_fp_costs
  fn_costs <- sample$weighted_fn_costs
  has_difference <- length(added_indices) + length(removed_indices) > 0
  sizes <- c(0, 0)
  # With per-row costs, the few rows that differ may not show how large a cost can be.
  if (!has_difference || sample$has_row_costs) {
    sizes <- c(
      compute_size_biased_mean(compute_moment_sums(fp_costs, sample$effective_sizes)),
      compute_size_biased_mean(compute_moment_sums(fn_costs, sample$effective_sizes))
    )
    if (length(reference_decisions) == length(sample$labels)) {
      sizes[] <- max(sizes)
    } else if (reference_decisions) {
      sizes <- rev(sizes)
    }
  }
  if (has_difference) {
    possible_losses <- compute_cost_moments(sample, fp_costs, added_indices) +
      compute_cost_moments(sample, fn_costs, removed_indices)
    possible_gains <- compute_cost_moments(sample, fn_costs, added_indices) +
      compute_cost_moments(sample, fp_costs, removed_indices)
    sizes <- pmax(
      sizes, c(compute_size_biased_mean(possible_losses), compute_size_biased_mean(possible_gains))
    )
  }
  sizes * sample$rows_per_subject
}

# Return each cluster's gains less its losses, omitting those that cancel up to rounding error.
compute_cluster_net_gains <- function(sample, added_indices, removed_indices) {
  labels <- sample$labels
  action_gains <- labels * sample$weighted_fn_costs - (1 - labels) * sample$weighted_fp_costs
  row_gains <- c(action_gains[added_indices], -action_gains[removed_indices])
  cluster_ids <- sample$cluster_ids[c(added_indices, removed_indices)]
  totals <- rowsum(cbind(row_gains, abs(row_gains)), cluster_ids)
  net_gains <- totals[, 1]
  net_gains[abs(net_gains) >= 1e-10 * totals[, 2]]
}

# Clip the limits of `interval` to the bounds, but never past its estimate.
clip_interval <- function(interval, lower_bound, upper_bound) {
  estimate <- interval[["estimate"]]
  c(
    estimate = estimate,
    low = min(max(interval[["low"]], lower_bound), estimate),
    high = max(min(interval[["high"]], upper_bound), estimate)
  )
}

# Move the limits of `interval` outwards by the two margins.
widen_interval <- function(interval, lower_margin, upper_margin) {
  interval + c(0, -lower_margin, upper_margin)
}

# Return each row's weighted cost if it is misclassified.
get_error_costs <- function(sample) {
  ifelse(sample$labels == 1, sample$weighted_fn_costs, sample$weighted_fp_costs)
}

# Return the cost of the false positives, per row.
compute_mean_fp_cost <- function(sample, decisions) {
  sum(sample$weighted_fp_costs[decisions > sample$labels]) / sum(sample$weights)
}

# Return the cost of all misclassifications, per row.
compute_mean_cost <- function(sample, decisions) {
  mean_fn_cost <- sum(sample$weighted_fn_costs[decisions < sample$labels]) / sum(sample$weights)
  compute_mean_fp_cost(sample, decisions) + mean_fn_cost
}

# Return the weighted confusion counts.
count_confusion <- function(sample, decisions) {
  is_event <- sample$labels == 1
  c(
    tp = sum(sample$weights[decisions & is_event]),
    fp = sum(sample$weights[decisions & !is_event]),
    fn = sum(sample$weights[!decisions & is_event]),
    tn = sum(sample$weights[!decisions & !is_event])
  )
}

# Return the confusion counts, and the mean cost including `model_cost`.
summarize_decisions <- function(sample, decisions, model_cost = 0) {
  c(
    counts = count_confusion(sample, decisions),
    cost = compute_mean_cost(sample, decisions) + model_cost
  )
}

# Return the summary of the decisions, with the part of the cost that is due to false positives.
itemize_costs <- function(sample, decisions, model_cost = 0) {
  c(
    summarize_decisions(sample, decisions, model_cost),
    cost_wasted = compute_mean_fp_cost(sample, decisions)
  )
}

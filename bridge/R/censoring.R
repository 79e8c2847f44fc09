# Inverse probability of censoring weights, checked against survival::survfit.
#
# `follow_up` holds the `labeled_count` labeled rows first, and then the censored rows.

# Fit a weighted Kaplan-Meier curve.
fit_survival_curve <- function(times, has_ended, case_weights) {
  if (!requireNamespace("survival", quietly = TRUE)) {
    stop(
      "checking survival times requires the R package survival. ",
      "In R, run install.packages(\"survival\")",
      call. = FALSE
    )
  }
  survival::survfit(
    survival::Surv(times, has_ended) ~ 1,
    weights = case_weights, se.fit = FALSE, timefix = FALSE, robust = FALSE
  )
}

# Return a mask of the censored rows.
is_censored <- function(follow_up) seq_along(follow_up$times) > follow_up$labeled_count

# Return whether the selected rows include a censored row, and none that reached the horizon.
has_insufficient_follow_up <- function(follow_up, row_selector) {
  any(is_censored(follow_up)[row_selector]) &&
    !any(follow_up$times[row_selector] >= follow_up$horizon)
}

# Return the Aalen-Johansen risk at the horizon, which is Kaplan-Meier without competing events.
estimate_horizon_risk <- function(follow_up, labels, row_indices) {
  padded_labels <- c(labels, numeric(length(follow_up$times) - length(labels)))
  is_event <- padded_labels[row_indices] == 1
  if (!any(is_event)) return(0)
  times <- follow_up$times[row_indices]
  weights <- follow_up$weights[row_indices]
  has_ended <- is_event | (!is_censored(follow_up)[row_indices] & times < follow_up$horizon)
  curve <- fit_survival_curve(times, has_ended, weights)
  time_indices <- match(times[is_event], curve$time)
  sum(weights[is_event] * c(1, curve$surv)[time_indices] / curve$n.risk[time_indices])
}

# Return the largest error, over `strata`, of Python's `weights` and of the risk that they imply.
compute_censoring_weight_error <- function(follow_up, labels, strata, weights,
                                           fallback_weights = NULL) {
  if (is.null(strata)) return(0)
  censored_mask <- is_censored(follow_up)
  # At equal times, events come before censoring.
  ranks <- 2 * rank(follow_up$times, ties.method = "min") + censored_mask
  errors <- vapply(split(seq_along(strata), strata), function(row_indices) {
    labeled_indices <- row_indices[!censored_mask[row_indices]]
    if (has_insufficient_follow_up(follow_up, row_indices)) {
      # The weights cannot be estimated in this stratum, so they must equal the fallback.
      if (is.null(fallback_weights)) return(Inf)
      return(max(0, abs(weights - fallback_weights)[labeled_indices]))
    }
    curve <- fit_survival_curve(
      ranks[row_indices], censored_mask[row_indices], follow_up$weights[row_indices]
    )
    prob_uncensored <- c(1, curve$surv)[findInterval(ranks[labeled_indices], curve$time) + 1]
    stratum_weights <- weights[labeled_indices]
    weight_errors <- stratum_weights * prob_uncensored / follow_up$weights[labeled_indices] - 1
    risk_error <- weighted.mean(labels[labeled_indices], stratum_weights) -
      estimate_horizon_risk(follow_up, labels, row_indices)
    max(abs(weight_errors), abs(risk_error))
  }, 0)
  max(errors)
}

# Return the largest error of the weights for the model pairing, the baseline and the subgroups.
compute_comparison_weight_error <- function(model, best_model, labels) {
  compute_error <- function(comparison, fallback_weights) {
    compute_censoring_weight_error(
      model$follow_up, labels, comparison$strata, comparison$weights, fallback_weights
    )
  }
  max(
    compute_error(model$pairing, best_model$censoring_weights),
    compute_error(model$baseline, model$censoring_weights),
    vapply(model$subgroup_partitions, compute_error, 0, model$censoring_weights)
  )
}

# Return the net benefit from the risk among each threshold's positives, or else its fallback.
compute_censored_net_benefit <- function(model, labels, thresholds, fallback_values) {
  follow_up <- model$follow_up
  scores <- c(model$scores, follow_up$censored_rows$scores)
  vapply(seq_along(thresholds), function(index) {
    threshold <- thresholds[index]
    positive_indices <- which(apply_cutoff(model, threshold, scores))
    times <- follow_up$times[positive_indices]
    last_indices <- positive_indices[times == max(times, 0)]
    if (any(is_censored(follow_up)[last_indices]) || threshold == model$threshold) {
      return(fallback_values[[index]])
    }
    risk <- estimate_horizon_risk(follow_up, labels, positive_indices)
    positive_rate <- sum(follow_up$weights[positive_indices]) / sum(follow_up$weights)
    positive_rate * (risk - (1 - risk) * threshold / (1 - threshold))
  }, 0)
}

# Count the censored rows on a side of `rule` where no row reached the horizon.
count_unfollowed_rows <- function(model, sample, decisions, rule, ratio_index) {
  follow_up <- model$follow_up
  censored_rows <- follow_up$censored_rows
  if (is.null(censored_rows)) return(0)
  censored_rows$has_row_costs <- sample$has_row_costs
  censored_decisions <- apply_rule(model, censored_rows, rule, ratio_index, censored_rows$scores)
  followed_decisions <- decisions[follow_up$times[seq_along(decisions)] >= follow_up$horizon]
  positive_count <- if (any(followed_decisions)) 0 else sum(censored_decisions)
  negative_count <- if (all(followed_decisions)) sum(!censored_decisions) else 0
  positive_count + negative_count
}

# Return the error of the model's censoring weights, and the row counts by follow-up status.
summarize_follow_up <- function(model, sample) {
  follow_up <- model$follow_up
  if (is.null(follow_up)) return(NULL)
  labels <- sample$labels
  has_reached_horizon <- follow_up$times[seq_along(labels)] >= follow_up$horizon
  c(
    censoring_error = compute_censoring_weight_error(
      follow_up, labels, follow_up$strata, model$censoring_weights
    ),
    time_to_event = c(
      censored = sum(is_censored(follow_up)),
      followed = sum(has_reached_horizon & !labels),
      competing = sum(!has_reached_horizon & !labels),
      by_score = !follow_up$has_weights_per_threshold
    )
  )
}

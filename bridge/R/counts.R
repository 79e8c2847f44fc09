# Confusion counts by cutoff, and the metrics derived from them. This file depends on no other.

# Sum `values` over the rows whose score is at or above each cutoff.
sum_at_or_above <- function(scores, values, cutoffs) {
  if (is.unsorted(scores)) {
    sort_order <- order(scores)
    scores <- scores[sort_order]
    values <- values[sort_order]
  }
  positive_counts <- length(scores) - findInterval(cutoffs, scores, left.open = TRUE)
  c(0, cumsum(rev(values)))[positive_counts + 1]
}

# Return the weighted tp, fp, fn and tn, each with one element per cutoff.
count_by_cutoff <- function(scores, labels, weights, cutoffs) {
  is_event <- labels == 1
  event_weights <- weights[is_event]
  non_event_weights <- weights[!is_event]
  tp <- sum_at_or_above(scores[is_event], event_weights, cutoffs)
  fp <- sum_at_or_above(scores[!is_event], non_event_weights, cutoffs)
  list(tp = tp, fp = fp, fn = sum(event_weights) - tp, tn = sum(non_event_weights) - fp)
}

# Return the net benefit (Vickers and Elkin, 2006) at each threshold.
compute_net_benefit <- function(scores, labels, weights, thresholds, cutoffs = thresholds) {
  counts <- count_by_cutoff(scores, labels, weights, cutoffs)
  (counts$tp - counts$fp * thresholds / (1 - thresholds)) / sum(weights)
}

# Return the fraction of the other class that each row is ranked correctly against. Ties count half.
compute_placement_values <- function(scores, labels, weights) {
  sort_order <- order(scores)
  sorted_scores <- scores[sort_order]
  is_distinct <- c(TRUE, diff(sorted_scores) > 0)
  cutoffs <- c(sorted_scores[is_distinct], Inf)
  counts <- count_by_cutoff(sorted_scores, labels[sort_order], weights[sort_order], cutoffs)
  ranks <- replace(sort_order, sort_order, cumsum(is_distinct))
  placements <- (counts$tp[ranks] + counts$tp[ranks + 1]) / (2 * counts$tp[1])
  is_event <- labels == 1
  event_ranks <- ranks[is_event]
  placements[is_event] <- (counts$tn[event_ranks] + counts$tn[event_ranks + 1]) / (2 * counts$fp[1])
  placements
}

# Return the area under the ROC curve, and each row's influence on it.
compute_auc <- function(scores, labels, weights) {
  placements <- compute_placement_values(scores, labels, weights)
  is_event <- labels == 1
  area <- weighted.mean(placements[is_event], weights[is_event])
  class_totals <- c(sum(weights[!is_event]), sum(weights[is_event]))
  list(area = area, influence = weights * (placements - area) / class_totals[labels + 1])
}

# Return DeLong's variance from the rows' influence values, or from their cluster totals.
compute_delong_variance <- function(influence, sample) {
  sum_with_bessel_correction <- function(squares, count) sum(squares) * count / (count - 1)
  if (!is.null(sample$cluster_ids)) {
    cluster_totals <- rowsum(influence, sample$cluster_ids)
    return(sum_with_bessel_correction(cluster_totals^2, length(cluster_totals)))
  }
  compute_class_variance <- function(label) {
    in_class <- sample$labels == label
    squares <- influence[in_class]^2 / sample$effective_sizes[in_class]
    sum_with_bessel_correction(squares, sum(sample$frequencies[in_class]))
  }
  compute_class_variance(0) + compute_class_variance(1)
}

# Return the first index that attains the maximum up to rounding error, or NA if there is none.
find_first_maximum <- function(values) {
  values[is.na(values)] <- -Inf
  maximum <- max(values)
  if (maximum == -Inf) return(NA)
  which.max(values >= maximum - 1e-12 * max(abs(maximum), 1))
}

# Return the criterion that each threshold method maximises. The first cutoff must select all rows.
compute_threshold_criteria <- function(counts, options) {
  event_total <- counts$tp[1]
  non_event_total <- counts$fp[1]
  total <- event_total + non_event_total
  positives <- counts$tp + counts$fp
  negatives <- counts$fn + counts$tn
  sensitivity <- counts$tp / event_total
  specificity <- counts$tn / non_event_total
  accuracy <- (counts$tp + counts$tn) / total
  expected_accuracy <- (positives * event_total + negatives * non_event_total) / total^2
  determinant <- counts$tp * counts$tn - counts$fp * counts$fn
  mcc_denominator <- sqrt(positives * negatives * event_total * non_event_total)

  compute_f_score <- function(beta) (1 + beta^2) * counts$tp / (beta^2 * event_total + positives)
  apply_constraint <- function(objective, metric, minimum) {
    is_feasible <- metric >= minimum - 1e-12
    replace(objective, is.na(is_feasible) | !is_feasible, -Inf)
  }

  criteria <- list(
    max_tss = sensitivity - counts$fp / non_event_total,
    sens_equals_spec = -abs(sensitivity - specificity),
    predicted_equals_observed = -abs(positives - event_total) / total,
    max_kappa = (accuracy - expected_accuracy) / (1 - expected_accuracy),
    max_accuracy = accuracy,
    max_mcc = replace(determinant / mcc_denominator, mcc_denominator == 0, 0),
    max_f1 = compute_f_score(1),
    closest_top_left = -sqrt(options$corner_weight * (1 - sensitivity)^2 + (1 - specificity)^2),
    # A negatively associated rule is informative too, but must not be selected.
    max_mutual_information = replace(compute_mutual_information(counts), determinant <= 0, 0),
    required_sensitivity = apply_constraint(specificity, sensitivity, options$min_sensitivity),
    required_specificity = apply_constraint(sensitivity, specificity, options$min_specificity),
    required_precision = apply_constraint(sensitivity, counts$tp / positives, options$min_precision)
  )
  if (!is.null(options$beta)) criteria$max_f_beta <- compute_f_score(options$beta)
  if (!is.null(options$cost_ratio_range)) {
    criteria$least_regret <- -compute_max_regret(counts, total, options$cost_ratio_range)
  }
  criteria
}

# Return the mutual information of label and decision at each cutoff, in bits.
compute_mutual_information <- function(counts) {
  event_total <- counts$tp[1]
  non_event_total <- counts$fp[1]
  compute_weighted_entropy <- function(events, non_events) {
    compute_term <- function(count) count * log2((events + non_events) / count)
    bits <- compute_term(pmax(events, 1e-300)) + compute_term(pmax(non_events, 1e-300))
    bits[events <= 0 | non_events <= 0] <- 0
    bits / (event_total + non_event_total)
  }
  compute_weighted_entropy(event_total, non_event_total) -
    compute_weighted_entropy(counts$tp, counts$fp) -
    compute_weighted_entropy(counts$fn, counts$tn)
}

# Return each cutoff's larger regret at the two ends of `cost_ratio_range`.
compute_max_regret <- function(counts, total, cost_ratio_range) {
  compute_regret <- function(cost_ratio) {
    costs <- (counts$fp + cost_ratio * counts$fn) / total
    costs - min(costs)
  }
  pmax(compute_regret(cost_ratio_range[1]), compute_regret(cost_ratio_range[2]))
}

# Weighted samples. A sample is a list of vectors with one element per row:
#
#   labels             0 or 1
#   weights            including the adjustments for missing outcomes and prevalence
#   frequencies        the number of source rows in an aggregated row, otherwise 1
#   effective_sizes    Kish's effective size of an aggregated row, otherwise 1
#   cluster_ids        NULL if the rows are independent
#   weighted_fp_costs  the row's cost as a false positive, times its weight
#   weighted_fn_costs  the row's cost as a false negative, times its weight
#
# `cost_fp`, `cost_fn` and `threshold` are scalars, unless `has_row_costs` is TRUE.

# Complete the columns that Python sent with the final weights and the weighted costs.
build_sample <- function(sample, weighting_classes = NULL, prevalence = NULL) {
  labels <- sample$labels
  if (is.null(sample$effective_sizes)) {
    sample$effective_sizes <- rep(1, length(labels))
    sample$frequencies <- sample$effective_sizes
  }
  weights <- if (is.null(sample$weights)) rep(1, length(labels)) else sample$weights
  weights <- adjust_weights_for_missing_labels(weights, weighting_classes)
  class_weights <- c(1, 1)
  if (!is.null(prevalence)) {
    observed <- weighted.mean(labels, weights)
    class_weights <- c((1 - prevalence) / (1 - observed), prevalence / observed)
  }
  sample$weights <- weights * class_weights[labels + 1]
  sample$weighted_fp_costs <- weights * class_weights[1] * sample$cost_fp
  sample$weighted_fn_costs <- weights * class_weights[2] * sample$cost_fn
  sample$has_row_costs <- isTRUE(sample$has_row_costs) ||
    length(sample$cost_fp) > 1 || length(sample$cost_fn) > 1
  has_clusters <- !is.null(sample$cluster_ids)
  sample$is_conservative <- sample$has_row_costs || has_clusters
  sample$rows_per_subject <- if (has_clusters) estimate_rows_per_subject(sample) else 1
  sample
}

# Add the weight of each weighting class's unlabeled rows to its labeled rows. Class -1 is exempt.
adjust_weights_for_missing_labels <- function(weights, classes) {
  for (class_id in setdiff(classes$labeled_class_ids, -1)) {
    in_class <- classes$labeled_class_ids == class_id
    unlabeled_weight <- sum(classes$unlabeled_weights[classes$unlabeled_class_ids == class_id])
    weights[in_class] <- weights[in_class] * (1 + unlabeled_weight / sum(weights[in_class]))
  }
  weights
}

# Return the size-biased mean cluster size if clusters are nearly pure in outcome, otherwise 1.
estimate_rows_per_subject <- function(sample) {
  # A pure cluster is one subject, so a misclassification affects all of its rows at once.
  labels <- sample$labels
  is_minority <- if (mean(labels) <= 0.5) labels else 1 - labels
  totals <- rowsum(cbind(1, is_minority), sample$cluster_ids)
  cluster_sizes <- totals[, 1]
  minority_counts <- totals[, 2]
  is_mixed <- minority_counts < cluster_sizes
  is_nearly_pure <- 5 * sum(minority_counts[is_mixed]) <= sum(is_minority)
  if (is_nearly_pure) weighted.mean(cluster_sizes, cluster_sizes) else 1
}

# Replace the weights of `sample`, unless `weights` is NULL.
reweight_sample <- function(sample, weights) {
  if (is.null(weights)) return(sample)
  sample$weights <- weights
  build_sample(sample)
}

# Multiply the weighted false-negative costs, to evaluate another cost ratio.
scale_fn_costs <- function(sample, multiplier) {
  sample$weighted_fn_costs <- sample$weighted_fn_costs * multiplier
  sample
}

# Select the rows in `row_mask`. `cost_fp`, `cost_fn` and `threshold` are not subset.
subset_sample <- function(sample, row_mask) {
  column_names <- c(
    "labels", "weights", "frequencies", "effective_sizes", "weighted_fp_costs",
    "weighted_fn_costs", "cluster_ids"
  )
  for (name in column_names) sample[[name]] <- sample[[name]][row_mask]
  if (!is.null(sample$cluster_ids) && any(row_mask)) {
    sample$rows_per_subject <- estimate_rows_per_subject(sample)
  }
  sample
}

# The check of streaming aggregation, on source rows that were sampled from a large table.

# Return the weighted events and non-events at or above each cutoff, counted row by row.
compute_aggregation_reference <- function(scores, labels, weights, cutoffs, score_byte_count) {
  if (is.null(weights)) weights <- rep(1, length(scores))
  is_complete <- !is.na(scores + weights)
  cutoffs <- round_to_precision(cutoffs, score_byte_count)
  counts <- count_by_cutoff(scores[is_complete], labels[is_complete], weights[is_complete], cutoffs)
  c(events = name_by_index(counts$tp), others = name_by_index(counts$fp))
}

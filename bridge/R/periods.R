# The deployed rule's performance in each monitoring period.

# Return each period's confusion counts, and its saving over the cheapest reference policy.
compute_period_reference <- function(periods, model_cost) {
  unlist(lapply(periods, function(period) {
    sample <- build_sample(period$sample)
    savings <- vapply(period$reference_decisions, function(reference_decisions) {
      estimate_saving(sample, period$decisions, reference_decisions)
    }, numeric(3))
    c(
      counts = count_confusion(sample, period$decisions),
      saving = apply(savings, 1, min) * period$coverage - model_cost
    )
  }))
}

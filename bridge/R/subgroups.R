# The reported rule's performance in each subgroup, and the tests for disparities.

DISPARITY_FLAGS <- c("not_worse", "found_less", "wasted_more", "costs_more", "too_few")
FAMILYWISE_ALPHA <- 0.02
MIN_ACCURACY_DISPARITY <- 0.05
MIN_SUBGROUP_EVENT_COUNT <- 20
# Risk is overestimated in a subgroup whose O/E ratio is clearly below this times the pooled one.
OVERESTIMATION_RATIO <- 0.8

# Return the values of every level of every subgroup column, and of the pooled sample.
summarize_subgroups <- function(model, sample, advice, probabilities) {
  partitions <- model$subgroup_partitions
  if (!length(partitions)) return(NULL)
  context <- build_subgroup_context(model, sample, advice, probabilities)
  pooled <- summarize_subgroup(context, sample, rep(TRUE, length(sample$labels)))
  context$pooled_calibration_ratio <- pooled["observed_to_expected.estimate"]
  levels <- unlist(recursive = FALSE, lapply(partitions, function(partition) {
    summarize_partition(context, model, reweight_sample(sample, partition$weights), partition)
  }))
  c(
    subgroups = unlist(name_by_index(levels)),
    pooled = pooled[!startsWith(names(pooled), "saving")]
  )
}

# Collect what all subgroups share. Savings are over the baseline, or else the reference policy.
build_subgroup_context <- function(model, sample, advice, probabilities) {
  baseline <- model$baseline
  has_baseline <- !is.null(baseline)
  level_counts <- vapply(model$subgroup_partitions, function(partition) {
    length(unique(partition$level_codes))
  }, 0)
  list(
    decisions = advice$decisions,
    probabilities = probabilities,
    has_baseline = has_baseline,
    reference_decisions = if (has_baseline) {
      get_baseline_decisions(baseline, 1)
    } else {
      get_reference_decisions(advice$reference_policy, advice$references, sample)
    },
    extra_model_cost = model$model_cost - if (has_baseline) baseline$model_cost else 0,
    overall_saving = if (has_baseline) advice$baseline$saving else advice$saving,
    is_inconclusive = is_forced_inconclusive(advice),
    alpha = FAMILYWISE_ALPHA / sum(level_counts) # Bonferroni correction
  )
}

# Return a list with the values of each level of one subgroup column.
summarize_partition <- function(context, model, sample, partition) {
  lapply(sort(unique(partition$level_codes)), function(level_code) {
    # The codes also cover the censored rows, which follow the labeled ones.
    in_level <- partition$level_codes == level_code
    row_mask <- head(in_level, length(sample$labels))
    values <- summarize_subgroup(context, sample, row_mask)
    is_inconclusive <- context$is_inconclusive ||
      (!is.null(partition$weights) && has_insufficient_follow_up(model$follow_up, in_level))
    flag <- if (is_inconclusive) "too_few" else classify_subgroup(context, sample, row_mask, values)
    c(
      n = if (model$is_binned) sum(in_level * sample$frequencies) else sum(in_level),
      values,
      standing = match(flag, DISPARITY_FLAGS)
    )
  })
}

# Return the counts, rates, calibration and saving of the rows in `row_mask`.
summarize_subgroup <- function(context, sample, row_mask) {
  subgroup <- subset_sample(sample, row_mask)
  decisions <- context$decisions[row_mask]
  reference_decisions <- context$reference_decisions[row_mask]
  is_event <- subgroup$labels == 1
  has_rows <- any(row_mask)
  observed_rate <- compute_proportion_interval(is_event, subgroup)
  expected_rate <- if (has_rows) weighted.mean(context$probabilities[row_mask], subgroup$weights)
  saving <- c(estimate = 0, low = 0, high = 0)
  if (!all(decisions == reference_decisions)) {
    saving <- estimate_saving(subgroup, decisions, reference_decisions)
  }
  c(
    events = sum(subgroup$frequencies[is_event]),
    counts = count_confusion(subgroup, decisions),
    acted = compute_proportion_interval(decisions, subgroup),
    found = compute_proportion_interval(decisions, subgroup, is_event),
    observed = observed_rate,
    expected = expected_rate,
    observed_to_expected = if (isTRUE(expected_rate > 1e-300)) observed_rate / expected_rate,
    saving = if (has_rows) saving - context$extra_model_cost
  )
}

# Return the disparity flag of the subgroup whose summary is `values`.
classify_subgroup <- function(context, sample, row_mask, values) {
  has_loss <- context$overall_saving[["estimate"]] > 0 &&
    is_significant_loss(values["saving.estimate"], values["saving.high"], context$alpha)
  if (has_loss && context$has_baseline) return("costs_more")
  is_overestimated <- isTRUE(
    values["observed_to_expected.high"] < OVERESTIMATION_RATIO * context$pooled_calibration_ratio
  )
  if (is_overestimated && has_lower_recall(context, sample, row_mask, 0)) return("wasted_more")
  if (has_lower_recall(context, sample, row_mask, 1)) return("found_less")
  if (has_loss) return("costs_more")
  if (values[["events"]] < MIN_SUBGROUP_EVENT_COUNT) "too_few" else "not_worse"
}

# Test whether a saving is negative, with the standard error that its upper 95% limit implies.
is_significant_loss <- function(estimate, upper_limit, alpha) {
  isTRUE(estimate < upper_limit && upper_limit < 0) &&
    pnorm(Z_95 * estimate / (upper_limit - estimate)) < alpha
}

# Test whether the recall of class `label` is lower in the subgroup, by Fisher's one-sided test.
has_lower_recall <- function(context, sample, row_mask, label) {
  is_correct <- context$decisions == label
  in_class <- sample$labels == label
  inside <- estimate_proportion(is_correct, in_class & row_mask, sample)
  outside <- estimate_proportion(is_correct, in_class & !row_mask, sample)
  recalls <- c(inside[["proportion"]], outside[["proportion"]])
  sizes <- round(c(inside[["effective_size"]], outside[["effective_size"]]))
  correct_counts <- round(recalls * sizes)
  recalls[1] < recalls[2] - MIN_ACCURACY_DISPARITY &&
    phyper(correct_counts[1], sizes[1], sizes[2], sum(correct_counts)) < context$alpha
}

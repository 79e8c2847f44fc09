# Calibrators and decision rules, applied to scores.
#
# A calibrator's `scale` is "identity", "logit", or else piecewise linear between its `knots`.
# A rule is a calibrator with cutoffs.

LOGIT_TOLERANCE <- 1e-9

# Round `values` to single precision, unless `byte_count` is 8.
round_to_precision <- function(values, byte_count) {
  if (byte_count == 8) return(values)
  readBin(writeBin(values, raw(), size = 4), "double", length(values), size = 4)
}

# Return whether each score is at or above `cutoff`, at the precision of the model's scores.
apply_cutoff <- function(model, cutoff, scores = model$scores) {
  scores >= round_to_precision(cutoff, model$score_byte_count)
}

# Return the calibrated logit of each score.
predict_logit <- function(calibrator, scores) {
  if (calibrator$scale == "identity") return(qlogis(scores))
  if (calibrator$slope == 0) {
    # Recalibration leaves probabilities of exactly 0 and 1 unchanged.
    is_degenerate <- calibrator$scale == "logit" & scores %in% 0:1
    return(ifelse(is_degenerate, (2 * scores - 1) * Inf, calibrator$intercept))
  }
  covariate <- if (calibrator$scale == "logit") {
    qlogis(scores)
  } else {
    approx(calibrator$knots, calibrator$knot_values, scores, rule = 2)$y
  }
  calibrator$intercept + calibrator$slope * covariate
}

# Return the calibrated probability of each score.
predict_probability <- function(calibrator, scores) {
  if (calibrator$scale == "identity") scores else plogis(predict_logit(calibrator, scores))
}

# Return whether each calibrated probability is at or above `threshold`.
apply_threshold <- function(model, calibrator, scores, threshold) {
  if (calibrator$scale == "identity") return(apply_cutoff(model, threshold, scores))
  predict_logit(calibrator, scores) >= qlogis(threshold) - LOGIT_TOLERANCE
}

# Return the stored rule's decisions: by its cutoff if it has one, otherwise by `threshold`.
apply_stored_rule <- function(model, scores, threshold) {
  rule <- model$stored_rule
  if (!is.null(rule$cutoff)) return(apply_cutoff(model, rule$cutoff, scores))
  apply_threshold(model, rule, scores, threshold)
}

# Return the decisions of `rule` at one cost ratio.
apply_rule <- function(model, sample, rule, ratio_index, scores = model$scores) {
  if (!sample$has_row_costs) return(apply_cutoff(model, rule$cutoffs[ratio_index], scores))
  if (ratio_index == 1) return(apply_threshold(model, rule, scores, sample$threshold))
  probabilities <- predict_probability(rule, scores)
  break_even_multipliers <- (1 - probabilities) * sample$cost_fp / (probabilities * sample$cost_fn)
  break_even_multipliers * (1 - 1e-14) <= model$fn_cost_multipliers[ratio_index]
}

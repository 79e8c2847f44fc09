# R's own calibration fit, and the errors of Python's calibrator, cutoffs and optimism against it.
#
# A scenario is one treatment of the missing labels: a sample, its scores and its fitted rule.

# Python sums the optimism on a grid, whose relative error is well below this.
OPTIMISM_TOLERANCE <- 0.02
# Rounding a recalibrated cutoff may change the decisions for this fraction of the weight.
CUTOFF_ROUNDING_TOLERANCE <- 0.0005

# Fit the calibration of one scenario. Probabilities of exactly 0 or 1 are left out of the fit.
fit_scenario <- function(model, sample, fitted_rule) {
  covariate <- if (model$is_probability) {
    qlogis(model$scores)
  } else {
    transform_scores(model$scores, model, sample, fitted_rule)
  }
  is_finite <- is.finite(covariate)
  fit_sample <- lapply(sample, function(column) {
    if (length(column) == length(covariate)) column[is_finite] else column
  })
  fit_sample$covariate <- covariate[is_finite]
  mle <- fit_simple_logistic(fit_sample$covariate, fit_sample$labels, fit_sample$weights)
  coefficients <- select_monotone_coefficients(fit_sample, mle, fitted_rule)
  logits <- replace(covariate, is_finite, coefficients[1] + coefficients[2] * fit_sample$covariate)
  multipliers <- model$fn_cost_multipliers
  total_weight <- sum(sample$weights)
  optimism <- estimate_optimism(fit_sample, mle, coefficients, multipliers) / total_weight
  saving_bounds <- compute_saving_upper_bounds(fit_sample, mle, coefficients, multipliers)
  list(
    model = model,
    sample = sample,
    fitted_rule = fitted_rule,
    saving_upper_bounds = saving_bounds / total_weight,
    values = c(
      link = if (fitted_rule$is_identified) mle,
      calibration = if (model$is_probability) summarize_calibration(fit_sample, mle),
      fitted_cut_error = compute_cutoff_error(model, sample, fitted_rule, logits),
      optimism_error = compute_optimism_error(sample, fitted_rule$optimism, optimism, multipliers),
      knots_error = compute_knot_error(model, sample, fitted_rule)
    )
  )
}

# Return the normal quantile of each value's weighted mid-rank among `scores`.
compute_normal_scores <- function(values, scores, weights, tail_fractions) {
  sort_order <- order(scores)
  sorted_scores <- scores[sort_order]
  cumulative_weights <- c(0, cumsum(weights[sort_order]))
  weight_below <- cumulative_weights[findInterval(values, sorted_scores, left.open = TRUE) + 1]
  weight_at_or_below <- cumulative_weights[findInterval(values, sorted_scores) + 1]
  # `tail_fractions` is the weight of the unlabeled rows below and above the labeled ones.
  labeled_fraction <- 1 - sum(tail_fractions)
  mid_ranks <- labeled_fraction * (weight_below + weight_at_or_below) / (2 * sum(weights))
  qnorm(tail_fractions[1] + mid_ranks)
}

# Map `values` to the covariate of a score's calibration fit: the normal score, plus any steps.
transform_scores <- function(values, model, sample, fitted_rule) {
  normal_scores <- compute_normal_scores(
    values, model$scores, sample$weights, fitted_rule$tail_fractions
  )
  steps <- fitted_rule$step_transform
  if (is.null(steps)) return(normal_scores)
  cutoffs <- round_to_precision(steps$cutoffs, model$score_byte_count)
  steps$slope * normal_scores + c(outer(values, cutoffs, ">=") %*% steps$step_sizes)
}

# Return whether the maximum likelihood estimate exists, and R's fit converged to it.
is_valid_mle <- function(mle) !is.null(mle) && !anyNA(mle)

# Return the intercept and slope that decisions use. The slope is never negative.
select_monotone_coefficients <- function(sample, mle, fitted_rule) {
  # Under separation there is no estimate, and glm may not converge. Python's is used then.
  coefficients <- if (is_valid_mle(mle)) mle else c(fitted_rule$intercept, fitted_rule$slope)
  is_flat <- length(sample$covariate) > 0 && coefficients[2] * diff(range(sample$covariate)) <= 1e-6
  if (!is_flat) return(coefficients)
  prevalence <- weighted.mean(sample$labels, sample$weights)
  c(qlogis(min(max(prevalence, 1e-15), 1 - 1e-15)), 0)
}

# Return the calibration intercept, slope and calibration-in-the-large, with Wald intervals.
summarize_calibration <- function(sample, mle) {
  in_the_large <- fit_calibration_in_the_large(sample$covariate, sample$labels, sample$weights)
  design <- cbind(1, sample$covariate)
  c(
    mle,
    in_the_large = in_the_large,
    if (!is.null(mle)) {
      variances <- c(NA, NA)
      if (!anyNA(mle)) {
        variances <- diag(compute_fit_diagnostics(sample, design, c(design %*% mle))$covariance)
      }
      c(
        intercept_interval = compute_wald_interval(mle[[1]], variances[[1]]),
        slope_interval = compute_wald_interval(mle[[2]], variances[[2]])
      )
    },
    in_the_large_interval = if (!is.null(in_the_large)) {
      logits <- sample$covariate + in_the_large
      diagnostics <- compute_fit_diagnostics(sample, design[, 1, drop = FALSE], logits)
      compute_wald_interval(in_the_large, c(diagnostics$covariance))
    }
  )
}

# Return the limits of a 95% Wald interval.
compute_wald_interval <- function(estimate, variance) {
  estimate + c(low = -1, high = 1) * Z_95 * sqrt(variance)
}

# Return the fraction of the weight, beyond tolerance, that Python's cutoffs and `logits` differ on.
compute_cutoff_error <- function(model, sample, fitted_rule, logits) {
  if (sample$has_row_costs) return(0)
  total_weight <- sum(sample$weights)
  mismatch_fractions <- vapply(seq_along(model$fn_cost_multipliers), function(ratio_index) {
    cost_ratio <- model$fn_cost_multipliers[ratio_index] * sample$cost_fn / sample$cost_fp
    margins <- logits + log(cost_ratio)
    expected <- margins >= 0
    if (!is.null(fitted_rule$tail_boundary)) {
      # A fitted cutoff does not extend into the unlabeled tail.
      is_above <- apply_cutoff(model, fitted_rule$tail_boundary)
      expected <- if (model$unlabeled_tail$is_low) expected & is_above else expected | is_above
    }
    actual <- apply_cutoff(model, fitted_rule$cutoffs[ratio_index])
    sum(sample$weights[expected != actual & abs(margins) > 1e-5]) / total_weight
  }, 0)
  tolerance <- 0
  if (model$is_probability) {
    # With binned scores, a cutoff may also be off by one bin.
    max_bin_weight <- if (model$is_binned) max(rowsum(sample$weights, model$scores)) else 0
    tolerance <- CUTOFF_ROUNDING_TOLERANCE + max_bin_weight / total_weight
  }
  max(mismatch_fractions - tolerance, 0)
}

# Return the largest error of Python's optimism beyond tolerance, relative to the reference costs.
compute_optimism_error <- function(sample, python_optimism, r_optimism, multipliers) {
  total_cost_all <- sum(sample$weighted_fp_costs * (1 - sample$labels))
  total_cost_none <- sum(sample$weighted_fn_costs * sample$labels)
  cost_scale <- max(total_cost_all, total_cost_none) / sum(sample$weights)
  errors <- abs(python_optimism - r_optimism) - OPTIMISM_TOLERANCE * r_optimism
  max(errors / pmax(multipliers, 1), 0) / cost_scale
}

# Return the largest error of the calibrator's values at its interior knots.
compute_knot_error <- function(model, sample, fitted_rule) {
  knot_count <- length(fitted_rule$knots)
  if (knot_count <= 2) return(0)
  knots <- round_to_precision(fitted_rule$knots, model$score_byte_count)
  errors <- abs(transform_scores(knots, model, sample, fitted_rule) - fitted_rule$knot_values)
  max(errors[-c(1, knot_count)])
}

# Return whether the covariate separates the classes, with events at the higher values.
is_separated <- function(mle, coefficients) is.null(mle) && coefficients[2] > 0

# Return the fitted rule's total optimism at each cost multiplier, by one Newton step per row.
estimate_optimism <- function(sample, mle, coefficients, multipliers) {
  if (!length(sample$covariate) || is_separated(mle, coefficients)) return(0 * multipliers)
  design <- cbind(1, sample$covariate)
  logits <- c(design %*% coefficients)
  has_slope <- coefficients[2] > 0
  if (!has_slope) design <- design[, 1, drop = FALSE]
  fit <- compute_fit_diagnostics(sample, design, logits)
  # Five-fold splits move the fitted logits by half of their standard error.
  standard_error <- sqrt(sum(fit$covariance * fit$information) / fit$information[1, 1])
  bandwidth <- min(max(standard_error / 2, 0.1), 1)
  margins <- logits + log(sample$cost_fn / sample$cost_fp)
  vapply(multipliers, function(multiplier) {
    gains <- sample$weights * compute_action_gains(sample, sample$labels, multiplier)
    max(sum(gains * fit$influence * dnorm(margins + log(multiplier), sd = bandwidth)), 0)
  }, 0)
}

# Return the total expected saving at each cost multiplier, with the slope at its upper 95% limit.
compute_saving_upper_bounds <- function(sample, mle, coefficients, multipliers) {
  if (!length(sample$covariate)) return(0 * multipliers)
  if (is_separated(mle, coefficients)) return(rep(Inf, length(multipliers)))
  if (!is_valid_mle(mle)) return(0 * multipliers)
  design <- cbind(1, sample$covariate)
  covariance <- compute_fit_diagnostics(sample, design, c(design %*% mle))$covariance
  upper_coefficients <- mle + Z_95 * covariance[2, ] / sqrt(covariance[2, 2])
  if (isTRUE(upper_coefficients[[2]] <= 0)) return(0 * multipliers)
  probabilities <- plogis(c(design %*% upper_coefficients))
  mean_probability <- weighted.mean(probabilities, sample$weights)
  vapply(multipliers, function(multiplier) {
    gains <- sample$weights * compute_action_gains(sample, probabilities, multiplier)
    reference_decisions <- compute_action_gains(sample, mean_probability, multiplier) >= 0
    sum(gains[gains > 0]) - sum(gains * reference_decisions)
  }, 0)
}

# Return the expected gain from a positive decision on each row.
compute_action_gains <- function(sample, probabilities, fn_cost_multiplier) {
  probabilities * sample$cost_fn * fn_cost_multiplier - (1 - probabilities) * sample$cost_fp
}

# Return a fit's information, sandwich covariance, and each row's influence on its own logit.
compute_fit_diagnostics <- function(sample, design, logits) {
  weights <- sample$weights
  probabilities <- plogis(logits)
  information <- crossprod(design, design * (weights * probabilities * (1 - probabilities)))
  inverse_information <- solve(information, tol = 0)
  residual_variances <- weights^2 / sample$effective_sizes * probabilities * (1 - probabilities)
  gradient_covariance <- crossprod(design, design * residual_variances)
  covariance <- inverse_information %*% gradient_covariance %*% inverse_information
  steps <- (design * (weights * (sample$labels - probabilities))) %*% inverse_information
  cluster_ids <- sample$cluster_ids
  if (!is.null(cluster_ids)) {
    steps <- rowsum(steps, cluster_ids)
    # The cluster-robust covariance is used only where it is larger for the last coefficient.
    last_index <- ncol(design)
    is_larger <- sum(steps[, last_index]^2) > covariance[last_index, last_index]
    if (is_larger) covariance <- crossprod(steps)
    steps <- steps[match(cluster_ids, sort(unique(cluster_ids))), , drop = FALSE]
  }
  list(
    information = information,
    covariance = covariance,
    influence = rowSums(design * steps) / sample$effective_sizes
  )
}

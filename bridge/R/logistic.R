# Logistic regression through glm. A fit that did not converge has NA coefficients.

RANK_TOLERANCE <- 1e-9
MAX_START_COEFFICIENT <- 10
MAX_DIRECT_FIT_ROW_COUNT <- 20000
PILOT_FIT_ROW_COUNT <- 5000
MAX_NEWTON_STEP_COUNT <- 8

# Return the coefficients of a weighted logistic regression. An aliased column gets 0.
fit_logistic <- function(design, labels, weights, start = NULL, offset = NULL) {
  column_count <- ncol(design)
  if (column_count == 0) return(numeric())
  weights <- weights / mean(weights)
  # At the tight convergence tolerance below, glm does not detect aliased columns.
  column_indices <- seq_len(column_count)
  if (column_count > 2) column_indices <- sort(find_independent_columns(design))
  if (length(column_indices) < column_count) {
    reduced_design <- design[, column_indices, drop = FALSE]
    coefficients <- fit_logistic(reduced_design, labels, weights, offset = offset)
    return(replace(numeric(column_count), column_indices, coefficients))
  }
  if (max(abs(c(start, 0))) > MAX_START_COEFFICIENT) start <- NULL
  if (length(labels) > MAX_DIRECT_FIT_ROW_COUNT && is.null(start) && column_count == 2) {
    pilot <- seq(1, length(labels), length.out = PILOT_FIT_ROW_COUNT)
    start <- fit_logistic(design[pilot, ], labels[pilot], weights[pilot], offset = offset[pilot])
    if (is.null(offset)) {
      coefficients <- refine_by_newton(design, labels, weights, start)
      if (!anyNA(coefficients)) return(coefficients)
    }
  }
  if (anyNA(start)) start <- NULL
  coefficients <- run_glm(design, labels, weights, start, offset)
  if (!anyNA(coefficients)) return(coefficients)
  run_glm(design, labels, weights, numeric(column_count), offset)
}

# Return the indices of a maximal set of linearly independent columns, in pivot order.
find_independent_columns <- function(design) {
  decomposition <- qr(design, tol = RANK_TOLERANCE)
  decomposition$pivot[seq_len(decomposition$rank)]
}

# Run glm once from `start`, and return its coefficients.
run_glm <- function(design, labels, weights, start, offset) {
  fit <- suppressWarnings(glm.fit(
    design, labels, weights,
    start = start, offset = offset, family = quasibinomial(),
    control = list(epsilon = 1e-11, maxit = 100)
  ))
  # glm can diverge and still report convergence, so the score equations are checked too.
  gradient <- crossprod(design, weights * (labels - fit$fitted.values))
  gradient_scale <- pmax(crossprod(abs(design), weights), 1e-300)
  has_converged <- fit$converged && all(abs(gradient / gradient_scale) < 1e-8)
  if (!has_converged) return(rep(NA_real_, ncol(design)))
  replace(fit$coefficients, is.na(fit$coefficients), 0)
}

# Refine a pilot fit by Newton's method, in a third of glm's time. Return NA on failure.
refine_by_newton <- function(design, labels, weights, coefficients) {
  if (anyNA(coefficients)) return(NA)
  for (iteration in seq_len(MAX_NEWTON_STEP_COUNT)) {
    probabilities <- 1 / (1 + exp(-(design %*% coefficients)))
    information <- crossprod(design, design * c(weights * probabilities * (1 - probabilities)))
    if (!all(is.finite(information)) || rcond(information) < 1e-10) break
    step <- c(solve(information, crossprod(design, weights * (labels - probabilities))))
    coefficients <- coefficients + step
    if (max(abs(step)) < 1e-5) return(coefficients)
  }
  NA
}

# Return whether `labels` contains both 0 and 1.
has_both_classes <- function(labels) any(labels == 1) && any(labels == 0)

# Return the intercept and slope, or NULL if `covariate` is constant or separates the classes.
fit_simple_logistic <- function(covariate, labels, weights) {
  if (!has_both_classes(labels)) return(NULL)
  event_range <- range(covariate[labels == 1])
  non_event_range <- range(covariate[labels == 0])
  if (event_range[1] >= non_event_range[2] || non_event_range[1] >= event_range[2]) return(NULL)
  setNames(fit_logistic(cbind(1, covariate), labels, weights), c("intercept", "slope"))
}

# Return the intercept with the slope fixed at 1. glm with an offset diverges on extreme logits.
fit_calibration_in_the_large <- function(logits, labels, weights) {
  if (!has_both_classes(labels)) return(NULL)
  event_total <- sum(weights * labels)
  inverse_odds <- exp(-logits)
  compute_excess_events <- function(intercept) {
    # Reusing the odds is faster, but can overflow when the intercept is large.
    probabilities <- if (abs(intercept) < 30) {
      1 / (1 + inverse_odds * exp(-intercept))
    } else {
      plogis(logits + intercept)
    }
    sum(weights * probabilities) - event_total
  }
  uniroot(compute_excess_events, c(-1, 1), extendInt = "upX", tol = 1e-10)$root
}

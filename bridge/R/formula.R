# A formula model, refitted with R's own model matrix and glm.
#
# Columns have generated names, and a factor column holds 1-based level codes.

# Return the coefficients, and the predictions for `evaluation_columns` or else by leave-one-out.
compute_formula_reference <- function(formula, training_columns, labels, weights, level_counts,
                                      evaluation_columns = NULL, leave_one_out = NULL) {
  formula <- as.formula(formula, env = asNamespace("stats"))
  frame <- model.frame(formula, build_coded_frame(training_columns, level_counts))
  design <- model.matrix(terms(frame), frame)
  offset <- get_frame_offset(frame)
  coefficients <- fit_logistic(design, labels, weights, offset = offset)
  logits <- if (is.null(leave_one_out)) {
    new_frame <- model.frame(terms(frame), build_coded_frame(evaluation_columns, level_counts))
    model.matrix(terms(frame), new_frame) %*% coefficients + get_frame_offset(new_frame)
  } else if (anyNA(coefficients)) {
    NA
  } else {
    weights <- weights / mean(weights)
    predict_leave_one_out(design, offset, labels, weights, coefficients, leave_one_out)
  }
  probabilities <- replace(plogis(c(logits)), is.na(logits), NaN)
  list(coefficients = unname(coefficients), predictions = unname(probabilities))
}

# Build a data frame in which the columns named in `level_counts` are factors.
build_coded_frame <- function(columns, level_counts) {
  for (name in names(level_counts)) {
    columns[[name]] <- factor(columns[[name]], seq_len(level_counts[[name]]))
  }
  as.data.frame(columns)
}

# Return the offset of a model frame, or zeros if it has none.
get_frame_offset <- function(frame) {
  offset <- model.offset(frame)
  if (is.null(offset)) numeric(nrow(frame)) else offset
}

# Return each row's logit without its cluster: by one Newton step, or a refit where Python used one.
predict_leave_one_out <- function(design, offset, labels, weights, coefficients, leave_one_out) {
  logits <- c(design %*% coefficients) + offset
  probabilities <- plogis(logits)
  working_weights <- weights * probabilities * (1 - probabilities)
  whitened <- whiten_design(design, working_weights)
  variances <- rowSums(whitened^2)
  cluster_ids <- leave_one_out$cluster_ids
  unit_indices <- if (is.null(cluster_ids)) seq_along(labels) else cluster_ids + 1
  leverages <- rowsum(variances * working_weights, unit_indices)[unit_indices]
  unit_gradients <- rowsum(whitened * (weights * (labels - probabilities)), unit_indices)
  influence <- rowSums(whitened * unit_gradients[unit_indices, , drop = FALSE])
  logits <- logits - influence / (1 - pmin(leverages, 0.5))
  for (refit_index in setdiff(leave_one_out$refit_indices, -1)) {
    is_held_out <- leave_one_out$refit_indices == refit_index
    is_training <- !is_held_out
    refit_coefficients <- fit_logistic(
      design[is_training, , drop = FALSE], labels[is_training], weights[is_training],
      start = coefficients, offset = offset[is_training]
    )
    logits[is_held_out] <- design[is_held_out, , drop = FALSE] %*% refit_coefficients +
      offset[is_held_out]
  }
  # Identical rows are spread over the five-fold standard error of their logit.
  logits + leave_one_out$tie_normal_scores * pmin(sqrt(variances) / 2, 0.5)
}

# Transform the independent columns of `design` so that their information matrix is the identity.
whiten_design <- function(design, working_weights) {
  column_indices <- find_independent_columns(design)
  weighted_design <- design[, column_indices, drop = FALSE] * sqrt(pmax(working_weights, 1e-16))
  decomposition <- qr(weighted_design, tol = 0)
  pivoted_design <- design[, column_indices[decomposition$pivot]]
  t(backsolve(qr.R(decomposition), t(pivoted_design), transpose = TRUE))
}

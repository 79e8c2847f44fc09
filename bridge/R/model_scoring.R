# Loading a user's fitted model and scoring rows with it, for rbridge/saved_model.py.

# The loaded model, which persists between calls.
model_state <- new.env()

# A shorter numeric vector in a formula's environment is a constant, such as a spline's knots.
MIN_DATA_VECTOR_LENGTH <- 10
MAX_RESCORED_ROW_COUNT <- 200
MAX_SCALED_MEDIAN <- 5

# Load the model at `path` and describe it. `option_names` spells the options in error messages.
load_model <- function(path, horizon, option_names) {
  model_state$horizon <- horizon
  model_state$option_names <- option_names
  use_locale("en_US")
  fit <- tryCatch(suppressWarnings(readRDS(path)), error = function(error) {
    raise_model_error("is not an RDS file. Save the fitted model with saveRDS()")
  })
  adapter <- adapt_model(fit)
  if (length(adapter$classes) != 2) {
    raise_model_error("is not a model of an outcome with two classes. Fit a binary classifier")
  }
  model_terms <- adapter$terms
  has_response <- !is.null(model_terms) && attr(model_terms, "response")
  response <- if (has_response) model_terms[[2]] else adapter$response
  columns <- c(adapter$columns, names(adapter$prototypes))
  if (is.null(columns)) columns <- find_predictor_columns(model_terms)
  empty_frame <- adapter$empty_training_frame
  prototypes <- c(adapter$prototypes, empty_frame[intersect(columns, names(empty_frame))])
  column_types <- c(attr(model_terms, "dataClasses"), vapply(prototypes, .MFclass, ""))
  column_types <- drop_duplicate_names(column_types)
  factor_levels <- c(adapter$levels, lapply(Filter(is.factor, prototypes), levels))
  factor_levels <- drop_duplicate_names(factor_levels)

  model_state$adapter <- adapter
  model_state$response <- response
  model_state$prototypes <- prototypes
  model_state$column_types <- column_types
  list(
    classes = adapter$classes,
    predictor_columns = unique(c(columns, adapter$offset_columns)),
    factor_levels = lapply(factor_levels[names(factor_levels) %in% columns], as.character),
    column_types = as.list(column_types[names(column_types) %in% columns]),
    max_split_values = adapter$max_split_values,
    response_columns = all.vars(response),
    is_response_untransformed = is_response_untransformed(response),
    is_cox = isTRUE(adapter$is_cox),
    package = adapter$package,
    version = unname(getNamespaceVersion(adapter$package))
  )
}

# Keep the first element of each name.
drop_duplicate_names <- function(values) values[!duplicated(names(values))]

# Return whether `response` is absent, a bare column, or a column converted to a factor.
is_response_untransformed <- function(response) {
  if (is.null(response) || is.name(response)) return(TRUE)
  is_call_to(response, c("factor", "as.factor")) && length(response) == 2 && is.name(response[[2]])
}

# Return the columns on a formula's right-hand side, without constants such as pi.
find_predictor_columns <- function(model_terms) {
  attribute_name <- if (is.null(attr(model_terms, "predvars"))) "variables" else "predvars"
  variables <- attr(delete.response(model_terms), attribute_name)
  if (any(c("$", "[[") %in% all.names(variables))) {
    raise_model_error(
      "was fitted with a formula such as d$y ~ d$x, so it cannot score new rows. ",
      "Refit it as y ~ x with data = d"
    )
  }
  bare_names <- vapply(Filter(is.name, as.list(variables)[-1]), as.character, "")
  is_column <- function(name) {
    if (name %in% bare_names) return(TRUE)
    value <- get0(name, environment(model_terms))
    !is.numeric(value) || length(value) >= MIN_DATA_VECTOR_LENGTH
  }
  Filter(is_column, all.vars(variables))
}

# Predict every row of `frame`. Incomplete rows get NA unless the model itself can score them.
predict_allowing_missing <- function(predict_frame, frame) {
  predict_rows <- function(row_mask) {
    selected_frame <- frame[row_mask, , drop = FALSE]
    predictions <- suppressMessages(suppressWarnings(as.double(predict_frame(selected_frame))))
    if (length(predictions) != sum(row_mask)) {
      raise_unsupported_model(
        "predict returned ", length(predictions), " values for ", sum(row_mask), " rows"
      )
    }
    predictions
  }
  probabilities <- rep(NA_real_, nrow(frame))
  is_complete <- complete.cases(frame)
  if (any(is_complete)) probabilities[is_complete] <- predict_rows(is_complete)
  if (!all(is_complete)) {
    probabilities[!is_complete] <- tryCatch(predict_rows(!is_complete), error = function(error) NA)
  }
  probabilities
}

# Return the loaded model's probability of its second class, for each row of a data frame's record.
predict_model_probabilities <- function(record) {
  set.seed(1)
  frame <- restore_training_types(from_record(record))
  probabilities <- predict_allowing_missing(model_state$adapter$predict, frame)
  check_batch_invariance(frame, probabilities)
  probabilities
}

# Raise an error if the lowest-risk rows get other predictions when they are scored alone.
check_batch_invariance <- function(frame, probabilities) {
  row_count <- min(MAX_RESCORED_ROW_COUNT, nrow(frame) %/% 3)
  row_indices <- head(order(probabilities, na.last = NA), row_count)
  # A model may fail on so few rows, which proves nothing.
  rescored <- tryCatch(
    predict_allowing_missing(model_state$adapter$predict, frame[row_indices, , drop = FALSE]),
    error = function(error) NULL
  )
  if (!length(rescored)) return(invisible())
  relative_changes <- abs(rescored / probabilities[row_indices] - 1)
  if (isTRUE(median(relative_changes, na.rm = TRUE) > 1e-6)) {
    raise_model_error(
      "a row's probability depends on which other rows are scored with it, as with x - mean(x) ",
      "or cut(x, 3) in a formula. Refit it with constants in those terms"
    )
  }
}

# Restore the time zones and the one-column matrices that the predictors had in training.
restore_training_types <- function(frame) {
  for (name in names(frame)) {
    column <- frame[[name]]
    time_zone <- attr(model_state$prototypes[[name]], "tzone")
    is_utc <- inherits(column, "POSIXct") && identical(attr(column, "tzone"), "UTC")
    if (is_utc && length(time_zone)) {
      # A file holds wall-clock times, which were read as UTC.
      frame[[name]] <- as.POSIXct(format(column, "%F %H:%M:%OS6"), tz = time_zone[1])
    } else if (model_state$column_types[name] %in% "nmatrix.1") {
      if (isTRUE(median(abs(column), na.rm = TRUE) > MAX_SCALED_MEDIAN)) {
        raise_model_error(
          "it was fitted after scale() was applied to ", name, ", and these values are not ",
          "scaled. Refit it with scale() in the formula"
        )
      }
      frame[[name]] <- matrix(column)
    }
  }
  frame
}

# Evaluate the model's response on a data frame's record: 1 for the second class. NULL on failure.
compute_model_response <- function(record) {
  tryCatch(
    {
      response <- eval(model_state$response, from_record(record), baseenv())
      if (!is.matrix(response)) match(as.character(response), model_state$adapter$classes) - 1
    },
    error = function(error) NULL
  )
}

# Return what the model stores about its training rows. What it does not store is NULL.
get_model_training_data <- function() {
  adapter <- model_state$adapter
  training_data <- tryCatch(
    suppressMessages(suppressWarnings(adapter$get_training_data())),
    error = function(error) NULL
  )
  fitted <- training_data$fitted
  outcome <- if (is.null(training_data)) adapter$outcome else training_data$outcome
  row_count <- max(length(fitted), length(adapter$outcome))
  row_names <- c(names(training_data$outcome), names(fitted), names(adapter$outcome))
  list(
    fitted = if (length(fitted)) as.double(fitted),
    outcome = encode_training_outcome(outcome),
    out_of_bag = if (length(adapter$out_of_bag)) as.double(adapter$out_of_bag),
    out_of_bag_error = adapter$out_of_bag_error,
    row_numbers = suppressWarnings(as.double(row_names[seq_len(row_count)]))
  )
}

# Encode the second class as 1 and the first as 0. Return NULL for an empty or matrix outcome.
encode_training_outcome <- function(outcome) {
  if (is.factor(outcome)) return(as.integer(outcome) - 1)
  if (length(outcome) && !is.matrix(outcome)) as.double(outcome)
}

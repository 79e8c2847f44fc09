# Adapters for the supported classes of fitted model. An adapter is a list of:
#
#   classes            the outcome's two labels
#   predict            a function from a data frame to the probabilities of the second class
#   terms, columns     the model's terms, or else the names of its predictors
#   levels             the levels of each factor
#   prototypes         columns with the types that the predictors had in training
#   get_training_data  a function that returns the training rows' `fitted` values and `outcome`
#   out_of_bag         a forest's out-of-bag probabilities, with the training `outcome`
#
# Python prefixes each error message with the name of the model's file.

# Raise an error without the call, which would mean nothing to the user.
raise_model_error <- function(...) stop(..., call. = FALSE)

# Raise an error that says how to use the model's predictions in place of the model.
raise_unsupported_model <- function(...) {
  prob_option <- model_state$option_names$prob
  raise_model_error(..., ". Save its predicted probabilities, and pass them with ", prob_option)
}

# Load the namespaces of `packages`, and raise an error for the first that is not installed.
require_model_packages <- function(packages) {
  for (package in packages) {
    if (!requireNamespace(package, quietly = TRUE)) {
      raise_model_error(
        "requires the R package ", package, ", which is not installed. ",
        "In R, run install.packages(\"", package, "\")"
      )
    }
  }
}

# Return the class labels of `response`, or NULL if it is not categorical or a proportion.
get_class_labels <- function(response) {
  if (is.factor(response)) return(levels(response))
  if (is.logical(response)) return(c("FALSE", "TRUE"))
  is_binomial <- is.numeric(response) &&
    (is.matrix(response) || all(response >= 0 & response <= 1, na.rm = TRUE))
  if (is_binomial) c("0", "1")
}

# Adapt a tidymodels workflow.
adapt_workflow <- function(fit) {
  if (!workflows::is_trained_workflow(fit)) {
    raise_model_error("is a workflow that has not been fitted. Save the result of fit()")
  }
  require_model_packages(generics::required_pkgs(fit))
  mold <- workflows::extract_mold(fit)
  parsnip_fit <- workflows::extract_fit_parsnip(fit)
  blueprint <- mold$blueprint
  roles <- blueprint$extra_role_ptypes
  role_prototypes <- unlist(unname(roles[names(roles) != "case_weights"]), recursive = FALSE)
  list(
    classes = parsnip_fit$lvl,
    prototypes = c(blueprint$ptypes$predictors, role_prototypes),
    response = as.name(names(blueprint$ptypes$outcomes)[1]),
    predict = function(frame) predict(fit, frame, type = "prob")[[2]],
    get_training_data = function() {
      fitted <- predict(parsnip_fit, mold$predictors, type = "prob")[[2]]
      list(fitted = fitted, outcome = mold$outcomes[[1]])
    }
  )
}

# Adapt a parsnip model, on top of its engine's adapter if there is one.
adapt_parsnip <- function(fit) {
  require_model_packages(generics::required_pkgs(fit))
  model_terms <- if (!is.null(fit$preproc$terms)) fit$preproc$terms else fit$fit$terms
  engine_adapter <- tryCatch(adapt_model(fit$fit), error = function(error) list())
  overrides <- list(
    classes = fit$lvl,
    terms = model_terms,
    levels = fit$preproc$xlevels,
    predict = function(frame) predict(fit, frame, type = "prob")[[2]]
  )
  modifyList(engine_adapter, Filter(length, overrides))
}

# Adapt a caret model. If it did not store its training data, its final model may have.
adapt_caret <- function(fit) {
  require_model_packages(fit$modelInfo$library)
  training_frame <- fit$trainingData
  final_adapter <- if (is.null(training_frame)) {
    tryCatch(adapt_model(fit$finalModel), error = function(error) NULL)
  }
  predict_frame <- function(frame) predict(fit, frame, type = "prob", na.action = na.pass)[[2]]
  get_training_data <- function() {
    if (!is.null(training_frame)) {
      return(list(
        fitted = predict_allowing_missing(predict_frame, training_frame),
        outcome = setNames(training_frame$.outcome, rownames(training_frame))
      ))
    }
    training_data <- final_adapter$get_training_data()
    # caret fits gbm to the first class.
    if (inherits(fit$finalModel, "gbm")) list(fitted = 1 - training_data$fitted) else training_data
  }
  prototypes <- if (is.null(fit$terms)) {
    is_predictor <- names(training_frame) != ".outcome"
    as.list(if (is.null(training_frame)) fit$ptype else training_frame[is_predictor])
  }
  list(
    classes = if (fit$modelType == "Classification") c(fit$levels),
    terms = fit$terms,
    levels = fit$xlevels,
    prototypes = prototypes,
    predict = predict_frame,
    get_training_data = get_training_data,
    out_of_bag = final_adapter$out_of_bag,
    out_of_bag_error = final_adapter$out_of_bag_error,
    outcome = final_adapter$outcome
  )
}

# Return the response that a glm was fitted to, or NULL if it cannot be recovered.
get_glm_response <- function(fit) {
  if (!is.null(fit$model)) return(model.response(fit$model))
  tryCatch(
    eval(formula(fit)[[2]], fit$data, environment(formula(fit))),
    error = function(error) NULL
  )
}

# Adapt a glm.
adapt_glm <- function(fit) {
  response <- get_glm_response(fit)
  is_binomial <- fit$family$family %in% c("binomial", "quasibinomial")
  if (is_binomial && is.null(response)) {
    if (identical(unname(attr(fit$terms, "dataClasses")[1]), "factor")) {
      raise_model_error("does not store its outcome's labels. Refit it with model = TRUE")
    }
    response <- 0 # stands for any response that is coded as 0 and 1
  }
  list(
    classes = if (is_binomial) get_class_labels(response),
    terms = fit$terms,
    levels = fit$xlevels,
    offset_columns = all.vars(fit$call$offset),
    empty_training_frame = if (is.data.frame(fit$data)) fit$data[0, , drop = FALSE],
    predict = function(frame) predict(fit, frame, type = "response"),
    get_training_data = function() list(fitted = fit$fitted.values, outcome = fit[["y"]])
  )
}

# Adapt an mgcv gam or bam.
adapt_gam <- function(fit) {
  if (!is.null(fit$call$offset)) {
    raise_model_error(
      "has an offset argument, which R's predict ignores. Refit it with offset() in the formula"
    )
  }
  modifyList(adapt_glm(fit), list(
    columns = all.vars(fit$pred.formula),
    levels = lapply(Filter(is.factor, fit$var.summary), levels),
    # predict.bam would discretise the predictors.
    predict = function(frame) mgcv::predict.gam(fit, frame, type = "response")
  ))
}

# Return the terms, columns and levels of an rms model.
get_rms_predictors <- function(fit) {
  design <- fit$Design
  list(
    terms = fit$terms,
    columns = design$name[design$assume != "interaction"],
    levels = design$parms[design$name[design$assume == "category"]]
  )
}

# Adapt an rms lrm.
adapt_rms_lrm <- function(fit) {
  c(get_rms_predictors(fit), list(
    classes = names(fit$freq),
    predict = function(frame) predict(fit, frame, type = "fitted"),
    get_training_data = function() {
      list(fitted = plogis(fit$linear.predictors), outcome = fit[["y"]])
    }
  ))
}

# Adapt an rms Glm, whose predict method returns the linear predictor.
adapt_rms_glm <- function(fit) {
  predict_frame <- function(frame) fit$family$linkinv(predict(fit, frame))
  modifyList(adapt_glm(fit), c(get_rms_predictors(fit), predict = predict_frame))
}

# Adapt a randomForest classifier, or a regression forest of a 0/1 outcome.
adapt_random_forest <- function(fit) {
  is_classifier <- fit$type == "classification"
  list(
    classes = if (is_classifier) fit$classes else get_class_labels(fit[["y"]]),
    terms = fit$terms,
    columns = if (is.null(fit$terms)) rownames(fit$importance),
    levels = Filter(is.character, fit$forest$xlevels),
    predict = function(frame) {
      if (is_classifier) predict(fit, frame, type = "prob")[, 2] else predict(fit, frame)
    },
    out_of_bag = if (is_classifier) prop.table(fit$votes, 1)[, 2] else fit$predicted,
    outcome = fit[["y"]]
  )
}

# Adapt a ranger probability forest, or a regression forest of a 0/1 outcome.
adapt_ranger <- function(fit) {
  if (fit$treetype == "Classification") {
    raise_model_error("predicts classes, not probabilities. Refit it with probability = TRUE")
  }
  forest <- fit$forest
  is_regression <- fit$treetype == "Regression"
  classes <- if (is_regression) {
    get_class_labels(fit$predictions)
  } else if (length(forest$levels)) {
    forest$levels
  } else {
    as.character(sort(forest$class.values))
  }
  select_second_class <- function(predictions) {
    if (is_regression) return(predictions)
    # Unnamed columns are in the order in which the classes first appeared in training.
    if (is.null(colnames(predictions))) return(predictions[, which.max(forest$class.values)])
    predictions[, classes[2]]
  }
  columns <- forest$independent.variable.names
  list(
    classes = if (fit$treetype != "Survival") classes,
    columns = columns,
    levels = Filter(length, forest$covariate.levels),
    response = get_ranger_response(fit),
    predict = function(frame) {
      select_second_class(predict(fit, frame[columns], num.threads = 1)$predictions)
    },
    out_of_bag = if (length(fit$predictions)) select_second_class(fit$predictions),
    out_of_bag_error = fit$prediction.error,
    # Without stored levels, as before ranger 0.15, a factor is known only by its codes.
    max_split_values = if (is.null(forest$covariate.levels)) get_max_split_values(forest)
  )
}

# Return the expression of a ranger forest's response, or NULL if it is not stored.
get_ranger_response <- function(fit) {
  formula <- Find(function(argument) is_call_to(argument, "~"), as.list(fit$call))
  if (!is.null(formula)) return(formula[[2]])
  if (length(fit$dependent.variable.name)) as.name(fit$dependent.variable.name)
}

# Return the largest value at which a ranger forest splits on each predictor.
get_max_split_values <- function(forest) {
  columns <- forest$independent.variable.names
  left_child_ids <- unlist(lapply(forest$child.nodeIDs, `[[`, 1))
  variable_ids <- ifelse(left_child_ids > 0, unlist(forest$split.varIDs), NA)
  maxima <- tapply(unlist(forest$split.values), factor(variable_ids, seq_along(columns) - 1), max)
  as.list(setNames(maxima, columns))
}

# Adapt a gbm.
adapt_gbm <- function(fit) {
  if (length(attr(fit$Terms, "offset")) || !all(is.na(fit$data$offset))) {
    raise_unsupported_model("has an offset, which R's predict ignores and you must add yourself")
  }
  has_terms <- !is.null(fit$Terms)
  factor_levels <- Filter(is.character, setNames(fit$var.levels, fit$var.names))
  list(
    classes = if (fit$distribution$name %in% c("bernoulli", "adaboost")) c("0", "1"),
    terms = fit$Terms,
    columns = if (!has_terms) fit$var.names,
    levels = factor_levels,
    predict = function(frame) {
      predict(fit, if (has_terms) frame else frame[fit$var.names], type = "response")
    },
    get_training_data = function() get_gbm_training_data(fit, factor_levels)
  )
}

# Return a gbm's fitted probabilities, and its training outcome if that is stored.
get_gbm_training_data <- function(fit, factor_levels) {
  if (is.null(fit$data)) {
    # AdaBoost's linear predictor is half the logit.
    logits <- if (fit$distribution$name == "adaboost") 2 * fit$fit else fit$fit
    return(list(fitted = plogis(logits)))
  }
  values <- matrix(fit$data$x, length(fit$data$y), dimnames = list(NULL, fit$var.names))
  frame <- as.data.frame(values)
  for (name in names(factor_levels)) {
    labels <- factor_levels[[name]]
    frame[[name]] <- factor(labels[frame[[name]] + 1], labels)
  }
  fit$Terms <- NULL # the stored columns are already transformed
  list(fitted = predict(fit, frame, type = "response"), outcome = fit$data$y)
}

# Adapt a survival coxph or an rms cph, to predict the risk at the horizon.
adapt_cox <- function(fit) {
  horizon <- model_state$horizon
  check_cox_model(fit, horizon)
  is_rms <- inherits(fit, "cph")
  if (is_rms) suppressPackageStartupMessages(library(rms))
  strata_columns <- survival::untangle.specials(fit$terms, if (is_rms) "strat" else "strata")$vars
  has_strata <- length(strata_columns) > 0
  if (has_strata && is.null(fit$model)) {
    raise_model_error("does not store the strata of its training rows. Refit it with model = TRUE")
  }
  # The prefix keeps the keys non-empty, since R cannot index by an empty name.
  get_stratum_keys <- function(frame) {
    if (!has_strata) return(rep("stratum", nrow(frame)))
    paste("stratum", do.call(paste, lapply(frame[strata_columns], as.character)))
  }
  training_strata <- get_stratum_keys(if (has_strata) fit$model else fit[["y"]])
  hazards <- vapply(split(seq_along(training_strata), training_strata), function(row_indices) {
    estimate_baseline_hazard(fit, row_indices, horizon)
  }, 0)
  compute_risks <- function(linear_predictors, stratum_keys) {
    unname(-expm1(-hazards[stratum_keys] * exp(linear_predictors)))
  }
  predict_frame <- function(frame) {
    strata_frame <- frame
    if (has_strata) {
      strata_frame <- model.frame(delete.response(fit$terms), frame, na.action = na.pass)
    }
    linear_predictors <- if (is_rms) {
      predict(fit, frame)
    } else {
      predict(fit, frame, type = "lp", reference = "sample")
    }
    compute_risks(linear_predictors, get_stratum_keys(strata_frame))
  }
  predictors <- list(terms = fit$terms, levels = fit$xlevels)
  if (is_rms) predictors <- get_rms_predictors(fit)
  c(predictors, list(
    classes = c("0", "1"),
    is_cox = TRUE,
    predict = predict_frame,
    get_training_data = function() {
      risks <- compute_risks(fit$linear.predictors, training_strata)
      list(fitted = setNames(risks, names(fit$residuals)))
    }
  ))
}

# Raise an error unless the Cox model can predict the risk at `horizon`.
check_cox_model <- function(fit, horizon) {
  option_names <- model_state$option_names
  if (is.null(horizon)) {
    raise_model_error(
      "is a Cox model, whose risks require a time column and a horizon. ",
      "Pass ", option_names$time, " and ", option_names$horizon
    )
  }
  if (inherits(fit, "coxphms") || length(attr(fit$terms, "specials")$tt)) {
    raise_unsupported_model("is an unsupported Cox model, with several states or tt() terms")
  }
  response <- fit[["y"]]
  if (is.null(response)) {
    raise_model_error("does not store its survival times. Refit it with y = TRUE")
  }
  max_time <- max(response[, ncol(response) - 1])
  if (horizon > max_time) {
    raise_model_error(
      "was fitted on times up to ", signif(max_time, 6), ", so ", option_names$horizon,
      " must not exceed that; got ", horizon, ". Check that both are in the same unit"
    )
  }
}

# Return the cumulative baseline hazard at `horizon` in one stratum of a Cox model.
estimate_baseline_hazard <- function(fit, row_indices, horizon) {
  # survfit needs the training data, which a saved fit lacks. A model of the stored linear
  # predictors, with its coefficient fixed at 1, has the same baseline hazard.
  stratum <- data.frame(
    linear_predictor = fit$linear.predictors[row_indices],
    weight = if (is.null(fit$weights)) 1 else fit$weights[row_indices]
  )
  stratum$response <- fit[["y"]][row_indices, ]
  fixed_fit <- survival::coxph(
    response ~ linear_predictor, stratum, stratum$weight,
    init = 1, iter.max = 0, ties = fit$method, model = TRUE, robust = FALSE
  )
  curve <- survival::survfit(fixed_fit, data.frame(linear_predictor = 0), se.fit = FALSE)
  c(0, curve$cumhaz)[findInterval(horizon, curve$time) + 1]
}

# By S3 class. A subclass must precede the class that it extends.
MODEL_KINDS <- list(
  workflow = list(package = "workflows", adapt = adapt_workflow),
  model_fit = list(package = "parsnip", adapt = adapt_parsnip),
  train = list(package = "caret", adapt = adapt_caret),
  coxph = list(package = "survival", adapt = adapt_cox),
  lrm = list(package = "rms", adapt = adapt_rms_lrm),
  Glm = list(package = "rms", adapt = adapt_rms_glm),
  gam = list(package = "mgcv", adapt = adapt_gam),
  glm = list(package = "stats", adapt = adapt_glm),
  randomForest = list(package = "randomForest", adapt = adapt_random_forest),
  ranger = list(package = "ranger", adapt = adapt_ranger),
  gbm = list(package = "gbm", adapt = adapt_gbm)
)

# Attach the package of `fit`, and return its adapter.
adapt_model <- function(fit) {
  class_name <- Find(function(name) inherits(fit, name), names(MODEL_KINDS))
  if (is.null(class_name)) {
    raise_unsupported_model(
      "must contain a model from glm, coxph, mgcv, randomForest, ranger, gbm, rms, caret or ",
      "tidymodels; got class ", class(fit)[1]
    )
  }
  kind <- MODEL_KINDS[[class_name]]
  require_model_packages(kind$package)
  for (package in c("splines", kind$package)) {
    suppressPackageStartupMessages(library(package, character.only = TRUE))
  }
  modifyList(kind$adapt(fit), list(package = kind$package))
}

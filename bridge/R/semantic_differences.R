# Known semantic differences between R and Python, as mutation rules. Each rule edits a call so
# that R behaves as a port with that defect would, and its cause is reported if the mutant
# reproduces the port's results. The wording of each cause is in porting/causes.toml.
#
# An edit is a function that takes a call and returns the mutated call, or NULL if it does not
# apply. Replacement functions receive the user's named arguments, so their own parameter names
# must not match those by accident.

# Return one rule per edit in `...`, which holds edits and lists of edits.
define_rules <- function(cause, function_names, ...) {
  lapply(c(...), function(edit) list(cause = cause, function_names = function_names, edit = edit))
}

# Create an edit that sets the named arguments in `...`.
set_arguments <- function(...) {
  arguments <- list(...)
  function(node) {
    for (name in names(arguments)) node[[name]] <- arguments[[name]]
    node
  }
}

# Create one edit per element of `values`, each of which sets argument `name` to it.
vary_argument <- function(name, values) {
  lapply(values, function(value) do.call(set_arguments, setNames(list(value), name)))
}

# Create an edit that calls `replacement`, a function or a function name, instead.
replace_callee <- function(replacement) {
  function(node) {
    node[[1]] <- if (is.character(replacement)) as.name(replacement) else replacement
    node
  }
}

# Create one edit per function or function name in `...`, each of which calls it instead.
vary_callee <- function(...) {
  lapply(c(...), replace_callee)
}

# Create an edit that calls `wrapper` with the original callee `f`, followed by its arguments.
wrap_callee <- function(wrapper) {
  function(node) {
    node[[1]] <- bquote(function(...) .(wrapper)(.(node[[1]]), ...))
    node
  }
}

# Create an edit that adds `offset` to the argument at `position`, counting from 1.
shift_argument <- function(position, offset) {
  function(node) {
    index <- position + 1
    if (length(node) < index || is_empty_argument(node[[index]])) return(NULL)
    node[[index]] <- call("+", node[[index]], offset)
    node
  }
}

# Edit a call so that it returns its first argument unchanged.
bypass_call <- function(node) {
  replace_callee(function(x, ...) x)(node)
}

# Return all rules. Their order breaks ties between causes that explain equally many mismatches.
list_mutation_rules <- function() {
  c(
    list_variance_rules(),
    list_missing_value_rules(),
    list_group_and_join_rules(),
    list_tie_rules(),
    list_rounding_rules(),
    list_boundary_rules(),
    list_indexing_rules(),
    list_ordering_rules(),
    list_statistics_rules(),
    list_text_rules(),
    list_calendar_rules(),
    list_logic_error_rules()
  )
}

# Return the rules that divide by n instead of n - 1.
list_variance_rules <- function() {
  count_present <- function(x) sum(!is.na(x))
  remove_bessel_correction <- function(power) {
    wrap_callee(function(f, x, ...) {
      # R returns NA for a single value, whose population variance is 0.
      is_single_value <- count_present(x) == 1 && (length(x) == 1 || isTRUE(list(...)$na.rm))
      if (is_single_value) 0 else f(x, ...) * (1 - 1 / count_present(x))^power
    })
  }
  scale_by_population_sd <- function(f, x, ...) {
    f(x, ...) / sqrt(1 - 1 / count_present(as.matrix(x)[, 1]))
  }
  c(
    define_rules("sample-variance", "sd", remove_bessel_correction(1 / 2)),
    define_rules("sample-variance", c("var", "cov"), remove_bessel_correction(1)),
    define_rules("sample-variance", "scale", wrap_callee(scale_by_population_sd))
  )
}

# Return the rules that skip, propagate or coerce missing values differently.
list_missing_value_rules <- function() {
  aggregations <- c(
    "sum", "mean", "median", "min", "max", "range", "sd", "var", "prod", "any", "all", "pmin",
    "pmax", "rowSums", "rowMeans", "colSums", "colMeans", "weighted.mean"
  )
  accumulations <- c("cumsum", "cumprod", "cummax", "cummin")
  accumulate_present <- function(f, x) replace(x, !is.na(x), f(x[!is.na(x)]))
  drop_missing <- function(f, x, ...) f(x[!is.na(x)], ...)
  propagate_missing <- function(f, x, ...) f(x, ...) + if (anyNA(x)) NA else 0
  select_as_false <- function(f, test, ...) f(test & !is.na(test), ...)
  compare_as_false <- function(f, lhs, rhs) f(lhs, rhs) %in% TRUE
  compare_as_true <- function(f, lhs, rhs) !f(lhs, rhs) %in% FALSE
  c(
    define_rules("missing-skipped", aggregations, set_arguments(na.rm = TRUE)),
    define_rules("missing-skipped", accumulations, wrap_callee(accumulate_present)),
    define_rules("missing-skipped", c("cor", "cov"), set_arguments(use = "pairwise.complete.obs")),
    define_rules("missing-skipped", c("unique", "n_distinct", "length"), wrap_callee(drop_missing)),
    define_rules("missing-kept", c(aggregations, "n_distinct"), set_arguments(na.rm = FALSE)),
    define_rules("missing-kept", "quantile", wrap_callee(propagate_missing)),
    define_rules("missing-kept", "sort", set_arguments(na.last = TRUE)),
    define_rules("missing-kept", c("na.omit", "drop_na"), bypass_call),
    define_rules("missing-is-false", c("ifelse", "if_else"), wrap_callee(select_as_false)),
    define_rules("missing-is-false", c("<", ">", "<=", ">=", "=="), wrap_callee(compare_as_false)),
    define_rules("missing-is-false", "!=", wrap_callee(compare_as_true))
  )
}

# Edit a dplyr group_by() or count() so that it drops rows with a missing key, as pandas does.
drop_missing_group_keys <- function(node) {
  verb_name <- get_call_name(node)
  node[[1]] <- function(.data, ...) {
    keys <- dplyr::group_vars(dplyr::group_by(.data, ...))
    data_with_keys <- dplyr::ungroup(dplyr::group_by(.data, ...))
    verb <- getExportedValue("dplyr", verb_name)
    verb(data_with_keys[complete.cases(data_with_keys[keys]), ], !!!lapply(keys, as.name))
  }
  node
}

# Return the rules that keep other groups, or other rows of a join.
list_group_and_join_rules <- function() {
  grouping_verbs <- c("group_by", "count")
  joins <- c("left_join", "inner_join", "full_join", "right_join")
  drop_zero_counts <- function(f, ...) {
    counts <- f(...)
    counts[counts > 0]
  }
  c(
    define_rules("dropped-groups", grouping_verbs, drop_missing_group_keys),
    define_rules("dropped-groups", "table", vary_argument("useNA", c("no", "ifany"))),
    define_rules("empty-groups", grouping_verbs, vary_argument(".drop", c(TRUE, FALSE))),
    define_rules("empty-groups", "table", wrap_callee(drop_zero_counts)),
    define_rules(
      "join-rows", "merge",
      set_arguments(all = FALSE, all.x = FALSE),
      set_arguments(all = FALSE, all.x = TRUE),
      set_arguments(all.x = TRUE, all.y = TRUE)
    ),
    define_rules("join-rows", joins, vary_callee(joins))
  )
}

# Return the rules that treat ties and duplicates differently.
list_tie_rules <- function() {
  tie_methods <- c("average", "first", "min", "max")
  rank_functions <- lapply(tie_methods, function(method) {
    function(x, ...) rank(x, na.last = "keep", ties.method = method)
  })
  rank_densely <- function(x, ...) match(x, sort(unique(x)))
  find_last_extremum <- function(f, x) length(x) + 1 - f(rev(x))
  c(
    define_rules("ties", "rank", vary_argument("ties.method", tie_methods)),
    define_rules(
      "ties", c("rank", "min_rank", "dense_rank", "row_number"),
      vary_callee(rank_functions, rank_densely)
    ),
    define_rules("ties", c("which.max", "which.min"), wrap_callee(find_last_extremum)),
    define_rules("ties", c("slice_max", "slice_min"), vary_argument("with_ties", c(TRUE, FALSE))),
    define_rules("duplicates", c("duplicated", "unique"), set_arguments(fromLast = TRUE)),
    define_rules("duplicates", c("unique", "distinct"), bypass_call),
    define_rules("duplicates", "n_distinct", replace_callee(function(x, ...) length(x)))
  )
}

# Return the rules that round, truncate or divide integers differently.
list_rounding_rules <- function() {
  add_digits_parameter <- function(to_integer) {
    function(x, digits = 0) to_integer(x * 10^digits) / 10^digits
  }
  round_half_up <- function(x) floor(x + 0.5)
  round_half_away_from_zero <- function(x) sign(x) * floor(abs(x) + 0.5)
  # Python's round() rounds the exact binary value, as sprintf does.
  round_like_python <- function(x, digits = 0) {
    replace(x, !is.na(x), as.double(sprintf("%.*f", as.integer(digits), x[!is.na(x)])))
  }
  rounding_functions <- c(
    lapply(c(round, round_half_up, round_half_away_from_zero), add_digits_parameter),
    round_like_python,
    lapply(c(trunc, floor, ceiling), add_digits_parameter)
  )
  c(
    define_rules("rounding", "round", vary_callee(rounding_functions), bypass_call),
    define_rules(
      "cutting-off", c("floor", "ceiling", "trunc", "as.integer"),
      vary_callee("floor", "ceiling", "trunc", "round", function(x) floor(x) + 1)
    ),
    define_rules("remainders", "%%", replace_callee(function(x, y) x - y * trunc(x / y))),
    define_rules("remainders", "%/%", vary_callee(function(x, y) trunc(x / y), "/")),
    define_rules("remainders", "/", replace_callee("%/%"))
  )
}

# Return the rules that open or close the ends of an interval.
list_boundary_rules <- function() {
  toggled_operators <- c("<" = "<=", ">" = ">=", "<=" = "<", ">=" = ">")
  toggle_strictness <- function(node) replace_callee(toggled_operators[[get_call_name(node)]])(node)
  c(
    define_rules(
      "closed-ends", "cut",
      vary_argument("right", c(TRUE, FALSE)),
      vary_argument("include.lowest", c(TRUE, FALSE))
    ),
    define_rules(
      "closed-ends", "findInterval",
      vary_argument("left.open", c(TRUE, FALSE)),
      vary_argument("rightmost.closed", c(TRUE, FALSE))
    ),
    define_rules("closed-ends", names(toggled_operators), toggle_strictness),
    define_rules("closed-ends", "between", vary_callee(
      function(x, low, high) x > low & x < high,
      function(x, low, high) x >= low & x < high,
      function(x, low, high) x > low & x <= high
    ))
  )
}

# Return the rules that count from 0 or move the end of a range.
list_indexing_rules <- function() {
  index_producers <- c(
    "which", "which.max", "which.min", "match", "order", "seq_along", "seq_len", "row_number",
    "regexpr", "findInterval", "rank", "as.integer", "as.numeric"
  )
  substring_functions <- c("substr", "substring", "str_sub")
  shift_start_and_end <- function(node) shift_argument(3, 1)(shift_argument(2, 1)(node))
  drop_last_element <- function(f, ...) head(f(...), -1)
  c(
    define_rules("from-zero", index_producers, wrap_callee(function(f, ...) f(...) - 1L)),
    define_rules(
      "from-zero", c("[", "[[", substring_functions, "nth"),
      shift_argument(2, 1),
      shift_argument(2, -1)
    ),
    define_rules("from-zero", substring_functions, shift_start_and_end),
    define_rules("range-end", c(":", "seq", "seq_len"), wrap_callee(drop_last_element)),
    define_rules("range-end", substring_functions, shift_argument(3, -1), shift_argument(3, 1)),
    define_rules(
      "range-end", ":",
      shift_argument(1, 1),
      shift_argument(1, -1),
      shift_argument(2, 1)
    )
  )
}

# Return the rules that order values or factor levels differently.
list_ordering_rules <- function() {
  order_levels_by_appearance <- function(x, ...) factor(x, unique(x))
  c(
    define_rules(
      "level-order", c("factor", "as.factor"),
      replace_callee(order_levels_by_appearance)
    ),
    define_rules(
      "sort-order", c("order", "sort"),
      set_arguments(na.last = FALSE),
      vary_argument("decreasing", c(TRUE, FALSE))
    ),
    define_rules("sort-order", c("sort", "arrange", "desc", "rev"), bypass_call)
  )
}

# Refit a logistic glm by Newton's method with scikit-learn's default L2 penalty (C = 1).
refit_with_l2_penalty <- function(fit) {
  design <- model.matrix(fit)
  penalty <- diag(as.double(colnames(design) != "(Intercept)"), ncol(design))
  coefficients <- numeric(ncol(design))
  for (iteration in 1:50) {
    probabilities <- plogis(drop(design %*% coefficients))
    hessian <- crossprod(design, design * probabilities * (1 - probabilities)) + penalty
    gradient <- crossprod(design, fit$y - probabilities) - penalty %*% coefficients
    coefficients <- coefficients + drop(solve(hessian, gradient))
  }
  fit$coefficients[] <- coefficients
  fit$linear.predictors[] <- design %*% coefficients
  fit$fitted.values[] <- plogis(fit$linear.predictors)
  fit
}

# Edit a model call whose first argument is a literal formula, so that it has no intercept.
remove_formula_intercept <- function(node) {
  if (!is_call_to(node[[2]], "~")) return(NULL)
  node[[2]] <- update(as.formula(node[[2]]), ~ . - 1)
  node
}

# Return the rules that change the defaults of models, tests and other statistical functions.
list_statistics_rules <- function() {
  corrected_tests <- c("chisq.test", "prop.test", "wilcox.test", "mcnemar.test")
  correlation_methods <- c("pearson", "spearman")
  c(
    define_rules("penalty", "glm", function(node) as.call(c(refit_with_l2_penalty, node))),
    define_rules("intercept", c("lm", "glm"), remove_formula_intercept),
    define_rules("link-scale", "predict", vary_argument("type", c("link", "response"))),
    define_rules("test-default", "t.test", vary_argument("var.equal", c(TRUE, FALSE))),
    define_rules("test-default", corrected_tests, vary_argument("correct", c(TRUE, FALSE))),
    define_rules(
      "test-default", c("cor", "cor.test"),
      vary_argument("method", correlation_methods)
    ),
    define_rules("test-default", "mad", set_arguments(constant = 1)),
    define_rules("quantile-method", c("quantile", "IQR"), vary_argument("type", 1:9)),
    define_rules("log-base", c("log", "log2", "log10"), vary_callee(
      function(x, ...) log(x),
      function(x, ...) log10(x),
      function(x, ...) log2(x)
    ))
  )
}

# Return rules that replace each of `function_names` by each of the others.
define_exchange_rules <- function(cause, function_names) {
  define_rules(cause, function_names, vary_callee(function_names))
}

# Return the rules that match, replace or normalise text differently.
list_text_rules <- function() {
  search_functions <- c("grepl", "grep", "sub", "gsub")
  case_conversions <- c("tolower", "toupper", "str_to_lower", "str_to_upper")
  # Python's re.match matches only at the start of the string.
  match_at_start <- function(f, pattern, x, ..., fixed = FALSE) {
    f(sprintf(if (fixed) "^\\Q%s\\E" else "^(%s)", pattern), x, ..., perl = TRUE)
  }
  c(
    define_exchange_rules("replace-all", c("sub", "gsub")),
    define_exchange_rules("replace-all", c("str_replace", "str_replace_all")),
    define_exchange_rules("replace-all", c("str_remove", "str_remove_all")),
    define_rules(
      "pattern", c(search_functions, "regexpr", "strsplit"),
      vary_argument("fixed", c(TRUE, FALSE))
    ),
    define_rules("pattern", c("grepl", "grep"), wrap_callee(match_at_start)),
    define_rules("letter-case", search_functions, vary_argument("ignore.case", c(TRUE, FALSE))),
    define_rules("letter-case", case_conversions, bypass_call),
    define_rules("spaces", c("trimws", "str_trim", "str_squish"), bypass_call)
  )
}

# Return the rules that number weeks or weekdays differently.
list_calendar_rules <- function() {
  formatters <- c("format", "strftime")
  replace_directive <- function(pattern, replacement) {
    wrap_callee(function(f, x, format, ...) f(x, gsub(pattern, replacement, format), ...))
  }
  # pandas numbers weekdays from 0 on Monday.
  format_pandas_weekday <- function(f, x, format, ...) {
    if (format %in% c("%u", "%w")) as.character(as.integer(f(x, "%u")) - 1) else f(x, format, ...)
  }
  shift_wday_field <- function(node) {
    if (identical(node[[3]], quote(wday))) bquote((.(node) + 6) %% 7)
  }
  c(
    define_rules(
      "calendar", formatters,
      replace_directive("%[UWV]", "%U"),
      replace_directive("%[UWV]", "%W"),
      replace_directive("%[UWV]", "%V"),
      replace_directive("%G", "%Y"),
      replace_directive("%u", "%w"),
      replace_directive("%w", "%u")
    ),
    define_exchange_rules("calendar", c("week", "isoweek", "epiweek")),
    define_rules("calendar", formatters, wrap_callee(format_pandas_weekday)),
    define_rules("calendar", "$", shift_wday_field),
    define_rules("calendar", "isoyear", replace_callee("year")),
    define_rules("calendar", "wday", vary_callee(
      function(x, ...) as.integer(format(x, "%u")) - 1,
      function(x, ...) as.integer(format(x, "%u"))
    ))
  )
}

# Return the rules for ordinary mistakes: an off-by-one, an omitted step or a wrong operator.
list_logic_error_rules <- function() {
  shift_small_constant <- function(offset) {
    function(node) {
      if (is.numeric(node[[3]]) && node[[3]] %in% 1:3) shift_argument(2, offset)(node)
    }
  }
  drop_fill_argument <- function(node) node[!names(node) %in% c("values_fill", "fill")]
  negate_test <- function(f, test, ...) f(!test, ...)
  confusable_groups <- list(
    c("&", "|"), c("&&", "||"), c("+", "-"), c("*", "/"), c("<", ">"), c("<=", ">="), c("==", "!="),
    c("min", "max"), c("pmin", "pmax"), c("mean", "median", "sum"), c("any", "all"),
    c("lag", "lead"), c("first", "last"), c("sd", "var")
  )
  exchange_rules <- lapply(confusable_groups, define_exchange_rules, cause = "other-operation")
  c(
    define_rules("off-by-one", c("+", "-"), shift_small_constant(-1), shift_small_constant(1)),
    define_rules(
      "empty-cells", c("pivot_wider", "spread", "complete", "dcast"),
      drop_fill_argument
    ),
    define_rules("grouping", "group_by", bypass_call),
    define_rules("other-operation", c("ifelse", "if_else"), wrap_callee(negate_test)),
    define_rules(
      "step-left-out", c("abs", "pmin", "pmax", "min", "max", "sqrt", "coalesce", "replace_na"),
      bypass_call,
      replace_callee(function(first, second, ...) second)
    ),
    unlist(exchange_rules, recursive = FALSE)
  )
}

# Measure branch coverage and branch distances. The probes go into a copy of the user's functions,
# so that the compared results come from the unmodified original.

# What the probes have recorded for the current test case.
trace_state <- new.env()

# The ID of a branch that returns no result to compare.
UNTRACKED_BRANCH_ID <- 0
MAX_DISTANCE_COUNT <- 1000

# Build the instrumented copy, and return its branch descriptions and its number of inequalities.
instrument_original <- function() {
  descriptions <- character()
  inequality_count <- 0
  register_branch <- function(description, body = NULL) {
    if (is_untracked_branch(body)) return(UNTRACKED_BRANCH_ID)
    descriptions <<- c(descriptions, description)
    length(descriptions)
  }
  original_state$instrumented_env <- rewrite_original(function(node, source_node) {
    name <- get_call_name(node)
    if (name %in% c("<", ">", "<=", ">=")) {
      inequality_count <<- inequality_count + 1
      as.call(c(probe_inequality, inequality_count, as.name(name), as.list(node)[-1]))
    } else if (name %in% c("if", "ifelse", "if_else", "fifelse") && length(node) > 2) {
      instrument_conditional(node, source_node, register_branch)
    } else if (name == "while") {
      description <- sprintf("the loop `while (%s)` runs", format_code(source_node[[2]]))
      node[[3]] <- instrument_body(node[[3]], description, register_branch)
      node
    } else if (name == "switch") {
      instrument_switch(node, source_node, register_branch)
    } else if (name == "tryCatch") {
      instrument_try_catch(node, source_node, register_branch)
    } else if (name == "case_when") {
      instrument_case_when(node, source_node, register_branch)
    } else {
      node
    }
  })
  list(branch_descriptions = descriptions, inequality_count = inequality_count)
}

# Return whether a branch body raises an error or only prints.
is_untracked_branch <- function(body) {
  statements <- if (is_call_to(body, "{")) as.list(body)[-1] else list(body)
  call_names <- vapply(statements, get_call_name, "")
  any(call_names %in% c("stop", "abort", "cli_abort")) ||
    all(call_names %in% c("message", "warning", "cat", "print"))
}

# Register `body` as a branch, and prefix it with a probe.
instrument_body <- function(body, description, register_branch) {
  branch_id <- register_branch(description, body)
  call("{", as.call(c(record_branches, branch_id)), body)
}

# Wrap the condition of an if or of a vectorised ifelse in a probe.
instrument_conditional <- function(node, source_node, register_branch) {
  condition <- format_code(source_node[[2]])
  true_id <- register_branch(sprintf("`%s` is true", condition), node[[3]])
  false_id <- register_branch(sprintf("`%s` is false", condition), if (length(node) > 3) node[[4]])
  node[[2]] <- as.call(c(probe_condition, true_id, false_id, node[[2]]))
  node
}

# Add a probe to each alternative of a switch that does not fall through.
instrument_switch <- function(node, source_node, register_branch) {
  for (index in seq_along(node)[-(1:2)]) {
    if (is_empty_argument(node[[index]])) next
    label <- if (is.null(names(node))) {
      index - 2
    } else if (nzchar(names(node)[index])) {
      dQuote(names(node)[index], FALSE)
    } else {
      "anything else"
    }
    description <- sprintf("`%s` is %s", format_code(source_node[[2]]), label)
    node[[index]] <- instrument_body(node[[index]], description, register_branch)
  }
  node
}

# Add a probe to each inline error or warning handler of a tryCatch.
instrument_try_catch <- function(node, source_node, register_branch) {
  for (index in which(names(node) %in% c("error", "warning"))) {
    if (!is_call_to(node[[index]], "function")) next
    condition_class <- names(node)[index]
    description <- sprintf("`%s` raises an R %s", format_code(source_node[[2]]), condition_class)
    node[[index]][[3]] <- instrument_body(node[[index]][[3]], description, register_branch)
  }
  node
}

# Wrap each condition of a case_when in a probe; the last one also tracks .default.
instrument_case_when <- function(node, source_node, register_branch) {
  arm_indices <- Filter(function(index) is_call_to(node[[index]], "~"), seq_along(node))
  for (index in arm_indices) {
    arm_id <- register_branch(sprintf("case_when takes `%s`", format_code(source_node[[index]])))
    default_id <- if (index == max(arm_indices) && !is.null(node$.default)) {
      register_branch("case_when takes its .default")
    } else {
      UNTRACKED_BRANCH_ID
    }
    is_first_arm <- index == arm_indices[1]
    probe <- c(probe_case_when_arm, arm_id, default_id, is_first_arm, node[[index]][[2]])
    node[[index]][[2]] <- as.call(probe)
  }
  node
}

# Record that the current test case reached `branch_ids`.
record_branches <- function(branch_ids) {
  trace_state$branches <- union(trace_state$branches, branch_ids)
}

# Record the branches that any element of `condition` selects, and return `condition`.
probe_condition <- function(true_id, false_id, condition) {
  record_branches(c(true_id[any(condition, na.rm = TRUE)], false_id[!all(condition, na.rm = TRUE)]))
  condition
}

# Record whether this arm matches a row that no earlier arm matched, and return `condition`.
probe_case_when_arm <- function(arm_id, default_id, is_first_arm, condition) {
  is_true <- condition %in% TRUE
  was_unmatched <- if (is_first_arm) TRUE else trace_state$is_unmatched
  is_unmatched <- was_unmatched & !is_true
  trace_state$is_unmatched <- is_unmatched
  record_branches(c(arm_id[any(was_unmatched & is_true)], default_id[any(is_unmatched)]))
  condition
}

# Record the branch distance `left` - `right` of numeric operands, and evaluate the inequality.
probe_inequality <- function(inequality_id, operator, left, right) {
  is_number <- function(x) is.numeric(unclass(x)) && !is.factor(x)
  if (is_number(left) && is_number(right)) {
    distances <- trace_state$distances[[inequality_id]]
    if (length(distances) < MAX_DISTANCE_COUNT) {
      trace_state$distances[[inequality_id]] <- c(distances, as.double(left) - as.double(right))
    }
  }
  operator(left, right)
}

# Trace cases until all `target_branches` are reached; with NULL, trace all and return distances.
trace_test_cases <- function(cases, inequality_count, target_branches, timeout) {
  traces <- list()
  for (case in cases) {
    trace_state$branches <- double()
    trace_state$distances <- rep(list(double()), inequality_count)
    # The value is not needed, so a cheap conversion replaces its serialisation.
    result <- run_test_case(case, original_state$instrumented_env, timeout, convert = is.null)
    branches <- if (is.null(result$error)) trace_state$branches else double()
    distances <- if (is.null(target_branches)) trace_state$distances
    traces <- c(traces, list(list(branches = branches, distances = distances)))
    if (!is.null(target_branches)) {
      target_branches <- setdiff(target_branches, branches)
      if (!length(target_branches)) break
    }
  }
  traces
}

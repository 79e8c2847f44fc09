# Build and run mutants: copies of the original that behave as a port with one defect would.
# semantic_differences.R lists the mutation rules.

# The functions that take another function as an argument, as in sapply(x, sd).
HIGHER_ORDER_FUNCTIONS <- c(
  "sapply", "lapply", "vapply", "tapply", "apply", "mapply", "aggregate", "ave", "by", "across",
  "map", "map_dbl"
)
# A rule that applies at more locations than this is applied only at all of them at once.
MAX_SEPARATE_LOCATION_COUNT <- 12

# Apply `rule` at every location, or at the `location_index`-th; return the copy and locations.
apply_mutation_rule <- function(rule, location_index = NULL) {
  locations <- character()
  mutate_call <- function(node, source_node) {
    if (!is_call_to(node, rule$function_names)) return(node)
    mutated <- tryCatch(rule$edit(node), error = function(condition) NULL)
    if (is.null(mutated) || identical(mutated, node)) return(node)
    locations <<- c(locations, format_code(source_node))
    if (is.null(location_index) || location_index == length(locations)) mutated else node
  }
  env <- rewrite_original(function(node, source_node) {
    if (is_call_to(node, HIGHER_ORDER_FUNCTIONS)) {
      # Expand a function name such as sd to function(...) sd(...), so that it has a call to edit.
      for (index in seq_along(node)[-(1:2)]) {
        if (is.name(node[[index]]) && as.character(node[[index]]) %in% rule$function_names) {
          body <- mutate_call(as.call(list(node[[index]], quote(...))), source_node)
          node[[index]] <- bquote(function(...) .(body))
        }
      }
    }
    mutate_call(node, source_node)
  })
  if (!is.null(location_index)) locations <- locations[location_index]
  list(env = env, cause = rule$cause, locations = locations)
}

# Return the mutants of `rule`: one per location if there are several, then one for all locations.
build_rule_mutants <- function(rule) {
  combined_mutant <- apply_mutation_rule(rule)
  location_count <- length(combined_mutant$locations)
  if (!location_count) return(list())
  separate_mutants <- if (location_count > 1 && location_count <= MAX_SEPARATE_LOCATION_COUNT) {
    lapply(seq_len(location_count), apply_mutation_rule, rule = rule)
  }
  c(separate_mutants, list(combined_mutant))
}

# Return a mutant with `old_numbers` replaced by `new_numbers`, in functions and in constants.
substitute_numeric_literals <- function(old_numbers, new_numbers) {
  visit_node <- function(node) {
    if (is.numeric(node) && length(node) == 1 && node %in% old_numbers) {
      return(new_numbers[match(node, old_numbers)])
    }
    if (!is.call(node)) return(node)
    for (index in seq_along(node)) {
      if (is.call(node[[index]]) || is.numeric(node[[index]])) {
        node[[index]] <- visit_node(node[[index]])
      }
    }
    node
  }
  env <- new.env(parent = globalenv())
  for (statement in c(original_state$constants, original_state$definitions)) {
    try(eval(visit_node(statement), env), silent = TRUE)
  }
  list(env = env)
}

# Store the mutants of all rules, then of `substitutions`; return the former's causes and locations.
build_mutants <- function(substitutions) {
  rule_mutants <- list()
  for (rule in list_mutation_rules()) {
    if (any(rule$function_names %in% original_state$tokens)) {
      rule_mutants <- c(rule_mutants, build_rule_mutants(rule))
    }
  }
  number_mutants <- lapply(substitutions, function(substitution) {
    substitute_numeric_literals(substitution[[1]], substitution[[2]])
  })
  original_state$mutants <- c(rule_mutants, number_mutants)
  lapply(rule_mutants, `[`, c("cause", "locations"))
}

# Call one stored mutant on each of `cases`.
run_mutant <- function(mutant_index, cases, timeout) {
  lapply(cases, run_test_case, env = original_state$mutants[[mutant_index]]$env, timeout = timeout)
}

# Call the original on each of `cases`, with text sorted by code point as in Python.
run_test_cases_in_c_locale <- function(cases, timeout) {
  use_locale("C")
  on.exit(use_locale(original_state$collation))
  lapply(cases, run_test_case, timeout = timeout)
}

# Static dependency analysis of a user's script: which statements a function requires.

ASSIGNMENT_OPERATORS <- c("<-", "=")
# The data.table functions that modify their first argument.
IN_PLACE_FUNCTIONS <- c("setDT", "setnames", "setkey", "setorder", "setattr", "set")
# Calls that can affect any code: seeds, options and saved workspaces.
SESSION_SETUP_FUNCTIONS <- c("set.seed", "RNGkind", "RNGversion", "options", "Sys.setenv", "load")
TIDYVERSE_PACKAGES <- c(
  "dplyr", "tidyr", "readr", "purrr", "tibble", "stringr", "forcats", "lubridate"
)
# The limit on nested source() calls and includes, which stops a cycle.
MAX_INCLUDE_DEPTH <- 10

# Return the name of the function that `node` calls, without its package, or "" if there is none.
get_call_name <- function(node) {
  if (!is.call(node)) return("")
  callee <- node[[1]]
  if (is.call(callee) && identical(callee[[1]], quote(`::`))) callee <- callee[[3]]
  if (is.name(callee)) as.character(callee) else ""
}

# Return whether `node` is a call to one of `names`.
is_call_to <- function(node, names) {
  get_call_name(node) %in% names
}

# Return whether `node` is an omitted argument, as in x[, 1].
is_empty_argument <- function(node) {
  identical(node, quote(expr = ))
}

# Return the elements of a call or a list, without omitted arguments.
list_child_nodes <- function(node) {
  Filter(function(child) !is_empty_argument(child), as.list(node))
}

# Apply `extract` to `node` and to all its descendants, and concatenate the results.
collect_from_nodes <- function(node, extract) {
  descendant_results <- if (is.call(node) || is.list(node)) {
    lapply(unname(list_child_nodes(node)), collect_from_nodes, extract)
  }
  c(extract(node), unlist(descendant_results, recursive = FALSE))
}

# Return the variable that an assignment to `node` modifies: "x" for names(x)[2].
get_target_variable <- function(node) {
  if (is.call(node)) get_target_variable(node[[2]]) else as.character(node)
}

# Return whether `node` is a call to assign() with a literal variable name.
is_literal_assign <- function(node) {
  is_call_to(node, "assign") && is.character(node[[2]])
}

# Return whether `node` has the form name <- function(...).
is_function_definition <- function(node) {
  is_call_to(node, ASSIGNMENT_OPERATORS) && is_call_to(node[[3]], "function")
}

# Return the variables that evaluating `node` assigns. Function bodies are not evaluated.
find_assigned_names <- function(node) {
  if (!is.call(node) || is_call_to(node, "function")) return(character())
  if (is_call_to(node, "data")) return(unlist(lapply(as.list(node)[-1], as.character)))
  if (is_call_to(node, c("assign", "list2env")) && is.name(node$envir)) {
    return(c(get_target_variable(node[[2]]), get_target_variable(node$envir)))
  }
  children <- list_child_nodes(node)
  modifies_first_argument <-
    is_call_to(node, c(ASSIGNMENT_OPERATORS, "<<-", "for", "%<>%", IN_PLACE_FUNCTIONS)) ||
    is_literal_assign(node) ||
    (is_call_to(node, "[") && any(vapply(children, is_call_to, NA, ":=")))
  target <- if (modifies_first_argument && length(node) > 1) get_target_variable(node[[2]])
  c(target, unlist(lapply(children, find_assigned_names)))
}

# Return the free variables of `node`: the names that it reads, other than `bound_names`.
find_free_names <- function(node, bound_names = character()) {
  if (is.name(node)) return(setdiff(as.character(node), bound_names))
  if (!is.call(node) || is_call_to(node, c("::", ":::"))) return(character())
  if (is_call_to(node, "function")) {
    parameters <- as.list(node[[2]])
    return(find_free_names_in_list(c(parameters, node[[3]]), c(bound_names, names(parameters))))
  }
  if (is_call_to(node, c("$", "@"))) return(find_free_names(node[[2]], bound_names))
  if (is_call_to(node, "for")) {
    body_bound_names <- c(bound_names, get_target_variable(node[[2]]))
    return(c(find_free_names(node[[3]], bound_names), find_free_names(node[[4]], body_bound_names)))
  }
  if (is_call_to(node, ASSIGNMENT_OPERATORS) && !is.call(node[[2]])) {
    return(find_free_names(node[[3]], bound_names))
  }
  if (is_call_to(node, "{")) return(find_free_names_in_block(node, bound_names))
  quoted_names <- if (is_call_to(node, c("do.call", "get", "match.fun"))) {
    unlist(Filter(is.character, list_child_nodes(node)))
  }
  # Function lookup skips variables that are not functions, so even a bound callee may be global.
  callee_names <- find_free_names(node[[1]])
  c(quoted_names, callee_names, find_free_names_in_list(as.list(node)[-1], bound_names))
}

# Return the free variables of all `nodes`.
find_free_names_in_list <- function(nodes, bound_names) {
  unlist(lapply(list_child_nodes(nodes), find_free_names, bound_names))
}

# Return the free variables of a { block, in which each assignment binds a name from there on.
find_free_names_in_block <- function(block, bound_names) {
  free_names <- character()
  for (statement in list_child_nodes(block)[-1]) {
    free_names <- c(free_names, find_free_names(statement, bound_names))
    if (is_call_to(statement, ASSIGNMENT_OPERATORS)) {
      bound_names <- c(bound_names, get_target_variable(statement[[2]]))
    }
  }
  free_names
}

# Parse lines of code into a list of statements.
parse_statements <- function(lines) {
  as.list(parse(text = lines, keep.source = FALSE, encoding = "UTF-8"))
}

# Record the file at `path` as a dependency of the original, and return its lines.
read_dependency_file <- function(path) {
  original_state$files <- c(original_state$files, normalizePath(path))
  readLines(path, encoding = "UTF-8", warn = FALSE)
}

# Return the literal path that `statement` sources, or "" if there is none.
get_sourced_path <- function(statement) {
  if (!is_call_to(statement, "source") || length(statement) < 2) return("")
  components <- if (is_call_to(statement[[2]], c("file.path", "here"))) {
    as.list(statement[[2]])[-1]
  } else {
    list(statement[[2]])
  }
  if (all(vapply(components, is.character, NA))) paste(components, collapse = "/") else ""
}

# Replace each source() call that has a literal path by the statements in that file.
inline_sourced_files <- function(statements, depth = 0) {
  expansions <- lapply(statements, function(statement) {
    path <- get_sourced_path(statement)
    if (!file.exists(path) || depth > MAX_INCLUDE_DEPTH) return(list(statement))
    inline_sourced_files(parse_statements(read_dependency_file(path)), depth + 1)
  })
  unlist(expansions, recursive = FALSE)
}

# Return the non-local variables assigned anywhere in `statement`, including in function bodies.
find_nonlocal_assignments <- function(statement, environment_names) {
  if (!any(all.names(statement) %in% c("<<-", "assign", environment_names))) return(NULL)
  collect_from_nodes(statement, function(node) {
    if (is_call_to(node, "<<-") || is_literal_assign(node)) {
      c(get_target_variable(node[[2]]), find_assigned_names(node))
    } else if (is_call_to(node, ASSIGNMENT_OPERATORS) && is.call(node[[2]])) {
      intersect(get_target_variable(node[[2]]), environment_names)
    }
  })
}

# For each statement, return the variables that it assigns through calls such as setup().
find_indirect_assignments <- function(target_name, statements) {
  is_definition <- vapply(statements, is_function_definition, NA)
  creates_environment <- function(node) any(all.names(node) %in% c("new.env", "environment"))
  environment_statements <- Filter(creates_environment, statements[!is_definition])
  environment_names <- unlist(lapply(environment_statements, find_assigned_names))
  side_effects <- lapply(statements, find_nonlocal_assignments, environment_names)

  # The call graph leaves out the target, so that the script's own calls to it are not required.
  get_defined_name <- function(definition) get_target_variable(definition[[2]])
  defined_names <- vapply(statements[is_definition], get_defined_name, "")
  definition_indices <- setNames(which(is_definition), defined_names)[defined_names != target_name]
  callee_indices <- lapply(statements, function(statement) {
    definition_indices[names(definition_indices) %in% all.names(statement)]
  })

  lapply(seq_along(statements), function(index) {
    if (is_definition[index]) return(NULL)
    reachable_indices <- index
    repeat {
      new_indices <- setdiff(unlist(callee_indices[reachable_indices]), reachable_indices)
      if (!length(new_indices)) break
      reachable_indices <- c(reachable_indices, new_indices)
    }
    # A method call, object$method(), may modify its object.
    statement <- statements[[index]]
    is_method_call <- is.call(statement) && is_call_to(statement[[1]], "$")
    receiver_name <- if (is_method_call) get_target_variable(statement[[1]])
    c(unlist(side_effects[reachable_indices]), receiver_name)
  })
}

# Return a mask of the statements on which `target_name` depends, directly or transitively.
find_required_statements <- function(target_name, statements) {
  direct_assignments <- lapply(statements, find_assigned_names)
  assignments <- Map(c, direct_assignments, find_indirect_assignments(target_name, statements))

  # An S3 generic depends on its methods, so a method counts as assigning its generic.
  is_definition <- vapply(statements, is_function_definition, NA)
  assigned_names <- unlist(assignments)
  assignments[is_definition] <- lapply(assignments[is_definition], function(name) {
    generic <- sub("[.][^.]+$", "", name)
    is_method <- generic != name &&
      (generic %in% assigned_names || exists(generic, mode = "function"))
    c(name, if (is_method) generic)
  })

  # These calls can define any name, so they are always required.
  is_required <- vapply(statements, is_call_to, NA, c("attach", "list2env"))
  required_names <- c(target_name, unlist(lapply(statements[is_required], find_free_names)))
  repeat {
    assigns_required_name <- vapply(assignments, function(names) any(names %in% required_names), NA)
    is_new <- assigns_required_name & !is_required
    if (!any(is_new)) return(is_required)
    is_required <- is_required | is_new
    required_names <- c(required_names, unlist(lapply(statements[is_new], find_free_names)))
  }
}

# Return the packages that evaluating `node` attaches.
find_attached_packages <- function(node) {
  if (is_call_to(node, "p_load")) return(vapply(as.list(node)[-1], as.character, ""))
  if (is_call_to(node, c("library", "require")) && is.null(node$character.only)) {
    return(as.character(node[[2]]))
  }
  if (is.call(node) && !is_call_to(node, "function")) {
    unlist(lapply(list_child_nodes(node), find_attached_packages))
  }
}

# Attach the packages that `statements` attach, and return those that are not installed.
attach_script_packages <- function(statements) {
  is_installed <- function(package) nzchar(system.file(package = package))
  packages <- unique(unlist(lapply(statements, find_attached_packages)))
  missing_packages <- setdiff(packages, Filter(is_installed, packages))
  if ("tidyverse" %in% missing_packages) packages <- c(TIDYVERSE_PACKAGES, packages)
  for (package in Filter(is_installed, packages)) {
    suppressPackageStartupMessages(library(package, character.only = TRUE, warn.conflicts = FALSE))
  }
  missing_packages
}

# Evaluate the required statements in `env`, and try those that set up the session.
run_required_statements <- function(statements, is_required, env) {
  for (index in seq_along(statements)) {
    if (is_required[index]) {
      eval(statements[[index]], env)
    } else if (is_call_to(statements[[index]], SESSION_SETUP_FUNCTIONS)) {
      try(eval(statements[[index]], env), silent = TRUE)
    }
  }
}

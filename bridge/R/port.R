# Load one function from a user's script without running the rest, and call it on test cases.

# The loaded original: its name, tokens, definitions, dependency files and modified copies.
original_state <- new.env()

INITIAL_SESSION <- list(search_path = search(), options = options(), variables = Sys.getenv())
# The names that a constant expression may use.
CONSTANT_EXPRESSION_NAMES <- c(
  "c", "list", "(", "+", "-", "*", "/", "^", "data.frame", "tibble", "Inf"
)
MAX_DISPLAYED_CODE_LENGTH <- 70

# Restore the initial session, so that no state leaks from one script to the next.
reset_r_session <- function(directory, collation) {
  rm(list = ls(original_state), envir = original_state)
  rm(list = ls(globalenv(), all.names = TRUE), envir = globalenv())
  for (name in setdiff(search(), INITIAL_SESSION$search_path)) {
    detach(name, character.only = TRUE, force = TRUE)
  }
  options(INITIAL_SESSION$options)
  do.call(Sys.setenv, as.list(INITIAL_SESSION$variables))
  RNGkind("default", "default", "default")
  use_locale(collation)
  setwd(directory)
  # Plots go to a null device rather than to Rplots.pdf.
  if (is.null(grDevices::dev.list())) grDevices::pdf(NULL)
}

# Load a function, and return what case generation and the certificate need to know about it.
load_original <- function(lines, source_format, function_name, directory, source_all, collation) {
  reset_r_session(directory, collation)
  statements <- if (source_format == "script") {
    inline_sourced_files(parse_statements(lines))
  } else {
    extract_document_statements(lines, is_quarto = source_format == "quarto")
  }
  missing_packages <- attach_script_packages(statements)
  is_required <- find_required_statements(function_name, statements)
  run_required_statements(statements, is_required | source_all, globalenv())
  original <- get0(function_name, globalenv(), mode = "function", inherits = FALSE)
  if (is.null(original)) stop("it defines no function named ", function_name, call. = FALSE)

  code <- statements[is_required]
  tokens <- collect_tokens(code)
  check_lag_is_available(tokens, missing_packages)
  original_state$function_name <- function_name
  original_state$tokens <- tokens
  original_state$collation <- collation
  original_state$definitions <- Filter(defines_function, code)
  original_state$constants <- select_constant_statements(Filter(Negate(defines_function), code))
  if (any(c("lm", "glm") %in% tokens)) warn_on_degenerate_fits()

  c(
    describe_parameters(original, code),
    describe_calls_and_literals(code),
    list(
      tokens = tokens,
      probes = instrument_original(),
      files = unique(c(original_state$files, normalizePath(Filter(is_file_name, tokens)))),
      packages = get_package_versions(code),
      not_loaded = if (!source_all) list_unavailable_dependencies(statements, missing_packages)
    )
  )
}

# Return the distinct symbols and string literals in `code`.
collect_tokens <- function(code) {
  unique(collect_from_nodes(code, function(node) {
    if (is.name(node) || is.character(node)) as.character(node)
  }))
}

# Return the string literals in `code`.
collect_string_literals <- function(code) {
  collect_from_nodes(code, function(node) if (is.character(node)) node)
}

# Stop if lag() would resolve to stats::lag because dplyr is not installed.
check_lag_is_available <- function(tokens, missing_packages) {
  lacks_dplyr <- any(c("dplyr", "tidyverse") %in% missing_packages) &&
    !"package:dplyr" %in% search()
  if ("lag" %in% tokens && lacks_dplyr) {
    stop(
      "dplyr is not installed, so lag() would call stats::lag, which behaves differently. ",
      "In R, run install.packages(\"dplyr\")",
      call. = FALSE
    )
  }
}

# Return the parameters of `original`, their constant defaults and their valid strings.
describe_parameters <- function(original, code) {
  parameters <- formals(original)
  constant_defaults <- Filter(is_constant_default, list_child_nodes(parameters))
  list(
    parameters = as.character(names(parameters)),
    defaults = lapply(constant_defaults, function(node) as_record(eval(node))),
    choices = lapply(setNames(nm = names(parameters)), find_parameter_choices, parameters, code)
  )
}

# Return whether `node` is a non-missing scalar literal, or c() of string literals.
is_constant_default <- function(node) {
  if (is_call_to(node, "c")) {
    return(length(node) > 1 && all(vapply(as.list(node)[-1], is.character, NA)))
  }
  is.atomic(node) && length(node) == 1 && !is.na(node)
}

# Return the strings in the default of parameter `name`, and those that `code` compares it with.
find_parameter_choices <- function(name, parameters, code) {
  compared_strings <- collect_from_nodes(code, function(node) {
    if (!is.call(node)) return(NULL)
    has_parameter <- any(vapply(list_child_nodes(node)[-1], identical, NA, as.name(name)))
    if (!has_parameter) return(NULL)
    if (is_call_to(node, "switch")) {
      setdiff(names(node), c("", "EXPR"))
    } else if (is_call_to(node, c("==", "!=", "%in%", "match.arg", "identical"))) {
      collect_string_literals(node)
    }
  })
  unique(c(collect_string_literals(list_child_nodes(parameters[name])), compared_strings))
}

# Return the distinct called functions, finite numbers and strings in `code`.
describe_calls_and_literals <- function(code) {
  extract_call_name <- function(node) if (is.call(node)) get_call_name(node)
  extract_number <- function(node) if (is.numeric(node)) node[is.finite(node)]
  extract_strings <- function(node) {
    # The names in a lookup table or a switch are strings that the data may contain.
    keys <- if (is_call_to(node, c("c", "list", "switch", "recode"))) names(node)
    c(if (is.character(node)) node, keys)
  }
  list(
    called_functions = unique(collect_from_nodes(code, extract_call_name)),
    numeric_literals = unique(collect_from_nodes(code, extract_number)),
    string_literals = unique(collect_from_nodes(code, extract_strings))
  )
}

# Return whether `token` has a file extension and names an existing file.
is_file_name <- function(token) {
  nchar(token) < 200 && grepl("[.]\\w+$", token) && file_test("-f", token)
}

# Return the version of each loaded package that the script attached or that `code` uses with ::.
get_package_versions <- function(code) {
  attached <- sub("^package:", "", setdiff(search(), INITIAL_SESSION$search_path))
  qualified <- collect_from_nodes(code, function(node) {
    if (is_call_to(node, "::")) as.character(node[[2]])
  })
  packages <- intersect(c(attached, qualified), loadedNamespaces())
  lapply(setNames(nm = packages), function(package) unname(getNamespaceVersion(package)))
}

# Return the library() and source() calls that could not be followed, as code.
list_unavailable_dependencies <- function(statements, missing_packages) {
  source_calls <- Filter(function(statement) is_call_to(statement, "source"), statements)
  c(sprintf("library(%s)", missing_packages), vapply(source_calls, deparse1, ""))
}

# Return the statements that only combine literals and variables that no other statement assigns.
select_constant_statements <- function(statements) {
  find_targets <- function(mask) unlist(lapply(statements[mask], find_assigned_names))
  is_constant <- rep(TRUE, length(statements))
  repeat {
    constant_names <- setdiff(find_targets(is_constant), find_targets(!is_constant))
    allowed_names <- c(CONSTANT_EXPRESSION_NAMES, constant_names)
    uses_allowed_names <- vapply(statements, function(statement) {
      all(c(find_free_names(statement), find_assigned_names(statement)) %in% allowed_names)
    }, NA)
    if (all(uses_allowed_names[is_constant])) return(statements[is_constant])
    is_constant <- is_constant & uses_allowed_names
  }
}

# Return whether the evaluated `statement` defined a function, or a list that holds one.
defines_function <- function(statement) {
  holds_function <- function(name) {
    value <- get0(name, globalenv())
    is.function(value) || (is.vector(value, "list") && any(vapply(value, is.function, NA)))
  }
  "function" %in% all.names(statement) &&
    any(vapply(find_assigned_names(statement), holds_function, NA))
}

# Make lm and glm warn about a rank-deficient, saturated or separated fit.
warn_on_degenerate_fits <- function() {
  # R fits such a model silently, whereas other software refuses or picks another solution.
  check_fit <- function(fit) {
    is_separated <- !is.null(fit$family) &&
      fit$family$family != "gaussian" &&
      any(fit$family$variance(fit$fitted.values) < 1e-6)
    if (is.list(fit) && (anyNA(fit$coefficients) || isTRUE(fit$df.residual < 1) || is_separated)) {
      warning("the model has no single best fit to these rows")
    }
  }
  exit_hook <- bquote(.(check_fit)(returnValue()))
  for (fitter in c("lm.fit", "lm.wfit", "glm.fit")) {
    suppressMessages(trace(fitter, exit = exit_hook, where = asNamespace("stats"), print = FALSE))
  }
}

# Deserialise an argument, renaming columns as read.csv would where the code uses those names.
deserialize_argument <- function(record) {
  value <- from_record(record)
  if (is.data.frame(value)) {
    syntactic_names <- make.names(names(value))
    tokens <- original_state$tokens
    needs_renaming <- syntactic_names %in% tokens & !names(value) %in% tokens
    names(value)[needs_renaming] <- syntactic_names[needs_renaming]
  }
  value
}

# Call the original as defined in `env`; return its value or error, first warning and RNG use.
run_test_case <- function(case, env = globalenv(), timeout = Inf, seed = 1, convert = as_record) {
  arguments <- lapply(case, deserialize_argument)
  set.seed(seed)
  initial_rng_state <- globalenv()$.Random.seed
  warning_messages <- NULL
  record_warning <- function(condition) {
    if (!is_benign_warning(condition)) {
      warning_messages <<- c(warning_messages, conditionMessage(condition))
    }
    invokeRestart("muffleWarning")
  }
  on.exit(setTimeLimit())
  outcome <- tryCatch(
    {
      setTimeLimit(elapsed = timeout)
      # Pass symbols rather than values, since the code may deparse them or put them in a formula.
      symbols <- lapply(setNames(nm = names(arguments)), as.name)
      original_call <- as.call(c(get(original_state$function_name, env), symbols))
      value <- withCallingHandlers(eval(original_call, arguments, env), warning = record_warning)
      list(value = convert(value))
    },
    error = function(condition) list(error = conditionMessage(condition))
  )
  is_random <- !identical(initial_rng_state, globalenv()$.Random.seed)
  c(outcome, list(warning = warning_messages[1], is_random = is_random))
}

# Return whether a warning is a deprecation notice or is raised by the user's code itself.
is_benign_warning <- function(condition) {
  tokens <- original_state$tokens
  message_literals <- tokens[nchar(tokens) > 8 & grepl(" ", tokens)]
  inherits(condition, c("lifecycle_warning_deprecated", "deprecatedWarning")) ||
    any(vapply(message_literals, grepl, NA, conditionMessage(condition), fixed = TRUE))
}

# Call the original on each of `cases`.
run_test_cases <- function(cases, timeout, seed) {
  lapply(cases, run_test_case, timeout = timeout, seed = seed)
}

# Return an environment of the user's functions, with each call in them replaced by `rewrite`.
rewrite_original <- function(rewrite) {
  # `rewrite` receives a call whose children are already rewritten, and the unmodified call.
  visit_node <- function(node, is_in_function) {
    if (!is.call(node)) return(node)
    are_children_in_function <- is_in_function || is_call_to(node, "function")
    rewritten <- node
    for (index in seq_along(node)) {
      if (is.call(node[[index]])) {
        rewritten[[index]] <- visit_node(node[[index]], are_children_in_function)
      }
    }
    if (is_in_function) rewrite(rewritten, node) else rewritten
  }
  env <- new.env(parent = globalenv())
  for (definition in original_state$definitions) eval(visit_node(definition, FALSE), env)
  env
}

# Deparse `node` to one short line.
format_code <- function(node) {
  text <- gsub("\\s+", " ", deparse1(node))
  if (nchar(text) <= MAX_DISPLAYED_CODE_LENGTH) return(text)
  paste0(substr(text, 1, MAX_DISPLAYED_CODE_LENGTH - 1), "…")
}

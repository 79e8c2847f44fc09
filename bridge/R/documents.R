# Extract the statements that knitr would run in an R Markdown or Quarto document. knitr itself
# walks the chunks, with an engine that records their code. Only the code that determines which
# chunks run is evaluated.

# The chunk and package options that determine which code runs.
KNITR_CONTROL_OPTIONS <- c(
  "eval", "child", "code", "file", "ref.label", "opts.label", "engine", "label", "error", "root.dir"
)
# The knitr functions and objects through which a chunk can change which code runs.
KNITR_CONTROL_NAMES <- c(
  "opts_chunk", "opts_knit", "opts_hooks", "opts_template", "read_chunk", "knit_child", "knit_exit",
  "set_alias"
)

# Return the statements that knitting the document would run, in order.
extract_document_statements <- function(lines, is_quarto) {
  if (!requireNamespace("knitr", quietly = TRUE)) {
    stop(
      "reading a document requires knitr, which is not installed. ",
      "In R, run install.packages(\"knitr\")",
      call. = FALSE
    )
  }
  if (is_quarto) lines <- expand_quarto_includes(lines)
  on.exit(restore_knitr_defaults())
  recorder <- create_statement_recorder()
  parameters <- lapply(knitr::knit_params(lines), `[[`, "value")
  if (length(parameters)) recorder$record_statements(list(call("<-", quote(params), parameters)))
  install_knitr_hooks(recorder$record_statements, read_document_settings(lines, is_quarto))

  # knit() resets root.dir when it returns, so read it in the last hook.
  working_directory <- getwd()
  knitr::knit_hooks$set(document = function(text) {
    working_directory <<- c(knitr::opts_knit$get("root.dir"), working_directory)[1]
  })
  tryCatch(
    knitr::knit(text = lines, envir = recorder$variables, quiet = TRUE),
    error = function(condition) {
      stop("cannot determine which chunks run: ", conditionMessage(condition), call. = FALSE)
    }
  )
  setwd(working_directory)
  recorder$get_statements()
}

# Undo the changes to knitr's global settings.
restore_knitr_defaults <- function() {
  settings <- list(
    knitr::opts_chunk, knitr::opts_knit, knitr::opts_hooks, knitr::opts_template,
    knitr::knit_hooks, knitr::knit_code
  )
  for (setting in settings) setting$restore()
}

# Create a recorder that stores statements, and evaluates only those that control knitr.
create_statement_recorder <- function() {
  recorded <- list()
  control_names <- KNITR_CONTROL_NAMES
  # Active bindings compute a variable only when an option such as eval=run reads it.
  variables <- new.env(parent = asNamespace("knitr"))
  create_lazy_binding <- function(name) {
    force(name)
    function(value) {
      attach_script_packages(recorded)
      env <- new.env(parent = asNamespace("knitr"))
      run_required_statements(recorded, find_required_statements(name, recorded), env)
      get(name, env)
    }
  }
  record_statements <- function(statements) {
    for (statement in inline_sourced_files(statements)) {
      if (any(all.names(statement) %in% control_names)) {
        if (!is_function_definition(statement)) {
          eval(drop_presentation_options(statement), new.env(parent = variables))
          next
        }
        # A call to this function will control knitr too.
        control_names <<- c(control_names, find_assigned_names(statement))
      }
      recorded <<- c(recorded, list(statement))
      for (name in setdiff(find_assigned_names(statement), ls(variables))) {
        makeActiveBinding(name, create_lazy_binding(name), variables)
      }
    }
  }
  list(
    variables = variables,
    record_statements = record_statements,
    get_statements = function() recorded
  )
}

# Make knitr pass the code of each R chunk and inline expression to `record_statements`.
install_knitr_hooks <- function(record_statements, settings) {
  knitr::render_markdown()
  knitr::opts_chunk$set(error = FALSE)
  knitr::opts_chunk$set(settings$chunk_options)

  # Options such as captions may depend on the document's data, so they are never evaluated.
  presentation_options <- c(
    setdiff(names(knitr::opts_chunk$get(default = TRUE)), KNITR_CONTROL_OPTIONS),
    "fig.alt", "tbl.cap", "tbl-cap", "cache.extra"
  )
  knitr::opts_knit$set(
    eval.after = presentation_options,
    rmarkdown.pandoc.to = settings$output_format
  )
  # Every chunk has a label, so this hook redirects every chunk to the recording engine.
  knitr::opts_hooks$set(label = function(options) {
    for (name in presentation_options) {
      if (is.language(options[[name]])) {
        options[name] <- list(knitr::opts_chunk$get(name, default = TRUE))
      }
    }
    is_r_chunk <- tolower(options$engine) == "r"
    modifyList(options, list(is_r_chunk = is_r_chunk, engine = "costcut", cache = FALSE))
  })
  knitr::knit_engines$set(costcut = function(options) {
    if (knitr::opts_knit$get("child")) {
      original_state$files <- c(original_state$files, knitr::current_input(dir = TRUE))
    }
    if (options$is_r_chunk && !isFALSE(options$eval)) record_statements(parse_chunk(options))
    ""
  })
  knitr::knit_hooks$set(evaluate.inline = function(code, envir) {
    record_statements(parse_statements(code))
    ""
  })
}

# Return the statements that a chunk's eval option selects, wrapped in try() if errors are allowed.
parse_chunk <- function(options) {
  statements <- parse_statements(options$code)
  indices <- seq_along(statements)
  statements <- statements[indices %in% indices[options$eval]]
  if (!isTRUE(options$error)) return(statements)
  lapply(statements, function(statement) call("try", statement))
}

# Remove all but the control options from a call to opts_chunk$set() or opts_knit$set().
drop_presentation_options <- function(statement) {
  sets_options <- is.call(statement) &&
    grepl("opts_(chunk|knit)[$]set$", deparse(statement[[1]])[1])
  if (!sets_options || is.null(names(statement))) return(statement)
  statement[names(statement) %in% c("", KNITR_CONTROL_OPTIONS)]
}

# Return the output format and default chunk options, from the header and any Quarto project.
read_document_settings <- function(lines, is_quarto) {
  header <- parse_yaml_header(lines)
  output <- c(header$output, header$format)[1]
  output_name <- if (is.null(names(output))) output else names(output)
  output_format <- if (any(grepl("pdf|beamer", output_name))) "latex" else "html"

  # A later configuration overrides an earlier one.
  configurations <- if (is_quarto) {
    c(lapply(find_quarto_configurations(getwd()), yaml::read_yaml), list(header))
  }
  chunk_options <- list()
  for (configuration in configurations) {
    first_format <- if (is.list(configuration$format)) configuration$format[[1]]
    format_options <- if (is.list(first_format)) first_format$execute
    for (overrides in list(configuration$knitr$opts_chunk, configuration$execute, format_options)) {
      chunk_options <- modifyList(chunk_options, as.list(overrides))
    }
  }
  is_control_option <- names(chunk_options) %in% KNITR_CONTROL_OPTIONS
  list(output_format = output_format, chunk_options = chunk_options[is_control_option])
}

# Return the YAML front matter of a document, or NULL if it has none.
parse_yaml_header <- function(lines) {
  delimiters <- grep("^(---|[.]{3})\\s*$", lines)
  if (length(delimiters) < 2) return(NULL)
  preceding_lines <- lines[seq_len(delimiters[1] - 1)]
  if (any(nzchar(trimws(preceding_lines)))) return(NULL)
  yaml::yaml.load(lines[delimiters[1]:(delimiters[2] - 1)], eval.expr = FALSE)
}

# Return the Quarto YAML files from the project root down to `directory`; NULL outside a project.
find_quarto_configurations <- function(directory) {
  find_yaml_files <- function(stem) {
    Filter(file.exists, file.path(directory, paste0(stem, c(".yml", ".yaml"))))
  }
  paths <- find_yaml_files("_quarto")
  if (!length(paths) && dirname(directory) != directory) {
    paths <- find_quarto_configurations(dirname(directory))
  }
  if (length(paths)) c(paths, find_yaml_files("_metadata"))
}

# Replace each {{< include FILE >}} line by the lines of that file.
expand_quarto_includes <- function(lines, depth = 0) {
  include_pattern <- "^\\s*[{][{]<\\s*include\\s+\"?(.*?)\"?\\s*>[}][}]\\s*$"
  unlist(lapply(lines, function(line) {
    path <- sub(include_pattern, "\\1", line, perl = TRUE)
    if (path == line) return(line)
    if (!file.exists(path) || depth > MAX_INCLUDE_DEPTH) {
      stop(
        "the included file ", path, " does not exist, or is nested more than ", MAX_INCLUDE_DEPTH,
        " levels deep. Check the include",
        call. = FALSE
      )
    }
    expand_quarto_includes(read_dependency_file(path), depth + 1)
  }))
}

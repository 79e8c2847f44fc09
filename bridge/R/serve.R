# The request loop, which runs until standard input ends. Each reply is written to a file whose path
# is then printed, so that the output of a user's code cannot be mistaken for a reply.

# All sources share one environment, apart from the global one, where a user's script runs.
local(envir = new.env(parent = as.environment("package:stats")), {
  server_environment <- environment()
  source_directory <- Sys.getenv("COSTCUT_R_SOURCE_DIRECTORY")
  reply_path <- Sys.getenv("COSTCUT_R_REPLY_PATH")
  for (source_name in setdiff(list.files(source_directory, "[.]R$"), "serve.R")) {
    eval(parse(file.path(source_directory, source_name), encoding = "UTF-8"), server_environment)
  }

  # Reduce `value` to what rbridge/r_serialization.py reads: doubles, text, lists and names.
  convert_for_reply <- function(value) {
    if (is.null(value)) return(NULL)
    converted <- if (is.list(value)) {
      lapply(unclass(value), convert_for_reply)
    } else if (is.character(value)) {
      enc2utf8(value)
    } else {
      as.double(value)
    }
    attributes(converted) <- NULL
    if (!is.null(names(value))) names(converted) <- enc2utf8(names(value))
    converted
  }

  # Write the arguments to the reply file as a named list, and notify Python.
  send_reply <- function(...) {
    writeBin(serialize(convert_for_reply(list(...)), NULL, xdr = FALSE, version = 2), reply_path)
    while (sink.number()) sink()
    cat("\n", reply_path, "\n", sep = "")
    flush(stdout())
  }

  # Return the next function name and its arguments, or NULL at the end of the input.
  read_request <- function() {
    # The connection is reopened each time, since a user's script may close all connections.
    connection <- file("stdin", "rb")
    on.exit(close(connection))
    tryCatch(unserialize(connection), error = function(error) NULL)
  }

  send_reply(value = list(as.character(getRversion()), Sys.getenv("COSTCUT_R_BACKEND")))
  repeat {
    request <- read_request()
    if (is.null(request)) break
    tryCatch(
      send_reply(value = do.call(server_environment[[request[[1]]]], request[[2]])),
      error = function(error) send_reply(error = conditionMessage(error))
    )
  }
})

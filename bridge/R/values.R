# Conversion between R values and the records of rbridge/r_values.py.

SECONDS_PER_UNIT <- c(secs = 1, mins = 60, hours = 3600, days = 86400, weeks = 604800)

# Convert a record to an R value.
from_record <- function(record) {
  if (record$kind %in% c("frame", "list")) {
    items <- setNames(lapply(record$items, from_record), record$names)
    return(if (record$kind == "frame") list2DF(items) else items)
  }
  values <- record$values
  if (is.double(values)) values[is.nan(values)] <- NA
  values <- switch(record$kind,
    null = NULL,
    integer = as.integer(values),
    logical = as.logical(values),
    factor = factor(values, record$levels, ordered = record$ordered),
    date = .Date(values),
    time = .POSIXct(values, if (nzchar(record$zone)) record$zone else "UTC"),
    duration = {
      unit_name <- names(SECONDS_PER_UNIT)[match(record$unit, SECONDS_PER_UNIT)]
      .difftime(values / record$unit, unit_name)
    },
    values
  )
  if (length(record$names)) setNames(values, record$names) else values
}

# Convert an R value to a record.
as_record <- function(value) {
  if (is.null(value)) return(list(kind = "null", values = double()))
  if (inherits(value, "POSIXlt")) value <- as.POSIXct(value)
  if (is.data.frame(value)) {
    row_names <- if (is.character(attr(value, "row.names"))) rownames(value)
    return(build_table_record("frame", as.list(value), row_names))
  }
  if (length(dim(value)) == 2) {
    columns <- lapply(seq_len(ncol(value)), function(index) unname(value[, index]))
    return(build_table_record("matrix", setNames(columns, colnames(value)), rownames(value)))
  }
  if (length(dim(value)) > 2) value <- c(asplit(value, 1))
  if (is.list(value)) {
    return(list(kind = "list", items = unname(lapply(value, as_record)), names = names(value)))
  }
  if (!is.atomic(value) || is.complex(value) || isS4(value)) {
    stop("it returns a ", class(value)[1], ", which cannot be compared", call. = FALSE)
  }
  c(build_vector_record(value), list(names = names(value)))
}

# Build the record of a data frame or a matrix.
build_table_record <- function(kind, columns, row_names) {
  items <- unname(lapply(columns, as_record))
  list(kind = kind, items = items, names = names(columns), rows = row_names)
}

# Build the record of an atomic vector, without its names.
build_vector_record <- function(vector) {
  build_record <- function(kind, values = as.double(vector), ...) {
    list(kind = kind, values = unname(values), ...)
  }
  if (is.factor(vector)) {
    labels <- levels(vector)
    return(build_record("factor", as.character(vector), levels = labels[!is.na(labels)]))
  }
  if (inherits(vector, "Date")) return(build_record("date"))
  if (inherits(vector, "POSIXct")) {
    return(build_record("time", zone = c(attr(vector, "tzone"), "")[1]))
  }
  if (inherits(vector, "difftime")) {
    unit <- SECONDS_PER_UNIT[[units(vector)]]
    return(build_record("duration", as.double(vector, "secs"), unit = unit))
  }
  if (is.character(vector)) return(build_record("text", as.character(vector)))
  if (is.logical(vector)) return(build_record("logical"))
  build_record(if (is.integer(vector)) "integer" else "double")
}

# A fixed locale, so that a check gives the same result on every machine.

# Select UTC, English messages, UTF-8 and the sort order `collation`.
use_locale <- function(collation) {
  Sys.setenv(TZ = "UTC", LANGUAGE = "en")
  Sys.setlocale("LC_TIME", "C")
  for (locale_name in c("C.UTF-8", "en_US.UTF-8")) {
    if (!l10n_info()$`UTF-8`) suppressWarnings(Sys.setlocale("LC_CTYPE", locale_name))
  }
  Sys.setlocale("LC_COLLATE", "C")
  if (capabilities("ICU")) {
    icuSetCollate(locale = if (collation == "C") "ASCII" else collation)
  } else if (collation != "C") {
    active_locale <- suppressWarnings(Sys.setlocale("LC_COLLATE", paste0(collation, ".UTF-8")))
    if (!nzchar(active_locale)) {
      stop(
        "collation ", collation, " is not available in this R. Set the collation option to C",
        call. = FALSE
      )
    }
  }
  invisible()
}

# This file is also the R profile of a script that is checked whole, and must leave no variables.
if (nzchar(Sys.getenv("COSTCUT_COLLATION"))) {
  use_locale(Sys.getenv("COSTCUT_COLLATION"))
  rm(use_locale)
}

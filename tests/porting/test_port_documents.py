"""Test that a function loaded from a document is the one that knitting it would define."""

from pathlib import Path

import pytest

from costcut import InputError, assert_port_matches

pytestmark = pytest.mark.usefixtures("requires_r")


def format_chunk(code, options="", engine="r"):
    return f"```{{{engine}{options}}}\n{code}\n```\n\n"


DEFINITION_CHUNK = format_chunk("k <- 1\nf <- function(x) x * k")
DOCUMENTS = {
    "pipe comment": DEFINITION_CHUNK + format_chunk("#| eval: FALSE\nk <- 2"),
    "variable option": format_chunk("disabled <- 3 > 4\nenabled <- !disabled")
    + DEFINITION_CHUNK
    + format_chunk("k <- 2", ", eval=disabled")
    + format_chunk("k <- k + 4", ", eval=enabled"),
    "global option": DEFINITION_CHUNK
    + format_chunk("knitr::opts_chunk$set(eval = FALSE)")
    + format_chunk("k <- 2")
    + format_chunk("k <- k + 6", ", eval=TRUE"),
    "child": DEFINITION_CHUNK + format_chunk("", ", child='part.Rmd'"),
    "unused child": DEFINITION_CHUNK + format_chunk("", ", child='part.Rmd', eval=FALSE"),
    "inline": DEFINITION_CHUNK
    + "Now `r knitr::knit_child('part.Rmd', quiet = TRUE)` and `r k <- k + 1`.\n",
    "comment": DEFINITION_CHUNK
    + format_chunk("# not eval=FALSE any more\nk <- 2", ", fig.cap='eval=FALSE'"),
    "statement indices": DEFINITION_CHUNK
    + format_chunk("k <- k + 1\nk <- k * 10\nk <- k + 100", ", eval=-2"),
    "chunk reference": format_chunk("k <- k + 2", " more, eval=FALSE")
    + DEFINITION_CHUNK
    + format_chunk("<<more>>")
    + format_chunk("", ", ref.label='more'"),
    "external code": DEFINITION_CHUNK
    + format_chunk("knitr::read_chunk('parts.R')")
    + format_chunk("", " triple")
    + format_chunk("", ", file='parts.R'"),
    "params": "---\nparams:\n  rate: 7\n  more: false\n---\n"
    + DEFINITION_CHUNK
    + format_chunk("k <- params$rate")
    + format_chunk("k <- 0", ", eval=params$more"),
    "exit": DEFINITION_CHUNK + format_chunk("knitr::knit_exit()") + format_chunk("k <- 2"),
    "allowed error": DEFINITION_CHUNK
    + format_chunk("k <- stop('shown in the text')", ", error=TRUE"),
    "other engine": DEFINITION_CHUNK + format_chunk("k <- 2", engine="verbatim"),
}


def assert_multiplies_by(path, expected_factor):
    assert_port_matches(f"{path}:f", lambda x: x * expected_factor, {"x": [1.5, 2]})


@pytest.mark.parametrize("document_name", DOCUMENTS)
def test_loaded_function_matches_knitr(run_r, document_name):
    Path("doc.Rmd").write_text(DOCUMENTS[document_name])
    Path("part.Rmd").write_text(format_chunk("k <- 30"))
    Path("parts.R").write_text("## ---- triple\nk <- k * 3\n")
    run_r(
        "params <- lapply(knitr::knit_params(readLines('doc.Rmd')), `[[`, 'value');"
        "knitr::knit('doc.Rmd', quiet = TRUE); cat(f(1), file = 'factor')"
    )
    assert_multiplies_by("doc.Rmd", float(Path("factor").read_text()))


def test_unrelated_chunks_are_not_run_and_write_nothing(cli):
    Path("doc.Rmd").write_text(
        format_chunk(
            "sites <- read.csv('missing.csv')\nwriteLines('', 'side_effect')", ", cache=TRUE"
        )
        + format_chunk("touch side_effect", engine="bash")
        + format_chunk("plot(sites)", ", fig.cap=paste(nrow(sites)), fig.width=ncol(sites)")
        + DEFINITION_CHUNK
    )
    assert_multiplies_by("doc.Rmd", 1)
    assert [path.name for path in Path().iterdir()] == ["doc.Rmd"]


def test_uncomputable_chunk_option_is_rejected(cli):
    Path("doc.Rmd").write_text(
        DEFINITION_CHUNK
        + format_chunk("n <- nrow(read.csv('missing.csv'))")
        + format_chunk("k <- 2", ", eval=n > 0")
    )
    with pytest.raises(InputError, match="cannot determine which chunks run"):
        assert_multiplies_by("doc.Rmd", 1)


def test_quarto_header_project_and_includes_are_applied(cli, current_r):
    eval_option = "#| eval: true\n"
    body = (
        format_chunk(f"{eval_option}k <- 1\nf <- function(x) x * k")
        + format_chunk("k <- 2")
        + "{{< include _a.qmd >}}\n"
    )
    Path("_a.qmd").write_text(format_chunk(f"{eval_option}k <- k + 10"))
    Path("doc.qmd").write_text(f"---\nexecute:\n  eval: false\n---\n{body}")
    assert_multiplies_by("doc.qmd", 11)
    Path("doc.qmd").write_text(body)
    assert_multiplies_by("doc.qmd", 12)
    Path("_quarto.yml").write_text("execute:\n  eval: false\n")
    assert_multiplies_by("doc.qmd", 11)

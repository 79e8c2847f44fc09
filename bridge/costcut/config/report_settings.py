"""Options for the wording and format of the report."""

from dataclasses import dataclass

from costcut.config.option_specs import declare_option
from costcut.config.parsers import make_choice_parser, parse_path, parse_positive_number, parse_text

_DEFAULT_FORMATS = ("html", "pdf")


@dataclass(frozen=True, kw_only=True)
class ReportSettings:
    """Wording and format of the report. These options do not affect the analysis."""

    format: tuple[str, ...] = declare_option(
        "report",
        "html|pdf|docx|figures",
        make_choice_parser("html", "pdf", "docx", "figures"),
        "One or more output formats. Defaults to html and pdf.",
        many=True,
    )
    title: str | None = declare_option(
        "report",
        "TEXT",
        parse_text,
        "Title of the report.",
    )
    author: str | None = declare_option(
        "report",
        "TEXT",
        parse_text,
        "Author of the report.",
    )
    cost_note: str | None = declare_option(
        "report",
        "TEXT",
        parse_text,
        "Statement of who chose the costs, and why.",
    )
    volume: float | None = declare_option(
        "report",
        "N",
        parse_positive_number,
        "Number of rows per year. Adds annual totals to the report.",
    )
    intended_use: str | None = declare_option(
        "report",
        "TEXT",
        parse_text,
        "Statement of who uses the model, and for what purpose.",
    )
    outcome_definition: str | None = declare_option(
        "report",
        "TEXT",
        parse_text,
        "Statement of what counts as the event.",
    )
    data_dates: str | None = declare_option(
        "report",
        "TEXT",
        parse_text,
        "Statement of the time span that the data covers.",
    )
    terms: str | None = declare_option(
        "report",
        "WORDS",
        parse_text,
        "The report's words for a row, the action and the event, such as site,survey,nest. The "
        "presets are ecology, medicine and credit.",
    )
    currency: str | None = declare_option(
        "report",
        "SYMBOL",
        parse_text,
        "Currency symbol of the costs. Requires false-positive and false-negative costs rather "
        "than a ratio.",
    )
    paper: str = declare_option(
        "report",
        "A4|Letter",
        make_choice_parser("A4", "Letter"),
        "Paper size of the report.",
        default="A4",
    )
    logo: str | None = declare_option(
        "report",
        "FILE",
        parse_path,
        "Logo to show in the report: a PNG, JPEG or SVG file.",
        is_path=True,
    )
    templates: str | None = declare_option(
        "report",
        "DIR",
        parse_path,
        "Directory of files that replace the built-in templates of the same name.",
        is_path=True,
    )

    @property
    def formats(self) -> tuple[str, ...]:
        """The requested output formats, or else the default ones."""
        return self.format or _DEFAULT_FORMATS

"""Options for applying a rule to new data."""

from dataclasses import dataclass

from costcut.config.option_specs import declare_option
from costcut.config.parsers import parse_path, parse_proportion, parse_text


@dataclass(frozen=True, kw_only=True)
class ScoringSettings:
    """Options that only `apply` accepts."""

    gain: str | None = declare_option(
        "map",
        "FILE.tif",
        parse_path,
        "Additional output raster with the expected gain from acting on each pixel.",
    )
    group: str | None = declare_option(
        "map",
        "NAME",
        parse_text,
        "Group whose rule is mapped, if the result has several groups.",
    )
    audit: float | None = declare_option(
        "audit",
        "SHARE",
        parse_proportion,
        "Proportion of the skipped rows to act on at random, so that their outcomes are observed.",
    )
    holdout: float | None = declare_option(
        "audit",
        "SHARE",
        parse_proportion,
        "Proportion of the selected rows to skip at random, so that their outcomes without the "
        "action are observed.",
    )

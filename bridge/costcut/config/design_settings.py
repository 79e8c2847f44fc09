"""Options that describe the study design."""

from dataclasses import dataclass

from costcut.config.option_specs import declare_option
from costcut.config.parsers import (
    make_proportion_parser,
    parse_boolean,
    parse_column_pair,
    parse_distance,
    parse_nonnegative_integer,
    parse_path,
    parse_row_filter,
    parse_subgroup,
    parse_text,
)


@dataclass(frozen=True, kw_only=True)
class DesignSettings:
    """The study design: groups, filters, weights, clusters and coordinates."""

    subgroup: tuple[tuple[str, tuple[float, ...]], ...] = declare_option(
        "design",
        "COL[:50,65]",
        parse_subgroup,
        "One or more columns whose levels are checked for disparities under the common rule. Add "
        "bin edges to a numeric column, as in age:50,65.",
        many=True,
    )
    by: str | None = declare_option(
        "design",
        "COL",
        parse_text,
        "Column of groups to analyse separately, each with its own rule.",
    )
    where: tuple[tuple[str, str], ...] = declare_option(
        "design",
        "COL=VALUE",
        parse_row_filter,
        "One or more filters of the form COL=VALUE. Only matching rows are analysed.",
        many=True,
    )
    count: str | None = declare_option(
        "design",
        "COL",
        parse_text,
        "Column of frequency weights: the number of cases that each row represents.",
    )
    weight: str | None = declare_option(
        "design",
        "COL",
        parse_text,
        "Column of sampling weights.",
    )
    cluster: str | None = declare_option(
        "design",
        "COL",
        parse_text,
        "Column that identifies clusters of correlated rows, such as sites or patients.",
    )
    distinct_rows: bool = declare_option(
        "design",
        None,
        parse_boolean,
        "Treat every row as an independent case, even if rows appear to be repeated.",
    )
    prevalence: float | None = declare_option(
        "design",
        "P",
        make_proportion_parser(include_one=False),
        "Event rate in the population, to which a case-control sample is reweighted.",
    )
    seed: int = declare_option(
        "design",
        "N",
        parse_nonnegative_integer,
        "Random seed for resampling and for drawing audit or holdout rows.",
        default=0,
    )
    coords: tuple[str, ...] = declare_option(
        "space",
        "X,Y",
        parse_column_pair,
        "The two columns of each row's coordinates: x (longitude) first, then y (latitude).",
        default=(),
    )
    crs: str | None = declare_option(
        "space",
        "CODE",
        parse_text,
        "Coordinate reference system of the coordinates, such as EPSG:4326.",
    )
    block_size: str | None = declare_option(
        "space",
        "SIZE",
        parse_distance,
        "Side length of the spatial blocks that are held out together, such as 50km. A bare "
        "number is in the coordinates' unit.",
    )
    raster: tuple[str, ...] = declare_option(
        "space",
        "FILE",
        parse_path,
        "One or more raster files whose bands are read as predictors at each row's coordinates.",
        many=True,
        is_path=True,
    )

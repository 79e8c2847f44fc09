"""The apply command, which scores a table or rasters with a stored decision rule."""

import textwrap
from pathlib import Path

import click

from costcut.base.errors import InputError, format_list
from costcut.cli.options import GroupedHelpCommand, add_settings_options, drop_unset_options
from costcut.config.settings import APPLY_OPTIONS, Settings
lazy from costcut.base.locations import is_raster
lazy from costcut.base.output import check_no_input_overwrite
lazy from costcut.cli.printing import print_message
lazy from costcut.io.data_source import DataSource
lazy from costcut.schema.analysis import Analysis
lazy from costcut.scoring.action_list import build_action_list
lazy from costcut.scoring.batch_scoring import stream_action_list_if_large
lazy from costcut.scoring.maps.map_report import write_map_outputs
lazy from costcut.scoring.table_scorer import TableScorer
lazy from costcut.validation.validated_source import open_validated_source

_SUMMARY_LINE_LENGTH = 96


@click.command("apply", cls=GroupedHelpCommand)
@click.argument("result_path", type=Path, metavar="RESULT")
@click.argument("data_locations", metavar="NEW_DATA", nargs=-1, required=True)
@click.option(
    "--out",
    "output_path",
    type=Path,
    required=True,
    metavar="FILE",
    help=".csv, .tsv, .xlsx, .parquet, .geojson or .gpkg; for rasters, .tif.",
)
@click.option("--model", metavar="NAME", help="Which model, where there are several.")
@click.option(
    "--rule", metavar="NAME", help="Follow this rule (max_tss, cost, …), not the verdict."
)
@add_settings_options(*APPLY_OPTIONS)
def apply_stored_rule(
    result_path: Path,
    data_locations: tuple[str, ...],
    output_path: Path,
    model: str | None,
    rule: str | None,
    **options: object,
) -> None:
    """List what to do about new rows, or map it for rasters.

    \b
    Examples:
      costcut apply owls/result.json new-sites.csv --capacity 50 --out visits.xlsx
      costcut apply owls/result.json suitability.tif --out survey.tif
    """
    settings = Settings.from_options(drop_unset_options(options))
    analysis = Analysis.from_file(result_path)
    check_no_input_overwrite(
        [output_path], [result_path, *settings.input.r_model, *settings.design.raster]
    )
    first_location = data_locations[0]
    # A result stores only the file name of an R model, which is searched for in these.
    search_directories = [
        result_path.parent,
        result_path.absolute().parent.parent,
        Path(first_location).parent,
    ]
    if is_raster(output_path) or is_raster(first_location):
        _, summary_text, written_paths = write_map_outputs(
            analysis, data_locations, output_path, settings, model, rule, search_directories
        )
        print_message(textwrap.fill(summary_text, _SUMMARY_LINE_LENGTH))
        print_message(f"Wrote {', '.join(map(str, written_paths))}", to_stderr=True)
        return

    if len(data_locations) > 1:
        raise InputError(
            f"NEW_DATA must be one table; got {format_list(data_locations)}. "
            "For several files, give a quoted pattern such as 'new-*.csv'."
        )
    check_no_input_overwrite([output_path], data_locations)
    source = open_validated_source(first_location, settings.input.query)
    scorer = TableScorer.from_analysis(analysis, settings, model, rule, search_directories)
    summary_lines = _write_action_list(scorer, source, output_path)
    print_message("\n".join(summary_lines))
    print_message(f"Wrote {output_path}", to_stderr=True)


def _write_action_list(scorer: TableScorer, source: DataSource, output_path: Path) -> list[str]:
    """Score `source`, in batches if it is large, and return the summary and the notes."""
    summary_lines = stream_action_list_if_large(scorer, source, output_path)
    if summary_lines is not None:
        return summary_lines
    action_list = build_action_list(scorer, source.read_table)
    action_list.write_file(output_path)
    return [action_list.summary, *action_list.notes]

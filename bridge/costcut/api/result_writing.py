"""`Result.write`, which cross-checks a result and writes its report."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, Never

from costcut.api.result_base import BaseResult
from costcut.base.output import publish_files
from costcut.config.conflicts import override_report_options
from costcut.config.keywords import FilePath, ReportFormat, collect_keyword_options
from costcut.pipeline.cross_checking import cross_check_analysis, start_optional_r_process
from costcut.pipeline.reporting import render_reports
lazy from costcut.report.templating import RenderOptions


class WriteMixin(BaseResult):
    """The `write` method of `Result`."""

    def write(
        self,
        folder: FilePath,
        *,
        # keywords: report r
        format: ReportFormat | Sequence[ReportFormat] | None = None,
        title: str | None = None,
        author: str | None = None,
        cost_note: str | None = None,
        volume: float | None = None,
        intended_use: str | None = None,
        outcome_definition: str | None = None,
        data_dates: str | None = None,
        terms: str | None = None,
        currency: str | None = None,
        paper: Literal["A4", "Letter"] | None = None,
        logo: FilePath | None = None,
        templates: FilePath | None = None,
        no_r_check: bool | None = None,
        r_timeout: float | None = None,
        # end
        **unknown: Never,
    ) -> Path:
        """Cross-check the result against R, and write its report and result.json.

        The outcome of the cross-check is stored in `r_check`. Without R the report is still
        written, and says that it was not checked. A result from `load` keeps its stored outcome.

        An omitted option keeps the value that was passed to `analyse`, if any.

        Parameters
        ----------
        folder : str or path-like
            Output directory, which is created if necessary. With several models or groups, it
            gets an overview, and each of their reports gets a subdirectory.
        format : {"html", "pdf", "docx", "figures"} or list, optional
            One or more output formats. Defaults to html and pdf.
        title : str, optional
            Title of the report.
        author : str, optional
            Author of the report.
        cost_note : str, optional
            Statement of who chose the costs, and why.
        volume : float, optional
            Number of rows per year. Adds annual totals to the report.
        intended_use : str, optional
            Statement of who uses the model, and for what purpose.
        outcome_definition : str, optional
            Statement of what counts as the event.
        data_dates : str, optional
            Statement of the time span that the data covers.
        terms : str, optional
            The report's words for a row, the action and the event, such as site,survey,nest. The
            presets are ecology, medicine and credit.
        currency : str, optional
            Currency symbol of the costs. Requires false-positive and false-negative costs rather
            than a ratio.
        paper : {"A4", "Letter"}, default="A4"
            Paper size of the report.
        logo : str or path-like, optional
            Logo to show in the report: a PNG, JPEG or SVG file.
        templates : str or path-like, optional
            Directory of files that replace the built-in templates of the same name.
        no_r_check : bool, default=False
            Skip the cross-check of the results against R.
        r_timeout : float, default=120
            Timeout for R, in seconds.
        **unknown
            Not accepted. Any other keyword raises an error that names it.

        Returns
        -------
        pathlib.Path
            The output directory.

        Raises
        ------
        InputError
            If an option is invalid, or if an output file would overwrite an input.
        CostcutError
            If a file cannot be written, or if a format's dependency is missing: Pango for "pdf",
            or pandoc for "docx".

        Warns
        -----
        UserWarning
            If R's values differ from the result's.

        Examples
        --------
        >>> import tempfile
        >>> import costcut
        >>> result = costcut.analyse([0, 0, 1, 1], [0.1, 0.2, 0.2, 0.8], cost_ratio=4)
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     output_directory = result.write(directory, format="html", no_r_check=True)
        ...     sorted(path.name for path in output_directory.glob("re*"))
        ['report.html', 'result.json']
        """
        # This must come first, while the parameters are the only locals.
        options = collect_keyword_options(locals(), "folder")
        prepared = self._prepared_data
        analysis_settings = prepared.settings if prepared else self.analysis.parsed_settings
        settings = override_report_options(analysis_settings, options)
        analysis = replace(self.analysis, settings=settings.to_options())
        render_options = RenderOptions.from_settings(settings.report)
        if prepared is not None:
            with start_optional_r_process(settings.r) as r_process:
                analysis = cross_check_analysis(prepared, analysis, r_process)

        output_directory = Path(folder)
        files = render_reports(analysis, render_options)
        publish_files(output_directory, files, [*self._input_paths, settings.report.logo])
        self.analysis = analysis
        if analysis.r_check.status == "disagrees":
            warnings.warn("R disagrees with these numbers; see r_check.", stacklevel=2)
        return output_directory

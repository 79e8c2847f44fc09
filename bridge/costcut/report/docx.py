"""Conversion of HTML to Word by pandoc, without access to the network or to local files."""

import io
import os
import re
import shutil
import subprocess
import zipfile
from importlib.resources import as_file, files

from costcut.base.errors import CostcutError

PANDOC_INSTALL_HINT = "apt-get install pandoc (Debian, Ubuntu), or brew install pandoc (macOS)"
# A fixed timestamp makes the output reproducible. This is 1980-01-01, the earliest in a ZIP file.
_SOURCE_DATE_EPOCH = "315532800"
# A twip is a twentieth of a point.
_PAGE_SIZES_TWIPS = frozendict(A4=(11906, 16838), Letter=(12240, 15840))
_PAGE_MARGIN_TWIPS = 964
_BORDER_ATTRIBUTES = 'w:val="single" w:sz="4" w:color="D9DEE7"'
_TABLE_BORDERS = (
    f"<w:tblBorders><w:bottom {_BORDER_ATTRIBUTES}/><w:insideH {_BORDER_ATTRIBUTES}/>"
    "</w:tblBorders>"
)
# Regular expressions that match pandoc's default styles, and their replacements.
_STYLE_SUBSTITUTIONS = {
    # A font size of 10 points instead of 12.
    r'<w:(sz|szCs) w:val="24" ?/>': r'<w:\1 w:val="20"/>',
    # The headings' font for all text.
    r"minorHAnsi": "majorHAnsi",
    # Horizontal borders between table rows.
    r'(w:styleId="Table".*?<w:tblInd[^>]*>)': rf"\1{_TABLE_BORDERS}",
}
_SECTION_PROPERTIES_PATTERN = r"<w:sectPr( ?/>|>.*?</w:sectPr>)"


def convert_to_docx(html: str, paper: str) -> bytes:
    """Convert `html` to an editable Word file with the page size `paper`.

    This runs pandoc twice, because for Word output it fetches images before a filter can drop them.
    """
    with as_file(files("costcut.report") / "word.lua") as filter_path:
        # With raw_html, pandoc does not fetch the source of an iframe.
        syntax_tree = _run_pandoc(
            html.encode(), "--from=html+raw_html", "--to=json", f"--lua-filter={filter_path}"
        )
    docx = _run_pandoc(syntax_tree, "--from=json", "--to=docx", "--output=-")
    return _apply_styles(docx, paper)


def _run_pandoc(source: bytes, *arguments: str) -> bytes:
    executable = shutil.which("pandoc")
    if executable is None:
        raise CostcutError(
            f"Word output requires pandoc, which is not on PATH. Run {PANDOC_INSTALL_HINT}."
        )
    environment = os.environ | {"SOURCE_DATE_EPOCH": _SOURCE_DATE_EPOCH}
    process = subprocess.run(
        [executable, *arguments], input=source, capture_output=True, env=environment
    )
    if process.returncode:
        stderr = process.stderr.decode(errors="replace").strip()
        raise CostcutError(f"pandoc failed with exit code {process.returncode}: {stderr}")
    return process.stdout


def _apply_styles(docx: bytes, paper: str) -> bytes:
    """Return a copy of the archive `docx` with the report's styles and page size."""
    substitutions_by_filename = {
        "word/styles.xml": _STYLE_SUBSTITUTIONS,
        "word/document.xml": {_SECTION_PROPERTIES_PATTERN: _build_section_properties(paper)},
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(docx)) as source, zipfile.ZipFile(buffer, "w") as destination:
        for member in source.infolist():
            content = source.read(member)
            for pattern, replacement in substitutions_by_filename.get(member.filename, {}).items():
                content = re.sub(pattern.encode(), replacement.encode(), content, flags=re.DOTALL)
            destination.writestr(member, content)
    return buffer.getvalue()


def _build_section_properties(paper: str) -> str:
    """Return the XML element that sets the page size and margins."""
    width, height = _PAGE_SIZES_TWIPS[paper]
    margins = " ".join(
        f'w:{side}="{_PAGE_MARGIN_TWIPS}"' for side in ("top", "right", "bottom", "left")
    )
    return f'<w:sectPr><w:pgSz w:w="{width}" w:h="{height}"/><w:pgMar {margins}/></w:sectPr>'

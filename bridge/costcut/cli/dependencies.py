"""Detection of installed dependencies, with an install hint for each missing one."""

import platform
import shutil
import subprocess
from importlib import metadata
from typing import NamedTuple

from costcut.base.errors import CostcutError
from costcut.base.version import VERSION
from costcut.geo.gdal import GEO_INSTALL_HINT
from costcut.rbridge.process import (
    R_INSTALL_HINT,
    RPY2_INSTALL_HINT,
    RProcess,
    find_missing_r_dependency,
)
from costcut.report.docx import PANDOC_INSTALL_HINT
from costcut.report.pdf import PANGO_INSTALL_HINT, load_weasyprint

_R_TIMEOUT_SECONDS = 60
_REQUIRED_PACKAGES = ("numpy", "scipy", "pandas", "pyarrow", "matplotlib", "jinja2", "weasyprint")
_REQUIRED_PACKAGE_HINT = "for everything: pip install . in costcut's directory"
_HINT_BY_OPTIONAL_PACKAGE = {
    "rpy2": f"for the R check: {RPY2_INSTALL_HINT}",
    "distributed": 'for --scheduler: pip install ".[cluster]" in costcut\'s directory',
    "rasterio": f"for rasters and maps: {GEO_INSTALL_HINT}",
    "sqlalchemy": 'for databases: pip install ".[sql]" in costcut\'s directory',
    "scikit-learn": "for the scorers: pip install scikit-learn",
}


class DependencyStatus(NamedTuple):
    """One line of the doctor command's table."""

    name: str
    status: str
    """The version, "found", or else what is missing and how to install it."""
    is_blocking: bool = False
    """Whether the dependency is missing, and a default report requires it."""


def check_dependencies() -> list[DependencyStatus]:
    """Check the Python packages, system libraries, fonts and R."""
    return [
        DependencyStatus("costcut", VERSION),
        DependencyStatus("Python", platform.python_version()),
        *map(_check_package, (*_REQUIRED_PACKAGES, *_HINT_BY_OPTIONAL_PACKAGE)),
        _check_pango(),
        _check_pandoc(),
        *_check_fonts(),
        _check_r(),
    ]


def _check_package(name: str) -> DependencyStatus:
    try:
        return DependencyStatus(name, metadata.version(name))
    except metadata.PackageNotFoundError:
        hint = _HINT_BY_OPTIONAL_PACKAGE.get(name, _REQUIRED_PACKAGE_HINT)
        is_required = name in _REQUIRED_PACKAGES
        return DependencyStatus(name, f"missing; needed {hint}", is_blocking=is_required)


def _check_pango() -> DependencyStatus:
    try:
        load_weasyprint()
    except CostcutError, ImportError:
        status = f"missing; needed for PDFs: {PANGO_INSTALL_HINT}"
        return DependencyStatus("Pango", status, is_blocking=True)
    return DependencyStatus("Pango", "found")


def _check_pandoc() -> DependencyStatus:
    if shutil.which("pandoc"):
        return DependencyStatus("pandoc", "found")
    return DependencyStatus("pandoc", f"missing; needed only for Word files: {PANDOC_INSTALL_HINT}")


def _check_fonts() -> list[DependencyStatus]:
    """Check the optional fonts, or none of them if fontconfig is not installed."""
    if not shutil.which("fc-list"):
        return []
    return [
        _check_font("Inter font", fontconfig_pattern="Inter", package="fonts-inter"),
        _check_font("CJK fonts", fontconfig_pattern=":lang=zh", package="fonts-noto-cjk"),
    ]


def _check_font(name: str, *, fontconfig_pattern: str, package: str) -> DependencyStatus:
    process = subprocess.run(["fc-list", fontconfig_pattern], capture_output=True, check=False)
    status = "found" if process.stdout else f"missing; optional: apt-get install {package}"
    return DependencyStatus(name, status)


def _check_r() -> DependencyStatus:
    """Start R to get its version, which also shows that it runs."""
    if missing_dependency := find_missing_r_dependency():
        hint = RPY2_INSTALL_HINT if "rpy2" in missing_dependency else R_INSTALL_HINT
        return DependencyStatus("R", f"{missing_dependency}; needed for the R check: {hint}")
    try:
        with RProcess(_R_TIMEOUT_SECONDS) as r_process:
            status = r_process.version
            if r_process.backend == "Rscript":
                status += ", as Rscript: this rpy2 cannot load it"
    except CostcutError as error:
        status = str(error)
    return DependencyStatus("R", status)

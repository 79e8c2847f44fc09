"""From a model's predictions and a cost ratio to a decision that a manager can act on.

Start with `analyse`, which evaluates predictions and returns a `Result`. The result writes the
report, draws the figures and applies the decision rule to new rows.
"""

from costcut.base.version import VERSION as __version__  # noqa: N811

# Lazy, so that the command starts without importing numpy.
lazy from costcut.api.analysis import analyse
lazy from costcut.api.decision_curve import net_benefit
lazy from costcut.api.result import Result, load
lazy from costcut.api.scorers import net_benefit_scorer, saving_scorer
lazy from costcut.base.errors import CostcutError, InputError
lazy from costcut.porting.port_run import assert_port_matches
lazy from costcut.porting.r_rounding import r_round

__all__ = [
    "CostcutError",
    "InputError",
    "Result",
    "__version__",
    "analyse",
    "assert_port_matches",
    "load",
    "net_benefit",
    "net_benefit_scorer",
    "r_round",
    "saving_scorer",
]


def __dir__() -> list[str]:
    """List only the public names, so that tab completion omits the internal subpackages."""
    return __all__

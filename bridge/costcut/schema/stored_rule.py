"""A decision rule and its model, as stored in result.json."""

import re
from dataclasses import dataclass, field
from typing import Literal

from costcut.config.cost_settings import Cost
from costcut.stats.calibration.calibrator import Calibrator, CalibratorScale
from costcut.stats.policies.decision_rule import DecisionRule, Policy

type ModelKind = Literal["prob", "score", "formula"]


@dataclass(frozen=True)
class StoredCalibrator:
    """A map from score to probability: expit(intercept + slope * x)."""

    scale: CalibratorScale = "identity"
    """Transform that gives x from the score; "identity" uses the score as the probability."""
    intercept: float = 0.0
    """Intercept, in logits."""
    slope: float = 1.0
    """Slope, in logits per unit of x."""
    determined: bool = False
    """Whether the coefficients are identified; False for a constant map or under separation."""
    knots: tuple[float, ...] = ()
    """Increasing scores between which x is interpolated linearly, on the "rank" scale."""
    heights: tuple[float, ...] = ()
    """Value of x at each knot."""

    @classmethod
    def from_calibrator(cls, calibrator: Calibrator) -> StoredCalibrator:
        """Convert `calibrator` to its stored form."""
        return cls(
            scale=calibrator.scale,
            intercept=calibrator.intercept,
            slope=calibrator.slope,
            determined=calibrator.is_identified,
            knots=calibrator.knots,
            heights=calibrator.knot_values,
        )

    def to_calibrator(self) -> Calibrator:
        """Convert to a calibrator that can predict probabilities."""
        return Calibrator(
            scale=self.scale,
            intercept=self.intercept,
            slope=self.slope,
            is_identified=self.determined,
            knots=self.knots,
            knot_values=self.heights,
        )


@dataclass(frozen=True)
class FittedFormula:
    """A logistic regression fitted from a formula."""

    formula: str
    """Text of the formula."""
    dot: list[str]
    """Columns to which `.` in the formula expanded."""
    predictors: list[str]
    """Columns that the formula reads."""
    levels: dict[str, list[str]]
    """Levels of each factor, by term."""
    state: dict[str, list[float]]
    """Fitted parameters of each poly() and scale() term."""
    coefficients: dict[str, float | None]
    """Coefficients in logits, fitted on all rows, by name; None for an aliased column."""
    trained_on: str | None
    """Name of the training table; None if the evaluated rows were cross-validated."""


@dataclass(frozen=True)
class SavedRModel:
    """A reference to a fitted R model in a file."""

    file: str
    """Name of the model's file."""
    sha256: str
    """SHA-256 digest of the file."""
    event: str
    """The model's class label for the event."""
    predictors: list[str]
    """Columns that the model reads."""
    assumed_levels: dict[str, list[str]]
    """Levels assumed for each factor whose labels the model does not store."""
    versions: dict[str, str]
    """Versions of R and of the model's package, by name."""
    horizon: float | None = None
    """Time at which a Cox model's risk is predicted, in the unit of the time column."""


@dataclass(frozen=True)
class ReferenceRange:
    """The values of a column in the evaluated rows, against which new rows are checked."""

    column: str
    """Name of the column. All values are in its unit."""
    usual: tuple[float, float]
    """Minimum and maximum, excluding outliers."""
    scored: list[tuple[float, float]]
    """Accepted ranges; a new value outside all of them is not scored."""
    wild_rows: int
    """Number of evaluated rows with an outlier."""
    quartiles: tuple[float, float]
    """First and third quartiles."""


@dataclass(frozen=True)
class StoredRule:
    """A decision rule, with everything that `apply` needs to score new rows."""

    kind: ModelKind
    """Source of the predictions: probabilities, scores or a formula."""
    column: str | None
    """Name of the column of predictions; None if the model computes them."""
    scale: float
    """Divisor that converts the column to probabilities, such as 100 for percentages."""
    lower_is_riskier: bool
    """Whether a lower score means a higher risk."""
    follows: Policy
    """Recommended policy: "model", "baseline", "all", "none" or "costs"."""
    cut: float | None
    """Cutoff of the model's rule in score units, whatever the recommended policy."""
    link: StoredCalibrator
    """Map from score to probability that the model's rule uses."""
    cost_fp: Cost
    """Cost of a false positive: a number, or a column with a factor."""
    cost_fn: Cost
    """Cost of a false negative: a number, or a column with a factor."""
    formula: FittedFormula | None
    """Fitted logistic regression; None unless `kind` is "formula"."""
    score_quantiles: list[float]
    """Quantiles of the evaluated scores, in score units, for drift checks."""
    score_shares: list[float]
    """Proportion of the evaluated rows on the high-risk side of each quantile."""
    costs_cut: float | None = None
    """Cutoff on the per-row costs, if the recommended policy is "costs"."""
    ranges: list[ReferenceRange] = field(default_factory=list)
    """Reference ranges of the score, or of the model's numeric predictors."""
    cost_ranges: list[ReferenceRange] = field(default_factory=list)
    """Reference ranges of the cost columns."""
    missing_codes: list[float] = field(default_factory=list)
    """Score values that are treated as missing."""
    levels: list[str] = field(default_factory=list)
    """Levels of an ordered factor that is used as the score; the first has the value 1."""
    value_labels: dict[str, dict[str, float]] = field(default_factory=dict)
    """Numeric code of each value label, for each labelled column that the model reads."""
    r_model: SavedRModel | None = None
    """R model that scores the rows; None if there is none."""
    is_yes_no: bool = False
    """Whether the predictions are binary decisions rather than graded probabilities."""
    baseline_labels: list[str] = field(default_factory=list)
    """Labels that were seen in the baseline column."""

    @property
    def input_columns(self) -> list[str]:
        """The columns that new rows must have; empty for an R model, which selects its columns."""
        if self.r_model is not None:
            return []
        return self.formula.predictors if self.formula else [str(self.column)]

    @property
    def numeric_input_columns(self) -> list[str]:
        """The input columns that are numeric, or are factors with numeric levels."""
        if self.r_model:
            return [reference_range.column for reference_range in self.ranges]
        levels_by_term = self.formula.levels if self.formula else {}
        text_factor_terms = " ".join(
            term
            for term, levels in levels_by_term.items()
            if not all(map(_is_numeric_level, levels))
        )
        # A term may wrap its column, as in factor(region).
        return [
            column
            for column in self.input_columns
            if not re.search(rf"(?<!\w){re.escape(column)}(?!\w)", text_factor_terms)
        ]

    @property
    def model_rule(self) -> DecisionRule:
        """The rule that follows the model, whatever the recommended policy."""
        direction = -1 if self.lower_is_riskier else 1
        return DecisionRule("model", self.link.to_calibrator(), self.cut, direction)

    @property
    def recommended_rule(self) -> DecisionRule:
        """The rule that follows the recommended policy."""
        model_rule = self.model_rule
        if self.follows == "model":
            return model_rule
        return DecisionRule(
            self.follows, model_rule.calibrator, self.costs_cut, model_rule.direction
        )


def _is_numeric_level(level: str) -> bool:
    """Return whether the factor `level` starts and ends like a number."""
    return level[-1:].isdigit() and level[0] in "-0123456789"

"""Options that select the input tables and columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from costcut.config.option_specs import declare_option
from costcut.config.parsers import (
    make_choice_parser,
    parse_boolean,
    parse_encoding,
    parse_finite_number,
    parse_join_key,
    parse_path,
    parse_positive_number,
    parse_text,
)

_NAMED_FORMULA_PATTERN = re.compile(r"(?P<name>[^~`:]+):(?P<formula>[^~]+~.*)", re.DOTALL)
_MAX_FORMULA_NAME_LENGTH = 40


@dataclass(frozen=True, kw_only=True)
class InputSettings:
    """The tables and columns to read: outcome, models and baseline policy."""

    outcome: str | None = declare_option(
        "columns",
        "COL",
        parse_text,
        "Column of observed outcomes.",
    )
    event: str | None = declare_option(
        "columns",
        "LABEL",
        parse_text,
        "Outcome label of the event (the positive class). Not needed if it is 1, TRUE, yes or "
        "present.",
    )
    blank_outcome: str | None = declare_option(
        "columns",
        "unknown|non-event|event",
        make_choice_parser("unknown", "non-event", "event"),
        "Meaning of an empty outcome, where the data is ambiguous.",
    )
    time: str | None = declare_option(
        "columns",
        "COL",
        parse_text,
        "Column of times to the event or to the end of follow-up. Requires a horizon.",
    )
    horizon: float | None = declare_option(
        "columns",
        "T",
        parse_positive_number,
        "Prediction horizon, in the unit of the time column. Only events up to this time count.",
    )
    competing: tuple[str, ...] = declare_option(
        "columns",
        "LABEL",
        parse_text,
        "One or more outcome labels of competing events, which preclude the event.",
        many=True,
    )
    censored: tuple[str, ...] = declare_option(
        "columns",
        "LABEL",
        parse_text,
        "Outcome labels that mean censored. Needed only if there are several.",
        many=True,
    )
    prob: tuple[str, ...] = declare_option(
        "columns",
        "COL",
        parse_text,
        "Column of predicted probabilities of the event. Give several to compare models.",
        many=True,
    )
    score: tuple[str, ...] = declare_option(
        "columns",
        "COL",
        parse_text,
        "Column of risk scores that are not probabilities. Give several to compare models.",
        many=True,
    )
    lower_is_riskier: bool = declare_option(
        "columns",
        None,
        parse_boolean,
        "Treat a lower score as a higher risk of the event.",
    )
    scale: float | None = declare_option(
        "columns",
        "100|1000",
        parse_positive_number,
        "Divisor that converts the predicted probabilities to the range 0 to 1, such as 100 for "
        "percentages.",
    )
    formula: tuple[str, ...] = declare_option(
        "columns",
        "'y ~ a + b'",
        parse_text,
        "R-style formula of a logistic regression to fit. Give several, each as 'NAME: y ~ …', to "
        "compare models.",
        many=True,
    )
    r_model: tuple[str, ...] = declare_option(
        "columns",
        "FILE.rds",
        parse_path,
        "File of a fitted R model that scores the rows. Give several to compare models.",
        many=True,
        is_path=True,
    )
    r_class: str | None = declare_option(
        "columns",
        "LABEL",
        parse_text,
        "The R model's class label for the event, if its labels differ from the data's.",
    )
    train: str | None = declare_option(
        "columns",
        "FILE",
        parse_path,
        "Training table on which to fit the formula. By default, the formula is cross-validated "
        "on the data.",
        is_path=True,
    )
    outcomes: str | None = declare_option(
        "columns",
        "FILE",
        parse_path,
        "Second table that holds the outcomes, joined to the data by identifier.",
        is_path=True,
    )
    id: tuple[tuple[str, str], ...] = declare_option(
        "columns",
        "COL",
        parse_join_key,
        "One or more identifier columns on which to join the outcomes table. Write A=B if column "
        "A is named B there.",
        many=True,
    )
    baseline: str | None = declare_option(
        "rules",
        "NAME",
        parse_text,
        "Current policy to compare against: one of the models, or a yes/no column of decisions. "
        "COL=LABEL names the label that means acting.",
    )
    current_cut: float | None = declare_option(
        "rules",
        "CUT",
        parse_finite_number,
        "Cutoff of the current policy, which acts on scores at this value or riskier.",
    )
    query: str | None = declare_option(
        "file",
        "SQL",
        parse_text,
        "SQL query that selects the rows from a database.",
    )
    sheet: str | None = declare_option(
        "file",
        "NAME",
        parse_text,
        "Excel sheet (name or number) or R object to read.",
    )
    encoding: str | None = declare_option(
        "file",
        "NAME",
        parse_encoding,
        "Character encoding of a text file that is not UTF-8, such as cp1252.",
    )
    decimal: str | None = declare_option(
        "file",
        ".|,",
        make_choice_parser(".", ","),
        "Decimal separator, where the file is ambiguous.",
    )
    match_case: bool = declare_option(
        "file",
        None,
        parse_boolean,
        "Treat labels that differ only in letter case as distinct.",
    )

    @property
    def file_options(self) -> dict[str, Any]:
        """The options that control how a file is decoded."""
        return {"sheet": self.sheet, "encoding": self.encoding, "decimal": self.decimal}

    @property
    def formulas_by_name(self) -> dict[str, str]:
        """The formulas, by model name."""
        return dict(self._iter_named_formulas())

    def _iter_named_formulas(self) -> Iterator[tuple[str, str]]:
        """Yield the model name and text of each formula.

        An unnamed formula is called "formula" if it is the only one, and otherwise by its terms.
        """
        for position, text in enumerate(self.formula, start=1):
            if match := _NAMED_FORMULA_PATTERN.fullmatch(text):
                yield match["name"].strip(), match["formula"].strip()
            elif len(self.formula) == 1:
                is_name_taken = "formula" in self._prefitted_models
                yield ("formula_" if is_name_taken else "formula"), text
            else:
                terms = " ".join(text.partition("~")[2].split())
                is_usable_name = 1 < len(terms) <= _MAX_FORMULA_NAME_LENGTH
                yield (terms if is_usable_name else f"formula {position}"), text

    @property
    def _prefitted_models(self) -> list[str]:
        """The names of the models that are not formulas."""
        return [*self.prob, *self.score, *(PurePath(path).stem for path in self.r_model)]

    @property
    def models(self) -> list[str]:
        """The names of all models, including any duplicates."""
        return [*self._prefitted_models, *(name for name, _ in self._iter_named_formulas())]

    def find_model_name(self, name: str | None) -> str | None:
        """Return the model name that matches `name` exactly or, failing that, ignoring case."""
        folded_name = (name or "").casefold()
        matches = [model for model in self.models if model.casefold() == folded_name]
        return name if name in matches else next(iter(matches), None)

    def get_direction(self, model_name: str) -> int:
        """Return -1 if a lower score of `model_name` means a likelier event, else 1."""
        return -1 if self.lower_is_riskier and model_name in self.score else 1

    @property
    def champion(self) -> str | None:
        """The model that `baseline` names, if it names one."""
        return self.find_model_name(self.baseline)

    @property
    def has_baseline(self) -> bool:
        """Whether there is a baseline policy to compare against."""
        return self.baseline is not None or self.current_cut is not None

    @property
    def baseline_column(self) -> tuple[str, str | None] | None:
        """The column that `baseline` names, with its label for acting if one was given."""
        if self.baseline is None or self.champion:
            return None
        column, separator, label = self.baseline.partition("=")
        has_label = separator and not column.endswith(("<", ">", "!"))
        return (column.strip(), label) if has_label else (self.baseline, None)

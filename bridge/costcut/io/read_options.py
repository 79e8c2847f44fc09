"""The options of a table reader: which columns to read, and how to parse the file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from costcut.base.limits import check_limit
from costcut.io.column_names import (
    ROW_NAMES_ALIAS,
    is_identifier_name,
    is_split_column_name,
    normalize_name,
)

_LARGE_SOURCE_EXTRA_COLUMN_LIMIT = 4


@dataclass(frozen=True)
class ColumnRoles:
    """The roles of the columns, as needed to detect totals rows and duplicate rows."""

    score_columns: tuple[str, ...] = ()
    cost_columns: tuple[str, ...] = ()
    outcome_columns: tuple[str, ...] = ()
    id_columns: tuple[str, ...] = ()
    frequency_column: str | None = None
    is_missing_outcome_labeled: bool = False
    is_for_scoring: bool = False
    """Whether the rows become an action list, which keeps all rows except exact duplicates."""
    keep_duplicates: bool = False


@dataclass(frozen=True)
class ReadOptions:
    """The columns to read, and the user's description of the file."""

    categorical_columns: tuple[str, ...] = ()
    numeric_columns: tuple[str, ...] = ()
    untyped_columns: tuple[str, ...] = ()
    """Required columns that may be categorical or numeric."""
    optional_columns: tuple[str, ...] = ()
    extra_column_limit: int = 0
    """Maximum number of unrequested columns to read for validation, such as identifiers."""
    read_all_columns: bool = False
    max_column_count: int | None = None
    """Limit on the width of the table, if every column becomes a predictor."""
    allow_empty: bool = False
    roles: ColumnRoles = ColumnRoles()
    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None

    @property
    def required_columns(self) -> tuple[str, ...]:
        """The names of the columns that the table must have."""
        return (*self.categorical_columns, *self.numeric_columns, *self.untyped_columns)

    def requires_column(self, name: str) -> bool:
        """Return whether `name` matches a required column."""
        return _contains_name(self.required_columns, name)

    def count_required_columns(self, column_names: Sequence[str]) -> int:
        """Count the distinct required columns that are in `column_names`."""
        return len(_normalize_names(self.required_columns) & _normalize_names(column_names))

    def select_column_indices(self, column_names: Sequence[str], source_name: str) -> list[int]:
        """Return the sorted indices of the columns to read.

        If no column is selected, the first is read, so that the rows can be counted.
        """
        self._check_column_count(len(column_names), source_name)
        if self.read_all_columns:
            return list(range(len(column_names)))

        requested_names = _normalize_names((*self.required_columns, *self.optional_columns))
        if ROW_NAMES_ALIAS in requested_names:
            requested_names.add("")
        requested_indices = []
        other_indices = []
        for index, name in enumerate(column_names):
            if normalize_name(name) in requested_names:
                requested_indices.append(index)
            else:
                other_indices.append(index)

        indices = requested_indices + self._select_extra_indices(column_names, other_indices)
        if not indices and len(column_names) > 0:
            return [0]
        return sorted(indices)

    def _check_column_count(self, column_count: int, source_name: str) -> None:
        check_limit("columns", column_count, source_name, "Save only the columns that you need.")
        if self.max_column_count is not None and column_count > self.max_column_count:
            hint = (
                f"`.` in the formula expands to the {column_count:,} columns of {source_name}. "
                "List the predictors instead."
            )
            check_limit("coefficients", column_count, "The model", hint)

    def _select_extra_indices(
        self, column_names: Sequence[str], candidate_indices: list[int]
    ) -> list[int]:
        """Return up to `extra_column_limit` of the candidates, the most informative first.

        Identifier and split columns rank first. Columns that share a prefix with a numeric column
        rank next, because a model's other outputs, such as the other class's probability, do.
        """
        prefixes = tuple(
            normalize_name(name)[: max(len(name) // 2, 1)] for name in self.numeric_columns
        )

        def compute_sort_key(index: int) -> tuple[bool, bool]:
            name = column_names[index]
            describes_rows = is_identifier_name(name) or is_split_column_name(name)
            return not describes_rows, not normalize_name(name).startswith(prefixes)

        return sorted(candidate_indices, key=compute_sort_key)[: self.extra_column_limit]

    def limit_extra_columns(self, *, is_large: bool) -> ReadOptions:
        """Lower `extra_column_limit` for a large source, whose columns are expensive to read."""
        if not is_large:
            return self
        limit = min(self.extra_column_limit, _LARGE_SOURCE_EXTRA_COLUMN_LIMIT)
        return replace(self, extra_column_limit=limit)

    def get_column_type(self, name: str) -> Literal["label", "number", "text"]:
        """Return the type to parse column `name` of a text file as. Text suits every use."""
        if self.read_all_columns or _contains_name(self.untyped_columns, name):
            return "text"
        is_categorical = _contains_name(self.categorical_columns, name)
        is_numeric = _contains_name(self.numeric_columns, name)
        if is_categorical == is_numeric:
            return "text"
        return "number" if is_numeric else "label"


def _normalize_names(names: Iterable[str]) -> set[str]:
    return set(map(normalize_name, names))


def _contains_name(names: Iterable[str], name: str) -> bool:
    return normalize_name(name) in map(normalize_name, names)

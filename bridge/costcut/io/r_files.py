"""Reader for data frames, matrices and equal-length vectors in .rds and .RData files."""

import shutil
import subprocess
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from rdata.parser import CharFlags, RObject, RObjectType, parse_data
lazy import pyarrow.compute as pc

from costcut.base.errors import InputError
from costcut.io.arrow_arrays import ArrowArray, ArrowColumn, try_cast_to_integer
from costcut.io.column_metadata import AnnotatedColumn, ColumnMetadata
from costcut.io.in_memory import NamedColumns, build_table_from_columns, to_arrow_column
from costcut.io.read_options import ReadOptions
from costcut.io.sheets import matches_sheet_option, select_sheet
from costcut.io.table import DECODE_ERROR_MARKER, Table

_ATOMIC_TYPES = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL, RObjectType.STR)
_HAVEN_ATTRIBUTES = frozenset({"labels", "na_values", "na_range"})
_RSCRIPT_TIMEOUT_SECONDS = 300
# `substitute` avoids evaluating a promise, which is code that the workspace stores as a value.
_FILTER_WORKSPACE_SCRIPT = """
paths <- commandArgs(TRUE)
loaded <- new.env()
tables <- new.env()
for (name in load(paths[1], loaded)) {
  value <- eval(call("substitute", as.name(name), loaded))
  if (is.atomic(value) || is.data.frame(value)) assign(name, value, tables)
}
save(list = ls(tables, all.names = TRUE), envir = tables, file = paths[2], compress = FALSE)
"""

type _NamedObjects = dict[str, RObject]


def read_r_file(file: pa.NativeFile, source_name: str, options: ReadOptions) -> Table:
    """Read the table in an .rds or .RData file that has the required columns."""
    converter = _RConverter(options.encoding or "utf-8")
    tables = converter.find_tables(_load_objects(file.read(), source_name, converter))
    if not tables:
        raise InputError(
            f"{source_name} is an R file with no data frame, matrix or vector. In R, save the "
            "predictions as a data frame."
        )
    table_names = list(tables)
    candidates = {
        table_name: [column_name for column_name, _ in columns]
        for table_name, columns in tables.items()
        if matches_sheet_option(table_name, table_names, options)
    }
    columns = tables[select_sheet(candidates, table_names, source_name, options)]
    # Stored row names are a first column with an empty name. Otherwise, R numbers the rows.
    if options.requires_column("row.names") and columns and columns[0][0]:
        row_count = len(to_arrow_column(*columns[0]))
        columns = [("", np.arange(row_count) + 1), *columns]
    table = build_table_from_columns(columns, source_name, options)
    return replace(table, error_markers=frozenset([DECODE_ERROR_MARKER]))


def _load_objects(content: bytes, source_name: str, converter: _RConverter) -> _NamedObjects:
    """Parse the objects of a workspace, or the single object of an .rds file, named "value"."""
    is_workspace = content.startswith(b"RD")
    root = _try_parse(content, is_workspace=is_workspace)
    if root is None and is_workspace:
        root = _try_parse(_filter_workspace_with_r(content), is_workspace=True)
    if root is None:
        message = (
            f"{source_name} is an R file that is truncated, or contains an object other than a "
            "table, such as a fitted model. In R, save only the predictions: "
            'saveRDS(data.frame(y, p), "data.rds").'
        )
        if is_workspace:
            message += " Or add R to the PATH, so that costcut can read such a workspace."
        raise InputError(message)
    return converter.convert_pairlist(root) if is_workspace else {"value": root}


def _try_parse(content: bytes, *, is_workspace: bool) -> RObject | None:
    """Parse `content` with rdata, or return None if it is invalid or has an unsupported type."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse_data(content, extension=".rda" if is_workspace else ".rds").object
    except ValueError, NotImplementedError, RecursionError, AssertionError, TypeError, KeyError:
        return None


def _filter_workspace_with_r(workspace: bytes) -> bytes:
    """Have R save only the tables of `workspace`. Return b"" if R is missing or cannot load it."""
    rscript = shutil.which("Rscript")
    if not rscript:
        return b""
    with TemporaryDirectory(prefix="costcut-r-") as directory:
        input_path = Path(directory, "input.RData")
        output_path = Path(directory, "output.RData")
        script_path = Path(directory, "filter.R")
        input_path.write_bytes(workspace)
        script_path.write_text(_FILTER_WORKSPACE_SCRIPT)
        subprocess.run(
            [rscript, "--vanilla", str(script_path), str(input_path), str(output_path)],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            timeout=_RSCRIPT_TIMEOUT_SECONDS,
        )
        return output_path.read_bytes() if output_path.exists() else b""


@dataclass(frozen=True)
class _RConverter:
    """A converter from parsed R objects to named columns."""

    encoding: str
    """The encoding of strings that do not declare one."""

    def convert_pairlist(self, node: RObject | None) -> _NamedObjects:
        """Convert the tagged pairlist that starts at `node` to a dictionary."""
        objects = {}
        while node is not None and node.info.type == RObjectType.LIST and node.tag is not None:
            name = str(self._decode_string(_resolve_reference(node.tag).value))
            objects[name] = _resolve_reference(node.value[0])
            node = node.value[1]
        return objects

    def find_tables(self, objects: _NamedObjects) -> dict[str, NamedColumns]:
        """Return the tables among `objects` by name. Vectors of equal length form a table too."""
        tables = {}
        vectors_by_length: defaultdict[int, _NamedObjects] = defaultdict(dict)
        for name, r_object in objects.items():
            attributes = self.convert_pairlist(r_object.attributes)
            shape = self._get_values(attributes.get("dim"))
            is_atomic = r_object.info.type in _ATOMIC_TYPES
            if "data.frame" in self._get_values(attributes.get("class")):
                tables[name] = self._convert_data_frame(r_object)
            elif "names" in attributes and _is_list_of_equal_length_vectors(r_object):
                names = map(str, self._get_values(attributes["names"]))
                tables[name] = self._combine_vectors(dict(zip(names, r_object.value, strict=True)))
            elif is_atomic and len(shape) == 2:
                tables[name] = self._combine_vectors({"": r_object})
                vectors_by_length[int(shape[0])][name] = r_object
            elif is_atomic and len(r_object.value) > 1 and not name.startswith("."):
                vectors_by_length[len(r_object.value)][name] = r_object
        for length, vectors in sorted(vectors_by_length.items(), key=lambda item: -len(item[1])):
            if not set(vectors) <= set(tables):
                tables[f"vectors of {length}"] = self._combine_vectors(vectors)
        return tables

    def _decode_string(self, r_string: RObject) -> str | None:
        """Decode one element of a character vector, or return None for NA."""
        if r_string.value is None:
            return None
        flags = r_string.info.gp
        if flags & CharFlags.LATIN1:
            encoding = "cp1252"
        elif flags & CharFlags.UTF8:
            encoding = "utf-8"
        else:
            encoding = self.encoding
        return str(r_string.value.decode(encoding, "replace"))

    def _get_values(self, vector: RObject | None) -> Any:
        """Return the values of an atomic `vector`, ignoring attributes, or [] for anything else."""
        if vector is None or vector.info.type not in _ATOMIC_TYPES:
            return []
        if vector.info.type == RObjectType.STR:
            return [self._decode_string(r_string) for r_string in vector.value]
        return vector.value

    def _get_dimension_names(self, attributes: _NamedObjects, axis: int) -> Any:
        dimension_names = attributes.get("dimnames")
        return self._get_values(dimension_names.value[axis]) if dimension_names else []

    def _combine_vectors(self, vectors: _NamedObjects) -> NamedColumns:
        """Combine `vectors` as columns, preceded by the row names of the first that has any.

        A vector with the same names in another order, as from tapply(), is aligned by name.
        """
        columns: NamedColumns = []
        row_names: list[str] = []
        for name, vector in vectors.items():
            attributes = self.convert_pairlist(vector.attributes)
            element_names = self._get_values(attributes.get("names"))
            element_names = element_names or self._get_dimension_names(attributes, 0)
            row_names = row_names or element_names
            row_order = _find_permutation(element_names, row_names)
            for column_name, values in self._iter_columns(name, vector):
                aligned = values if row_order is None else _take_rows(values, row_order)
                columns.append((column_name, aligned))
        return [("", row_names), *columns] if row_names else columns

    def _convert_data_frame(self, frame: RObject) -> NamedColumns:
        """Return the columns of `frame`, preceded by its row names unless they are automatic."""
        attributes = self.convert_pairlist(frame.attributes)
        row_names = self._get_values(attributes.get("row.names"))
        columns: NamedColumns = []
        # Automatic row names are stored as two integers, the first of them NA.
        if len(row_names) > 0 and row_names[0] is not np.ma.masked:
            columns.append(("", row_names))
        names = self._get_values(attributes.get("names"))
        for name, column in zip(names, frame.value, strict=True):
            columns.extend(self._iter_columns(str(name), _resolve_reference(column)))
        return columns

    def _iter_columns(self, name: str, column: RObject) -> Iterator[tuple[str, object]]:
        """Yield `column`, or each column of a nested matrix or data frame, named as write.csv."""
        attributes = self.convert_pairlist(column.attributes)
        shape = self._get_values(attributes.get("dim"))
        prefix = f"{name}." if name else ""
        if "data.frame" in self._get_values(attributes.get("class")):
            for inner_name, inner_column in self._convert_data_frame(column):
                if inner_name:
                    yield prefix + inner_name, inner_column
        elif column.info.type not in _ATOMIC_TYPES:  # A list column.
            elements = column.value if column.info.type == RObjectType.VEC else []
            yield name, [", ".join(map(str, self._get_values(element))) for element in elements]
        elif len(shape) == 2 and (shape[1] > 1 or not name):
            values = self._convert_vector(column, attributes)
            row_count = int(shape[0])
            suffixes = self._get_dimension_names(attributes, 1) or range(1, shape[1] + 1)
            for index, suffix in enumerate(suffixes):  # R stores matrices by column.
                yield f"{prefix}{suffix}", values[index * row_count :][:row_count]
        else:
            yield name, self._attach_metadata(self._convert_vector(column, attributes), attributes)

    def _convert_vector(self, vector: RObject, attributes: _NamedObjects) -> ArrowArray:
        """Convert an atomic `vector` to the Arrow type of its R class, with nulls for NA."""
        values = self._get_values(vector)
        if vector.info.type == RObjectType.STR:
            return pa.array(values, pa.string())
        classes = self._get_values(attributes.get("class"))
        data = np.ma.getdata(values)
        if "integer64" in classes:
            # bit64 stores an integer in the bits of a double, and NA as the minimum.
            integers = data.astype(np.float64).view(np.int64)
            return pa.array(integers, mask=integers == np.iinfo(np.int64).min)
        is_missing = np.ma.getmaskarray(values) | np.isnan(data)
        data = np.where(is_missing, False, data)  # False is a zero that keeps any dtype.
        array: ArrowArray
        if "Date" in classes:
            array = pa.array(np.floor(data).astype(np.int32), pa.date32(), mask=is_missing)
        elif "POSIXct" in classes:
            time_zones = self._get_values(attributes.get("tzone"))
            array = _convert_to_local_times(data, is_missing, next(iter(time_zones), None))
        else:
            array = pa.array(data, mask=is_missing)
        return array

    def _attach_metadata(self, values: ArrowArray, attributes: _NamedObjects) -> object:
        """Annotate `values` with factor levels, or haven's labels and missing-value codes."""
        if "levels" in attributes:
            return self._convert_factor(values, attributes)
        if _HAVEN_ATTRIBUTES.intersection(attributes):
            metadata = self._read_haven_metadata(attributes)
            return AnnotatedColumn(try_cast_to_integer(values), metadata)
        return values

    def _convert_factor(self, r_codes: ArrowArray, attributes: _NamedObjects) -> AnnotatedColumn:
        """Convert a factor with 1-based `r_codes`. An NA level, as from addNA(), becomes null."""
        r_levels = self._get_values(attributes["levels"])
        levels = [str(level) for level in r_levels if level is not None]
        codes_by_level = {level: code for code, level in enumerate(levels)}
        codes = pa.array([None, *map(codes_by_level.get, r_levels)], pa.int32()).take(r_codes)
        is_ordered = "ordered" in self._get_values(attributes.get("class"))
        dictionary = pa.array(levels, pa.string())
        factor = pa.DictionaryArray.from_arrays(codes, dictionary, ordered=is_ordered)
        return AnnotatedColumn(factor, ColumnMetadata.from_levels(levels, is_ordered=is_ordered))

    def _read_haven_metadata(self, attributes: _NamedObjects) -> ColumnMetadata:
        value_labels = {}
        if labeled_codes := attributes.get("labels"):
            labels = self._get_values(self.convert_pairlist(labeled_codes.attributes).get("names"))
            value_labels = dict(zip(self._get_values(labeled_codes), labels, strict=False))
        missing_ranges = [(code, code) for code in self._get_values(attributes.get("na_values"))]
        if "na_range" in attributes:
            missing_ranges.append(tuple(self._get_values(attributes["na_range"])))
        return ColumnMetadata.from_value_labels(value_labels, missing_ranges)


def _resolve_reference(r_object: RObject) -> RObject:
    return r_object.referenced_object or r_object


def _is_list_of_equal_length_vectors(r_object: RObject) -> bool:
    if r_object.info.type != RObjectType.VEC:
        return False
    lengths = {
        len(element.value) if element.info.type in _ATOMIC_TYPES else 0
        for element in r_object.value
    }
    return len(lengths) == 1 and lengths != {0}


def _find_permutation(names: list[str], target_names: list[str]) -> list[int] | None:
    """Return the indices that reorder unique `names` as `target_names`.

    Return None if they are in that order already, or are not the same names.
    """
    if names == target_names:
        return None
    indices_by_name = {name: index for index, name in enumerate(names)}
    if len(indices_by_name) != len(names) or set(indices_by_name) != set(target_names):
        return None
    return [indices_by_name[name] for name in target_names]


def _take_rows(column: Any, row_indices: list[int]) -> Any:
    if isinstance(column, AnnotatedColumn):
        return column._replace(values=column.values.take(row_indices))
    return column.take(row_indices)


def _convert_to_local_times(
    seconds: NDArray[Any], is_missing: NDArray[np.bool_], time_zone: str | None
) -> ArrowColumn:
    """Convert Unix times to naive timestamps in `time_zone`, or in UTC if there is none."""
    milliseconds = np.round(seconds * 1000).astype(np.int64)
    data_type = pa.timestamp("ms", time_zone or "UTC")
    timestamps: ArrowColumn = pa.array(milliseconds, data_type, mask=is_missing)
    return pc.local_timestamp(timestamps)

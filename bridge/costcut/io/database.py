"""A read-only data source for an SQL query, through SQLAlchemy. Errors never show a password."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa
lazy import sqlalchemy

from costcut.base.errors import CostcutError, InputError, quote_text
from costcut.base.interface import format_option
from costcut.base.limits import check_limit
from costcut.base.locations import get_display_name
from costcut.io.arrow_arrays import ChunkedArray
from costcut.io.header import ROW_LIMIT_HINT
from costcut.io.in_memory import build_table_from_columns, concatenate_columns, to_arrow_column
from costcut.io.read_options import ReadOptions
from costcut.io.sheets import SheetError
from costcut.io.table import Table

PASSWORD_ENV_VAR = "COSTCUT_DB_PASSWORD"
_BATCH_ROW_COUNT = 100_000
_MAX_CAUSE_LENGTH = 400
_MAX_PATH_LENGTH = 200
_REMOTE_FILE_SCHEMES = ("http", "https", "ftp", "s3", "gs")
_LITERAL_OR_COMMENT_PATTERN = r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/"""
_SELECT_PATTERN = r"[( ]*(select|with|values|table)\b"
_WRITE_PATTERN = r"\b(insert|update|delete|merge)\b(?!\s*\()|\binto\b"

type _NamedColumns = list[tuple[str, ChunkedArray]]


@dataclass(frozen=True, repr=False)
class DatabaseSource:
    """The result of `query` on the database at `url`. The query runs once, on first use."""

    url: str
    query: str
    _query_lock: Lock = field(default_factory=Lock)

    @property
    def name(self) -> str:
        """The name of the database in messages, without credentials."""
        return get_display_name(self.url)

    @cached_property
    def sha256(self) -> str:
        """The SHA-256 digest of the query result, in hexadecimal."""
        digest = hashlib.sha256()
        for name, column in self._get_columns():
            digest.update(pa.record_batch({name: column.combine_chunks()}).serialize())
        return digest.hexdigest()

    def read_table(self, options: ReadOptions) -> Table:
        """Read the columns of the query result that `options` select."""
        if options.sheet is not None:
            raise SheetError(
                f"{format_option('sheet')} does not apply to a database; got "
                f"{quote_text(options.sheet)}. Name the table in {format_option('query')}."
            )
        source_name = f"The query on the {self.name}"
        table = build_table_from_columns(self._get_columns(), source_name, options)
        if not len(table):
            raise InputError(f"{source_name} returned no rows. Check {format_option('query')}.")
        return table

    def _get_columns(self) -> _NamedColumns:
        with self._query_lock:  # The digest is computed on another thread.
            return self._query_result

    @cached_property
    def _query_result(self) -> _NamedColumns:
        _check_read_only(self.query)
        try:
            sqlalchemy_error = sqlalchemy.exc.SQLAlchemyError  # Resolves the lazy import.
        except ImportError:
            raise CostcutError(
                'Reading a database requires the extra "sql". '
                'Run pip install ".[sql]" in costcut\'s source directory.'
            ) from None
        try:
            return _fetch_columns(_parse_url(self.url), self.query)
        except CostcutError:
            raise
        except ImportError as error:
            raise CostcutError(
                f"The driver for the {self.name} is not installed. Run pip install {error.name}."
            ) from None
        except (sqlalchemy_error, ValueError, TypeError, UnicodeError) as error:
            message = _redact_secrets(str(getattr(error, "orig", None) or error), self.url)
            cause = " ".join(message.split())[:_MAX_CAUSE_LENGTH]
            raise InputError(
                f"Cannot read the {self.name} ({cause}). Check the URL and "
                f"{format_option('query')}."
            ) from None


def _check_read_only(query: str) -> None:
    """Raise unless `query` is a single statement that has no keyword for writing."""
    statement = re.sub(_LITERAL_OR_COMMENT_PATTERN, " ", query, flags=re.DOTALL)
    statement = statement.strip().rstrip("; \n\t").lower()
    is_select = re.match(_SELECT_PATTERN, statement)
    if not is_select or ";" in statement or re.search(_WRITE_PATTERN, statement):
        # The query is not quoted, because it may contain a secret.
        raise InputError(
            f"{format_option('query')} must be one SELECT statement, because costcut never writes "
            "to a database. Remove any other statement, and any clause that writes."
        )


def _fetch_columns(url: sqlalchemy.URL, query: str) -> _NamedColumns:
    """Run `query`, and convert its result to Arrow one batch at a time."""
    execution_options: dict[str, Any] = {"stream_results": True, "no_parameters": True}
    if url.get_backend_name() == "postgresql":
        execution_options["postgresql_readonly"] = True
    limit_hint = f"{ROW_LIMIT_HINT} Or aggregate it in SQL, and set {format_option('count')}."
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:  # The transaction is rolled back on exit.
        result = connection.execution_options(**execution_options).exec_driver_sql(query)
        names = list(map(str, result.keys()))
        column_chunks: list[list[ChunkedArray]] = [[] for _ in names]
        row_count = 0
        for batch in result.partitions(_BATCH_ROW_COUNT):
            row_count += len(batch)
            check_limit("rows", row_count, "The query result", limit_hint)
            batch_columns = zip(*batch, strict=True)
            for name, chunks, values in zip(names, column_chunks, batch_columns, strict=True):
                chunks.append(to_arrow_column(name, list(values)))
    return list(zip(names, map(concatenate_columns, column_chunks), strict=True))


def _parse_url(url: str) -> sqlalchemy.URL:
    """Convert `url` for SQLAlchemy. Without a password, use that of `PASSWORD_ENV_VAR`."""
    scheme, _, remainder = url.partition("://")
    if scheme in _REMOTE_FILE_SCHEMES:
        raise InputError(
            "costcut does not fetch files from the network; got a URL with scheme "
            f"{quote_text(scheme)}. Download the file first."
        )
    if scheme.startswith("sqlite"):
        return _build_sqlite_url(Path(remainder.removeprefix("/")).expanduser())
    if scheme in ("postgres", "postgresql"):
        scheme = "postgresql+psycopg"
    user, password, address = _split_credentials(url)
    user_prefix = f"{quote(unquote(user), safe='')}@" if user else ""
    parsed_url = sqlalchemy.make_url(f"{scheme}://{user_prefix}{address}")
    password = unquote(password) or os.environ.get(PASSWORD_ENV_VAR, "")
    return parsed_url.set(password=password) if password else parsed_url


def _build_sqlite_url(path: Path) -> sqlalchemy.URL:
    """Build a URL that opens the existing SQLite file at `path` in read-only mode."""
    if not path.is_file():
        raise InputError(
            f"There is no database file {quote_text(path, _MAX_PATH_LENGTH)}. Check the path."
        )
    return sqlalchemy.URL.create(
        "sqlite", database=path.absolute().as_uri(), query={"mode": "ro", "uri": "true"}
    )


def _split_credentials(url: str) -> tuple[str, str, str]:
    """Split `url` into user, password and address. The password may have an unescaped @ or /."""
    remainder = url.partition("://")[2]
    query_match = re.search(r"\?\w+=", remainder)
    query_start = query_match.start() if query_match else len(remainder)
    credentials, _, address = remainder[:query_start].rpartition("@")
    user, _, password = credentials.partition(":")
    return user, password, address + remainder[query_start:]


def _redact_secrets(message: str, url: str) -> str:
    """Replace `url` in `message`, and every password from `url` or the environment."""
    _, url_password, _ = _split_credentials(url)
    passwords = [
        url_password,
        *re.findall(r"(?i)(?:password|pwd)(?:=|%3D)([^&;]+)", url),
        *(os.environ.get(name, "") for name in (PASSWORD_ENV_VAR, "PGPASSWORD")),
    ]
    secrets = {*passwords, *map(unquote, passwords)} - {""}
    # Longest first, because one secret may contain another.
    for secret in [url, *sorted(secrets, key=len, reverse=True)]:
        message = message.replace(secret, "***")
    return message

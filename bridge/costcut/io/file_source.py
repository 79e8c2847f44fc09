"""A data source for one file or standard input, with transparent decompression."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, cast
lazy import hashlib

import pyarrow as pa

from costcut.base.errors import CostcutError, InputError, format_suggestion, quote_text
from costcut.base.interface import format_option
from costcut.base.limits import check_limit
from costcut.io.arrow_arrays import copy_to_arrow_buffer
from costcut.io.file_formats import SIGNATURE_BYTE_COUNT, detect_format
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table
lazy from costcut.io.sheets import SheetError

_BLOCK_BYTE_COUNT = 1 << 22
_LARGE_FILE_BYTE_COUNT = 1 << 24
_MAGIC_BYTE_COUNT = 8
_SUSPICIOUS_COMPRESSION_RATIO = 50  # A real table has a ratio of about 5.
_MAX_PATH_LENGTH = 200
_MAX_CAUSE_LENGTH = 150

type _Decompressor = Callable[[IO[bytes]], Any]
"""A function that returns the decompressed stream of a file, or None if it has none."""


@dataclass(frozen=True)
class FileSource:
    """A table in one file, or in a buffer that holds a file's content."""

    name: str
    path_or_buffer: Path | pa.Buffer
    stat_signature: tuple[int, ...] = ()
    """The inode, size and modification time at opening, to detect a change during reading."""

    @classmethod
    def from_bytes(cls, name: str, content: bytes) -> FileSource:
        """Create a source from the `content` of a file."""
        return cls(name, copy_to_arrow_buffer(content))

    @classmethod
    def from_path(cls, name: str, path: Path) -> FileSource:
        """Create a source that reads `path` on demand, possibly in a worker process."""
        return cls(name, path.absolute(), _get_stat_signature(path))

    @classmethod
    def open_path(cls, path: str | Path) -> FileSource:
        """Open `path`, or standard input for "-". Small files and pipes are read at once."""
        if str(path) == "-":
            return cls("standard input", _read_to_buffer(sys.stdin.buffer, "standard input"))
        path = Path(path)
        name = path.name.encode(errors="surrogateescape").decode(errors="replace")
        try:
            with path.open("rb") as file:
                if not path.is_file() or path.stat().st_size < _BLOCK_BYTE_COUNT:
                    return cls(name, _read_to_buffer(file, name))
                return cls.from_path(name, path)
        except FileNotFoundError:
            suggestion = format_suggestion(name, (other.name for other in path.parent.glob("*")))
            raise InputError(
                f"There is no file {quote_text(path, _MAX_PATH_LENGTH)}."
                f"{suggestion or ' Check the path.'}"
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot read {quote_text(path, _MAX_PATH_LENGTH)}: {error.strerror}. "
                "Check the path and its permissions."
            ) from None

    @cached_property
    def sha256(self) -> str:
        """The SHA-256 digest of the file as stored, in hexadecimal."""
        with self._open_file() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @property
    def byte_count(self) -> int:
        """The size of the file as stored."""
        if isinstance(self.path_or_buffer, Path):
            return self.stat_signature[1]
        return self.path_or_buffer.size

    @contextmanager
    def open_stream(self, format_name: str) -> Iterator[pa.NativeFile]:
        """Open the file as stored, and report errors in the block as invalid `format_name` data."""
        with self._open_file() as file, self._translate_errors(format_name):
            yield file

    def read_table(self, options: ReadOptions) -> Table:
        """Decompress the file, detect its format, and read the columns that `options` select."""
        with self.open_stream("compressed") as stored_file:
            file = _decompress_to_memory(stored_file, self.name)
            file_format = detect_format(file.read_at(SIGNATURE_BYTE_COUNT, 0))
            if options.sheet is not None and not file_format.has_sheets:
                raise SheetError(
                    f"{format_option('sheet')} does not apply to {self.name}, because "
                    f"{file_format.name} data has no sheets; got {quote_text(options.sheet)}. "
                    "Remove the option."
                )
            file.seek(0)
            with self._translate_errors(file_format.name):
                is_large = file.size() > _LARGE_FILE_BYTE_COUNT
                limited_options = options.limit_extra_columns(is_large=is_large)
                table = file_format.reader(file, self.name, limited_options)
        if not len(table) and not options.allow_empty:
            raise InputError(f"{self.name} has a header but no rows. Export the table again.")
        return table

    @contextmanager
    def _open_file(self) -> Iterator[pa.NativeFile]:
        """Open the file as stored, and raise on exit if it has changed."""
        if not isinstance(self.path_or_buffer, Path):
            with pa.BufferReader(self.path_or_buffer) as reader:
                yield reader
            return
        try:
            with pa.OSFile(str(self.path_or_buffer)) as file:
                yield file
        finally:
            self._check_unchanged(self.path_or_buffer)

    def _check_unchanged(self, path: Path) -> None:
        signature = _get_stat_signature(path)
        if signature == self.stat_signature:
            return
        if signature:
            raise InputError(f"{self.name} changed while it was being read. Try again.")
        raise InputError(
            f"{self.name} was deleted, or is not at the same path on every worker. "
            "Check the path, and try again."
        )

    @contextmanager
    def _translate_errors(self, format_name: str) -> Iterator[None]:
        """Convert a reader's exceptions to `InputError`."""
        try:
            yield
        except CostcutError, MemoryError, ImportError:
            raise
        except Exception as error:  # Each format's library has its own exception types.
            cause = " ".join(str(error).split())[:_MAX_CAUSE_LENGTH] or type(error).__name__
            raise InputError(
                f"{self.name} cannot be read as {format_name} data ({cause}). The file may be "
                "corrupt or truncated. Export it again."
            ) from error


def _get_stat_signature(path: Path) -> tuple[int, ...]:
    """Return the inode, size and modification time of `path`, or () if it does not exist."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _open_zstd(file: IO[bytes]) -> pa.NativeFile:
    return pa.input_stream(cast("io.IOBase", file), compression="zstd")


def _open_single_zip_member(file: IO[bytes]) -> IO[bytes] | None:
    """Open the only member of a zip archive. Return None if it has several, as a workbook does."""
    archive = zipfile.ZipFile(file)
    names = [
        name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name
    ]
    return archive.open(names[0]) if len(names) == 1 else None


_DECOMPRESSORS_BY_MAGIC: dict[bytes, _Decompressor] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": _open_zstd,
    b"PK\x03\x04": _open_single_zip_member,
}


def _find_decompressor(file: pa.NativeFile) -> _Decompressor | None:
    head = file.read_at(_MAGIC_BYTE_COUNT, 0)
    for magic, decompressor in _DECOMPRESSORS_BY_MAGIC.items():
        if head.startswith(magic):
            return decompressor
    return None


def is_compressed(file: pa.NativeFile) -> bool:
    """Return whether `file` starts with the magic number of a compression format."""
    return _find_decompressor(file) is not None


def open_decompressed(file: pa.NativeFile) -> IO[bytes]:
    """Return a stream of the decompressed content from its start, or `file` if uncompressed."""
    decompressor = _find_decompressor(file)
    stored_stream = cast("IO[bytes]", file)
    file.seek(0)
    stream: IO[bytes] | None = decompressor(stored_stream) if decompressor else None
    if stream is not None:
        return stream
    file.seek(0)
    return stored_stream


def _decompress_to_memory(file: pa.NativeFile, source_name: str) -> pa.NativeFile:
    """Return a seekable file of the decompressed content, or `file` if it is uncompressed."""
    decompressor = _find_decompressor(file)
    if decompressor is None:
        return file
    content = file.read_at(file.size(), 0)
    compressed = io.BytesIO(content)
    stream = decompressor(compressed)
    if stream is None:
        return file
    output = pa.BufferOutputStream()
    blocks = _iter_blocks(stream, source_name)
    for block in blocks:
        output.write(block)
        if output.tell() > _BLOCK_BYTE_COUNT + _SUSPICIOUS_COMPRESSION_RATIO * compressed.tell():
            # This may be a decompression bomb, so check its size before storing any more.
            deque(blocks, maxlen=0)
            return pa.BufferReader(_read_to_buffer(decompressor(io.BytesIO(content)), source_name))
    return pa.BufferReader(output.getvalue())


def _iter_blocks(stream: IO[bytes], source_name: str) -> Iterator[bytes]:
    """Yield the blocks of `stream`, and raise once their total size exceeds the limit."""
    byte_count = 0
    while block := stream.read(_BLOCK_BYTE_COUNT):
        byte_count += len(block)
        hint = "Decompress it first, or save it as Parquet."
        check_limit("unpacked bytes", byte_count, source_name, hint)
        yield block


def _read_to_buffer(stream: IO[bytes], source_name: str) -> pa.Buffer:
    output = pa.BufferOutputStream()
    for block in _iter_blocks(stream, source_name):
        output.write(block)
    return output.getvalue()

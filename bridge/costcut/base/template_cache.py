"""A cache of compiled templates, in `__pycache__` next to their source files."""

from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from costcut.base.version import VERSION

TEMPLATE_DIRECTORY = Path(str(files("costcut.templates")))


class _BestEffortBytecodeCache(jinja2.FileSystemBytecodeCache):
    """A cache that ignores write errors, such as a read-only installation or a full disk."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        """Store `bucket` if the cache directory is writable."""
        with suppress(OSError):
            Path(self.directory).mkdir(exist_ok=True)
            super().dump_bytecode(bucket)


def create_bytecode_cache(namespace: str) -> jinja2.BytecodeCache:
    """Create a cache. Only environments that compile identically may share a `namespace`."""
    file_pattern = f"{namespace}-{VERSION}-{jinja2.__version__}-%s"
    return _BestEffortBytecodeCache(str(TEMPLATE_DIRECTORY / "__pycache__"), file_pattern)

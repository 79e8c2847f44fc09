"""Notes on a result. The message of each code is in templates/notes.txt."""

from dataclasses import dataclass
from functools import cache
from typing import Any

lazy import jinja2

from costcut.base.errors import format_list
lazy from costcut.base import template_cache


@dataclass(frozen=True)
class Note:
    """A warning or remark on the data or the result."""

    code: str
    """Stable identifier of the kind of note, such as "few_events"."""
    message: str
    """Text of the note, for programs that read the JSON; a report renders it from `values`."""
    values: dict[str, Any] | None = None
    """Parameters of the message, by name; None in a note stored in schema 1."""

    @classmethod
    def from_code(cls, code: str, **values: Any) -> Note:
        """Create a note, rendering the message of `code` with `values`."""
        return cls(code, str(_load_note_macros().note_text(code, values)), values)


@cache
def _load_note_macros() -> Any:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(template_cache.TEMPLATE_DIRECTORY),
        undefined=jinja2.StrictUndefined,
        bytecode_cache=template_cache.create_bytecode_cache("notes"),
    )
    environment.filters["listed"] = format_list
    return environment.get_template("notes.txt").module

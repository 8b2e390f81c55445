"""What records of one collection need at every read and write, worked out once."""

from collections.abc import Callable, Sequence
from typing import Any

from pcx_worker.records.fields import AutodateField, Field, FileField, TextField
from pcx_worker.records.fields.base import Modifier
from pcx_worker.records.fields.text import DEFAULT_TEXT_LENGTH
from pcx_worker.store.sql import quote

_SPELLINGS: dict[Modifier, str] = {
    "append": "{}+",
    "prepend": "+{}",
    "remove": "{}-",
    "autogenerate": "{}:autogenerate",
}


class Shape:
    """A collection's precomputed field lookups and SQL statements."""

    def __init__(self, table: str, fields: Sequence[Field]) -> None:
        self.fields = {field.name: field for field in fields}
        self.names = tuple(self.fields)
        self.blank = {field.name: field.coerce(None) for field in fields}
        self.setters: dict[str, tuple[Field, Modifier | None]] = {
            _SPELLINGS[modifier].format(field.name): (field, modifier)
            for field in fields
            for modifier in field.modifiers
        }
        self.setters |= {field.name: (field, None) for field in fields}
        self.public: tuple[tuple[str, Callable[[Any], Any]], ...] = tuple(
            (field.name, field.read) for field in fields if not field.hidden
        )
        self.generated = [f for f in fields if isinstance(f, TextField) and f.autogenerate_pattern]
        self.autodates = [field for field in fields if isinstance(field, AutodateField)]
        self.files = [field for field in fields if isinstance(field, FileField)]
        self.large = [place for place, field in enumerate(fields) if _can_be_large(field)]
        """The places in a row of the values that can be long."""
        self.table = quote(table)
        columns = ", ".join(map(quote, self.names))
        self.select = f"SELECT {columns} FROM {self.table}"
        self.insert = (
            f"INSERT INTO {self.table} ({columns}) VALUES ({', '.join('?' * len(fields))})"
        )


def _can_be_large(field: Field) -> bool:
    if isinstance(field, TextField):
        return field.max > DEFAULT_TEXT_LENGTH
    return field.type in ("editor", "json")

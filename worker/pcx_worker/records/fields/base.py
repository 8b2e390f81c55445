"""What every field type has.

A record holds each value as its column holds it. `coerce` turns input into that form and `read`
turns it back into the value that Python and JSON see.
"""

from typing import Any, ClassVar, Literal

import msgspec

from pcx_worker.errors import FieldError
from pcx_worker.values.convert import to_text, to_text_list
from pcx_worker.values.wire import encode_stored

Modifier = Literal["append", "prepend", "remove", "autogenerate"]
TEXT_COLUMN = "TEXT DEFAULT '' NOT NULL"
_decode_texts = msgspec.json.Decoder(list[str]).decode


def blank() -> FieldError:
    return FieldError("validation_required", "Cannot be blank.")


def _stored_list(column: Any) -> list[str]:
    """Decode a list column. One that the server wrote skips the costly cleaning."""
    try:
        items = _decode_texts(column)
    except (msgspec.DecodeError, TypeError):
        return to_text_list(column)
    return items if "" not in items and len(set(items)) == len(items) else to_text_list(items)


class _Named(msgspec.Struct, rename="camel", tag_field="type"):
    name: str = ""


class Field(_Named, kw_only=True):
    """The base of all field types: the common options, conversions and validation."""

    type: ClassVar[str]
    modifiers: ClassVar[tuple[Modifier, ...]] = ()

    id: str = ""
    system: bool = False
    hidden: bool = False
    presentable: bool = False
    required: bool = False
    help: str = ""

    @property
    def multiple(self) -> bool:
        return False

    @property
    def column_type(self) -> str:
        return TEXT_COLUMN

    @property
    def body_allowance(self) -> int:
        """How many bytes this field adds to the size limit of a write request."""
        return 0

    def coerce(self, raw: Any) -> Any:
        return to_text(raw)

    def read(self, column: Any) -> Any:
        return column if type(column) is str else to_text(column)

    def modify(self, column: Any, modifier: Modifier, raw: Any) -> Any:
        """The column after one of `modifiers`."""
        raise NotImplementedError

    def validate(self, column: Any) -> None:
        """Check a column against the field's options. Raises FieldError."""
        value = self.read(column)
        if value:
            self.check(value)
        elif self.required:
            raise blank()

    def check(self, value: Any) -> None:
        """Check a value that is not blank. Raises FieldError."""

    def export(self) -> dict[str, Any]:
        exported: dict[str, Any] = msgspec.to_builtins(self)
        return exported


class ListField(Field, kw_only=True):
    """One string, or a list of distinct strings when `max_select` is above 1."""

    modifiers = ("append", "prepend", "remove")

    max_select: int = 0

    @property
    def multiple(self) -> bool:
        return self.max_select > 1

    @property
    def column_type(self) -> str:
        return "JSON DEFAULT '[]' NOT NULL" if self.multiple else TEXT_COLUMN

    def coerce(self, raw: Any) -> str:
        items = to_text_list(raw)
        if self.multiple:
            return encode_stored(items)
        return items[-1] if items else ""

    def read(self, column: Any) -> str | list[str]:
        if self.max_select > 1:
            return _stored_list(column)
        return column if type(column) is str and column[:1] != "[" else self.coerce(column)

    def modify(self, column: Any, modifier: Modifier, raw: Any) -> str:
        present, given = to_text_list(column), to_text_list(raw)
        if modifier == "remove":
            unwanted = set(given)
            return self.coerce([item for item in present if item not in unwanted])
        return self.coerce(present + given if modifier == "append" else given + present)

    def check_count(self, items: list[str]) -> None:
        most = max(self.max_select, 1)
        if len(items) > most:
            raise FieldError(
                "validation_too_many_values", f"Select no more than {most}", {"maxSelect": most}
            )

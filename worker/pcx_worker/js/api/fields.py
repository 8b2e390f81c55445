"""A collection's fields, and the list that holds them."""

import copy
from collections.abc import Iterable
from typing import Any

from pcx_worker.js.api.structs import StructView, match_key_case
from pcx_worker.js.engine.coercion import converter
from pcx_worker.js.engine.containers import Slice
from pcx_worker.js.engine.host import Host, names, view_of
from pcx_worker.js.stdlib.data import plain, to_string
from pcx_worker.js.stdlib.times import parse_date_time
from pcx_worker.log import log
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import FIELD_TYPES, DateField, Field, field_from_json
from pcx_worker.values.convert import to_date
from pcx_worker.values.wire import decode_json


def field_json(data: Any) -> Any:
    """Returns a field's JSON form, with its keys in the case that the worker reads."""
    kind = data.get("type") if isinstance(data, dict) else None
    return match_key_case(data, FIELD_TYPES.get(kind)) if isinstance(kind, str) else data


def new_field(kind: str, data: dict[str, Any]) -> Field:
    """Makes a field. An option of the wrong type keeps its default, as with Go's decoder."""
    given = field_json(plain(data) | {"type": kind})
    for key in list(given):
        try:
            field_from_json({"type": kind, "name": data.get("name"), key: given[key]})
        except ValueError as error:
            log.warning("a field option was ignored", error=str(error))
            del given[key]
    return field_from_json(given | {"type": kind})


@view_of(Field)
class FieldView(StructView[Field]):
    js_label = "field"
    js_missing = names(
        "calculateMaxBodySize driverValue findGetter findSetter intercept prepareValue "
        "validatePlainValue validateSettings validateValue"
    )

    def js_keys(self) -> Iterable[str]:
        return [key for key in self.target.export() if key != "type"]

    def js_get(self, key: str) -> object:
        value = super().js_get(key)
        return parse_date_time(value) if self._is_date(key) else value

    def js_set(self, key: str, value: Any) -> bool:
        return super().js_set(key, to_date(value) if self._is_date(key) else value)

    def _is_date(self, key: str) -> bool:
        return isinstance(self.target, DateField) and key in ("min", "max")

    def export(self) -> object:
        return self.target.export()

    def type(self) -> str:
        return self.target.type

    def column_type(self) -> str:
        return self.target.column_type

    def is_multiple(self) -> bool:
        return self.target.multiple

    def get_id(self) -> str:
        return self.target.id

    def get_name(self) -> str:
        return self.target.name

    def get_system(self) -> bool:
        return self.target.system

    def get_hidden(self) -> bool:
        return self.target.hidden

    def set_id(self, value: str) -> None:
        self.target.id = value

    def set_name(self, value: str) -> None:
        self.target.name = value

    def set_system(self, value: bool) -> None:
        self.target.system = value

    def set_hidden(self, value: bool) -> None:
        self.target.hidden = value


class FieldsList(Slice):
    js_label = "fields"
    js_missing = names("scan value")
    js_expected = (ValueError,)

    def __init__(self, owner: Collection) -> None:
        self.owner = owner

    @classmethod
    def js_detached(cls, fields: Iterable[Field]) -> "FieldsList":
        holder = Collection(type="view")
        holder.add_fields(*fields)
        return cls(holder)

    @property
    def target(self) -> list[Field]:  # type: ignore[override]
        return self.owner.fields

    @property
    def js_identity(self) -> int:
        return id(self.owner)

    def js_item(self, value: Any) -> object:
        return converter(Field)(value)

    def js_unmarshal(self, data: Any) -> None:
        fields = parse_fields(data)
        self.target.clear()
        self.add(*fields)

    def export(self) -> object:
        return [field.export() for field in self.target]

    def add(self, *fields: Field) -> None:
        self.owner.add_fields(*fields)

    def add_at(self, position: int, *fields: Field) -> None:
        at_end = not 0 <= position <= len(self.target)
        self.owner.add_fields(*fields, at=None if at_end else position)

    def add_marshaled_json(self, text: bytes) -> None:
        self.add_marshaled_json_at(-1, text)

    def add_marshaled_json_at(self, position: int, text: bytes) -> None:
        data = decode_json(text.strip() or b"[]")
        self.add_at(position, *parse_fields(data if isinstance(data, list) else [data]))

    def get_by_id(self, field_id: str) -> Field | None:
        return self.owner.field_by_id(field_id)

    def get_by_name(self, name: str) -> Field | None:
        return self.owner.field(name)

    def remove_by_id(self, field_id: str) -> None:
        self.target[:] = [field for field in self.target if field.id != field_id]

    def remove_by_name(self, name: str) -> None:
        self.owner.remove_fields(name)

    def field_names(self) -> list[str]:
        return [field.name for field in self.target]

    def as_map(self) -> dict[str, Field]:
        return {field.name: field for field in self.target}

    def clone(self) -> Host:
        return self.js_detached(copy.deepcopy(self.target))

    def string(self) -> str:
        return to_string(self.export())

    def marshal_json(self) -> bytes:
        return self.string().encode()

    def unmarshal_json(self, text: bytes) -> None:
        self.js_unmarshal(decode_json(text))


def parse_fields(data: Any) -> list[Field]:
    return [field_from_json(field_json(item)) for item in converter(list[Any])(plain(data))]

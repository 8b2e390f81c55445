"""The field types."""

from collections.abc import Mapping
from typing import Any

import msgspec

from pcx_worker.records.fields.base import Field, ListField
from pcx_worker.records.fields.lists import FileField, RelationField, SelectField
from pcx_worker.records.fields.scalar import AutodateField, BoolField, DateField, NumberField
from pcx_worker.records.fields.structured import GeoPointField, JSONField
from pcx_worker.records.fields.text import (
    EditorField,
    EmailField,
    PasswordField,
    TextField,
    URLField,
)

__all__ = [
    "FIELD_TYPES",
    "AutodateField",
    "BoolField",
    "DateField",
    "EditorField",
    "EmailField",
    "Field",
    "FileField",
    "GeoPointField",
    "JSONField",
    "ListField",
    "NumberField",
    "PasswordField",
    "RelationField",
    "SelectField",
    "TextField",
    "URLField",
    "field_from_json",
]

_CLASSES: tuple[type[Field], ...] = (
    AutodateField,
    BoolField,
    DateField,
    EditorField,
    EmailField,
    FileField,
    GeoPointField,
    JSONField,
    NumberField,
    PasswordField,
    RelationField,
    SelectField,
    TextField,
    URLField,
)
FIELD_TYPES = {field_class.type: field_class for field_class in _CLASSES}


def field_from_json(data: object) -> Field:
    """Build a field from PocketBase's JSON, where null means the default. Raises ValueError."""
    if not isinstance(data, Mapping):
        raise ValueError("a field must be an object")
    kind = data.get("type")
    if not isinstance(kind, str) or kind not in FIELD_TYPES:
        raise ValueError(f"the field {data.get('name')!r} has a missing or unknown type: {kind!r}")
    given: dict[str, Any] = {key: value for key, value in data.items() if value is not None}
    try:
        return msgspec.convert(given, FIELD_TYPES[kind], strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"the field {data.get('name')!r}: {error}") from None

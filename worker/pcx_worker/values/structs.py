"""Applying a JSON patch to a settings struct in place."""

from collections.abc import Mapping
from functools import cache
from typing import Any, get_args

import msgspec


def patch(target: msgspec.Struct, data: Mapping[str, Any]) -> None:
    """Objects merge, null clears, and all else replaces. Unknown keys are ignored.

    Raises ValueError.
    """
    for info in _fields(type(target)):
        if info.encode_name not in data:
            continue
        present, given = getattr(target, info.name), data[info.encode_name]
        try:
            if isinstance(present, msgspec.Struct) and given is None:
                patch(present, dict.fromkeys(present.__struct_encode_fields__))
            elif isinstance(present, msgspec.Struct) and isinstance(given, Mapping):
                patch(present, given)
            elif given is None and type(None) not in get_args(info.type):
                setattr(target, info.name, type(present)())
            else:
                setattr(target, info.name, msgspec.convert(_without_nulls(given), info.type))
        except (msgspec.ValidationError, ValueError) as error:
            raise ValueError(f"{info.encode_name}: {error}") from None


@cache
def _fields(kind: type[msgspec.Struct]) -> tuple[msgspec.structs.FieldInfo, ...]:
    """msgspec resolves the annotations anew at each call."""
    return msgspec.structs.fields(kind)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if isinstance(value, dict):
        return {key: item for key, item in value.items() if item is not None}
    return int(value) if isinstance(value, float) and value.is_integer() else value

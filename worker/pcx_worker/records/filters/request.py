"""Readers of the values that change between uses of a filter: `@request.*` and placeholders."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from pcx_worker.records.fields import Field
from pcx_worker.records.filters.macros import timestamp
from pcx_worker.records.filters.syntax import FilterError
from pcx_worker.records.filters.values import Inputs, Reader, Scalar, as_text
from pcx_worker.values.wire import encode_stored

AUTH_VALUES = frozenset({"id", "email", "emailVisibility", "verified"})
"""The fields that are read from the account in memory. The others are read from its table."""

_ABSENT = object()


def auth_value(name: str) -> Reader:
    def read(inputs: Inputs) -> Scalar:
        auth = inputs.info.auth if inputs.info else None
        return None if auth is None else _scalar(auth.get(name))

    return read


def is_set(path: Sequence[str]) -> Reader:
    return lambda inputs: _dig(inputs, path) is not _ABSENT


def value_at(path: Sequence[str], *, numeric: bool) -> Reader:
    """Reads a request value. `numeric` parses text, as forms and query strings have no numbers."""

    def read(inputs: Inputs) -> Scalar:
        value = _dig(inputs, path)
        if numeric and isinstance(value, str):
            with suppress(ValueError):
                return float(value)
        return _scalar(value)

    return read


def submitted_json(field: Field) -> Reader:
    """A JSON field or a point as JSON text, quotes included, as PocketBase's rules see it."""
    # A stored point has its keys in an order of its own, which `:changed` compares with.
    encode = field.coerce if field.type == "geoPoint" else encode_stored

    def read(inputs: Inputs) -> Scalar:
        value = _dig(inputs, ("body", field.name))
        return None if value is _ABSENT else encode(value)

    return read


def submitted_text(name: str) -> Reader:
    def read(inputs: Inputs) -> Scalar:
        value = _dig(inputs, ("body", name))
        return "" if isinstance(value, list | dict) else as_text(_scalar(value))

    return read


def submitted_count(name: str) -> Reader:
    return lambda inputs: len(_submitted(inputs, name))


def submitted_items(name: str) -> Reader:
    return lambda inputs: encode_stored(_submitted(inputs, name))


def submitted_ids(name: str) -> Reader:
    """A JSON list of the ids, or None when there are none."""

    def read(inputs: Inputs) -> Scalar:
        ids = [text for item in _submitted(inputs, name) if (text := as_text(_scalar(item)))]
        return encode_stored(ids) if ids else None

    return read


def placeholder(name: str) -> Reader:
    def read(inputs: Inputs) -> Scalar:
        if name not in inputs.params:
            raise FilterError(f"no value was given for {{:{name}}}")
        return _scalar(inputs.params[name])

    return read


def _submitted(inputs: Inputs, name: str) -> list[object]:
    value = _dig(inputs, ("body", name))
    if value is None or value is _ABSENT:
        return []
    return value if isinstance(value, list) else [value]


def _dig(inputs: Inputs, path: Sequence[str]) -> object:
    value = getattr(inputs.info, path[0])
    for key in path[1:]:
        if isinstance(value, dict):
            value = value.get(key, _ABSENT)
        elif isinstance(value, list) and key.isdigit() and len(key) < 10 and int(key) < len(value):
            value = value[int(key)]
        else:
            return _ABSENT
    return value


def _scalar(value: object) -> Scalar:
    if value is None or isinstance(value, str | bool | float):
        return value
    if value is _ABSENT:
        return None
    if isinstance(value, int):
        # Numbers are doubles in this language, which also keeps huge integers bindable.
        try:
            return float(value)
        except OverflowError:
            return math.inf if value > 0 else -math.inf
    if isinstance(value, datetime):
        return timestamp(value.astimezone(UTC) if value.tzinfo else value)
    return encode_stored(value)

"""Finds the keys and values of a write that PocketBase's lenient conversions would lose.

The `strict` convention and strict requests both refuse what is found here.
"""

import re
from collections.abc import Collection as Several
from collections.abc import Iterable, Mapping
from decimal import Decimal
from itertools import islice
from typing import Any

from pcx_worker.config import suggest
from pcx_worker.errors import BadRequestError, FieldError
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import (
    BoolField,
    DateField,
    Field,
    GeoPointField,
    JSONField,
    ListField,
    NumberField,
)
from pcx_worker.values.convert import to_bool, to_datetime, to_text_list
from pcx_worker.values.wire import decode_json

# Clients often send back a record as they got it.
_ECHOED_KEYS = frozenset({"collectionId", "collectionName", "expand"})
_ACCOUNT_KEYS = frozenset({"password", "passwordConfirm", "oldPassword"})
_FALSE = (False, "0", "f", "F", "false", "FALSE", "False")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,3})?", re.IGNORECASE)
# PocketBase reads every zone's abbreviation as UTC, unless an offset comes with it.
_NAMED_ZONE = re.compile(r":[0-9.,]+ +(?!UTC|GMT)[A-Z]{3,5}\b")
_MOST_ERRORS = 10
_LONGEST_KEY = 100
_LONGEST_VALUE = 40


class Losses:
    """The losses that one caller's writes to one collection could have."""

    def __init__(self, collection: Collection, extra_keys: Several[str], *, trusted: bool) -> None:
        """`extra_keys` name no field but are taken. Only a `trusted` caller sets hidden fields."""
        self._collection = collection
        self._extra_keys = extra_keys
        self._trusted = trusted

    def field(self, key: str) -> Field | None:
        """The field that this key sets, if the caller may set it."""
        field, _ = self._collection.shape.setters.get(key, (None, None))
        return field if field and (self._trusted or not field.hidden) else None

    def unknown_keys(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if not (self.field(key) or self._is_taken(key))]

    def unknown_errors(self, keys: Iterable[str]) -> dict[str, FieldError]:
        shown = (key[:_LONGEST_KEY] for key in islice(keys, _MOST_ERRORS))
        return {key: self._unknown(key) for key in shown}

    def value_errors(self, values: Mapping[str, Any]) -> dict[str, FieldError]:
        errors = {}
        for key, value in values.items():
            field = None if key in self._extra_keys else self.field(key)
            if field and (wanted := _misfit(field, value)):
                message = f"Expected {wanted} for {key}{_instead(value)}"
                errors[key] = FieldError("validation_invalid_value", message)
        return errors

    def nearest(self, key: str) -> str | None:
        """The key that `key` is most likely a misspelling of."""
        names = [name for name in self._collection.shape.names if self.field(name)]
        return suggest(key, [*names, *self._extra_keys])

    def _is_taken(self, key: str) -> bool:
        is_account_key = self._collection.is_auth and key in _ACCOUNT_KEYS
        return is_account_key or key in self._extra_keys or key in _ECHOED_KEYS

    def _unknown(self, key: str) -> FieldError:
        hint = f". Did you mean {near}?" if (near := self.nearest(key)) else ""
        message = f"There is no field {key} in {self._collection.name}{hint}"
        return FieldError("validation_unknown_field", message)


def refuse(errors: Mapping[str, FieldError]) -> None:
    """Raise BadRequestError with these errors, if there are any."""
    if errors:
        raise BadRequestError(next(iter(errors.values())).message, errors)


def _instead(value: Any) -> str:
    return f", not {value[:_LONGEST_VALUE]!r}" if isinstance(value, str) else ""


def _misfit(field: Field, value: Any) -> str:
    """Describes what the field accepts if coercing `value` would lose it, else returns ""."""
    if value is None or value == "":
        return ""
    match field:
        case JSONField():
            return ""
        case DateField():
            is_date = to_datetime(value) and not _NAMED_ZONE.search(str(value))
            return "" if is_date else "a date such as 2026-01-31 or 2026-01-31 09:30:00Z"
        case BoolField():
            is_true = value == 1 or (isinstance(value, str) and to_bool(value))
            return "" if is_true or value in _FALSE else "true or false"
        case NumberField():
            return _number_misfit(field, value)
        case GeoPointField():
            return "" if _is_point(value) else 'a point such as {"lon": 2.35, "lat": 48.86}'
        case ListField():
            items = value if isinstance(value, list) else [value]
            if any(isinstance(item, list | dict) for item in items):
                return "text"
            count = max(len(items), len(to_text_list(value)))
            return "one value" if count > 1 and not field.multiple else ""
    return "text" if isinstance(value, list | dict) else ""


def _number_misfit(field: NumberField, value: Any) -> str:
    if type(value) not in (int, float) and not (type(value) is str and _NUMBER.fullmatch(value)):
        return "a number"
    is_whole = type(value) is int or (type(value) is str and value.lstrip("+-").isdigit())
    if is_whole and Decimal(value) != Decimal(field.coerce(value)):
        return "a number of at most 15 digits"
    return ""


def _is_point(value: Any) -> bool:
    try:
        point = decode_json(value) if isinstance(value, str) else value
    except ValueError:
        return False
    return (
        isinstance(point, dict)
        and point.keys() == {"lon", "lat"}
        and all(type(axis) in (int, float) for axis in point.values())
    )

"""Rules for what a client may put in a request body. They do not bind hooks or migrations."""

import difflib
from collections.abc import Iterable
from typing import Any

from pcx_worker.app import App
from pcx_worker.errors import BadRequestError, FieldError
from pcx_worker.records.fields import BoolField, DateField, Field, NumberField
from pcx_worker.routing.hooks import RecordRequestEvent
from pcx_worker.sdk.conventions.integrity import immutable
from pcx_worker.sdk.conventions.needs import needs
from pcx_worker.sdk.conventions.writes import Write, before_save, guard, require, stages
from pcx_worker.values.convert import to_datetime

# Clients often send back a record as they got it.
_ECHOED_KEYS = frozenset({"collectionId", "collectionName", "expand"})
_MOST_ERRORS = 10
_LONGEST_KEY = 100


def strict(app: App, *collections: str) -> None:
    """Refuse unknown keys and unreadable values, which the record API would silently drop."""
    for name in collections:
        steps = stages(app, name).on_request
        if _check_body not in steps:
            steps.insert(0, _check_body)


def accept(app: App, collection: str, *keys: str) -> None:
    """Take body keys that are not fields. Steps read each as `record.get("_<key>")`."""
    stages(app, collection).extra_keys.update(keys)


def server_set(app: App, collection: str, *names: str) -> None:
    """Refuse a request that gives one of these fields a new value."""
    needs(app, collection, *names)

    def check(e: RecordRequestEvent) -> None:
        for name in names:
            message = f"The field {name} is set by the server; leave it out"
            require(not e.record.changed(name), name, message)

    stages(app, collection).server_set.update(names)
    stages(app, collection).on_request.append(check)


def owned(app: App, collection: str, name: str = "owner") -> None:
    """Set the field to the account that creates the record, and refuse later changes."""
    needs(app, collection, name)
    not_yours = f"The {name} must be your own account"

    @before_save(app, collection)
    def set_owner(write: Write) -> None:
        record = write.record
        if write.before:
            require(not write.changed(name), name, f"The field {name} cannot be changed")
        elif write.actor:
            require(record[name] in ("", write.actor), name, not_yours)
            record[name] = write.actor

    @guard(app, collection)
    def keep_guests_from_naming_one(write: Write) -> None:
        require(write.before or write.record[name] == write.actor, name, not_yours)


def inherited(app: App, collection: str, *names: str, through: str) -> None:
    """Copy the fields from the record that the relation `through` names. None of them can change.

    A row that carries its parent's owner or space needs no join in its filter.
    """
    server_set(app, collection, *names)
    immutable(app, collection, through, *names)

    @before_save(app, collection)
    def copy(write: Write) -> None:
        if not write.before:
            parent = write.related(through)
            write.record.update({name: parent[name] for name in names})


def _check_body(e: RecordRequestEvent) -> None:
    extra_keys = stages(e.app, e.collection.name).extra_keys
    fields = {
        key: field
        for key, (field, _) in e.collection.shape.setters.items()
        if e.has_superuser_auth or not field.hidden
    }
    errors: dict[str, FieldError] = {}
    for key, value in {**e.payload.values, **e.payload.files}.items():
        if key in extra_keys or key in _ECHOED_KEYS:
            continue
        if key not in fields:
            known = {field.name for field in fields.values()} | extra_keys
            errors[key[:_LONGEST_KEY]] = _unknown(e.collection.name, key[:_LONGEST_KEY], known)
        elif wanted := _misfit(fields[key], value):
            errors[key] = FieldError("validation_invalid_value", f"Expected {wanted} for {key}")
        if len(errors) == _MOST_ERRORS:
            break
    if errors:
        raise BadRequestError(next(iter(errors.values())).message, errors)


def _unknown(collection: str, key: str, known: Iterable[str]) -> FieldError:
    near = difflib.get_close_matches(key, known, n=1)
    hint = f". Did you mean {near[0]}?" if near else ""
    return FieldError("validation_unknown_field", f"There is no field {key} in {collection}{hint}")


def _misfit(field: Field, value: Any) -> str:
    """Describes what the field accepts if coercing `value` would lose it, else returns ""."""
    if value is None or value == "" or field.type in ("json", "geoPoint", "file"):
        return ""
    if isinstance(field, DateField):
        return "" if to_datetime(value) else "a date such as 2026-01-31 or 2026-01-31 09:30:00Z"
    if isinstance(field, BoolField):
        return "" if value in (True, False, "true", "false") else "true or false"
    if isinstance(field, NumberField):
        return "" if _is_number(field, value) else "a number"
    listed = field.type in ("select", "relation") and isinstance(value, list)
    items = value if listed else [value]
    if any(isinstance(item, list | dict) for item in items):
        return "text"
    return "one value" if len(items) > 1 and not field.multiple else ""


def _is_number(field: NumberField, value: Any) -> bool:
    if isinstance(value, str):
        return field.coerce(value) != 0 or set(value) <= set("0.")
    return isinstance(value, int | float) and not isinstance(value, bool)

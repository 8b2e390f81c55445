"""Strict requests, in which every key and value is understood or refused by name.

A key that names no field is refused unless the app takes it: by `accept`, in a rule, or in a
request hook. Hooks do not declare what they read, so a request with such a key runs in one
transaction, which is rolled back if no hook has read the key.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

from pcx_worker.errors import BadRequestError, FieldError
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import AutodateField, DateField
from pcx_worker.records.fields.losses import Losses, refuse
from pcx_worker.records.record import Record
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.messages import Body, Request

HEADER = "x-context-strict"
EXPECTED_REVISION = "expected_revision"
_WITHOUT_SECONDS = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d?:\d\d)( ?(?:Z|[+-]\d\d:?\d\d))?", re.ASCII)
_KEY_IN_RULE = re.compile(r"@request\.body\.(\w+)")


def is_strict(request: Request) -> bool:
    return request.headers.get(HEADER, "0").lower() not in ("0", "false")


def losses_of(request: RequestEvent, collection: Collection) -> Losses:
    stages = request.app.stages.get(collection.name)
    extra_keys = stages.extra_keys if stages else ()
    return Losses(collection, extra_keys, trusted=request.has_superuser_auth)


def completed_dates(collection: Collection, values: Mapping[str, Any]) -> dict[str, str]:
    """The times among `values` that lack seconds, with seconds. PocketBase cannot read those."""
    return {
        key: f"{found[1]}:00{found[2] or ''}"
        for key, value in values.items()
        if isinstance(collection.shape.fields.get(key), DateField)
        and isinstance(value, str)
        and (found := _WITHOUT_SECONDS.fullmatch(value))
    }


class StrictWrite:
    """The checks of one strict create or update."""

    def __init__(
        self, request: RequestEvent, collection: Collection, rule: str | None, *, has_hooks: bool
    ) -> None:
        self._request = request
        self._losses = losses_of(request, collection)
        payload, info = request.payload, request.info
        dates = completed_dates(collection, payload.values)
        payload.values.update(dates)
        info.body.update(dates)
        taken = set(_KEY_IN_RULE.findall(rule or ""))
        if has_hooks and collection.field("revision"):
            taken.add(EXPECTED_REVISION)
        unknown = self._losses.unknown_keys([*payload.values, *payload.files])
        self._unread = {key: None for key in unknown if key not in taken}
        self._may_be_read = has_hooks

    def check(self, record: Record) -> None:
        """Refuse what would be lost. Call it after the rule, so that outsiders learn no names."""
        payload = self._request.payload
        errors = {} if self._may_be_read else self._losses.unknown_errors(self._unread)
        errors |= self._losses.value_errors(payload.values | payload.files)
        for key, value in payload.values.items():
            field = self._losses.field(key)
            is_lost = isinstance(field, AutodateField) and field.coerce(value) != record[key]
            # A record that is sent back whole may be out of date, which its revision will say.
            is_echo = "revision" in payload.values and not record.is_new
            if value and is_lost and not is_echo:
                message = f"The field {key} is set by the server; leave it out"
                errors[key] = FieldError("validation_invalid_value", message)
        refuse(errors)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Run the write, and roll it back if it has a key that no hook read."""
        request, unread = self._request, self._unread
        if not (unread and self._may_be_read):
            yield
            return
        request.payload.values = _WatchedDict(request.payload.values, unread)
        request.payload.files = _WatchedDict(request.payload.files, unread)
        request.info.body = _WatchedDict(request.info.body, unread)
        request.request.body = _WatchedBody(request.request.body, unread)
        with request.app.db.transaction():
            try:
                yield
            except BadRequestError as error:
                # A misspelt field explains a blank one better than "Cannot be blank" does.
                misspelt = [key for key in unread if self._losses.nearest(key) in error.data]
                refuse(self._losses.unknown_errors(misspelt))
                raise
            refuse(self._losses.unknown_errors(unread))


class _WatchedDict(dict[str, Any]):
    """A dict that removes from `unread` each key that is looked up."""

    def __init__(self, values: Mapping[str, Any], unread: dict[str, None]) -> None:
        super().__init__(values)
        self._unread = unread

    def __getitem__(self, key: str) -> Any:
        self._unread.pop(key, None)
        return super().__getitem__(key)

    def __contains__(self, key: object) -> bool:
        self._unread.pop(str(key), None)
        return super().__contains__(key)

    def get(self, key: str, default: Any = None, /) -> Any:
        self._unread.pop(key, None)
        return super().get(key, default)

    def pop(self, key: str, /, *default: Any) -> Any:
        self._unread.pop(key, None)
        return super().pop(key, *default)


class _WatchedBody(Body):
    """A body that empties `unread` when it is read, since its reader may take any key."""

    def __init__(self, body: Body, unread: dict[str, None]) -> None:
        self.size = body.size
        self._body = body
        self._unread = unread

    def open(self) -> IO[bytes]:
        self._unread.clear()
        return self._body.open()

    def read(self) -> bytes:
        return self.open().read()

    def close(self) -> None:
        self._body.close()

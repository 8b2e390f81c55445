"""Tells a write that somebody asked for from one that follows from it. Only the first is undone."""

import threading
from typing import Literal

from msgspec import Struct

from pcx_worker.records.record import Record

Kind = Literal["request", "code", "cascade", "hook"]
"""The record API's own write; a route's or a job's; a delete's effect on a relation; a hook's."""


class Origin(Struct, frozen=True):
    """Why a record is written."""

    kind: Kind
    fields: frozenset[str] = frozenset()
    """Those that were set before any hook ran."""


class Intent(Struct):
    """The write that a request to the record API asks for. Its hooks may make it themselves."""

    collection_id: str
    record_id: str
    """Empty for a create, until the record is saved."""
    fields: frozenset[str]


HOOK = Origin("hook")
CASCADE = Origin("cascade")
UNDOING = "_undoing"
"""A custom key on a record that is deleted because its create is undone."""


class _Thread(threading.local):
    cause: Intent | Origin | None = None


_thread = _Thread()


class CausedBy:
    """A context manager for a block whose writes have this cause."""

    __slots__ = ("_cause", "_outer")

    def __init__(self, cause: Intent | Origin) -> None:
        self._cause = cause

    def __enter__(self) -> None:
        self._outer, _thread.cause = _thread.cause, self._cause

    def __exit__(self, *_: object) -> None:
        _thread.cause = self._outer


def origin_of(record: Record) -> Origin:
    """The origin of a write of `record` that begins now."""
    cause = _thread.cause
    if cause is None or cause is CASCADE:
        return Origin("cascade" if cause else "code", frozenset(record.touched))
    if isinstance(cause, Intent) and cause.collection_id == record.collection.id:
        if record.is_new and not cause.record_id:
            cause.record_id = record.id
        if cause.record_id == record.id:
            return Origin("request", cause.fields)
    return HOOK

"""`GET /api/context/changes`: the history that an account may see, a page at a time."""

import base64
import hashlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from pcx_worker import memory
from pcx_worker.api.history.visibility import Visibility
from pcx_worker.app import App
from pcx_worker.errors import BadRequestError
from pcx_worker.history import entries
from pcx_worker.history.change import began
from pcx_worker.history.entries import Entry, Values
from pcx_worker.records.collection import SUPERUSERS, Collection
from pcx_worker.records.fields import Field
from pcx_worker.records.record import Record
from pcx_worker.routing.event import RequestEvent
from pcx_worker.runtime import Runtime
from pcx_worker.values.convert import to_date, to_datetime
from pcx_worker.values.wire import encode_json

DEFAULT_LIMIT = 100
MAX_LIMIT = 1000
MAX_PAGE_BYTES = 1024 * 1024
# After so long a page ends, full or not, and its cursor leads on.
SCAN_SECONDS = 2.0
_CHUNK = 200
_CHUNK_BYTES = 8 * MAX_PAGE_BYTES
# An entry's values are held as stored, as decoded, and as JSON.
_COPIES = 4
_EQUAL = ("record", "account", "grant", "change")
_PARAMETERS = ("after", "since", "collection", *_EQUAL, "order", "limit")
_GRANT_ID = re.compile("([a-z0-9]{15})?")
_EPOCH = datetime.fromtimestamp(0, UTC)
_END = 2**63 - 1


def list_changes(runtime: Runtime, event: RequestEvent) -> None:
    assert event.auth
    app, query = event.app, {key: text for key, text in event.request.query.items() if text}
    if unknown := sorted(query.keys() - _PARAMETERS):
        raise BadRequestError(f"Unknown parameter {unknown[0][:50]}; use {', '.join(_PARAMETERS)}")
    # Left to match nothing, these would read as "has changed nothing".
    if "@" in query.get("account", ""):
        raise BadRequestError("`account` takes an account's id, not its address")
    if not _GRANT_ID.fullmatch(query.get("grant", "")):
        raise BadRequestError("`grant` takes a grant's id, not its label")
    limit, newest_first = _read_limit(query), _read_order(query)
    position = _open_cursor(app, query["after"]) if "after" in query else _END * newest_first
    reader = _Reader(app, event.auth, Visibility(runtime, event.auth))
    items: list[dict[str, Any]] = []
    size, has_more, deadline = 0, False, time.monotonic() + SCAN_SECONDS
    for entry, item in reader.scan(query, position, newest_first=newest_first):
        if has_more := item is not None and (len(items) == limit or size > MAX_PAGE_BYTES):
            break
        position = entry.position
        if item:
            items.append(item)
            size += len(encode_json(item))
        # Only now, so that even the slowest page moves the cursor.
        if has_more := time.monotonic() > deadline:
            break
    event.response.headers["cache-control"] = "no-store"
    event.json(200, {"items": items, "cursor": _seal_cursor(app, position), "hasMore": has_more})


def read_time(text: str) -> int:
    """A client's `since`, in microseconds."""
    if (moment := to_datetime(text)) is None:
        raise BadRequestError("`since` must be a date or a time, such as 2026-01-31 09:30:00Z")
    return (moment - _EPOCH) // timedelta(microseconds=1)


class _Reader:
    """Reads entries as one account may see them."""

    def __init__(self, app: App, account: Record, visibility: Visibility) -> None:
        self._app = app
        self._account = account
        self._visibility = visibility
        self._readable = {
            each.id: (each, fields)
            for each in app.collections.all()
            if (fields := visibility.fields(each))
        }

    def scan(
        self, query: Mapping[str, str], position: int, *, newest_first: bool
    ) -> Iterator[tuple[Entry, dict[str, Any] | None]]:
        """Each entry past `position` that the query selects, with its item unless it is hidden."""
        tests, params = self._tests(query)
        clause = (
            f"{tests} AND position {'<' if newest_first else '>'} :position "
            f"ORDER BY position {'DESC' if newest_first else 'ASC'} LIMIT {_CHUNK}"
        )
        while True:
            # One bound on each side, so that SQLite seeks to it and does not scan from the other.
            bound = position if newest_first else max(position, params["since"] - 1)
            chunk, weight = self._chunk(clause, params | {"position": bound})
            with memory.temporarily():
                # The heaviest entry is read alone, since a 413 would end the feed for everybody.
                memory.reserve(min(weight, memory.BUDGET.total - memory.FREE_BYTES))
                visible = self._visible(chunk)
                for entry in chunk:
                    start = visible.get((entry.collection, entry.record), _END)
                    yield entry, self._item(entry, entry.position >= start)
            if len(chunk) < _CHUNK and weight <= _CHUNK_BYTES:
                return
            position = chunk[-1].position

    def _chunk(self, clause: str, params: dict[str, Any]) -> tuple[list[Entry], int]:
        """The entries that `clause` selects, until they are too heavy, and their weight."""
        chunk, weight = [], 0
        with self._app.db.reading() as connection:
            for entry in entries.select(connection, clause, params):
                chunk.append(entry)
                if (weight := weight + entry.weigh(_COPIES)) > _CHUNK_BYTES:
                    break
        return chunk, weight

    def _tests(self, query: Mapping[str, str]) -> tuple[str, dict[str, Any]]:
        params: dict[str, Any] = {name: query[name] for name in _EQUAL if name in query}
        tests = [f'"{name}" = :{name}' for name in params]
        if name := query.get("collection"):
            collection = self._app.collections.get(name)
            if collection is None or collection.id not in self._readable:
                raise BadRequestError(f"There is no table {name[:100]}")
            params["collection"] = collection.id
            tests.append("collection = :collection")
        params["since"] = max(
            self._app.history.oldest_kept(),
            read_time(query["since"]) if "since" in query else 0,
            began(query.get("change", "")) or 0,
        )
        tests.append("at >= :since")
        if query.get("order") == "newest":
            tests.append("position >= :since")
        return " AND ".join(tests), params

    def _visible(self, chunk: list[Entry]) -> dict[tuple[str, str], int]:
        """The records that the account sees, each with the position where its history begins."""
        ids = defaultdict(set)
        for entry in chunk:
            if entry.collection in self._readable:
                ids[entry.collection].add(entry.record)
        return {
            (key, record_id): self._created_at(key, record_id)
            for key, wanted in ids.items()
            for record_id in self._visibility.rows(self._readable[key][0], wanted)
        }

    def _created_at(self, collection_id: str, record_id: str) -> int:
        """Entries before this position are of a deleted record that had the same id."""
        if self._visibility.sees_every_row:
            return 0
        clause = (
            "record = ? AND collection = ? AND action = 'create' AND NOT is_undo "
            "ORDER BY position DESC LIMIT 1"
        )
        with self._app.db.reading() as connection:
            found = list(entries.select(connection, clause, (record_id, collection_id)))
        return found[0].position if found else 0

    def _item(self, entry: Entry, is_visible: bool) -> dict[str, Any] | None:
        if entry.collection not in self._readable:
            return None
        collection, readable = self._readable[entry.collection]
        shows_values = self._shows_values(entry)
        is_deletion = entry.action == "delete"
        is_known = is_visible or (shows_values and self._saw_it_go(collection, entry.record))
        if not (shows_values if is_deletion else is_known):
            return None
        before, after = entry.before, entry.after
        shows_values = shows_values and entry.origin != "erased"
        fields = [field for field in readable if field.id in before or field.id in after]
        if entry.action == "update" and not fields:
            return None
        return {
            "change": entry.change,
            "at": to_date(_EPOCH + timedelta(microseconds=entry.at)),
            "account": entry.account,
            "grant": entry.grant,
            "collection": collection.name,
            "record": entry.record,
            "action": entry.action,
            # Which fields a new record left blank is part of its values.
            "fields": [each.name for each in fields if shows_values or entry.action == "update"],
            "before": _shown(collection, fields, before) if shows_values and before else None,
            "after": _shown(collection, fields, after) if shows_values and after else None,
            "derived": entry.origin in ("hook", "cascade"),
            "undoneBy": entry.undone_by,
        }

    def _shows_values(self, entry: Entry) -> bool:
        visibility, is_own = self._visibility, entry.account == self._account.id
        if visibility.sees_every_row:
            return is_own or visibility.settings.share_values or self._account.is_superuser
        # The app's code may have written a row that was hidden from the account at the time.
        return is_own and entry.origin == "request"

    def _saw_it_go(self, collection: Collection, record_id: str) -> bool:
        """Whether the account may know that the record was deleted."""
        if self._visibility.sees_every_row:
            return True
        with self._app.db.reading() as connection:
            clause = "record = ? AND collection = ? ORDER BY position DESC LIMIT 1"
            last = list(entries.select(connection, clause, (record_id, collection.id)))
        return any(each.action == "delete" and self._shows_values(each) for each in last)


def _shown(collection: Collection, fields: list[Field], values: Values) -> dict[str, Any]:
    return {
        field.name: field.read(values[field.id])
        for field in fields
        if field.id in values and not entries.is_secret(collection, field)
    }


def _read_limit(query: Mapping[str, str]) -> int:
    text = query.get("limit", str(DEFAULT_LIMIT))
    if not (text.isascii() and text.isdigit() and len(text) < 9 and 1 <= int(text) <= MAX_LIMIT):
        raise BadRequestError(f"`limit` must be a number from 1 to {MAX_LIMIT}")
    return int(text)


def _read_order(query: Mapping[str, str]) -> bool:
    """Whether the newest come first."""
    if (order := query.get("order", "oldest")) not in ("oldest", "newest"):
        raise BadRequestError("`order` must be oldest or newest")
    return order == "newest"


def _seal_cursor(app: App, position: int) -> str:
    """A cursor is encrypted, since its position may be that of a hidden entry."""
    nonce = os.urandom(12)
    sealed = _cipher(app).encrypt(nonce, position.to_bytes(8), None)
    return base64.b32encode(nonce + sealed).decode().rstrip("=").lower()


def _open_cursor(app: App, cursor: str) -> int:
    from cryptography.exceptions import InvalidTag

    try:
        sealed = base64.b32decode(cursor + "=" * (-len(cursor) % 8), casefold=True)
        return int.from_bytes(_cipher(app).decrypt(sealed[:12], sealed[12:], None))
    except (ValueError, InvalidTag):
        raise BadRequestError("`after` must be the cursor of an earlier answer") from None


def _cipher(app: App) -> Any:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    # A secret that every database has, and that nothing changes in the ordinary course.
    secret = app.collections.require(SUPERUSERS).verification_token.secret
    return AESGCM(hashlib.sha256(f"history cursor {secret}".encode()).digest())

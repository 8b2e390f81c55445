"""Stores traces in observecontext.

Every record's id is derived from the uploader and the trace, so a second upload of a trace, even
one running at the same moment, meets the first and adds nothing.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pcx_client.errors import CommandError, HttpError
from pcx_client.output import say
from pcx_client.record_ids import derived_id
from pcx_client.server import Server
from pcx_client.traces.spools import Trace

SOURCE = "pcx"
TRACES_PER_LOOKUP = 200
# A trace may need an operation too, and a batch holds 20 requests.
TRACES_PER_BATCH = 10
_STORED_FIELDS = (
    *("version", "request_id", "correlation_id", "service", "method", "route", "started_at"),
    *("duration_ms", "status", "user_id", "sql", "rows", "truncated", "spans"),
)
_LOOKUP = """
SELECT json_group_array(id) AS ids FROM (
    SELECT id FROM operations WHERE id IN (SELECT value FROM json_each(:operations))
    UNION ALL SELECT id FROM traces WHERE id IN (SELECT value FROM json_each(:traces)))
"""


@dataclass
class Counts:
    uploaded: int = 0
    already_stored: int = 0
    refused: int = 0


@dataclass(frozen=True)
class _Records:
    operation: dict[str, Any]
    trace: dict[str, Any]


class Uploader:
    def __init__(self, store: Server) -> None:
        self.counts = Counts()
        self._store = store
        self._account = str(store.claims["id"])
        self._stored: set[str] = set()

    def send(self, traces: Iterable[Trace]) -> None:
        remaining = map(self._records_for, traces)
        while chunk := list(islice(remaining, TRACES_PER_LOOKUP)):
            self._stored.clear()
            missing = self._not_yet_stored(chunk)
            for start in range(0, len(missing), TRACES_PER_BATCH):
                self._create(missing[start : start + TRACES_PER_BATCH])

    def _records_for(self, trace: Trace) -> _Records:
        correlation_id = str(trace.get("correlation_id") or "")
        key = correlation_id or f"{trace['service']} {trace['request_id']}"
        operation = {
            "id": derived_id("operation", self._account, key),
            "source": SOURCE,
            "correlation_id": correlation_id,
            "client_key": hashlib.sha256(key.encode(errors="replace")).hexdigest(),
        }
        record = {name: trace[name] for name in _STORED_FIELDS if name in trace}
        record["id"] = derived_id("trace", self._account, trace["service"], trace["request_id"])
        return _Records(operation, record | {"operation": operation["id"]})

    def _not_yet_stored(self, chunk: list[_Records]) -> list[_Records]:
        ids = {
            "operations": json.dumps([records.operation["id"] for records in chunk]),
            "traces": json.dumps([records.trace["id"] for records in chunk]),
        }
        self._stored.update(json.loads(select_traces(self._store, _LOOKUP, ids)[0]["ids"]))
        missing = [records for records in chunk if records.trace["id"] not in self._stored]
        self.counts.already_stored += len(chunk) - len(missing)
        return missing

    def _create(self, chunk: list[_Records]) -> None:
        while chunk:
            creates = self._creates_for(chunk)
            requests = [
                {"method": "POST", "url": f"/api/collections/{collection}/records", "body": body}
                for collection, body, _ in creates
            ]
            try:
                self._store.send("POST", "/api/batch", {"requests": requests})
            except HttpError as error:
                if not error.batch_failures:
                    raise
                _, body, culprit = creates[min(error.batch_failures)]
                chunk = self._not_yet_stored(chunk)
                if body["id"] not in self._stored and culprit in chunk:
                    chunk.remove(culprit)
                    self._give_up_on(culprit, error)
            else:
                self._stored.update(body["id"] for _, body, _ in creates)
                self.counts.uploaded += len(chunk)
                return

    def _creates_for(self, chunk: list[_Records]) -> list[tuple[str, dict[str, Any], _Records]]:
        creates: dict[str, tuple[str, dict[str, Any], _Records]] = {}
        for records in chunk:
            for collection, body in (("operations", records.operation), ("traces", records.trace)):
                if body["id"] not in self._stored:
                    creates.setdefault(body["id"], (collection, body, records))
        return list(creates.values())

    def _give_up_on(self, records: _Records, error: HttpError) -> None:
        failure = next(iter(error.batch_failures.values()))
        if failure.get("status") != 400:
            raise error  # not the fault of this trace
        problem = (failure.get("data") or {}).get("request_id") or {}
        if problem.get("code") == "validation_not_unique":
            self.counts.already_stored += 1  # by another client, under an id of its own
        else:
            self.counts.refused += 1
            say(f"pcx: trace {records.trace['request_id']} was refused: {HttpError(400, failure)}")


def select_traces(store: Server, sql: str, params: dict[str, Any]) -> list[dict[str, Any]]:
    try:
        return store.select(sql, params)
    except HttpError as error:
        if error.status != 400:
            raise
        raise CommandError(f"{store.url} does not look like observecontext: {error}") from None

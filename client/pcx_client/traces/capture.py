"""`--trace`: asks the app to trace a command's requests, and queues the traces on disk.

The app holds an account's last 64 traces for two minutes, so they are fetched as the command ends
and, in a long one, along the way.
"""

import json
import os
import time
from argparse import Namespace
from datetime import UTC, datetime
from http.client import HTTPMessage
from pathlib import Path

from pcx_client import session
from pcx_client.errors import CommandError, HttpError
from pcx_client.output import say
from pcx_client.private_files import state_dir, write_private
from pcx_client.server import Server, api_path
from pcx_client.traces.spools import Trace

CLIENT_SERVICE = "pcx"
MAX_QUEUE_BYTES = 16 << 20
FETCH_AT_COUNT = 16
FETCH_AT_SECONDS = 30


class MissingTraceError(CommandError):
    pass


class Capture:
    def __init__(self, args: Namespace) -> None:
        self._args = args
        self._correlation_id = os.urandom(16).hex()
        self._unfetched: list[tuple[str, float, float]] = []  # request id, start, end
        self._kept: list[Trace] = []
        self._losses: list[Exception] = []
        self._answered = False
        self.headers = {"X-Context-Trace": "1", "X-Context-Correlation-Id": self._correlation_id}
        if args.trace_sql:
            self.headers["X-Context-Capture-Sql"] = "1"

    def answered(self, headers: HTTPMessage, started: float) -> None:
        self._answered, ended = True, time.time()
        oldest = self._unfetched[0][1] if self._unfetched else ended
        if len(self._unfetched) >= FETCH_AT_COUNT or ended - oldest >= FETCH_AT_SECONDS:
            self._collect()
        if request_id := headers.get("X-Context-Request-Id"):
            self._unfetched.append((request_id, started, ended))

    def queue(self) -> None:
        """Keep the server's and the client's view of each request. A failure only warns."""
        if not self._answered:
            return
        self._collect()
        try:
            self._write()
        except (CommandError, OSError) as error:
            say(f"pcx: warning: no trace was kept: {error}")
        else:
            if losses := self._losses:
                say(f"pcx: warning: {len(losses)} of the traces could not be kept: {losses[0]}")

    def _collect(self) -> None:
        waiting, self._unfetched = self._unfetched, []
        try:
            server = session.connect_to(session.chosen_url(self._args), session.APP)
            while waiting:
                request_id, started, ended = waiting[0]
                try:
                    trace = fetch(server, request_id)
                    self._kept += [trace, _client_view(trace, started, ended)]
                except MissingTraceError as error:
                    self._losses.append(error)
                del waiting[0]
        except (CommandError, OSError) as error:
            self._losses += [error] * len(waiting)  # the rest would fail in the same way

    def _write(self) -> None:
        if not self._kept:
            untraced = CommandError("the app traced nothing; see `tracing` in pocketcontext.json")
            raise self._losses[0] if self._losses else untraced
        if sum(path.stat().st_size for path in queued_files()) >= MAX_QUEUE_BYTES:
            raise CommandError("the queue is full; run `pcx traces upload`")
        lines = "".join(f"{json.dumps(trace)}\n" for trace in self._kept)
        write_private(_queue_dir() / f"{self._correlation_id}.jsonl", lines.encode())


def fetch(server: Server, request_id: str) -> Trace:
    try:
        path = api_path("context", "traces", request_id)
        trace: Trace = server.call("GET", path, keys=["service", "request_id"])
    except HttpError as error:
        if error.status != 404:
            raise
        raise MissingTraceError(
            f"{server.url} has no trace {request_id}: an app keeps your traces for two minutes, "
            'and only with "delivery": "buffer". With "file", upload its spool'
        ) from None
    return trace


def queued_files() -> list[Path]:
    return sorted(_queue_dir().glob("*.jsonl"))


def _queue_dir() -> Path:
    return state_dir() / "traces"


def _client_view(trace: Trace, started: float, ended: float) -> Trace:
    duration = round(max(0.0, ended - started) * 1000, 3)
    return {key: value for key, value in trace.items() if key != "sql"} | {
        "service": CLIENT_SERVICE,
        "started_at": datetime.fromtimestamp(started, UTC).isoformat().replace("+00:00", "Z"),
        "duration_ms": duration,
        "spans": [{"name": "http.request", "offset_ms": 0.0, "duration_ms": duration}],
    }

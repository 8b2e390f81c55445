"""Per-app metrics in the Prometheus text format, on an optional loopback port."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler
from typing import Any

import trio

from pcx_supervisor.config.values import Address
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.lifecycle import State
from pcx_supervisor.log import log
from pcx_supervisor.ports import listen_on

Snapshot = dict[str, Any]

_MAX_SCRAPES = 8
_CLIENT_TIMEOUT = 10
_RETRY_SECONDS = 5

# Name, then the key of an app's snapshot or probe that gives it, then the help text.
SERIES = {
    "pcx_app_up": ("up", "1 while the app serves or is idle."),
    "pcx_app_state": ("state", "1 for the app's current state."),
    "pcx_app_locked": ("locked", "1 under the operator's maintenance lock."),
    "pcx_app_restarts_total": ("restarts", "Starts after a failure."),
    "pcx_app_dropped_log_lines_total": ("dropped_log_lines", "Lines the log could not take."),
    "pcx_app_uptime_seconds": ("uptime_seconds", "Age of the worker."),
    "pcx_app_memory_bytes": ("memory_bytes", "Resident memory of the worker."),
    "pcx_app_cpu_seconds_total": ("cpu_seconds", "CPU time of the worker."),
    "pcx_app_requests_total": ("requests", "Requests the worker answered, by status class."),
    "pcx_app_shed_requests_total": ("shed", "Requests refused as overload."),
    "pcx_app_requests_in_flight": ("inFlight", "Requests under way."),
    "pcx_app_waiting_writes": ("waitingWrites", "Writes that wait for the lock to lift."),
    "pcx_app_connections": ("connections", "Open client connections."),
    "pcx_app_streams": ("streams", "Open realtime streams."),
    "pcx_app_database_bytes": ("databaseBytes", "Size of the database file."),
    "pcx_app_wal_bytes": ("walBytes", "Size of the write-ahead log."),
}
_LABELS = {"state": "state", "requests": "status"}
_SERVING = (State.READY, State.IDLE, State.UPGRADING)


def render(snapshots: list[Snapshot]) -> str:
    apps = [
        app["probe"]
        | app
        | {"up": app["state"] in _SERVING, "state": {s: s == app["state"] for s in State}}
        for app in snapshots
    ]
    lines = []
    for name, (key, help_text) in SERIES.items():
        kind = "counter" if name.endswith("_total") else "gauge"
        lines += [f"# HELP {name} {help_text}", f"# TYPE {name} {kind}"]
        for app in apps:
            for label, value in _samples(key, app.get(key)):
                lines.append(f'{name}{{app="{app["name"]}"{label}}} {value + 0}')
    return "\n".join(lines) + "\n"


def _samples(key: str, found: object) -> Iterator[tuple[str, float]]:
    """Only numbers and plain words pass: a worker's answer cannot forge another app's lines."""
    if isinstance(found, int | float):
        yield "", found
    elif isinstance(found, dict) and key in _LABELS:
        for label, value in found.items():
            if label.isalnum() and isinstance(value, int | float):
                yield f',{_LABELS[key]}="{label}"', value


async def serve(address: Address, collect: Callable[[], list[Snapshot]]) -> None:
    """Keeps trying when the port is taken: metrics are never a reason to stop the apps."""
    token = trio.lowlevel.current_trio_token()
    slots = threading.BoundedSemaphore(_MAX_SCRAPES)

    class Scrape(BaseHTTPRequestHandler):
        timeout = _CLIENT_TIMEOUT

        def do_GET(self) -> None:
            if self.path.partition("?")[0] != "/metrics":
                self.send_error(404, "The metrics are at /metrics")
                return
            body = render(trio.from_thread.run_sync(collect, trio_token=token)).encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """A line for each scrape would drown the log."""

    def answer(connection: Any, peer: Any) -> None:
        with connection, contextlib.suppress(OSError, trio.RunFinishedError):
            try:
                Scrape(connection, peer, None)  # type: ignore[arg-type]
            finally:
                slots.release()

    while True:
        try:
            with listen_on(address) as listener:
                listener.setblocking(False)
                while True:
                    await trio.lowlevel.wait_readable(listener)
                    with contextlib.suppress(BlockingIOError, ConnectionError):
                        client = listener.accept()
                        if slots.acquire(blocking=False):
                            threading.Thread(target=answer, args=client, daemon=True).start()
                        else:
                            client[0].close()
        except (SupervisorError, OSError) as error:
            log.error("cannot serve the metrics", error=str(error))
            await trio.sleep(_RETRY_SECONDS)

"""Per-app metrics in the Prometheus text format, on an optional loopback port."""

import contextlib
import socketserver
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import trio
from prometheus_client import CollectorRegistry, Metric, MetricsHandler
from prometheus_client.registry import Collector

from pcx_supervisor import protocol
from pcx_supervisor.config.values import Address
from pcx_supervisor.control import problems
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.lifecycle.states import State
from pcx_supervisor.logs.logger import log
from pcx_supervisor.processes.ports import listen_on

_MAX_SCRAPES = 8
_CLIENT_TIMEOUT = 10
_RETRY_SECONDS = 5

# Name, then the key of an app's summary or probe that gives it, then the help text.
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
    "pcx_app_requests_in_flight": ("in_flight", "Requests under way."),
    "pcx_app_waiting_writes": ("waiting_writes", "Writes that wait for the lock to lift."),
    "pcx_app_connections": ("connections", "Open client connections."),
    "pcx_app_streams": ("streams", "Open realtime streams."),
    "pcx_app_database_bytes": ("database_bytes", "Size of the database file."),
    "pcx_app_wal_bytes": ("wal_bytes", "Size of the write-ahead log."),
    "pcx_app_backup_age_seconds": ("backup_age_seconds", "Age of the last good backup."),
    "pcx_app_drill_age_seconds": ("drill_age_seconds", "Age of the last drill that passed."),
    "pcx_app_offsite_lag_seconds": ("lag_seconds", "How far the offsite copy is behind."),
    "pcx_app_free_disk_bytes": ("free_disk_bytes", "Free space for the data and the backups."),
    "pcx_app_problem": ("problems", "1 while the app has a problem of this kind."),
}
_LABELS = {"problems": "kind", "state": "state", "requests": "status"}
_SERVING = (State.READY, State.IDLE, State.UPGRADING)


@dataclass(eq=False)
class _AppCollector(Collector):
    """Turns the apps' status summaries into metrics. It runs on a scrape's thread."""

    summarize: Callable[[], list[dict[str, Any]]]
    token: trio.lowlevel.TrioToken

    def collect(self) -> Iterator[Metric]:
        apps: list[dict[str, Any]] = [
            msgspec.structs.asdict(protocol.read(protocol.Probe, app["probe"]))
            | app
            | (app["offsite"] or {"lag_seconds": None, "drill_age_seconds": None})
            | {"problems": {kind: kind in app["problems"] for kind in problems.KINDS}}
            | {"up": app["state"] in _SERVING, "state": {s: s == app["state"] for s in State}}
            for app in trio.from_thread.run_sync(self.summarize, trio_token=self.token)
        ]
        for name, (key, help_text) in SERIES.items():
            kind = "counter" if name.endswith("_total") else "gauge"
            metric = Metric(name.removesuffix("_total"), help_text, kind)
            for app in apps:
                if key in _LABELS:
                    for label, value in app[key].items():
                        metric.add_sample(name, {"app": app["name"], _LABELS[key]: label}, value)
                elif app[key] is not None:
                    metric.add_sample(name, {"app": app["name"]}, app[key])
            yield metric


class _Handler(MetricsHandler):
    timeout = _CLIENT_TIMEOUT

    def do_GET(self) -> None:
        if self.path.partition("?")[0] == "/metrics":
            super().do_GET()
        else:
            self.send_error(404, "The metrics are at /metrics")


class _Server(socketserver.ThreadingTCPServer):
    """A server with a thread for each scrape, which closes connections past `_MAX_SCRAPES`."""

    daemon_threads = True
    timeout = 0
    _slots = threading.BoundedSemaphore(_MAX_SCRAPES)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._slots.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with contextlib.suppress(OSError, trio.RunFinishedError):
                super().finish_request(request, client_address)
        finally:
            self._slots.release()


async def serve(address: Address, summarize: Callable[[], list[dict[str, Any]]]) -> None:
    """Serves the metrics for ever. A port that is taken is tried again, and stops no app."""
    registry = CollectorRegistry()
    registry.register(_AppCollector(summarize, trio.lowlevel.current_trio_token()))
    while True:
        try:
            with _Server(address, _Handler.factory(registry), bind_and_activate=False) as server:
                server.socket.close()
                server.socket = listen_on(address)
                server.socket.setblocking(False)
                while True:
                    await trio.lowlevel.wait_readable(server.socket)
                    server.handle_request()
        except (SupervisorError, OSError) as error:
            log.error("cannot serve the metrics", error=str(error))
            await trio.sleep(_RETRY_SECONDS)

"""Answers the supervisor's health probes."""

import threading
import time
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import trio

from pcx_worker import activity
from pcx_worker.backups.space import size_of
from pcx_worker.errors import CommandError
from pcx_worker.http.heartbeat import await_beat
from pcx_worker.http.relay import Relay
from pcx_worker.lifecycle.control import ControlChannel, Message
from pcx_worker.lifecycle.service import Service
from pcx_worker.runtime import Runtime
from pcx_worker.store.errors import DurabilityError
from pcx_worker.store.sqlite_locks import LockWatch

HEALTH_PATH = "/api/health"
# A hook says more than the request around it, so it is named if it is nearly as old.
SAME_AGE_SECONDS = 1.0


class HealthProbes:
    """Runs health probes on a dedicated thread, so they never wait behind requests."""

    def __init__(self, service: Service, channel: ControlChannel) -> None:
        self._service = service
        self._channel = channel
        self._loop = trio.lowlevel.current_trio_token()
        self._locks = LockWatch()
        self._requests: SimpleQueue[Message] = SimpleQueue()
        threading.Thread(target=self._answer, name="probes", daemon=True).start()

    def take(self, request: Message) -> bool:
        if taken := request.get("op") == "probe" and not request.get("http"):
            self._requests.put(request)
        return taken

    def _answer(self) -> None:
        while True:
            request = self._requests.get()
            try:
                await_beat(self._loop)
                self._check_database()
                self._channel.answer(request, vital_signs(self._service))
            except trio.RunFinishedError:
                return
            except Exception as error:
                self._channel.refuse(request, error)

    def _check_database(self) -> None:
        db = self._service.runtime.app.db
        generation = db.file_generation
        db.check()
        try:
            self._locks.check(db.path)
        except DurabilityError:
            # Under a hold the connections move to a copy, and back.
            if not db.gate.held and generation == db.file_generation:
                raise


def settings(runtime: Runtime) -> dict[str, Any]:
    gate = runtime.app.db.gate
    return {
        "adopted": runtime.config is not None and runtime.config.maintenance.adopted,
        "waitMs": round(gate.wait_seconds * 1000),
        "locked": gate.locked,
    }


def vital_signs(service: Service) -> dict[str, Any]:
    pipeline, app = service.pipeline, service.runtime.app
    db = app.db
    writer = db.writer_activity
    return {
        "oldest": _oldest(service),
        "writer": _running(activity.blame(writer), writer.started)
        if writer and writer.started
        else None,
        "streams": len(pipeline.responder.streams),
        "connections": len(service.listener.connections) if service.listener else 0,
        "inFlight": pipeline.in_flight,
        "waitingWrites": pipeline.waiting.count,
        "idleMs": idle_ms(service),
        "requests": {f"{digit}xx": pipeline.answered[digit] for digit in (2, 3, 4, 5)},
        "shed": pipeline.shed,
        "droppedTraces": drops.total if (drops := app.store.get("pcx.trace_drops")) else 0,
        "walBytes": size_of(Path(f"{db.path}-wal")),
        "databaseBytes": size_of(db.path),
        "held": db.gate.held,
        **settings(service.runtime),
    }


def idle_ms(service: Service) -> int:
    if service.pipeline.in_flight or service.scheduler.pool.oldest():
        return 0
    return round((time.monotonic() - service.pipeline.last_active) * 1000)


async def check_http(service: Service, relay: Relay) -> None:
    """Send one real request through the app's middleware, before any client's."""
    gate = service.runtime.app.db.gate
    # Middleware that writes cannot pass a hold: that is no fault, and not worth waiting for.
    wait_seconds, gate.wait_seconds = gate.wait_seconds, 0
    try:
        status = await relay.status_of(HEALTH_PATH)
    finally:
        gate.wait_seconds = wait_seconds
    if status >= 500 and (gate.is_open or status != 503):
        raise CommandError(f"GET {HEALTH_PATH} answered {status}; the app's log has the cause")


def _oldest(service: Service) -> dict[str, Any] | None:
    pools = (*service.pipeline.pools.values(), service.scheduler.pool)
    found = min(filter(None, (pool.oldest() for pool in pools)), default=None)
    for hook in activity.running()[:1]:
        if found is None or hook.started < found[0] + SAME_AGE_SECONDS:
            found = hook.started, activity.blame(hook)
    return _running(found[1], found[0]) if found else None


def _running(name: str, started: float) -> dict[str, Any]:
    return {"name": name, "seconds": round(time.monotonic() - started, 3)}

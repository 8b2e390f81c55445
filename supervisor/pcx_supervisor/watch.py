"""Watches a serving worker until something happens that moves its app on."""

import contextlib
from collections.abc import Awaitable, Callable

import trio

from pcx_supervisor import health
from pcx_supervisor.app import App
from pcx_supervisor.config.values import format_duration
from pcx_supervisor.errors import WorkerError
from pcx_supervisor.lifecycle import Event
from pcx_supervisor.worker import GRACE_SECONDS, Worker

# Gives a request that is already on its way over a kept-alive connection time to arrive.
_IDLE_LINGER_MS = 1000

_Finding = tuple[Event, str | None]


async def probe(app: App, worker: Worker) -> str | None:
    """Why the worker fails its health probe, or None."""
    policy = app.config.health
    with trio.move_on_after(policy.timeout):
        try:
            worker.last_probe = await worker.call("probe")
        except WorkerError as error:
            return str(error) if error.code == "died" else f"the health probe failed: {error}"
        return health.diagnose(worker.last_probe, policy)
    return f"the worker did not answer its health probe in {format_duration(policy.timeout)}"


class Watch:
    def __init__(self, app: App, worker: Worker) -> None:
        self.worker = worker
        self._app = app
        self._failures = 0

    async def next_event(self) -> Event:
        """After FAILED and PARKED the worker has gone. `progress.reason` says what is wrong."""
        findings: list[_Finding] = []

        async def report(watcher: Callable[[], Awaitable[_Finding]]) -> None:
            findings.append(await watcher())
            nursery.cancel_scope.cancel()

        try:
            async with trio.open_nursery() as nursery:
                for watcher in (self._watch_exit, self._watch_health):
                    nursery.start_soon(report, watcher)
        finally:
            # Even when interrupted: whoever takes over must not find a worker that is leaving.
            with trio.CancelScope(shield=True):
                if self.worker.parking:
                    await self.worker.stop(self._app.config.stop_timeout, _IDLE_LINGER_MS)
                elif self.worker.overrun or (findings and findings[0][0] is Event.FAILED):
                    await self.worker.stop(min(GRACE_SECONDS, self._app.config.stop_timeout))
        event, self._app.progress.reason = findings[0]
        return event

    async def _watch_exit(self) -> _Finding:
        status = await self.worker.wait()
        if self.worker.parking and status == 0:
            return Event.PARKED, None
        return Event.FAILED, self.worker.explain_end()

    async def _watch_health(self) -> _Finding:
        while True:
            await trio.sleep(self._app.config.health.interval)
            problem = await probe(self._app, self.worker)
            self.worker.sample_cpu()
            self._record_lock()
            self._failures = self._failures + 1 if problem else 0
            if not self.worker.alive or self.worker.overrun:
                return await self._watch_exit()
            if event := health.judge(self._app.state, self._failures, self._app.config.health):
                return event, problem
            if not problem and await self._agrees_to_park():
                return Event.PARKED, None

    def _record_lock(self) -> None:
        """The commands record their own changes. One made over HTTP shows only in a probe."""
        worker, locked = self.worker, self.worker.last_probe.get("locked")
        if isinstance(locked, bool) and locked != worker.locked and not self._app.busy_with:
            worker.locked, event = locked, "lock" if locked else "unlock"
            self._app.history.add(event, f"{event}ed by a superuser over HTTP")

    async def _agrees_to_park(self) -> bool:
        config = self._app.config
        if not config.on_demand or config.idle_stop is None or self._app.busy_with:
            return False
        idle_ms = round(config.idle_stop * 1000)
        if self.worker.last_probe.get("idleMs", 0) < idle_ms:
            return False
        # The worker decides, since a request may have come in after the probe.
        self.worker.parking = True
        with trio.move_on_after(config.health.timeout), contextlib.suppress(WorkerError):
            answer = await self.worker.call("stop", ifIdleMs=idle_ms, lingerMs=_IDLE_LINGER_MS)
            self.worker.parking = bool(answer["stopping"])
        return self.worker.parking

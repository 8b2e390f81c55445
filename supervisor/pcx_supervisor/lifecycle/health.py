"""Health checks: probes a serving worker, and judges its answers.

Load alone never fails a probe: queue lengths and refused requests are not looked at. Only silence,
an error, or one piece of code that has run for too long counts.
"""

import contextlib
from collections.abc import Awaitable, Callable

import trio

from pcx_supervisor import protocol
from pcx_supervisor.config.model import Health
from pcx_supervisor.config.values import format_duration
from pcx_supervisor.errors import WorkerError
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.lifecycle.states import Event, State
from pcx_supervisor.processes.worker import GRACE_SECONDS, Worker

_STUCK_AFTER_TIMEOUTS = 6
# Code that holds the write connection stalls every write; other code only costs a thread.
_OTHER_CODE_MULTIPLIER = 4
# Gives a request that is already on its way over a kept-alive connection time to arrive.
_IDLE_LINGER_MS = 1000

_Finding = tuple[Event, str | None]


def diagnose(probe: protocol.Probe, policy: Health) -> str | None:
    """Returns why a probe's result counts as a failure, or None."""
    limit = policy.stuck_after or policy.timeout * _STUCK_AFTER_TIMEOUTS
    for activity, allowed, doing in (
        (probe.writer, limit, "held the write connection"),
        (probe.oldest, limit * _OTHER_CODE_MULTIPLIER, "been running"),
    ):
        if activity and activity.seconds > allowed:
            return f"{activity.name} has {doing} for {format_duration(activity.seconds)}"
    return None


def judge(state: State, failures_in_a_row: int, policy: Health) -> Event | None:
    """Returns the lifecycle event that the latest probe causes, or None if nothing changes."""
    if failures_in_a_row >= policy.failures:
        return Event.FAILED
    return {
        (State.READY, True): Event.PROBE_FAILED,
        (State.UNHEALTHY, False): Event.PROBE_PASSED,
    }.get((state, failures_in_a_row > 0))


async def probe(app: App, worker: Worker) -> str | None:
    """Sends a health probe, and returns why the worker fails it, or None."""
    policy, lock_changes = app.config.health, worker.lock_changes
    with trio.move_on_after(policy.timeout):
        try:
            answer = await worker.call("probe")
            result = protocol.read(protocol.Probe, answer)
        except WorkerError as error:
            return str(error) if error.code == "died" else f"the health probe failed: {error}"
        if worker.lock_changes != lock_changes:
            # The operator's command overtook the probe, which tells of the lock as it was before.
            answer["locked"] = worker.locked
        worker.last_probe = answer
        return diagnose(result, policy)
    return f"the worker did not answer its health probe in {format_duration(policy.timeout)}"


class HealthMonitor:
    """Watches a serving worker for its exit, failed probes and idleness."""

    def __init__(self, app: App, worker: Worker) -> None:
        self.worker = worker
        self._app = app
        self._failures = 0

    async def next_event(self) -> Event:
        """Waits for the next lifecycle event. After FAILED and IDLED, the worker has ended."""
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
                if self.worker.stopping_idle:
                    await self.worker.stop(self._app.config.stop_timeout, _IDLE_LINGER_MS)
                elif self.worker.limit_exceeded or (findings and findings[0][0] is Event.FAILED):
                    await self.worker.stop(min(GRACE_SECONDS, self._app.config.stop_timeout))
        event, self._app.lifecycle.reason = findings[0]
        return event

    async def _watch_exit(self) -> _Finding:
        status = await self.worker.wait()
        if self.worker.stopping_idle and status == 0:
            return Event.IDLED, None
        return Event.FAILED, self.worker.explain_end()

    async def _watch_health(self) -> _Finding:
        while True:
            await trio.sleep(self._app.config.health.interval)
            problem = await probe(self._app, self.worker)
            self.worker.sample_cpu()
            self._record_lock()
            self._failures = self._failures + 1 if problem else 0
            if not self.worker.alive or self.worker.limit_exceeded:
                return await self._watch_exit()
            if event := judge(self._app.state, self._failures, self._app.config.health):
                return event, problem
            if not problem and await self._stop_if_idle():
                return Event.IDLED, None

    def _last_probe(self) -> protocol.Probe:
        return protocol.read(protocol.Probe, self.worker.last_probe)

    def _record_lock(self) -> None:
        """Adds to the history a lock or unlock made over HTTP, which shows only in a probe."""
        worker, locked = self.worker, self._last_probe().locked
        if locked is not None and locked != worker.locked and not self._app.busy_with:
            worker.locked, event = locked, "lock" if locked else "unlock"
            self._app.history.add(event, f"{event}ed by a superuser over HTTP")

    async def _stop_if_idle(self) -> bool:
        config = self._app.config
        if not config.on_demand or config.idle_stop is None or self._app.busy_with:
            return False
        idle_ms = round(config.idle_stop * 1000)
        if self._last_probe().idle_ms < idle_ms:
            return False
        # The worker decides, since a request may have come in after the probe.
        self.worker.stopping_idle = True
        with trio.move_on_after(config.health.timeout), contextlib.suppress(WorkerError):
            answer = await self.worker.call("stop", ifIdleMs=idle_ms, lingerMs=_IDLE_LINGER_MS)
            self.worker.stopping_idle = protocol.read(protocol.StopResult, answer).stopping
        return self.worker.stopping_idle

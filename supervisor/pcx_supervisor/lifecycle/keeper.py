"""Keeps one app in service. Each app has a keeper of its own, so none can delay another."""

import random
from collections.abc import Awaitable, Callable

import trio

from pcx_supervisor.config.model import Backoff
from pcx_supervisor.config.values import format_duration
from pcx_supervisor.errors import SupervisorError, explain
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.lifecycle.health import HealthMonitor
from pcx_supervisor.lifecycle.outage import refuse_while_down
from pcx_supervisor.lifecycle.start import start_app
from pcx_supervisor.lifecycle.states import Event, State
from pcx_supervisor.logs.logger import log

# Any more doublings would only overflow.
_MAX_DOUBLINGS = 64
_SCHEDULE_RETRY_SECONDS = 60


class RestartDelays:
    """The delays between starts of a failing app: exponential, capped and jittered."""

    def __init__(self, chance: random.Random | None = None) -> None:
        self._chance = chance or random.Random()
        self._failures = 0

    def reset(self) -> None:
        self._failures = 0

    def next(self, policy: Backoff, *, uptime: float | None) -> float:
        """Returns the delay after a failure. `uptime` is None if the worker was never ready."""
        if uptime is not None and uptime >= policy.reset_after:
            self.reset()
        self._failures += 1
        # Connections are queueing, so one crash of a worker that did serve costs no delay.
        if self._failures == 1 and uptime is not None:
            return 0
        doublings = min(max(self._failures - 2, 0), _MAX_DOUBLINGS)
        ceiling = min(policy.initial * 2.0**doublings, policy.max)
        return self._chance.uniform(ceiling / 2, ceiling)


class Keeper:
    def __init__(self, app: App) -> None:
        self.app = app
        self._delays = RestartDelays()
        self._monitor: HealthMonitor | None = None
        self._last_start_failure: str | None = None
        self._schedule = trio.CancelScope()
        self._stopping = trio.Event()
        self._stopped = trio.Event()
        self._work: dict[State, Callable[[], Awaitable[Event]]] = {
            State.STARTING: self._start,
            State.READY: self._watch_worker,
            State.UNHEALTHY: self._watch_worker,
            State.BACKOFF: self._wait_for_retry,
            State.IDLE: self._wait_for_connection,
            State.UPGRADING: self._wait_for_operation,
            State.STOPPED: self._stay_stopped,
        }

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        app = self.app
        async with trio.open_nursery() as app.nursery:
            app.nursery.start_soon(app.log.run)
            app.nursery.start_soon(app.host.keep_offsite, app)
            async with trio.open_nursery() as tasks:
                tasks.start_soon(self._cycle)
                tasks.start_soon(refuse_while_down, app)
                tasks.start_soon(self._back_up_on_schedule)
                task_status.started()
                await self._stopping.wait()
                tasks.cancel_scope.cancel()
            await app.stop_workers()
            await app.host.close_offsite(app)
            app.nursery.cancel_scope.cancel()
        self._stopped.set()

    async def shut_down(self) -> None:
        """Drains and ends the app's workers. The port stays open."""
        self._stopping.set()
        await self._stopped.wait()

    def reschedule_backups(self) -> None:
        self._schedule.cancel()

    async def _cycle(self) -> None:
        while True:
            await self.app.lifecycle.take_turn(self._work[self.app.state])

    async def _start(self) -> Event:
        app = self.app
        try:
            event = await start_app(app, failed_before=self._last_start_failure is not None)
        except Exception as error:
            if not isinstance(error, SupervisorError | OSError):
                log.exception("unexpected error in a start", app=app.name)
            reason = explain(error)
            if app.saved.release and not app.saved.proven:
                # The next try takes the source afresh, so that is where the mistake is mended.
                copy = app.paths.releases / app.saved.release
                reason = reason.replace(str(copy), str(app.config.path))
            # A week of one and the same failure is one entry in the history.
            self._fail("start failed", reason, None, repeated=reason == self._last_start_failure)
            self._last_start_failure = reason
            return Event.FAILED
        self._last_start_failure = None
        if event is Event.BOOTED and (worker := app.worker):
            app.history.add("start", f"ready at {app.config.url}", release=worker.release_id)
        return event

    async def _watch_worker(self) -> Event:
        app = self.app
        worker = app.last_worker
        assert worker, "only a worker that was adopted makes an app ready"
        app.lifecycle.wanted = True
        if not self._monitor or self._monitor.worker is not worker:
            self._monitor = HealthMonitor(app, worker)
        try:
            event = await self._monitor.next_event()
        except Exception as error:
            # Nothing that one worker answers may end the supervision of the others.
            log.exception("unexpected error in watching a worker", app=app.name)
            event, app.lifecycle.reason = Event.FAILED, f"cannot watch the worker: {explain(error)}"
            await worker.stop(0)
        if event is Event.FAILED:
            self._fail("crash", str(app.lifecycle.reason), trio.current_time() - worker.started_at)
        elif event is Event.IDLED:
            app.lifecycle.wanted = False
            app.history.add("idle", "stopped until the next connection")
        elif event is Event.PROBE_FAILED:
            log.warning("unhealthy", app=app.name, reason=app.lifecycle.reason)
        return event

    def _fail(
        self, kind: str, reason: str, uptime: float | None, *, repeated: bool = False
    ) -> None:
        app = self.app
        delay = self._delays.next(app.config.backoff, uptime=uptime)
        app.lifecycle.reason, app.lifecycle.retry_at = reason, trio.current_time() + delay
        app.log.note(f"{reason}; next try in {format_duration(delay)}", "error")
        if repeated:
            log.warning(reason, app=app.name, kind=kind)
        else:
            app.history.add(kind, reason, failed=True)

    async def _wait_for_retry(self) -> Event:
        await trio.sleep_until(self.app.lifecycle.retry_at or 0)
        self.app.lifecycle.restarts += 1
        return Event.RETRY

    async def _wait_for_connection(self) -> Event:
        # Only waits: the connection stays in the queue for the worker to accept.
        await trio.lowlevel.wait_readable(await self.app.open_port())
        self.app.lifecycle.wanted = True
        return Event.CONNECTION

    async def _wait_for_operation(self) -> Event:
        await trio.sleep_forever()

    async def _stay_stopped(self) -> Event:
        self._delays.reset()
        await self.app.halt()
        await trio.sleep_forever()

    async def _back_up_on_schedule(self) -> None:
        await self.app.lifecycle.wait_for_start()
        while True:
            with trio.CancelScope() as self._schedule:
                try:
                    await self.app.host.schedule_backups(self.app)
                    await trio.sleep_forever()
                except Exception:
                    log.exception("the backup schedule failed", app=self.app.name)
                    await trio.sleep(_SCHEDULE_RETRY_SECONDS)

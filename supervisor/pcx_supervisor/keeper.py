"""Keeps one app in service. Each app has a keeper of its own, so none can delay another."""

from collections.abc import Awaitable, Callable

import trio

from pcx_supervisor import backups
from pcx_supervisor.app import App
from pcx_supervisor.backoff import RestartDelays
from pcx_supervisor.boot import boot, settle
from pcx_supervisor.config.values import format_duration
from pcx_supervisor.errors import SupervisorError, explain
from pcx_supervisor.lifecycle import Event, State
from pcx_supervisor.log import log
from pcx_supervisor.watch import Watch

_SCHEDULE_RETRY_SECONDS = 60


class Keeper:
    def __init__(self, app: App) -> None:
        self.app = app
        self._delays = RestartDelays()
        self._watch: Watch | None = None
        self._last_start_failure: str | None = None
        self._schedule = trio.CancelScope()
        self._leaving = trio.Event()
        self._left = trio.Event()
        self._work: dict[State, Callable[[], Awaitable[Event]]] = {
            State.STARTING: self._start,
            State.READY: self._watch_worker,
            State.UNHEALTHY: self._watch_worker,
            State.BACKOFF: self._wait_for_retry,
            State.IDLE: self._wait_for_connection,
            State.UPGRADING: self._stand_back,
            State.STOPPED: self._stay_stopped,
        }

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        app = self.app
        async with trio.open_nursery() as app.nursery:
            app.nursery.start_soon(app.log.run)
            async with trio.open_nursery() as duties:
                duties.start_soon(self._cycle)
                duties.start_soon(self._back_up_on_schedule)
                task_status.started()
                await self._leaving.wait()
                duties.cancel_scope.cancel()
            await app.stop_workers()
            app.nursery.cancel_scope.cancel()
        self._left.set()

    async def leave(self) -> None:
        """Drains and ends the app's workers. The port stays open."""
        self._leaving.set()
        await self._left.wait()

    def reschedule_backups(self) -> None:
        self._schedule.cancel()

    async def _cycle(self) -> None:
        while True:
            await self.app.progress.take_turn(self._work[self.app.state])

    async def _start(self) -> Event:
        app = self.app
        try:
            event = await boot(app, failed_before=self._last_start_failure is not None)
        except Exception as error:
            if not isinstance(error, SupervisorError | OSError):
                log.exception("unexpected error in a start", app=app.name)
            reason = explain(error)
            if app.record.release and not app.record.proven:
                # The next try takes the source afresh, so that is where the mistake is mended.
                copy = app.layout.releases / app.record.release
                reason = reason.replace(str(copy), str(app.config.path))
            # A week of one and the same failure is one entry in the history.
            self._fail("start failed", reason, None, repeated=reason == self._last_start_failure)
            self._last_start_failure = reason
            return Event.FAILED
        self._last_start_failure = None
        if event is Event.BOOTED and (worker := app.worker):
            app.history.add("start", f"ready at {app.config.url}", release=worker.release.id)
        return event

    async def _watch_worker(self) -> Event:
        app = self.app
        worker = app.last_worker
        assert worker, "only a worker that was adopted makes an app ready"
        app.progress.wanted = True
        if not self._watch or self._watch.worker is not worker:
            self._watch = Watch(app, worker)
        try:
            event = await self._watch.next_event()
        except Exception as error:
            # Nothing that one worker answers may end the supervision of the others.
            log.exception("unexpected error in watching a worker", app=app.name)
            event, app.progress.reason = Event.FAILED, f"cannot watch the worker: {explain(error)}"
            await worker.stop(0)
        if event is Event.FAILED:
            self._fail("crash", str(app.progress.reason), trio.current_time() - worker.started_at)
        elif event is Event.PARKED:
            app.progress.wanted = False
            app.history.add("idle", "stopped until the next connection")
        elif event is Event.PROBE_FAILED:
            log.warning("unhealthy", app=app.name, reason=app.progress.reason)
        return event

    def _fail(
        self, kind: str, reason: str, uptime: float | None, *, repeated: bool = False
    ) -> None:
        app = self.app
        delay = self._delays.next(app.config.backoff, uptime=uptime)
        app.progress.reason, app.progress.retry_at = reason, trio.current_time() + delay
        app.log.note(f"{reason}; next try in {format_duration(delay)}", "error")
        if repeated:
            log.warning(reason, app=app.name, kind=kind)
        else:
            app.history.add(kind, reason, failed=True)

    async def _wait_for_retry(self) -> Event:
        await trio.sleep_until(self.app.progress.retry_at or 0)
        self.app.progress.restarts += 1
        return Event.RETRY

    async def _wait_for_connection(self) -> Event:
        # Only waits: the connection stays in the queue for the worker to accept.
        await trio.lowlevel.wait_readable(self.app.open_port())
        self.app.progress.wanted = True
        return Event.CONNECTION

    async def _stand_back(self) -> Event:
        await trio.sleep_forever()

    async def _stay_stopped(self) -> Event:
        self._delays.reset()
        await self.app.halt()
        await trio.sleep_forever()

    async def _back_up_on_schedule(self) -> None:
        await self.app.progress.settled()
        while True:
            with trio.CancelScope() as self._schedule:
                try:
                    await backups.schedule(self.app, settle)
                    await trio.sleep_forever()
                except Exception:
                    log.exception("the backup schedule failed", app=self.app.name)
                    await trio.sleep(_SCHEDULE_RETRY_SECONDS)

"""Runs the app's scheduled jobs at each minute, and none of them twice."""

import time

import trio

from pcx_worker.app import App
from pcx_worker.cron import Job
from pcx_worker.http.errors import Overloaded
from pcx_worker.http.pools import ThreadPool
from pcx_worker.http.waiting import WaitingRoom
from pcx_worker.log import log
from pcx_worker.store.gate import WriteTicket

# Minutes that pass under the lock are made up for afterwards, but only the last few.
MAX_LATE_MINUTES = 10
THREADS = 8


class Scheduler:
    def __init__(self, app: App, waiting: WaitingRoom) -> None:
        self.pool = ThreadPool("cron", THREADS)
        self.minute = _this_minute()
        """The last minute whose jobs were started, counted from 1970."""
        self._app = app
        self._waiting = waiting
        self._running = trio.CancelScope()

    async def run(self, after_minute: int | None) -> None:
        self.minute = after_minute or self.minute
        with self._running:
            async with trio.open_nursery() as nursery:
                while True:
                    now = _this_minute()
                    # The upper bound is for a clock that was set back a long way.
                    self.minute = min(max(self.minute, now - MAX_LATE_MINUTES), now + 60)
                    if self.minute >= now:
                        await trio.sleep(60 - time.time() % 60)
                    elif self._start_jobs(nursery, self.minute + 1):
                        self.minute += 1
                    else:
                        await self._waiting.changed()

    def stop(self) -> None:
        """Start no more jobs. Those that have begun run to their end."""
        self._running.cancel()

    def _start_jobs(self, nursery: trio.Nursery, minute: int) -> bool:
        """Start all of a minute's jobs or none. Each enters the gate first, so no lock cuts it."""
        gate = self._app.db.gate
        tickets = {job: WriteTicket(f"job {job.name}") for job in self._app.cron.due(minute)}
        if not all(gate.enter(ticket) for ticket in tickets.values()):
            for ticket in tickets.values():
                gate.leave(ticket)
            return False
        for job, ticket in tickets.items():
            nursery.start_soon(self._run_job, job, ticket)
        return True

    async def _run_job(self, job: Job, ticket: WriteTicket) -> None:
        def perform() -> None:
            with ticket:
                self._app.cron.run(job)

        try:
            await self.pool.run(ticket.name, perform)
        except Overloaded:
            self._app.db.gate.leave(ticket)
            log.warning("scheduled job skipped: earlier ones are still running", job=job.name)
        except Exception:
            log.exception("scheduled job failed", job=job.name)


def _this_minute() -> int:
    return int(time.time() // 60)

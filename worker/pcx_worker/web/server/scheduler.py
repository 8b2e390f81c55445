"""Running the app's scheduled jobs at each minute, and none of them twice."""

import time
from datetime import UTC, datetime
from functools import partial

import trio

from pcx_worker.app import App
from pcx_worker.log import log
from pcx_worker.store.gate import Passage
from pcx_worker.web.server.lanes import Lane, Overloaded
from pcx_worker.web.server.waiting import WaitingRoom

# Minutes that pass under the lock are made up for afterwards, but only the last few.
MAX_LATE_MINUTES = 10
THREADS = 8


class Scheduler:
    def __init__(self, app: App, waiting: WaitingRoom) -> None:
        self.lane = Lane("cron", THREADS)
        self.minute = _this_minute()
        """The last one whose jobs were started, counted from 1970."""
        self._app = app
        self._waiting = waiting
        self._running = trio.CancelScope()

    async def run(self, after_minute: int | None) -> None:
        self.minute = after_minute or self.minute
        gate = self._app.db.gate
        with self._running:
            async with trio.open_nursery() as nursery:
                while True:
                    now = _this_minute()
                    # The upper bound is for a clock that was set back a long way.
                    self.minute = min(max(self.minute, now - MAX_LATE_MINUTES), now + 60)
                    if self.minute >= now:
                        await trio.sleep(60 - time.time() % 60)
                    elif gate.admit(passage := Passage("scheduled jobs")):
                        self.minute += 1
                        nursery.start_soon(self._run_minute, passage, self.minute)
                    else:
                        await self._waiting.changed()

    def stop(self) -> None:
        """Jobs that have begun run to their end."""
        self._running.cancel()

    async def _run_minute(self, passage: Passage, minute: int) -> None:
        try:
            await self.lane.run(passage.name, partial(self._perform, passage, minute))
        except Overloaded:
            self._app.db.gate.leave(passage)
            log.warning("scheduled jobs were skipped: earlier ones are still running")

    def _perform(self, passage: Passage, minute: int) -> None:
        with passage:
            try:
                self._app.db.poll()
                self._app.cron.run_due(datetime.fromtimestamp(minute * 60, UTC))
            except Exception:
                log.exception("scheduled jobs failed")


def _this_minute() -> int:
    return int(time.time() // 60)

"""The backup schedule. It counts from the last scheduled backup, so restarts do not shift it."""

import time
from collections.abc import Awaitable, Callable
from datetime import datetime

import trio

from pcx_supervisor.allowance import database_bytes
from pcx_supervisor.app import App
from pcx_supervisor.backups.commands import backup
from pcx_supervisor.backups.folders import finished
from pcx_supervisor.dialogue import Unattended
from pcx_supervisor.errors import SupervisorError, explain

KIND = "scheduled"
RETRY_SECONDS = 600.0
# Look at the clock this often: the machine may have slept, or the app may have got its first data.
RECHECK_SECONDS = 60.0
# The longest that one app's backup, which may be hung, keeps the next app's waiting.
TURN_SECONDS = 120.0

_turn = trio.lowlevel.RunVar[trio.Lock]("scheduled backup")


async def schedule(app: App, settle: Callable[[App], Awaitable[None]]) -> None:
    """Runs for ever. It needs no worker, so an idle or stopped app is backed up too.

    `settle` ends an operation that was cut short, so that no half-changed data is backed up.
    """
    every = app.config.backups.every
    if every is None:
        await trio.sleep_forever()
    last = await trio.to_thread.run_sync(_last_made, app)
    while True:
        ready = app.record.release and database_bytes(app.config.data_dir)
        wait = seconds_until_due(last, time.time(), every) if ready else every
        if wait > 0:
            await trio.sleep(min(wait, RECHECK_SECONDS))
            continue
        async with trio.open_nursery() as turn:
            await turn.start(_take_turn, min(every, TURN_SECONDS))
            started = await _back_up(app, settle)
            turn.cancel_scope.cancel()
        if started is None:
            await trio.sleep(min(every, RETRY_SECONDS))
        last = started or last


def seconds_until_due(last: float | None, now: float, every: float) -> float:
    # A backup from the future means that the clock was set back; waiting for it could take years.
    return 0.0 if last is None or last > now else max(last + every - now, 0.0)


def _last_made(app: App) -> float | None:
    made = [item.created_at for item in finished(app.layout.backups).values() if item.kind == KIND]
    try:
        return datetime.fromisoformat(made[-1]).timestamp() if made else None
    except ValueError:
        return None


async def _back_up(app: App, settle: Callable[[App], Awaitable[None]]) -> float | None:
    """When the backup began, or None if it failed."""
    try:
        async with app.operation("backup", background=True):
            await settle(app)
            started = time.time()
            await backup(app, Unattended(app=app.name), kind=KIND)
    except (SupervisorError, OSError) as error:
        app.history.add("backup", f"the scheduled backup failed: {explain(error)}", failed=True)
        return None
    return started


async def _take_turn(seconds: float, *, task_status: trio.TaskStatus[None]) -> None:
    """After downtime every app is due at once; together they would swamp the disk."""
    lock = _turn.get(trio.Lock())
    _turn.set(lock)
    async with lock:
        task_status.started()
        await trio.sleep(seconds)

"""The backup schedule. It counts from the last scheduled backup, so restarts do not shift it."""

import time
from datetime import datetime

import trio

from pcx_supervisor.backups.commands import backup
from pcx_supervisor.backups.folders import finished
from pcx_supervisor.errors import SupervisorError, explain
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.logs.reporter import Unattended
from pcx_supervisor.processes.timeouts import database_bytes

KIND = "scheduled"
RETRY_SECONDS = 600.0
# Look at the clock this often: the machine may have slept, or the app may have got its first data.
RECHECK_SECONDS = 60.0
# The longest that one app's backup, which may be hung, keeps the next app's waiting.
TURN_SECONDS = 120.0

_turn = trio.lowlevel.RunVar[trio.Lock]("scheduled backup")


async def schedule(app: App) -> None:
    """Backs the app up on its schedule, for ever. An idle or stopped app is backed up too."""
    every = app.config.backups.every
    if every is None:
        await trio.sleep_forever()
    last = await trio.to_thread.run_sync(_last_made, app)
    while True:
        ready = app.saved.release and database_bytes(app.config.data_dir)
        wait = seconds_until_due(last, time.time(), every) if ready else every
        if wait > 0:
            await trio.sleep(min(wait, RECHECK_SECONDS))
            continue
        async with trio.open_nursery() as turn:
            await turn.start(_take_turn, min(every, TURN_SECONDS))
            started = await _back_up(app)
            turn.cancel_scope.cancel()
        if started is None:
            await trio.sleep(min(every, RETRY_SECONDS))
        last = started or last


def seconds_until_due(last: float | None, now: float, every: float) -> float:
    # A backup from the future means that the clock was set back; waiting for it could take years.
    return 0.0 if last is None or last > now else max(last + every - now, 0.0)


def _last_made(app: App) -> float | None:
    made = [item.created_at for item in finished(app.paths.backups).values() if item.kind == KIND]
    try:
        return datetime.fromisoformat(made[-1]).timestamp() if made else None
    except ValueError:
        return None


async def _back_up(app: App) -> float | None:
    """Makes a scheduled backup. Returns when it began, or None if it failed."""
    try:
        async with app.operation("backup", background=True):
            await app.recover_interrupted()  # Half-changed data must not be backed up.
            started = time.time()
            await backup(app, Unattended(app=app.name), kind=KIND)
    except (SupervisorError, OSError) as error:
        app.history.add("backup", f"the scheduled backup failed: {explain(error)}", failed=True)
        return None
    return started


async def _take_turn(seconds: float, *, task_status: trio.TaskStatus[None]) -> None:
    """Holds the lock that lets one app back up at a time, since after downtime all are due."""
    lock = _turn.get(trio.Lock())
    _turn.set(lock)
    async with lock:
        task_status.started()
        await trio.sleep(seconds)

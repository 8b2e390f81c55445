"""What the operator's commands do to one app. Each returns when the change is done."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import trio

from pcx_supervisor import backups, upgrade
from pcx_supervisor.allowance import database_bytes, patience_seconds
from pcx_supervisor.app import App
from pcx_supervisor.boot import settle
from pcx_supervisor.dialogue import Dialogue
from pcx_supervisor.errors import Declined, SupervisorError, explain
from pcx_supervisor.lifecycle import Event, State
from pcx_supervisor.releases import Release
from pcx_supervisor.watch import probe
from pcx_supervisor.worker import GRACE_SECONDS

# The worker gives writes in flight 30 seconds to drain.
_LOCK_TIMEOUT = 40


async def start(app: App, dialogue: Dialogue, *, allow_empty: bool = False) -> None:
    async with app.operation("start"):
        await app.open()
        if app.worker and not app.record.stopped:
            dialogue.say(f"{app.name} is already running")
            return
        anew = allow_empty and not database_bytes(app.config.data_dir)
        app.remember(stopped=False, proven=app.record.proven and not anew)
        await _wake(app)
    await await_start(app, dialogue)


async def stop(app: App, dialogue: Dialogue) -> None:
    async with app.operation("stop"):
        await app.open()
        already = app.state is State.STOPPED
        app.remember(stopped=True)
        app.progress.wanted = False
        await app.progress.interrupt(Event.STOP)
        await app.halt()
    if not already:
        app.history.add("stop", "stopped by the operator")
    dialogue.say(f"{app.name} is stopped, until `pcx-supervisor start {app.name}`")


async def restart(app: App, dialogue: Dialogue) -> None:
    async with _operation(app, "restart"):
        app.remember(stopped=False)
        if await replace_worker(app, dialogue):
            return
        await _wake(app)
    await await_start(app, dialogue)


async def replace_worker(app: App, dialogue: Dialogue) -> bool:
    """Hands over to a new worker. One too ill for that is ended, and False is returned."""
    if (worker := app.worker) and not await probe(app, worker):
        await upgrade.restart(app, dialogue)
        return True
    if worker:
        async with app.taken_over():
            await worker.stop(GRACE_SECONDS)
    return False


async def lock(app: App, dialogue: Dialogue) -> None:
    await _set_lock(app, "lock")
    app.history.add("lock", "locked by the operator")
    dialogue.say(f"{app.name} is locked: reads go on, and writes wait for `unlock`")


async def unlock(app: App, dialogue: Dialogue) -> None:
    await _set_lock(app, "unlock")
    app.history.add("unlock", "unlocked by the operator")
    dialogue.say(f"{app.name} is unlocked")


async def account(
    app: App, dialogue: Dialogue, *, arguments: list[str], password: str | None = None
) -> Any:
    await _ensure_database(app)
    # It waits for its turn but does not keep it: under the lock, `unlock` must get through.
    async with app.operation("account", background=True):
        await settle(app)
    return await app.run_command(
        _release_of(app),
        "account",
        *arguments,
        stdin=password,
        seconds=patience_seconds(app.config),
    )


async def upgrade_app(
    app: App, dialogue: Dialogue, *, dry_run: bool = False, force: bool = False
) -> None:
    async with _operation(app, "upgrade --dry-run" if dry_run else "upgrade"):
        if dry_run or _has_had_data(app) or not await _replace_unused_release(app):
            await upgrade.upgrade(app, dialogue, dry_run=dry_run, force=force)
            return
        dialogue.say(f"{app.name} has no data to migrate; it has release {app.record.release} now")
    await await_start(app, dialogue)


async def rollback(app: App, dialogue: Dialogue, *, force: bool = False) -> None:
    async with _operation(app, "rollback"):
        await upgrade.rollback(app, dialogue, force=force)


async def restore(app: App, dialogue: Dialogue, *, backup: str, force: bool = False) -> None:
    async with _operation(app, "restore"):
        await upgrade.restore(app, dialogue, backup, force=force)


async def back_up(app: App, dialogue: Dialogue) -> None:
    await _ensure_database(app)
    async with _operation(app, "backup"):
        await backups.backup(app, dialogue)


async def list_backups(app: App, dialogue: Dialogue) -> Any:
    return await backups.list_backups(app)


async def await_start(app: App, dialogue: Dialogue) -> None:
    state = await app.progress.settled()
    if state is State.BACKOFF:
        raise SupervisorError(f"{app.name} did not start: {app.progress.reason}")
    dialogue.say(f"{app.name} is {state} at {app.config.url}")


@contextlib.asynccontextmanager
async def _operation(app: App, name: str) -> AsyncIterator[None]:
    """Runs on an app that is neither mid-start nor half upgraded, and records a failure."""
    await app.progress.until(lambda: app.state is not State.STARTING)
    async with app.operation(name):
        try:
            await settle(app)
            yield
        except Exception as error:
            if not isinstance(error, Declined):
                app.history.add(name, explain(error), failed=True)
            raise
    # So that `status`, run right after the command, shows where it led.
    await app.progress.until(lambda: app.state is not State.STARTING)


async def _wake(app: App) -> None:
    app.progress.wanted = True
    if app.state is not State.STARTING:
        await app.progress.interrupt(Event.START)


async def _ensure_database(app: App) -> None:
    """An on-demand app has no database until its first start."""
    await app.progress.until(lambda: app.state is not State.STARTING)
    if app.state is State.IDLE and not app.record.proven:
        await _wake(app)
        await app.progress.settled()
    if not _has_had_data(app):
        why = app.progress.reason or f"run `pcx-supervisor start {app.name}`"
        raise SupervisorError(f"{app.name} has no database yet: {why}")


def _has_had_data(app: App) -> bool:
    return app.record.proven or (app.config.data_dir / "data.db").exists()


async def _replace_unused_release(app: App) -> bool:
    """Returns False if a start has given the app data meanwhile."""
    release = await app.stage()
    async with app.taken_over():
        if unused := not _has_had_data(app):
            app.remember(release=release.id)
    return unused


async def _set_lock(app: App, op: str) -> None:
    await _ensure_database(app)
    async with _operation(app, op), contextlib.AsyncExitStack() as stack:
        if not app.worker or app.worker.parking:
            # The marker can be changed from outside only while no worker starts.
            await stack.enter_async_context(app.taken_over())
        with trio.move_on_after(_LOCK_TIMEOUT) as deadline:
            if worker := app.worker:
                # A lock stays set even if its drain fails.
                worker.locked |= op == "lock"
                await worker.call(op)
                worker.locked = op == "lock"
            else:
                await app.run_command(_release_of(app), "maintenance", op, "--json")
        if deadline.cancelled_caught:
            raise SupervisorError(f"the worker of {app.name} did not answer; see `status`")


def _release_of(app: App) -> Release:
    if release := app.release:
        return release
    raise SupervisorError(f"{app.name} has no release yet: {app.progress.reason or app.state}")

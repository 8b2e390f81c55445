"""The operator's commands on one app. Each returns when its change is done."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import trio

from pcx_supervisor import backups, offsite, protocol, upgrade
from pcx_supervisor.config.values import format_duration
from pcx_supervisor.control import account_history
from pcx_supervisor.errors import Declined, SupervisorError, WorkerError, explain
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.lifecycle.health import probe
from pcx_supervisor.lifecycle.states import Event, State
from pcx_supervisor.logs.reporter import Reporter
from pcx_supervisor.processes.timeouts import database_bytes, stall_timeout
from pcx_supervisor.processes.worker import GRACE_SECONDS
from pcx_supervisor.releases.store import Release

# The worker gives writes in flight 30 seconds to drain.
_LOCK_TIMEOUT = 40


async def start(app: App, reporter: Reporter, *, allow_empty: bool = False) -> None:
    async with app.operation("start"):
        await app.open()
        if app.worker and not app.saved.stopped:
            reporter.say(f"{app.name} is already running")
            return
        _refuse_if_barred(app)
        anew = allow_empty and not database_bytes(app.config.data_dir)
        if anew:
            app.save(proven=False, began_empty_at=None)
        app.save(stopped=False)
        await _wake(app)
    await await_start(app, reporter)


async def stop(app: App, reporter: Reporter) -> None:
    async with app.operation("stop"):
        await app.open()
        already = app.state is State.STOPPED
        app.save(stopped=True)
        app.lifecycle.wanted = False
        await app.lifecycle.interrupt(Event.STOP)
        await app.halt()
    if not already:
        app.history.add("stop", "stopped by the operator")
    reporter.say(f"{app.name} is stopped, until `pcx-supervisor start {app.name}`")


async def restart(app: App, reporter: Reporter) -> None:
    async with operation(app, "restart"):
        _refuse_if_barred(app)
        app.save(stopped=False)
        if await replace_worker(app, reporter):
            return
        await _wake(app)
    await await_start(app, reporter)


async def replace_worker(app: App, reporter: Reporter) -> bool:
    """Hands over to a new worker. If the old one fails its probe, stops it and returns False."""
    if (worker := app.worker) and not await probe(app, worker):
        await upgrade.restart(app, reporter)
        return True
    if worker:
        async with app.taken_over():
            await worker.stop(GRACE_SECONDS)
    return False


async def lock(app: App, reporter: Reporter) -> None:
    await _set_lock(app, "lock")
    app.history.add("lock", "locked by the operator")
    reporter.say(f"{app.name} is locked: reads go on, and writes wait for `unlock`")


async def unlock(app: App, reporter: Reporter) -> None:
    await _set_lock(app, "unlock")
    app.history.add("unlock", "unlocked by the operator")
    reporter.say(f"{app.name} is unlocked")


async def account(
    app: App, reporter: Reporter, *, arguments: list[str], password: str | None = None
) -> Any:
    await _ensure_database(app)
    # The operation ends before the command runs: on a locked app, `unlock` must get through.
    async with app.operation("account", background=True):
        await app.recover_interrupted()
    action, *rest = arguments
    where = [f"--url={app.config.listen.local_url}"] if action == "invite" else []
    words = "account", action, *where, *rest
    seconds = stall_timeout(app.config)
    result = await app.run_command(_release_of(app), *words, stdin=password, seconds=seconds)
    account_history.record(app.history, action, result)
    return result


async def access(app: App, reporter: Reporter, *, email: str | None = None) -> Any:
    await _ensure_database(app)
    only = [] if email is None else [f"--as={email}"]
    # An upgrade must not change the schema, or replace the data, under the count.
    async with app.operation("access"):
        await app.recover_interrupted()
        return await app.run_command(_release_of(app), "access", "--json", *only)


async def upgrade_app(
    app: App, reporter: Reporter, *, dry_run: bool = False, force: bool = False
) -> None:
    async with operation(app, "upgrade --dry-run" if dry_run else "upgrade"):
        if dry_run or _has_had_data(app) or not await _replace_unused_release(app):
            await upgrade.upgrade(app, reporter, dry_run=dry_run, force=force)
            if not dry_run and app.history.failure("upgrade"):
                app.history.add("upgrade", "there is nothing to upgrade")  # This ends the alert.
            if dry_run or app.state is not State.BACKOFF:
                return
            # The release that had gone may be back, under the same id.
            await _wake(app)
        else:
            release = app.saved.release
            reporter.say(f"{app.name} has no data to migrate; it has release {release} now")
    await await_start(app, reporter)


async def rollback(app: App, reporter: Reporter, *, force: bool = False) -> None:
    async with operation(app, "rollback"):
        await upgrade.rollback(app, reporter, force=force)


async def restore(app: App, reporter: Reporter, *, backup: str, force: bool = False) -> None:
    async with operation(app, "restore"):
        await upgrade.restore(app, reporter, backup, force=force)


async def erase(app: App, reporter: Reporter, *, collection: str, id: str) -> None:
    await _ensure_database(app)
    await reporter.confirm(f"Erase {collection} {id} from {app.name}? This cannot be undone.")
    async with operation(app, "erase"), contextlib.AsyncExitStack() as stack:
        if not app.worker or app.worker.stopping_idle:
            await stack.enter_async_context(app.taken_over())
        # Litestream's lock would keep the old text in the write-ahead log.
        stack.callback(app.data_access.give_back)
        await app.data_access.claim()
        folder = str(await app.backups_dir())
        if worker := app.worker:
            try:
                result = await worker.call(
                    "erase", collection=collection, record=id, backups=folder
                )
            except WorkerError as error:
                if error.code != "unknown_op":
                    raise
                raise app.too_old_for("erase") from None
        else:
            words = "erase", "--json", "--yes", "--backupsDir", folder, "--", collection, id
            result = await app.run_command(_release_of(app), *words)
    erased = protocol.read(protocol.Erased, result)
    app.history.add("erase", f"erased {collection} {id}")
    reporter.say(
        f"erased {collection} {id}: {'its row, ' if erased.row else ''}{erased.history_entries} "
        f"history entries, {erased.audit_entries} audit entries and {erased.files} files"
    )
    if erased.backups:
        reporter.say(
            f"these backups still hold it, as do any copies of them: {', '.join(erased.backups)}"
        )
    else:
        reporter.say("no backup on this host holds it")
    if service := offsite.service_of(app):
        if service.replicator:
            # A new replica clears this host's spool, and lets the old one expire.
            service.replicator.start_afresh()
        kept = format_duration(service.config.keep_for)
        reporter.say(f"the copies in {service.archive.bucket.url} hold it for at least {kept} more")


async def back_up(app: App, reporter: Reporter) -> None:
    await _ensure_database(app)
    async with operation(app, "backup"):
        await backups.backup(app, reporter)
    if (service := offsite.service_of(app)) and (error := service.errors.get("lease")):
        reporter.say(f"Warning: it goes offsite only once this is mended: {error[1]}")


async def list_backups(app: App, reporter: Reporter) -> Any:
    return await backups.list_backups(app)


async def await_start(app: App, reporter: Reporter) -> None:
    state = await app.lifecycle.wait_for_start()
    if state is State.BACKOFF:
        raise SupervisorError(f"{app.name} did not start: {app.lifecycle.reason}")
    reporter.say(f"{app.name} is {state} at {app.config.url}")


@contextlib.asynccontextmanager
async def operation(app: App, name: str) -> AsyncIterator[None]:
    """Runs an operation once any start and recovery are over, and records its failure."""
    await app.lifecycle.until(lambda: app.state is not State.STARTING)
    async with app.operation(name):
        try:
            await app.recover_interrupted()
            yield
        except Exception as error:
            if not isinstance(error, Declined):
                app.history.add(name, explain(error), failed=True)
            raise
    # So that `status`, run right after the command, shows where it led.
    await app.lifecycle.until(lambda: app.state is not State.STARTING)


def _refuse_if_barred(app: App) -> None:
    """Leaves an app whose data has moved on as it is. A start would be retried for ever."""
    if (service := offsite.service_of(app)) and service.barred:
        raise SupervisorError(f"{app.name} cannot start: {service.barred}")


async def _wake(app: App) -> None:
    app.lifecycle.wanted = True
    if app.state is not State.STARTING:
        await app.lifecycle.interrupt(Event.START)


async def _ensure_database(app: App) -> None:
    """Starts an on-demand app that has never run, and raises if there is still no database."""
    await app.lifecycle.until(lambda: app.state is not State.STARTING)
    if app.state is State.IDLE and not app.saved.proven:
        await _wake(app)
        await app.lifecycle.wait_for_start()
    if not _has_had_data(app):
        why = app.lifecycle.reason or f"run `pcx-supervisor start {app.name}`"
        raise SupervisorError(f"{app.name} has no database yet: {why}")


def _has_had_data(app: App) -> bool:
    return app.saved.proven or (app.config.data_dir / "data.db").exists()


async def _replace_unused_release(app: App) -> bool:
    """Gives an app without data a new release. Returns False if it has got data meanwhile."""
    release = await app.stage()
    async with app.taken_over():
        if unused := not _has_had_data(app):
            app.save(release=release.id)
    return unused


async def _set_lock(app: App, op: str) -> None:
    await _ensure_database(app)
    async with operation(app, op), contextlib.AsyncExitStack() as stack:
        if not app.worker or app.worker.stopping_idle:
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
    raise SupervisorError(f"{app.name} has no release yet: {app.lifecycle.reason or app.state}")

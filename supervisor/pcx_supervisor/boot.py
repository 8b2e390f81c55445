"""The work of the `starting` state: from a configuration to a worker that is ready."""

import contextlib

import trio

from pcx_supervisor import preflight, upgrade
from pcx_supervisor.app import App
from pcx_supervisor.dialogue import Unattended
from pcx_supervisor.errors import SupervisorError, WorkerError
from pcx_supervisor.lifecycle import Event
from pcx_supervisor.releases import Release


async def boot(app: App, *, failed_before: bool) -> Event:
    """Raises with the cause when the app cannot start."""
    await app.open()
    # Before anything slow, so that connections queue. A failure is reported further down.
    if not app.record.stopped:
        with contextlib.suppress(SupervisorError):
            app.open_port()
    if app.unsettled:
        async with app.operation("recovery", background=True):
            await settle(app)
    if app.record.stopped:
        return Event.STOP
    if app.worker:
        return Event.BOOTED
    app.open_port()
    release = await _choose_release(app, failed_before)
    if app.config.on_demand and not app.progress.wanted:
        return Event.PARKED
    await _start_worker(app, release)
    return Event.BOOTED


async def settle(app: App) -> None:
    """Finishes or undoes an operation that was cut short. The caller holds `app.operation`."""
    await app.open()
    if app.unsettled:
        await upgrade.recover(app)
        app.unsettled = False


async def _choose_release(app: App, failed_before: bool) -> Release:
    restage = not app.record.release or (failed_before and not app.record.proven)
    problems = await trio.to_thread.run_sync(
        lambda: preflight.find_problems(app.file_config, app.name, source=restage)
    )
    if problems:
        raise SupervisorError("; ".join(problems))
    if not restage and (release := app.release):
        return release
    async with app.operation("staging", background=True):
        release = await app.stage()
        app.remember(release=release.id)
        await app.prune_releases()
    return release


async def _start_worker(app: App, release: Release) -> None:
    try:
        await app.bring_up(release, migrate="never" if app.record.proven else "if-empty")
    except WorkerError as error:
        if error.code == "missing_database" and app.record.proven:
            raise SupervisorError(
                f"{app.config.data_dir} has no database, though the app has served before; put it"
                f" back, run `pcx-supervisor restore {app.name} BACKUP`, or begin anew with"
                f" `pcx-supervisor start {app.name} --allow-empty`"
            ) from None
        if error.code != "pending_migrations":
            raise
        await _migrate_imported_data(app, release, error)
        return
    app.remember(proven=True)


async def _migrate_imported_data(app: App, release: Release, refusal: WorkerError) -> None:
    # A server that was replaced in place must not migrate anything by surprise.
    if await app.installed_program(release) != release.program:
        raise SupervisorError(f"{refusal}; run `pcx-supervisor upgrade {app.name}`")
    async with app.operation("upgrade", background=True):
        await upgrade.upgrade(app, Unattended(app=app.name), release=release)
    if not app.worker:
        await app.bring_up(release, migrate="never")

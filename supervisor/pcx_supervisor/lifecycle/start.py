"""Starts an app: recovers it, chooses its release and brings up a worker."""

import contextlib
import time

import trio

from pcx_supervisor.errors import SupervisorError, WorkerError
from pcx_supervisor.lifecycle import preflight
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.lifecycle.former import renaming_problem
from pcx_supervisor.lifecycle.states import Event
from pcx_supervisor.processes.timeouts import database_bytes
from pcx_supervisor.releases.store import Release


async def start_app(app: App, *, failed_before: bool) -> Event:
    """Does the work of the `starting` state. Raises with the cause if the app cannot start."""
    await app.open()
    app.save_place()
    # Before anything slow, so that connections queue. A failure is reported further down.
    if not app.saved.stopped:
        with contextlib.suppress(SupervisorError):
            await app.open_port()
    if app.needs_recovery:
        async with app.operation("recovery", background=True):
            await app.recover_interrupted()
    if app.saved.stopped:
        return Event.STOP
    if app.worker:
        return Event.BOOTED
    await app.open_port()
    await app.host.check_offsite(app)
    release = await _choose_release(app, failed_before)
    if app.config.on_demand and not app.lifecycle.wanted:
        return Event.IDLED
    await _start_worker(app, release)
    return Event.BOOTED


async def _choose_release(app: App, failed_before: bool) -> Release:
    restage = not app.saved.release or (failed_before and not app.saved.proven)
    problems = await trio.to_thread.run_sync(
        lambda: preflight.find_problems(app.file_config, app.name, source=restage)
    )
    if not app.saved.proven and (renamed := renaming_problem(app.file_config, app.name)):
        problems.append(renamed)
    if problems:
        raise SupervisorError("; ".join(problems))
    if not restage and (release := app.release):
        return release
    async with app.operation("staging", background=True):
        release = await app.stage()
        if not app.saved.release and not database_bytes(app.config.data_dir):
            app.save(began_empty_at=time.time())
        app.save(release=release.id)
        await app.prune_releases()
    return release


async def _start_worker(app: App, release: Release) -> None:
    try:
        await app.bring_up(release, migrate="never" if app.saved.proven else "if-empty")
    except WorkerError as error:
        if error.code == "missing_database" and app.saved.proven:
            raise SupervisorError(
                f"{app.config.data_dir} has no database, though the app has served before; put it"
                f" back, run `pcx-supervisor restore {app.name} BACKUP`, or begin anew with"
                f" `pcx-supervisor start {app.name} --allow-empty`"
            ) from None
        if error.code != "pending_migrations":
            raise
        await _migrate_imported_data(app, release, error)
        return
    app.save(proven=True)


async def _migrate_imported_data(app: App, release: Release, error: WorkerError) -> None:
    # A server that was replaced in place must not migrate anything by surprise.
    if await app.installed_program(release) != release.program:
        raise SupervisorError(f"{error}; run `pcx-supervisor upgrade {app.name}`")
    async with app.operation("upgrade", background=True):
        await app.host.migrate_data(app, release)
    if not app.worker:
        await app.bring_up(release, migrate="never")

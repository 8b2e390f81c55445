"""`restart`, `upgrade`, `rollback` and `restore`: the checks before, and the report after."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import trio

from pcx_supervisor import protocol
from pcx_supervisor.backups.folders import find_backup, new_backup, read_manifest
from pcx_supervisor.errors import SupervisorError, WorkerError, explain
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.logs.reporter import Reporter
from pcx_supervisor.processes.timeouts import database_bytes, work_timeout
from pcx_supervisor.releases import migrations
from pcx_supervisor.releases.store import Release
from pcx_supervisor.upgrade import recovery, reports
from pcx_supervisor.upgrade.access import UNENFORCED, drops_enforcement, has_filters, preview_access
from pcx_supervisor.upgrade.journal import Journal, Kind, RollbackPoint, Upgrade
from pcx_supervisor.upgrade.runner import UpgradeRunner

MAX_ROLLBACK_POINTS = 20
# A restart is short, so its writes wait even where the app would have them refused at once.
RESTART_WAIT_MS = 30_000
# In effect no limit: each step of an upgrade has its own.
UNLIMITED_WAIT_MS = 24 * 3600 * 1000


async def restart(app: App, reporter: Reporter) -> None:
    await recovery.clean_up(app)
    journal, release = Journal(app.paths.root), app.saved.release
    assert release is not None
    planned = Upgrade(
        kind="restart", old_release=release, new_release=release, points=journal.points()
    )
    paused = await UpgradeRunner(
        app, reporter, planned, work_timeout=app.config.start_timeout, wait_ms=RESTART_WAIT_MS
    ).run()
    await trio.to_thread.run_sync(journal.clear)
    _announce(app, reporter, planned, "restarted", paused)


async def upgrade(
    app: App,
    reporter: Reporter,
    *,
    dry_run: bool = False,
    force: bool = False,
    release: Release | None = None,
) -> None:
    """Moves the app to `release`, or else to its source folder and the configured worker."""
    await recovery.clean_up(app)
    new = release or await app.stage()
    current = _release_on_disk(app)
    if not app.saved.proven and not database_bytes(app.config.data_dir):
        reporter.say(f"{app.name} has no data yet, so its first start takes the source as it is.")
        return
    same = app.saved.release == new.id
    if same and app.worker:
        reporter.say(f"{app.name} already runs release {new.id}; there is nothing to upgrade.")
        return
    try:
        rehearsal = await _rehearse_upgrade(app, reporter, current, new, force=force)
        before = await _preview(app, reporter, current or new, rehearsal)
        # Older code has older filters, which know nothing of what later migrations made private.
        is_older = current and app.saved.proven and _lacks_migrations(reporter, current, new)
        gives_rows = False
        is_filtered = before and (has_filters(before) or has_filters(rehearsal))
        if current and is_filtered and (dry_run or is_older):
            gives_rows = await preview_access(app, reporter, current, new)
        _say_all(reporter, reports.harm_lines(rehearsal))
        if is_widened := drops_enforcement(before, rehearsal):
            reporter.say(UNENFORCED)
        if dry_run:
            reporter.say("This was a dry run: nothing was changed.")
            return
        if same and app.saved.proven and not rehearsal.migrations:
            reporter.say(f"{app.name} already has release {new.id}; there is nothing to upgrade.")
            return
        wait_ms = _check_pause(app, rehearsal, force=force)
        if rehearsal.missing_files:
            await reporter.confirm(f"Upgrade {app.name}, with no backup to roll back to?")
        if is_widened:
            await reporter.confirm(f"Upgrade {app.name}, and stop enforcing its filters?")
        if gives_rows:
            await reporter.confirm(f"Upgrade {app.name} to older code, and show those rows?")
        if rehearsal.losses:
            await reporter.confirm(
                f"Upgrade {app.name}, and lose data or make it invalid? It is backed up first."
            )
    finally:
        await app.prune_releases({new.id})
    backup = await new_backup(app, "upgrade")
    points = Journal(app.paths.root).points()
    if app.saved.release and not same and app.saved.proven:
        points = [*points, RollbackPoint(app.saved.release, backup.name)][-MAX_ROLLBACK_POINTS:]
    planned = _plan(app, "upgrade", new, backup, points)
    await _carry_out(app, reporter, planned, f"upgraded to release {new.id}", wait_ms)


async def rollback(app: App, reporter: Reporter, *, force: bool = False) -> None:
    points = Journal(app.paths.root).points()
    if not points:
        raise SupervisorError(f"{app.name} has no upgrade to roll back")
    await recovery.clean_up(app)
    try:
        release = app.releases.load(points[-1].release)
        source = await find_backup(app, points[-1].backup)
    except SupervisorError as error:
        raise SupervisorError(
            f"{app.name} cannot go back further: release {points[-1].release} or its backup"
            f" {points[-1].backup} has been pruned or removed"
        ) from error
    wait_ms = await _confirm_restore(app, reporter, release, source, force=force, same_code=False)
    planned = _plan(
        app, "rollback", release, await new_backup(app, "rollback"), points[:-1], source
    )
    await _carry_out(app, reporter, planned, f"rolled back to release {release.id}", wait_ms)
    reporter.say(f"Revert or mend {app.config.path} too: an `upgrade` or a new host would use it")


async def restore(app: App, reporter: Reporter, backup: str, *, force: bool = False) -> None:
    await recovery.clean_up(app)
    source = await find_backup(app, backup)
    release = (app.saved.proven and app.intact_release) or await app.stage()
    wait_ms = await _confirm_restore(app, reporter, release, source, force=force, same_code=True)
    points = Journal(app.paths.root).points()
    planned = _plan(app, "restore", release, await new_backup(app, "restore"), points, source)
    await _carry_out(app, reporter, planned, f"restored {source.name}", wait_ms)


def _plan(
    app: App,
    kind: Kind,
    release: Release,
    backup: Path,
    points: list[RollbackPoint],
    source: Path | None = None,
) -> Upgrade:
    return Upgrade(
        kind=kind,
        old_release=app.saved.release,
        new_release=release.id,
        backup=str(backup),
        source=str(source) if source else None,
        data_dir=str(app.config.data_dir.resolve()),
        points=points,
    )


def _release_on_disk(app: App) -> Release | None:
    with suppress(SupervisorError):
        return app.release
    return None


def _lacks_migrations(reporter: Reporter, current: Release, new: Release) -> bool:
    names = migrations.names_in(current.folder), migrations.names_in(new.folder)
    if lacking := migrations.difference(*names):
        reporter.say(f"The source lacks {', '.join(lacking)}, whose changes stay in the data")
    return bool(lacking)


async def _rehearse_upgrade(
    app: App, reporter: Reporter, current: Release | None, new: Release, *, force: bool
) -> protocol.Rehearsal:
    """Rehearses `new`, and refuses it if it alters a migration that was applied."""

    async def altered(pending: Iterable[str] = ()) -> list[str]:
        if not (current and app.saved.proven):
            return []
        compare = migrations.altered_migrations
        return await trio.to_thread.run_sync(compare, current.folder, new.folder, set(pending))

    try:
        rehearsal = await _rehearse(app, reporter, new)
    except SupervisorError:
        _say_all(reporter, await altered())  # This may be the cause.
        raise
    problems = await altered(rehearsal.migrations)
    if problems and not force:
        raise SupervisorError(
            f"{'; '.join(problems)}; {migrations.REMEDY}, or use --force\nNothing was changed."
        )
    _say_all(reporter, problems)
    return rehearsal


async def _rehearse(
    app: App, reporter: Reporter, release: Release, source: Path | None = None
) -> protocol.Rehearsal:
    reporter.say(
        f"Rehearsing release {release.id} on a copy of {source.name if source else 'the data'}"
    )
    options: list[str | Path] = ["--backupsDir", await app.backups_dir()]
    if source:
        options += ["--from", source]
    limit = _work_timeout(app, source)
    try:
        printed = await app.run_command(release, "rehearse", "--json", *options, seconds=limit)
        return protocol.read(protocol.Rehearsal, printed)
    except WorkerError as error:
        if error.code == "died":
            # It could not remove its copy. If this fails too, the next rehearsal does.
            with suppress(WorkerError):
                await app.run_command(release, protocol.END_BACKUP, "drop", "--json")
        raise SupervisorError(f"the rehearsal failed: {error}\nNothing was changed.") from error


async def _preview(
    app: App, reporter: Reporter, current: Release, after: protocol.Rehearsal
) -> protocol.Description | None:
    """Says what would change. Returns the current release's description, if it gives one."""
    _say_all(reporter, reports.migration_lines(after.migrations))
    try:
        printed = await app.run_command(current, "describe", "--json")
        before = protocol.read(protocol.Description, printed)
    except (SupervisorError, OSError) as error:
        # Upgrading is the way out of a release that no longer runs.
        reporter.say(f"The current release cannot be described: {explain(error)}")
        return None
    _say_all(reporter, reports.difference_lines("Schema change", before.schema, after.schema))
    title = "Change in what SQL exposes"
    _say_all(reporter, reports.difference_lines(title, before.exposure, after.exposure))
    reporter.say(f"Expected pause: {after.pause_seconds:.2f} s")
    return before


def _check_pause(app: App, rehearsal: protocol.Rehearsal, *, force: bool) -> int:
    """Refuses a pause that would fail writes. Returns the least time they must wait, in ms."""
    if not app.worker:
        # They would queue on the port, and must fare no worse if a worker comes up first.
        return UNLIMITED_WAIT_MS
    maintenance = app.worker.maintenance
    if maintenance.adopted and rehearsal.pause_seconds * 1000 > maintenance.wait_ms and not force:
        raise SupervisorError(
            f"writes would wait about {rehearsal.pause_seconds:.2f} s, but maintenance.waitMs is"
            f" {maintenance.wait_ms}, so some would get 503. Use --force to go ahead all the same"
        )
    return 0


async def _confirm_restore(
    app: App, reporter: Reporter, release: Release, source: Path, *, force: bool, same_code: bool
) -> int:
    """Stages a backup and asks before later writes are discarded. Returns as `_check_pause`."""
    rehearsal = await _rehearse(app, reporter, release, source)
    try:
        if same_code and rehearsal.unknown_migrations and not force:
            raise SupervisorError(
                f"{source.name} is from a newer release: it has had"
                f" {', '.join(rehearsal.unknown_migrations)}, which release {release.id} lacks."
                " Upgrade first, or use --force"
            )
        if rehearsal.migrations:
            _say_all(reporter, reports.migration_lines(rehearsal.migrations))
        wait_ms = _check_pause(app, rehearsal, force=force)
        _say_all(reporter, reports.loss_lines(source, rehearsal))
        _say_all(reporter, reports.harm_lines(rehearsal))
        if rehearsal.problem:
            _say_all(reporter, reports.unreadable_data_lines(app, source))
        await reporter.confirm(f"Replace the data of {app.name}? It is saved as a backup first.")
    except SupervisorError:
        await app.run_command(release, protocol.END_BACKUP, "drop", "--json")
        raise
    return wait_ms


async def _carry_out(
    app: App, reporter: Reporter, planned: Upgrade, done: str, wait_ms: int
) -> None:
    seconds = _work_timeout(app, Path(planned.source) if planned.source else None)
    paused = await UpgradeRunner(
        app, reporter, planned, work_timeout=seconds, wait_ms=wait_ms
    ).run()
    reporter.say("Checking the backup")
    try:
        report = await recovery.finish(app, planned)
    except (SupervisorError, OSError) as error:
        _announce(app, reporter, planned, done, paused)
        raise SupervisorError(
            f"{app.name} is serving, but the backup in {planned.backup} could not be completed:"
            f" {explain(error)}\nThat is tried again before the next operation."
        ) from error
    if report.backup:
        reporter.say(f"The data as it was is in backup {report.backup.id}")
    elif report.damaged:
        reporter.say(f"The data as it was is damaged; it is kept in {report.damaged}")
    _announce(app, reporter, planned, done, paused)


def _announce(app: App, reporter: Reporter, planned: Upgrade, done: str, paused: float) -> None:
    app.history.add(
        planned.kind,
        done,
        release=planned.new_release,
        previous=planned.old_release,
        backup=Path(planned.backup).name if planned.backup else None,
        pause_seconds=round(paused, 3),
    )
    reporter.say(f"{app.name}: {done}" + (f"; writes waited {paused:.2f} s" if paused else ""))


def _work_timeout(app: App, source: Path | None) -> float:
    if source and (manifest := read_manifest(source)):
        size = manifest.database_bytes + manifest.file_bytes
        return work_timeout(app.config, size, manifest.files)
    return work_timeout(app.config)


def _say_all(reporter: Reporter, lines: Iterable[str]) -> None:
    for line in lines:
        reporter.say(line)

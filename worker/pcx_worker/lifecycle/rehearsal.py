"""Tries a release on a copy of the data: migrate, boot, probe. The real data is only read."""

import os
import shutil
import socket
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import apsw

from pcx_worker.backups import contents, copies
from pcx_worker.backups.catalog import Backup
from pcx_worker.backups.making import backup_bytes, bucket_files, remove_folders
from pcx_worker.backups.revocations import keep_revocations
from pcx_worker.backups.space import database_bytes, require_space
from pcx_worker.backups.upgrade import DataUpgrade
from pcx_worker.config import ContextConfig
from pcx_worker.errors import CommandError, StartupError
from pcx_worker.http.relay import RELAY_HOST
from pcx_worker.lifecycle import inspection
from pcx_worker.lifecycle.launch import boot, run_service
from pcx_worker.lifecycle.losses import find_losses
from pcx_worker.lifecycle.probes import check_http
from pcx_worker.lifecycle.service import Service
from pcx_worker.migrations import migration_files
from pcx_worker.options import Options
from pcx_worker.reads.audience import Audience, compare_access
from pcx_worker.runtime import Runtime
from pcx_worker.store import paths
from pcx_worker.store.retention import files_under


def rehearse(options: Options, backups_dir: Path, source: Backup | None) -> dict[str, Any]:
    """Rehearse and report. With `source`, use that backup, and leave it staged for a restore."""
    data_dir = options.data_dir
    stage = paths.private(data_dir, paths.REHEARSAL)
    live, copy = data_dir / paths.DATABASE, stage / paths.DATABASE
    original = source.database if source else live
    remove_folders(stage)
    # A migration may rewrite everything. The rehearsal's own copy is gone before the backup is
    # made, so on one file system the two need the same room.
    size = database_bytes(original)
    require_space((data_dir, 2 * size))
    require_space((data_dir, size), (backups_dir, backup_bytes(data_dir, backups_dir)))
    report: dict[str, Any] = {}
    try:
        if source:
            DataUpgrade(data_dir).stage(source)
            report |= _compare(source, live, options.migrations_dir)
        stage.mkdir(mode=0o700)
        began = time.monotonic()
        copies.copy_online(original, copy)
        copying = time.monotonic() - began
        if source:
            report["revocations"] = keep_revocations(copy, source, data_dir)
        else:
            copies.check_integrity(copy, "the database")
            report["missingFiles"] = _missing_files(data_dir, copy)
        before = _keep_for_comparison(copy, options.migrations_dir)
        storage = source.storage if source else data_dir / paths.STORAGE
        _mirror(storage, stage / paths.STORAGE)
        _forbid_rewriting(storage.resolve())
        reachable = _cut_off_network()
        began = time.monotonic()
        runtime = boot(replace(options, data_dir=stage), "always", rehearsal=True)
        report["pauseSeconds"] = round(copying + time.monotonic() - began, 3)
        report["losses"] = find_losses(before, copy, runtime.app.collections) if before else []
        _probe(runtime, reachable)
        return report | {"migrations": runtime.migrated} | inspection.describe(copy, runtime.config)
    except BaseException as error:
        remove_folders(paths.private(data_dir, paths.INCOMING))
        if type(error) is StartupError and (unknown := report.get("unknownMigrations")):
            raise StartupError(
                f"{error}\nThe backup is another app's, or a newer release's: it has had"
                f" {', '.join(unknown)}"
            ) from error
        raise
    finally:
        remove_folders(stage)


def rehearse_access(options: Options, earlier: ContextConfig) -> dict[str, Any]:
    """Migrate a copy, and report who gains or loses rows, from what the `earlier` config shows."""
    stage = paths.private(options.data_dir, paths.REHEARSAL)
    live, before = options.data_dir / paths.DATABASE, stage / "before.db"
    storage, after = options.data_dir / paths.STORAGE, stage / paths.DATABASE
    remove_folders(stage)
    require_space((options.data_dir, 3 * database_bytes(live)))
    try:
        stage.mkdir(mode=0o700)
        copies.copy_online(live, before)
        copies.copy_online(before, after)
        _mirror(storage, stage / paths.STORAGE)
        _forbid_rewriting(storage.resolve())
        _cut_off_network()
        runtime = boot(replace(options, data_dir=stage), "always", rehearsal=True)
        runtime.closing.close()
        assert runtime.config
        with copies.connect(before) as old, copies.connect(after) as new:
            audiences = Audience(old, earlier), Audience(new, runtime.config)
            return compare_access(*audiences, same_data=not runtime.migrated)
    finally:
        remove_folders(stage)


def _compare(source: Backup, live: Path, migrations_dir: Path) -> dict[str, Any]:
    known = {path.name for path in migration_files(migrations_dir)}
    try:
        known |= contents.applied_migrations(live)
        report: dict[str, Any] = {"changes": inspection.changes_since(source.database, live)}
    except (CommandError, apsw.Error) as error:
        report = {"problem": str(error)}
    unknown = sorted(contents.applied_migrations(source.database) - known)
    return report | {"unknownMigrations": unknown}


def _missing_files(data_dir: Path, copy: Path) -> str | None:
    """Say so if files are missing, which would spoil the backup that a rollback needs."""
    storage = data_dir / paths.STORAGE
    present = {str(path.relative_to(storage)) for path in files_under(storage)}
    if listing := bucket_files(data_dir, copy):
        present.update(info.key for info in listing[1])
    if lacking := contents.lacking_files(copy, present):
        # The app may have deleted some since the copy was made.
        lacking &= contents.lacking_files(data_dir / paths.DATABASE, present)
    return contents.describe_lacking(lacking) if lacking else None


def _keep_for_comparison(copy: Path, migrations_dir: Path) -> Path | None:
    """Duplicate the copy if migrations are about to change it."""
    applied = {Path(name).stem for name in contents.applied_migrations(copy)}
    if all(path.stem in applied for path in migration_files(migrations_dir)):
        return None
    require_space((copy.parent, 2 * database_bytes(copy)))
    return Path(shutil.copyfile(copy, copy.with_name("before.db")))


def _mirror(storage: Path, target: Path) -> None:
    """Link to the stored files, so that a migration can read them but delete only links."""
    for file in files_under(storage):
        link = target / file.relative_to(storage)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)


def _forbid_rewriting(storage: Path) -> None:
    """Refuse writes to stored files: through a link, they would change the real file for good."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            file, _, flags = arguments
            writes = flags & (os.O_WRONLY | os.O_RDWR) and not isinstance(file, int)
            if writes and Path(os.fsdecode(os.path.realpath(file))).is_relative_to(storage):
                raise PermissionError("stored files must not be changed in place; save a new one")

    sys.addaudithook(audit)


def _cut_off_network() -> set[object]:
    """Refuse all network connections, except to addresses later added to the returned set."""
    reachable: set[object] = set()

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("socket.connect", "socket.sendto"):
            sock, address = arguments
            if sock.family != socket.AF_UNIX and tuple(address) not in reachable:
                raise ConnectionRefusedError("the network is off in a rehearsal (app.rehearsal)")

    sys.addaudithook(audit)
    return reachable


def _probe(runtime: Runtime, reachable: set[object]) -> None:
    failures: list[Exception] = []

    async def probe_and_stop(service: Service) -> None:
        relay = service.open_relay()
        reachable.add((RELAY_HOST, relay.port))
        try:
            await check_http(service, relay)
        except Exception as error:
            failures.append(error)
        service.stop()

    run_service(runtime, None, probe_and_stop)
    if failures:
        raise failures[0]

"""Opens an app: its database, hooks, migrations and SQL service, in that order."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import apsw

from pcx_worker import appcode, migrations, system_tables
from pcx_worker.access.unsupported import unsupported_features
from pcx_worker.app import App, AppEvent
from pcx_worker.config import ContextConfig, load_config
from pcx_worker.errors import CommandError, StartupError, blaming
from pcx_worker.options import Options
from pcx_worker.records.filters.policy import Policy
from pcx_worker.settings import environment
from pcx_worker.settings.model import load_settings
from pcx_worker.store import paths, statistics
from pcx_worker.store.database import Database
from pcx_worker.store.errors import is_disk_full
from pcx_worker.store.outside import CommandNotes
from pcx_worker.store.paths import reserve_released

if TYPE_CHECKING:
    from pcx_worker.reads.exposure import ExposureCache
    from pcx_worker.reads.service import ReadService

Migrate = Literal["always", "if-empty", "never"]
READ_ONLY_FLAG = "pocketcontextMaintenanceReadOnly"


@dataclass(slots=True)
class Runtime:
    app: App
    options: Options
    config: ContextConfig | None
    reads: "ReadService | None"
    migrated: list[str]
    """The migrations that this start applied."""
    closing: ExitStack = field(default_factory=ExitStack)
    blueprints: list[str] = field(default_factory=list)
    """The Quart app's blueprints, each as `module:variable`."""
    supervisor_backup: Callable[[], str] | None = None
    """Has the supervisor make a backup, and returns its id. None with no supervisor."""


@contextmanager
def open_app(
    options: Options, *, create: bool = True, rehearsal: bool = False, serving: bool = False
) -> Iterator[App]:
    """Open the database, load the hooks and bootstrap them. No migration is applied."""
    path = options.data_dir / paths.DATABASE
    if not create and not (path.is_file() and path.stat().st_size):
        raise CommandError(f"the database {path} is missing or empty", "missing_database")
    with blaming(options.hooks_dir):
        environment.leave_to_hooks(options.hooks_dir, options.context_config)
    with ExitStack() as closing:
        try:
            options.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            closing.enter_context(reserve_released(options.data_dir))
            db = Database(path)
            closing.callback(db.close)
            if not serving:
                db.observe(CommandNotes())
            app = App(options.data_dir, db, rehearsal=rehearsal)
            closing.callback(app.grants.store.close)
            if not system_tables.is_initialised(app):
                system_tables.initialise(app)
            _refuse_unsupported(app)
            _create_auxiliary(options.data_dir / paths.AUXILIARY)
            if serving:
                statistics.keep_out(db)
        except (apsw.Error, OSError) as error:
            cause = "the disk is full" if is_disk_full(error) else error
            raise StartupError(f"cannot open the database {path}: {cause}") from error

        def mirror_lock() -> None:
            app.store[READ_ONLY_FLAG] = db.gate.locked

        mirror_lock()
        db.gate.subscribe(mirror_lock)
        app.policy.current = _policy_on_demand(app, options)
        appcode.load_hooks(app, options.hooks_dir)
        with blaming(options.hooks_dir):
            app.on.bootstrap.trigger(AppEvent(app))
            _save_bucket(app)
        yield app
        with blaming(options.hooks_dir):
            app.on.terminate.trigger(AppEvent(app))


def _create_auxiliary(path: Path) -> None:
    """Create PocketBase's database of logs, empty. pcx never uses it, but containers expect it."""
    if not path.exists():
        with suppress(apsw.Error):
            connection = apsw.Connection(str(path))
            connection.pragma("journal_mode", "wal")
            connection.close()


def _policy_on_demand(app: App, options: Options) -> Callable[[], Policy | None]:
    """The policy for hooks that run with no SQL service: in a migration or a command."""

    @cache
    def exposures() -> "ExposureCache | None":
        config = load_config(options.context_config) if options.context_config else None
        if not (config and config.snapshot):
            return None
        from pcx_worker.reads.exposure import ExposureCache

        return ExposureCache(app.db, app.collections, config, migrating=True)

    return lambda: found.current().policy if (found := exposures()) else None


def migration_loader(app: App, options: Options) -> migrations.Loader:
    return partial(appcode.load_migration, app, options.hooks_dir)


def open_runtime(
    options: Options, *, migrate: Migrate = "always", rehearsal: bool = False
) -> Runtime:
    """Open everything that a server needs. `closing.close()` on the result closes it."""
    config = load_config(options.context_config) if options.context_config else None
    with ExitStack() as closing:
        app = closing.enter_context(
            open_app(options, create=migrate != "never", rehearsal=rehearsal, serving=True)
        )
        pending = migrations.pending_files(app, options.migrations_dir)
        if pending and not (migrate == "always" or (migrate == "if-empty" and _is_unused(app))):
            names = ", ".join(path.name for path in pending)
            raise CommandError(f"these migrations are pending: {names}", "pending_migrations")
        migrated = migrations.apply_pending(
            app, options.migrations_dir, migration_loader(app, options)
        )
        _refuse_unsupported(app)
        reads = None
        if config:
            from pcx_worker.reads.service import ReadService

            reads = ReadService(app.db, app.collections, config)
            closing.callback(reads.close)
            if config.snapshot:
                app.policy.current = partial(attrgetter("exposure.policy"), reads)
        with blaming(options.hooks_dir):
            app.on.serve.trigger(AppEvent(app))
        return Runtime(app, options, config, reads, migrated, closing.pop_all())


def _save_bucket(app: App) -> None:
    """Store S3 settings that a hook has set and not saved, since a backup runs no hooks."""
    with app.db.reading() as connection:
        stored = load_settings(connection)
    if app.settings.s3 != stored.s3:
        stored.s3 = app.settings.s3
        app.save(stored)


def _is_unused(app: App) -> bool:
    """Tell whether the database is new, or its first migration failed and left nothing."""
    own = [each for each in app.collections.all() if not each.system]
    return (
        not migrations.applied_names(app)
        and [each.name for each in own] == ["users"]
        and not app.count_records("users")
    )


def _refuse_unsupported(app: App) -> None:
    if features := unsupported_features(app.collections.all(), app.settings):
        raise StartupError(f"{app.data_dir} relies on what pcx lacks: {'; '.join(features)}")

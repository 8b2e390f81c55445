"""The object that migrations, hooks and routes work with."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import apsw

from pcx_worker.access.grants import Grants
from pcx_worker.access.unsupported import refuse_unsupported
from pcx_worker.cron import Cron
from pcx_worker.errors import MissingError
from pcx_worker.events import Event, Hook, source_of, watched
from pcx_worker.files.storage import open_store
from pcx_worker.files.store import FileStore
from pcx_worker.history.recorder import History
from pcx_worker.log import log
from pcx_worker.mail.hooks import MailHooks
from pcx_worker.realtime.broker import Broker
from pcx_worker.records import attachments, lookup, raw_sql, writes
from pcx_worker.records.catalog import Catalog
from pcx_worker.records.collection import Collection
from pcx_worker.records.hooks import RecordHooks
from pcx_worker.records.query import find
from pcx_worker.records.query.policy import AppPolicy
from pcx_worker.records.record import Record
from pcx_worker.records.repository import WriteListener
from pcx_worker.records.schema import changes
from pcx_worker.records.stages import Stages
from pcx_worker.routing.hooks import RequestHooks
from pcx_worker.routing.router import (
    DEFAULT_BODY_LIMIT,
    Middleware,
    RouteHandler,
    Router,
    custom_action,
)
from pcx_worker.settings.environment import overlay_settings, without_overlay
from pcx_worker.settings.model import Settings, load_settings, store_settings
from pcx_worker.settings.validation import validate_settings
from pcx_worker.store.cached import Cached
from pcx_worker.store.database import Database
from pcx_worker.store.transaction import Transaction

R = TypeVar("R", bound=RouteHandler)
Params = Mapping[str, Any] | None


class AppEvent(Event):
    """An event about the app as a whole."""

    def __init__(self, app: "App") -> None:
        self.app = app


class Hooks(RecordHooks["App"], MailHooks["App"], RequestHooks):
    """Every event that an app can hook, as `app.on.<name>`."""

    def __init__(self) -> None:
        super().__init__()
        self.bootstrap: Hook[AppEvent] = Hook("bootstrap")
        """At every start, before the app's migrations."""
        self.serve: Hook[AppEvent] = Hook("serve")
        """After migrations, before the first request."""
        self.terminate: Hook[AppEvent] = Hook("terminate")

    def by_name(self) -> dict[str, Hook[Any]]:
        """Internal. Every hook, for code that binds them by name."""
        return {name: hook for name, hook in vars(self).items() if isinstance(hook, Hook)}


def _effective_settings(connection: apsw.Connection) -> Settings:
    settings = load_settings(connection)
    overlay_settings(settings)
    return settings


class App:
    """An app's data, hooks and routes.

    A transaction belongs to the thread that opened it: every call made inside one joins it.
    """

    def __init__(self, data_dir: Path, db: Database, *, rehearsal: bool = False) -> None:
        self.data_dir = data_dir
        self.rehearsal = rehearsal
        """True while an upgrade is tried on a copy: send no mail and call no other service."""
        self.on = Hooks()
        self.cron = Cron(db)
        self.log = log
        self.store: dict[str, Any] = {}
        """Values that hooks share for the life of the process."""
        self.realtime = Broker(self)
        self.policy = AppPolicy(db)
        """In a filtered app, answers who sees what."""
        # The rest is internal.
        self.db = db
        self.collections = Catalog(db)
        self.router = Router()
        self._open_store = lru_cache(1)(partial(open_store, data_dir, rehearsal=rehearsal))
        self.stages: dict[str, Stages] = {}
        self.handovers: list[Callable[[Record], Iterable[str]]] = []
        # Only a server limits it, so that a migration or a command can delete anything.
        self.cascade_seconds = math.inf
        self.history = History(self)
        self.write_listeners: list[WriteListener] = [self.history.record, self.realtime.announce]
        self.grants = Grants(self, data_dir)
        self.write_listeners.append(self.grants.follow_account)
        self.settings_cache = Cached(db, _effective_settings)

    @property
    def settings(self) -> Settings:
        """The app's settings. To change them, pass a changed `settings.copy()` to `save`."""
        return self.settings_cache.get()

    @property
    def is_locked(self) -> bool:
        """Whether the maintenance lock is on, so that a write would wait."""
        return self.db.gate.locked

    @property
    def files(self) -> FileStore:
        """Internal. The file store that the settings name."""
        return self._open_store(self.settings.s3.address)

    def transaction(self) -> AbstractContextManager[Transaction]:
        """Open a transaction: all writes in the block commit together, or none does."""
        return self.db.transaction()

    def sql(self, statement: str, params: Sequence[Any] | Params = None) -> list[dict[str, Any]]:
        """Run raw SQL, with no rules or hooks, and return its rows. Bind with `?` or `:name`."""

        def forget_cached() -> None:
            if "_collections" in statement.lower():
                self.collections.invalidate()
            if "_params" in statement.lower():
                self.settings_cache.invalidate()

        return raw_sql.run(self.db, statement, params, after_write=forget_cached)

    def find_collection(self, name_or_id: str) -> Collection:
        """A copy of the collection, to change and save. Raises MissingError."""
        return self.collections.require(name_or_id).copy()

    def new_record(self, collection: Collection | str, values: Params = None) -> Record:
        return Record(self.collections.require(collection), values)

    def create(self, collection: Collection | str, values: Mapping[str, Any]) -> Record:
        """Make a record and save it."""
        record = self.new_record(collection, values)
        self.save(record)
        return record

    def get_record(self, collection: Collection | str, record_id: str) -> Record | None:
        return lookup.by_id(self, self.collections.require(collection), record_id)

    def find_record(self, collection: Collection | str, record_id: str) -> Record:
        """As `get_record`, but raises MissingError."""
        if (record := self.get_record(collection, record_id)) is None:
            name = collection if isinstance(collection, str) else collection.name
            raise MissingError(f"{name} has no record {record_id!r}")
        return record

    def find_by(self, collection: Collection | str, /, **equal: Any) -> Record | None:
        """The first record whose fields have these values."""
        found = lookup.by_values(self, self.collections.require(collection), equal, limit=1)
        return found[0] if found else None

    def find_all_by(self, collection: Collection | str, /, **equal: Any) -> list[Record]:
        return lookup.by_values(self, self.collections.require(collection), equal)

    def find_account(self, collection: Collection | str, email: str) -> Record | None:
        return lookup.by_identity(self, self.collections.require(collection), "email", email)

    def find_records(
        self,
        collection: Collection | str,
        filter: str = "",
        params: Params = None,
        *,
        sort: str = "",
        limit: int = 0,
        offset: int = 0,
    ) -> list[Record]:
        """Search with the rule language. Bind values as `{:name}`."""
        stored = self.collections.require(collection)
        return find.find_records(
            self, stored, filter, sort=sort, limit=limit, offset=offset, params=params
        )

    def count_records(
        self, collection: Collection | str, filter: str = "", params: Params = None
    ) -> int:
        return find.count_records(self, self.collections.require(collection), filter, params=params)

    def validate(self, record: Record) -> None:
        """Validate without saving. Raises ValidationError."""
        writes.validate(self, record)

    def save(
        self, model: Record | Collection | Settings, *, validate: bool = True, hooks: bool = True
    ) -> None:
        """Create or update. API rules do not apply. Raises ValidationError."""
        if isinstance(model, Record):
            writes.save(self, model, checked=validate, hooks=hooks)
        elif isinstance(model, Collection):
            refuse_unsupported([model])
            changes.resolve_relation_names(self, model)
            changes.save_collection(self, model, checked=validate)
        else:
            with self.db.transaction() as transaction:
                settings = without_overlay(model, load_settings(transaction.connection))
                if validate:
                    validate_settings(settings)
                store_settings(transaction.connection, settings)
                self.settings_cache.invalidate()

    def delete(self, model: Record | Collection, *, hooks: bool = True) -> None:
        if isinstance(model, Record):
            writes.delete(self, model, hooks=hooks)
        else:
            changes.delete_collection(self, model)

    def import_collections(
        self, definitions: Iterable[Mapping[str, Any]], *, delete_missing: bool = False
    ) -> None:
        """Create or update collections from PocketBase's JSON form, in one transaction."""
        with self.db.transaction():
            changes.import_collections(self, list(definitions), delete_missing=delete_missing)
            refuse_unsupported(self.collections.all())

    def file_path(self, record: Record, name: str) -> Path:
        """Where one of the record's stored files lies. With S3, a copy that lasts ten minutes."""
        return self.files.path(attachments.key_of(record, name))

    def keeps_file(self, collection_id: str, record_id: str, name: str) -> bool:
        """Internal. Whether a file that its record no longer names is still wanted."""
        return self.history.names_file(collection_id, record_id, name)

    def route(
        self,
        method: str,
        pattern: str,
        *middleware: Middleware,
        body_limit: int = DEFAULT_BODY_LIMIT,
        read_only: bool = False,
    ) -> Callable[[R], R]:
        """Decorator that adds a route, such as `@app.route("GET", "/api/hello/{name}")`.

        A POST that is marked `read_only` goes on being served under the maintenance lock.
        """
        action = custom_action(method, read_only=read_only)

        def add(handler: R) -> R:
            run = watched(handler, f"route {method} {pattern} at {source_of(handler)}")
            self.router.add(
                method, pattern, run, *middleware, action=action, body_limit=body_limit, custom=True
            )
            return handler

        return add

    def middleware(self, *, priority: int = 0) -> Callable[[R], R]:
        """Decorator that runs a handler around every request. A lower priority runs first."""

        def add(handler: R) -> R:
            run = watched(handler, f"middleware at {source_of(handler)}")
            self.router.use(Middleware(run, priority))
            return handler

        return add

"""`$app`, `e.app` and a migration's `app`."""

from collections.abc import Sequence
from typing import Any

from pcx_worker.app import App
from pcx_worker.auth import code_store
from pcx_worker.js.api.collection import CollectionView, collection_json
from pcx_worker.js.api.database import Db
from pcx_worker.js.api.files import Storage
from pcx_worker.js.api.finders import Finders
from pcx_worker.js.api.hooks import HOOKS, UNSUPPORTED_HOOKS, HookGetter, HookView
from pcx_worker.js.api.mail import MailClient
from pcx_worker.js.api.realtime import Broker
from pcx_worker.js.api.services import CronView, Logger, Store, TransactionView
from pcx_worker.js.api.settings import LiveSettings, Reloads
from pcx_worker.js.engine.host import Host, names
from pcx_worker.js.engine.pool import Pool
from pcx_worker.js.engine.vm import Function
from pcx_worker.log import log
from pcx_worker.records.record import Record
from pcx_worker.records.schema import changes
from pcx_worker.settings.model import Settings
from pcx_worker.settings.validation import validate_settings
from pcx_worker.store.sql import quote
from pcx_worker.values.wire import decode_json


def _delete_all(table: str) -> Any:
    def delete(self: "AppView", record: Record) -> None:
        owner = {"collectionRef": record.collection.id, "recordRef": record.id}
        for row in self.app.find_all_by(table, **owner):
            self.delete(row)

    return delete


class AppView(Finders):
    """The app as scripts see it. It also serves in transactions, which belong to their thread."""

    js_label = "app"
    js_missing = names(
        "app auxConcurrentDB auxDB auxDelete auxDeleteWithContext auxHasTable auxModelQuery "
        "auxNonconcurrentDB auxRunInTransaction auxSave auxSaveNoValidate "
        "auxSaveNoValidateWithContext auxSaveWithContext auxVacuum bootstrap clearBootstrap "
        "collectionQuery createBackup createViewFields deleteExpiredMFAs deleteExpiredOTPs "
        "deleteOldLogs deleteWithContext dryRunView encryptionEnv execute "
        "findAuthOriginByRecordAndFingerprint findCachedCollectionReferences "
        "findCollectionReferences findLogById findRecordByViewFile logQuery logsStats modelQuery "
        "newBackupsFilesystem resetBootstrapState restart restoreBackup rootCmd runAllMigrations "
        "runAppMigrations runSystemMigrations saveNoValidateWithContext saveWithContext "
        "start syncRecordTableSchema tableInfo vacuum validateWithContext"
    )
    js_expected = (ValueError,)

    def __init__(self, app: App, pool: Pool, *, with_hooks: bool = True) -> None:
        super().__init__(app)
        self.pool = pool
        self.with_hooks = with_hooks
        self.reloads = Reloads.of(app)

    @classmethod
    def js_lacks(cls, key: str) -> bool:
        return key in cls.js_missing or key in UNSUPPORTED_HOOKS

    def js_get(self, key: str) -> object:
        return HookGetter(key, self.js_hook) if key in HOOKS else super().js_get(key)

    def js_hook(self, name: str, collections: Sequence[str]) -> HookView:
        """Returns the hook that `app.onRecordCreate("posts")` and the like name."""
        # Imported here because both import this module.
        from pcx_worker.js.api.events import event_view
        from pcx_worker.js.api.routes.router import ServeEventView

        show = ServeEventView if name == "onServe" else event_view
        return HookView(self.app, self.pool, lambda event: show(event, self), name, collections)

    def unsafe_without_hooks(self) -> "AppView":
        return AppView(self.app, self.pool, with_hooks=False)

    def run_in_transaction(self, work: Function) -> None:
        with self.app.transaction():
            work(self)

    def is_transactional(self) -> bool:
        return self.app.db.current is not None

    def tx_info(self) -> Host | None:
        transaction = self.app.db.current
        return TransactionView(transaction) if transaction else None

    def save(self, model: Record | CollectionView | Settings) -> None:
        self._save(model, validate=True)

    def save_no_validate(self, model: Record | CollectionView | Settings) -> None:
        self._save(model, validate=False)

    def _save(self, model: Record | CollectionView | Settings, *, validate: bool) -> None:
        if isinstance(model, CollectionView):
            model.js_save(self.app, validate=validate)
        elif isinstance(model, Record) and not self.with_hooks:
            # On PocketBase, validation and autodates are hooks as well.
            model.pinned_dates = tuple(field.name for field in model.collection.shape.autodates)
            self.app.save(model, validate=False, hooks=False)
        else:
            self.app.save(model, validate=validate)
            if isinstance(model, Settings):
                self.reloads.run_once_committed()

    def validate(self, model: Record | CollectionView | Settings) -> None:
        if isinstance(model, CollectionView):
            changes.resolve_relation_names(self.app, model.js_own())
            changes.validate_collection(self.app, model.js_own())
        elif isinstance(model, Record):
            self.app.validate(model)
        else:
            validate_settings(model)

    def delete(self, model: Record | CollectionView) -> None:
        self.app.delete(model if isinstance(model, Record) else model.target, hooks=self.with_hooks)

    def delete_all_otps_by_record(self, record: Record) -> None:
        _delete_all("_otps")(self, record)
        code_store.delete_codes_of(self.app, record)

    delete_all_mfas_by_record = _delete_all("_mfas")
    delete_all_external_auths_by_record = _delete_all("_externalAuths")
    delete_all_auth_origins_by_record = _delete_all("_authOrigins")

    def truncate_collection(self, collection: CollectionView) -> None:
        with self.app.transaction():
            for row in self.record_query(collection).select("id").js_rows():
                # A cascade may have deleted it since.
                if record := self.app.get_record(collection.target, row["id"]):
                    self.delete(record)

    def import_collections(self, definitions: list[Any], delete_missing: bool) -> None:
        self.app.import_collections(
            map(collection_json, definitions), delete_missing=delete_missing
        )

    def import_collections_by_marshaled_json(self, text: bytes, delete_missing: bool) -> None:
        self.import_collections(decode_json(text), delete_missing)

    def reload_cached_collections(self) -> None:
        self.app.collections.invalidate()

    def delete_table(self, name: str) -> None:
        self.app.sql(f"DROP TABLE IF EXISTS {quote(name)}")

    def save_view(self, name: str, query: str) -> None:
        select = query.strip().strip(";")
        with self.app.transaction():
            # SQLite would take a view of tables that do not exist.
            self.app.sql(f"SELECT * FROM ({select}) LIMIT 0")
            self.delete_view(name)
            self.app.sql(f"CREATE VIEW {quote(name)} AS SELECT * FROM ({select})")

    def delete_view(self, name: str) -> None:
        self.app.sql(f"DROP VIEW IF EXISTS {quote(name)}")

    def settings(self) -> Host:
        """Returns the live settings. A change takes effect at once, and `save` stores it."""
        return LiveSettings(self.reloads)

    def reload_settings(self) -> None:
        self.reloads.run()

    def db(self) -> Host:
        return Db(self.app)

    concurrent_db = nonconcurrent_db = db

    def store(self) -> Host:
        return Store(self.app.store)

    def logger(self) -> Host:
        return Logger({})

    def cron(self) -> CronView:
        return CronView(self.app.cron, self.pool)

    def subscriptions_broker(self) -> Host:
        return Broker(self.app)

    def new_mail_client(self) -> Host:
        return MailClient(self.app)

    def new_filesystem(self) -> Host:
        return Storage(self.app.files)

    def data_dir(self) -> str:
        return str(self.app.data_dir)

    def is_dev(self) -> bool:
        return log.verbose

    def is_bootstrapped(self) -> bool:
        return True

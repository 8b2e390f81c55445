"""The tables and collections that every PocketBase database starts with."""

import time

from pcx_worker.app import App
from pcx_worker.errors import StartupError
from pcx_worker.records.collection import SUPERUSERS, Collection
from pcx_worker.records.fields import AutodateField, Field, FileField, PasswordField, TextField
from pcx_worker.records.schema.changes import save_collection
from pcx_worker.settings.model import Settings, store_settings

# PocketBase's own migrations. Listing them keeps it from creating these tables a second time.
_POCKETBASE_HISTORY = (
    "1640988000_init.go",
    "1717233556_v0.23_migrate.go",
    "1717233557_v0.23_migrate2.go",
    "1717233558_v0.23_migrate3.go",
    "1717233559_v0.23_migrate4.go",
    "1763020353_update_default_auth_alert_templates.go",
    "1778828400_normalize_indexes.go",
)
_ID = "`id` TEXT PRIMARY KEY DEFAULT ('r'||lower(hex(randomblob(7)))) NOT NULL"
_STAMPS = ", ".join(
    f"`{name}` TEXT DEFAULT (strftime('%Y-%m-%d %H:%M:%fZ')) NOT NULL"
    for name in ("created", "updated")
)
_RULES = ", ".join(
    f"`{action}Rule` TEXT DEFAULT NULL" for action in ("list", "view", "create", "update", "delete")
)
_TABLES = f"""
    CREATE TABLE IF NOT EXISTS `_migrations`
        (file VARCHAR(255) PRIMARY KEY NOT NULL, applied INTEGER NOT NULL);
    CREATE TABLE `_params` ({_ID}, `value` JSON DEFAULT NULL, {_STAMPS});
    CREATE TABLE `_collections` (
        {_ID}, `system` BOOLEAN DEFAULT FALSE NOT NULL, `type` TEXT DEFAULT 'base' NOT NULL,
        `name` TEXT UNIQUE NOT NULL, `fields` JSON DEFAULT '[]' NOT NULL,
        `indexes` JSON DEFAULT '[]' NOT NULL, {_RULES}, `options` JSON DEFAULT '{{}}' NOT NULL,
        {_STAMPS}
    );
    CREATE INDEX idx__collections_type ON `_collections` (`type`);
"""
_OWNER = (
    "@request.auth.id != '' && recordRef = @request.auth.id"
    " && collectionRef = @request.auth.collectionId"
)
_IMAGES = ["image/jpeg", "image/png", "image/svg+xml", "image/gif", "image/webp"]


def is_initialised(app: App) -> bool:
    columns = {row["name"] for row in app.sql("SELECT name FROM pragma_table_info('_collections')")}
    if columns and "fields" not in columns:
        raise StartupError(
            f"{app.data_dir} was made by PocketBase 0.22 or older; "
            "open it once with a current PocketBase, which converts it"
        )
    return bool(columns)


def initialise(app: App) -> None:
    with app.db.transaction() as transaction:
        if is_initialised(app):
            return
        connection = transaction.connection
        connection.execute(_TABLES)
        applied = time.time_ns() // 1000
        connection.executemany(
            "INSERT INTO _migrations VALUES (?, ?)", [(n, applied) for n in _POCKETBASE_HISTORY]
        )
        store_settings(connection, Settings())
        app.collections.invalidate()
        app.settings_cache.invalidate()
        for collection in (*_account_tables(), _superusers(), _users()):
            collection.sorts_columns = True
            save_collection(app, collection, checked=False)


def _stamps(*, system: bool) -> list[Field]:
    return [
        AutodateField("created", on_create=True, system=system),
        AutodateField("updated", on_create=True, on_update=True, system=system),
    ]


def _text(name: str) -> TextField:
    return TextField(name, required=True, system=True)


def _account_table(name: str, *own: Field) -> Collection:
    fields = [_text("collectionRef"), _text("recordRef"), *own, *_stamps(system=True)]
    return Collection(name, fields, system=True, list_rule=_OWNER, view_rule=_OWNER)


def _account_tables() -> list[Collection]:
    mfas = _account_table("_mfas", _text("method"))
    mfas.add_index("idx_mfas_collectionRef_recordRef", "collectionRef,recordRef")
    otps = _account_table(
        "_otps",
        PasswordField("password", cost=8, hidden=True, required=True, system=True),
        TextField("sentTo", hidden=True, system=True),
    )
    otps.add_index("idx_otps_collectionRef_recordRef", "collectionRef, recordRef")
    links = _account_table("_externalAuths", _text("provider"), _text("providerId"))
    for name, columns in (
        ("record_provider", "collectionRef, recordRef, provider"),
        ("collection_provider", "collectionRef, provider, providerId"),
    ):
        links.add_index(f"idx_externalAuths_{name}", columns, unique=True)
    origins = _account_table("_authOrigins", _text("fingerprint"))
    origins.add_index(
        "idx_authOrigins_unique_pairs", "collectionRef, recordRef, fingerprint", unique=True
    )
    links.delete_rule = origins.delete_rule = _OWNER
    return [mfas, otps, links, origins]


def _superusers() -> Collection:
    superusers = Collection(SUPERUSERS, type="auth", system=True)
    superusers.add_fields(*_stamps(system=True))
    superusers.auth_token.duration = 86400
    return superusers


def _users() -> Collection:
    users = Collection("users", type="auth", id="_pb_users_auth_", create_rule="")
    users.list_rule = users.view_rule = "id = @request.auth.id"
    users.update_rule = users.delete_rule = "id = @request.auth.id"
    users.add_fields(
        TextField("name", max=255),
        FileField("avatar", max_select=1, mime_types=list(_IMAGES)),
        *_stamps(system=False),
    )
    users.oauth2.mapped_fields.name, users.oauth2.mapped_fields.avatar_url = "name", "avatar"
    return users

"""`GET /api/context/info`: how to log in to the app, and how to present each of its tables."""

import re
from typing import Any

import msgspec

from pcx_worker.app import App
from pcx_worker.config import ConfigError, ContextConfig, suggest
from pcx_worker.mail.sending import can_send
from pcx_worker.pages.display.model import ME, Pages
from pcx_worker.pages.display.schema import exposed_fields
from pcx_worker.pages.drafts import owner_mark
from pcx_worker.pages.rights import possible_writes
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import Field
from pcx_worker.records.schema.indexes import unique_index_on
from pcx_worker.records.stages import Stages
from pcx_worker.routing.event import RequestEvent

_UNNAMED = "Acme"  # PocketBase's default


def app_name(app: App) -> str:
    name = app.settings.meta.app_name
    return "pcx" if name in ("", _UNNAMED) else name


def sends_mail(app: App) -> bool:
    return can_send(app) or bool(app.on.mailer_record_otp_send)


def send_info(config: ContextConfig, pages: Pages, event: RequestEvent) -> None:
    info: dict[str, Any] = {
        "name": app_name(event.app),
        "authCollection": config.auth_collection,
        "sendsMail": sends_mail(event.app),
        "locked": event.app.is_locked,
    }
    if event.auth and event.auth.collection.name == config.auth_collection:
        info["tables"] = {
            name: _describe(config, name, collection)
            | _conventions(event.app, config, name)
            | {"writes": possible_writes(event, collection)}
            for name in config.tables
            if (collection := event.app.collections.get(name))
        }
        info["pages"] = msgspec.to_builtins(pages)
        info["sets"] = _sets(event.app, config, pages, event.auth.id)
    if event.has_superuser_auth:
        info["pages"] = msgspec.to_builtins(pages)
    if event.auth:
        info["draftOwner"] = owner_mark(event.auth.collection, event.auth.id)
    event.response.headers["cache-control"] = "no-store"
    event.json(200, info)


def check_server_set_fields(app: App, config: ContextConfig) -> None:
    """Raises StartupError if `serverSetFields` names a table or a field that does not exist."""
    for table, names in (config.server_set_fields or {}).items():
        key = f"serverSetFields.{table}"
        if table not in config.tables:
            problem = "no such entry in tables. Add the table there, or remove this entry."
            raise ConfigError(key, problem).in_file(config.source)
        known = [field.name for field in app.collections.require(table).fields]
        for name in names:
            if name not in known:
                guess = suggest(name, known)
                remedy = f'Did you mean "{guess}"?' if guess else "Remove it."
                problem = f'{table} has no field "{name}". {remedy}'
                raise ConfigError(key, problem).in_file(config.source)


def _server_set(config: ContextConfig, table: str, field: Field) -> bool:
    if config.server_set_fields is None:
        return field.help.endswith("Set by the server.")
    return field.name in config.server_set_fields.get(table, ())


def _conventions(app: App, config: ContextConfig, table: str) -> dict[str, Any]:
    """What the table's conventions will do to a write, so that a form can show it."""
    stages = app.stages.get(table) or Stages()
    exposed = config.tables[table]
    shown = {field.name for field in app.collections.require(table).fields if not field.hidden}
    shown &= set(exposed or shown)
    return {
        "defaults": {name: value for name, value in stages.defaults.items() if name in shown},
        "moves": {name: moves for name, moves in stages.moves.items() if name in shown},
        "immutable": sorted(stages.immutable & shown),
        "byAddress": sorted(stages.by_address & shown),
    }


def _describe(config: ContextConfig, table: str, collection: Collection) -> dict[str, list[str]]:
    fields = exposed_fields(config, table, collection)
    return {
        "presentable": [field.name for field in fields if field.presentable],
        "serverSet": [field.name for field in fields if _server_set(config, table, field)],
        "unique": [field.name for field in fields if _is_unique(collection, field)],
    }


def _is_unique(collection: Collection, field: Field) -> bool:
    """Whether no two records share a value. An index that leaves out only blanks counts."""
    index = unique_index_on(collection.indexes, field.name)
    return index is not None and re.sub(r'[\s`"]', "", index.where) in ("", f"{field.name}!=''")


def _sets(app: App, config: ContextConfig, pages: Pages, account_id: str) -> dict[str, bool]:
    """Whether each set that pages.json asks about holds anything for the account."""
    asked = set(re.findall(r":(\w+)", msgspec.json.encode(pages).decode())) - {ME}
    sets = config.snapshot.sets if config.snapshot else {}
    return {name: app.policy.has(account_id, name) for name in sets if name in asked}

"""What a client must know before it can log in, and how to present each table after."""

from typing import Any

from pcx_worker.app import App
from pcx_worker.config.model import ContextConfig
from pcx_worker.mail.sending import can_send
from pcx_worker.records.collection import Collection
from pcx_worker.routing.event import RequestEvent

_UNNAMED = "Acme"  # PocketBase's default


def app_name(app: App) -> str:
    name = app.settings.meta.app_name
    return "pcx" if name in ("", _UNNAMED) else name


def send_info(config: ContextConfig, event: RequestEvent) -> None:
    info: dict[str, Any] = {
        "name": app_name(event.app),
        "authCollection": config.auth_collection,
        "sendsMail": can_send(event.app) or bool(event.app.on.mailer_record_otp_send),
    }
    if event.auth and event.auth.collection.name == config.auth_collection:
        info["tables"] = {
            name: _describe(collection, exposed)
            for name, exposed in config.tables.items()
            if (collection := event.app.collections.get(name))
        }
    event.response.headers["cache-control"] = "no-store"
    event.json(200, info)


def _describe(collection: Collection, exposed: list[str]) -> dict[str, list[str]]:
    rules = {
        "create": collection.create_rule,
        "update": collection.update_rule,
        "delete": collection.delete_rule,
    }
    presentable = [f.name for f in collection.fields if f.presentable and not f.hidden]
    return {
        # Those not reserved for superusers. The rules still judge each request.
        "writes": [action for action, rule in rules.items() if rule is not None],
        "presentable": [name for name in presentable if name in exposed or not exposed],
    }

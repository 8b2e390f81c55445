"""What a client must know before it can log in, and which writes are worth offering after."""

from typing import TYPE_CHECKING, Any

from pcx_worker.config.model import ContextConfig
from pcx_worker.records.collection import Collection
from pcx_worker.routing.event import RequestEvent

if TYPE_CHECKING:
    from pcx_worker.app import App

_UNNAMED = "Acme"  # PocketBase's default


def app_name(app: "App") -> str:
    name = app.settings.meta.app_name
    return "pcx" if name in ("", _UNNAMED) else name


def send_info(config: ContextConfig, event: RequestEvent) -> None:
    info: dict[str, Any] = {"name": app_name(event.app), "authCollection": config.auth_collection}
    if event.auth and event.auth.collection.name == config.auth_collection:
        collections = {name: event.app.collections.get(name) for name in config.tables}
        info["writes"] = {name: _open_writes(found) for name, found in collections.items() if found}
    event.response.headers["cache-control"] = "no-store"
    event.json(200, info)


def _open_writes(collection: Collection) -> list[str]:
    """Those that are not reserved for superusers. The rules still judge each request."""
    rules = {
        "create": collection.create_rule,
        "update": collection.update_rule,
        "delete": collection.delete_rule,
    }
    return [action for action, rule in rules.items() if rule is not None]

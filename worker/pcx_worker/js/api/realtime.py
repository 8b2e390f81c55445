"""Realtime clients, their messages, and `subscriptionsBroker()`."""

from typing import Any

from pcx_worker.app import App
from pcx_worker.errors import OperationError
from pcx_worker.js.engine.coercion import converter
from pcx_worker.js.engine.host import Host, View, live, names, view_of
from pcx_worker.realtime.client import Client, Message
from pcx_worker.records.record import Record

_AUTH_KEY = "auth"


@view_of(Message)
class MessageView(View[Message]):
    js_label = "SubscriptionMessage"
    js_missing = names("writeSSE")

    @property
    def name(self) -> str:
        return self.target.name

    @name.setter
    def name(self, name: str) -> None:
        self.target.name = name

    @property
    def data(self) -> bytes:
        return self.target.data

    @data.setter
    def data(self, data: bytes) -> None:
        self.target.data = data


class ClientView(View[Client]):
    js_label = "client"
    js_missing = names("channel")

    def __init__(self, target: Client, app: App) -> None:
        super().__init__(target)
        self.app = app

    def id(self) -> str:
        return self.target.id

    def get(self, key: str) -> object:
        if key == _AUTH_KEY:
            return self.app.realtime.current_auth(self.target)
        return live(self.target.store.get(key))

    def set(self, key: str, value: Any) -> None:
        if key == _AUTH_KEY:
            self.target.auth = converter(Record | None)(value)
        else:
            self.target.store[key] = value

    def unset(self, key: str) -> None:
        self.set(key, None)

    def subscriptions(self, *prefixes: str) -> dict[str, object]:
        # The question mark lets the prefix `posts/*?` match a subscription without options.
        return {
            text: {"query": each.query, "headers": each.headers}
            for text, each in self.target.subscriptions.items()
            if not prefixes or f"{text}?".startswith(prefixes)
        }

    def has_subscription(self, text: str) -> bool:
        return self.target.has_subscription(text)

    def subscribe(self, *texts: str) -> None:
        self.target.subscribe(*texts)

    def unsubscribe(self, *texts: str) -> None:
        self.target.unsubscribe(*texts)

    def send(self, message: Message) -> None:
        self.target.send(message.name, message.data)

    def discard(self) -> None:
        self.target.drop()

    def is_discarded(self) -> bool:
        return self.target.dropped


class Broker(Host):
    js_label = "subscriptionsBroker()"
    js_missing = names("register")

    def __init__(self, app: App) -> None:
        self.app = app

    def clients(self) -> dict[str, Host]:
        present = self.app.realtime.clients.copy()
        return {key: ClientView(client, self.app) for key, client in present.items()}

    def chunked_clients(self, size: int) -> list[list[Host]]:
        clients, size = list(self.clients().values()), max(size, 1)
        return [clients[start : start + size] for start in range(0, len(clients), size)]

    def total_clients(self) -> int:
        return len(self.app.realtime.clients)

    def client_by_id(self, client_id: str) -> Host:
        if (client := self.app.realtime.clients.get(client_id)) is None:
            raise OperationError(f'no client associated with connection ID "{client_id}"')
        return ClientView(client, self.app)

    def unregister(self, client_id: str) -> None:
        if client := self.app.realtime.clients.get(client_id):
            client.drop()

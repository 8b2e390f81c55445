"""Sends each committed change to the subscribers whose rules admit it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pcx_worker.errors import ApiError, OperationError
from pcx_worker.log import log
from pcx_worker.realtime.client import Client, Subscription
from pcx_worker.records.query.access import find_visible
from pcx_worker.records.query.listing import matches_filter
from pcx_worker.records.query.present import enrich, pick_fields
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.records.wire import encode_json
from pcx_worker.store.transaction import Transaction

if TYPE_CHECKING:
    from pcx_worker.app import App

Delivery = tuple[Client, str, bytes]


class Broker:
    def __init__(self, app: "App") -> None:
        self._app = app
        self.clients: dict[str, Client] = {}

    def publish(self, topic: str, data: object) -> None:
        """Send `data` to everyone subscribed to `topic`, after the commit if there is one.

        No rule applies: guard the topic in `realtime_subscribe_request`.
        """

        def send() -> None:
            for client in list(self.clients.values()):
                if client.has_subscription(topic):
                    client.send(topic, encode_json(data))

        if transaction := self._app.db.current:
            transaction.after_commit(send)
        else:
            send()

    def announce(self, transaction: Transaction, action: str, record: Record) -> None:
        """Internal. Call in the transaction: after a row is written, or before it is deleted."""
        if not self.clients:
            return
        if action == "delete":
            # In a cascade, the rows that a rule refers to may be gone from this transaction.
            with self._app.db.as_committed():
                ready = list(self._deliveries(action, record))
            transaction.after_commit(lambda: _send(iter(ready)))
        else:
            transaction.after_commit(lambda: _send(self._deliveries(action, record)))

    def current_auth(self, client: Client) -> Record | None:
        """Internal. The client's account as it is now, or None once its tokens were revoked."""
        known = client.auth
        collection = self._app.collections.get(known.collection.id) if known else None
        if known is None or collection is None:
            return None
        account = self._app.get_record(collection, known.id)
        valid = (
            account is not None
            and account.get("tokenKey") == known.get("tokenKey")
            and collection.auth_token.secret == known.collection.auth_token.secret
        )
        return account if valid else None

    def _deliveries(self, action: str, record: Record) -> Iterator[Delivery]:
        collection = self._app.collections.get(record.collection.id)
        if collection is None:
            return
        rules: dict[str, str | None] = {}
        for key in (collection.name, collection.id):
            rules[f"{key}/{record.id}"] = collection.view_rule
            rules[key] = rules[f"{key}/*"] = collection.list_rule
        for client in list(self.clients.values()):
            for text, subscription in client.subscriptions.items():
                if subscription.topic not in rules or client.dropped:
                    continue
                try:
                    shown = self._view(client, subscription, record, rules[subscription.topic])
                except (ApiError, OperationError):
                    continue
                except Exception:
                    # One subscriber's trouble must not fail the write or the other subscribers.
                    log.exception("cannot prepare a realtime event", collection=collection.name)
                    continue
                if shown is not None:
                    yield client, text, encode_json({"action": action, "record": shown})

    def _view(
        self, client: Client, subscription: Subscription, changed: Record, rule: str | None
    ) -> object:
        app, query = self._app, subscription.query
        info = RequestInfo(self.current_auth(client), {}, query, subscription.headers)
        info.context = "realtime"
        # The rule and the values come from one read, so a later change cannot slip between them.
        collection = app.collections.require(changed.collection)
        record = find_visible(app, collection, changed.id, rule, info)
        if record is None or not matches_filter(app, record, info):
            return None
        enrich(app, [record], info)
        return pick_fields(record, query["fields"]) if query.get("fields") else record


def _send(deliveries: Iterator[Delivery]) -> None:
    for client, name, data in deliveries:
        client.send(name, data)

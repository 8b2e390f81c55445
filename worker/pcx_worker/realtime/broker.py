"""Sends each committed change to the subscribers whose rules allow them to see it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from time import thread_time, time

from pcx_worker.errors import ApiError, OperationError
from pcx_worker.log import log
from pcx_worker.realtime.client import Client, Subscription, weigh_topics
from pcx_worker.records.collection import Collection
from pcx_worker.records.query.access import find_visible, list_rule, view_rule
from pcx_worker.records.query.listing import matches_filter
from pcx_worker.records.query.present import enrich, pick_fields
from pcx_worker.records.record import Record
from pcx_worker.records.repository import Repository, RowWrite
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.store.transaction import Transaction
from pcx_worker.values.wire import encode_json

MAX_BACKLOG_BYTES = 256 * 1024 * 1024
MAX_TOPIC_BYTES = 16 * 1024 * 1024
FEW_TOPIC_BYTES = 8 * 1024
"""So much is taken from a stream however much the others hold."""
SUBSCRIBER_SECONDS = 2.0
"""Of the writer's CPU time, for one change, for all the streams of one account or guest."""

Delivery = tuple[Client, str, bytes]
RuleOf = Callable[[Repository, Collection, RequestInfo], str | None]


class Broker:
    """Holds the realtime clients, and sends each the events that it may see."""

    def __init__(self, repo: Repository) -> None:
        self._repo = repo
        self.clients: dict[str, Client] = {}

    def publish(self, topic: str, data: object) -> None:
        """Send `data` to everyone subscribed to `topic`, after the commit if there is one.

        No rule applies: guard the topic in `realtime_subscribe_request`.
        """

        def send() -> None:
            if listeners := [each for each in self._live() if each.has_subscription(topic)]:
                text = encode_json(data)
                self._send((client, topic, text) for client in listeners)

        self._repo.db.once_committed(send)

    def subscribe(self, client: Client, topics: list[str]) -> None:
        """Internal. Replace the client's topics, if there is room."""
        wanted = weigh_topics(topics)
        held = sum(each.topic_bytes for each in list(self.clients.values()) if each is not client)
        if wanted > FEW_TOPIC_BYTES and held + wanted > MAX_TOPIC_BYTES:
            raise ApiError(503, "Too many realtime topics", headers={"retry-after": "5"})
        client.replace_subscriptions(topics)

    def announce(self, transaction: Transaction, write: RowWrite) -> None:
        """Internal. Prepare a change's events for the subscribers.

        Call it in the transaction: after a row is written, or before it is deleted.
        """
        if not self.clients:
            return
        action, record = write.action, write.record
        if action == "delete":
            # In a cascade, the rows that a rule refers to may be gone from this transaction.
            with self._repo.db.as_committed():
                ready = list(self._deliveries(action, record))
            transaction.after_commit(lambda: self._send(ready))
        else:
            transaction.after_commit(lambda: self._send(self._deliveries(action, record)))

    def current_auth(self, client: Client) -> Record | None:
        """Internal. The client's account as it is now, or None once its tokens were revoked."""
        caller = client.caller and client.caller.renewed(self._repo)
        return caller.account if caller else None

    def _live(self) -> list[Client]:
        clients, now = list(self.clients.values()), time()
        for client in clients:
            # It then reconnects with the token that it has by now.
            if (caller := client.caller) and (caller.expires <= now or caller.is_revoked()):
                client.drop()
        return [client for client in clients if not client.dropped]

    def _send(self, deliveries: Iterable[Delivery]) -> None:
        """Queue messages for their clients.

        When the streams together hold too much, those that are furthest behind are dropped.
        """
        clients = list(self.clients.values())
        backlog = sum(client.backlog for client in clients)
        for client, name, data in deliveries:
            client.send(name, data)
            backlog += len(data)
            if backlog > MAX_BACKLOG_BYTES:
                while (backlog := sum(each.backlog for each in clients)) > MAX_BACKLOG_BYTES:
                    max(clients, key=lambda each: each.backlog).drop()

    def _deliveries(self, action: str, record: Record) -> Iterator[Delivery]:
        collection = self._repo.collections.get(record.collection.id)
        if collection is None:
            return
        rules: dict[str, RuleOf] = {}
        for key in (collection.name, collection.id):
            rules[f"{key}/{record.id}"] = view_rule
            rules[key] = rules[f"{key}/*"] = list_rule
        spent: dict[str, float] = defaultdict(float)
        for client in self._live():
            for text, subscription in client.subscriptions.items():
                if subscription.topic not in rules or client.dropped:
                    continue
                subscriber = client.auth.id if client.auth else client.network
                if spent[subscriber] > SUBSCRIBER_SECONDS:
                    client.drop()
                    break
                began = thread_time()
                data = self._event(client, subscription, action, record, rules[subscription.topic])
                spent[subscriber] += thread_time() - began
                if data:
                    yield client, text, data

    def _event(
        self, client: Client, wanted: Subscription, action: str, record: Record, rule: RuleOf
    ) -> bytes | None:
        try:
            shown = self._view(client, wanted, record, rule)
            return None if shown is None else encode_json({"action": action, "record": shown})
        except (ApiError, OperationError):
            return None
        except Exception:
            # One subscriber's trouble must not fail the write or the other subscribers.
            log.exception("cannot prepare a realtime event", collection=record.collection.name)
            return None

    def _view(
        self, client: Client, subscription: Subscription, changed: Record, rule: RuleOf
    ) -> object:
        repo, query = self._repo, subscription.query
        info = RequestInfo(self.current_auth(client), {}, query, subscription.headers)
        info.context = "realtime"
        # The rule and the values come from one read, so a later change cannot slip between them.
        collection = repo.collections.require(changed.collection)
        record = find_visible(repo, collection, changed.id, rule(repo, collection, info), info)
        if record is None or not matches_filter(repo, record, info):
            return None
        enrich(repo, [record], info)
        return pick_fields(record, query["fields"]) if query.get("fields") else record

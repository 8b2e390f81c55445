"""Sends each committed change to the subscribers whose rules allow them to see it.

A writer only notes who listens and pins the state of the database, so subscribers cost it next to
nothing. One thread then judges and sends the events, in order, each as of its own commit.
"""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial

import apsw

from pcx_worker import memory
from pcx_worker.errors import ApiError
from pcx_worker.log import log
from pcx_worker.realtime.audiences import Audiences
from pcx_worker.realtime.client import Client, wake, weigh_topics
from pcx_worker.realtime.delivery import Delivery, is_live
from pcx_worker.records.record import Record
from pcx_worker.records.repository import Repository, RowWrite
from pcx_worker.store.transaction import Transaction
from pcx_worker.values.wire import encode_json

MAX_CLIENTS = 2000
MAX_BACKLOG_BYTES = memory.share(1 / 8, 256 * 1024 * 1024)
MAX_TOPIC_BYTES = 16 * 1024 * 1024
FEW_TOPIC_BYTES = 8 * 1024
"""So much is taken from a stream however much the others hold."""
SUBSCRIBER_SECONDS = 2.0
"""Of processor time, for one write, for all the streams of one account or guest."""
PRESSED_SUBSCRIBER_SECONDS = 0.05
"""The same, while half of MAX_PENDING commits wait."""
# Each holds a read connection. Past this many, writers wait for the events to catch up.
MAX_PENDING = 32
COMMIT_SECONDS = 20.0
"""For the events of one commit, such as a large cascade's, if writers are waiting for them."""
IDLE_SECONDS = 5.0
# Streams are woken together, since two threads that take turns at the GIL slow each other down.
# They are left asleep only for so long, or until so much is queued for them.
WAKE_SECONDS = 0.05
WAKE_BYTES = 1024 * 1024
_BYTES_A_DELIVERY = 400


class _Commit:
    """The deliveries of one transaction, and the pinned states that they are judged on."""

    def __init__(self) -> None:
        self.deliveries: list[Delivery] = []
        self.before: apsw.Connection | None = None
        self.pins = ExitStack()


class Broker:
    """Holds the realtime clients, and sends each the events that it may see."""

    def __init__(self, repo: Repository) -> None:
        self._repo = repo
        self.clients: dict[str, Client] = {}
        self.max_clients = MAX_CLIENTS
        """Internal."""
        self._audiences = Audiences()
        self._jobs: deque[Callable[[], None]] = deque()
        """The first is the one that is running."""
        self._changed = threading.Condition()
        self._sender: threading.Thread | None = None

    def publish(self, topic: str, data: object) -> None:
        """Send `data` to everyone subscribed to `topic`, after the commit if there is one.

        No rule applies: guard the topic in `realtime_subscribe_request`.
        """

        def enqueue() -> None:
            audience = self._audiences.by_topic.get(topic.partition("?")[0], {})
            if listeners := [each for each in audience if each.has_subscription(topic)]:
                text = encode_json(data)
                events = ((each, topic, text) for each in listeners if is_live(each))
                self._enqueue(partial(self._send, events))

        self._repo.db.once_committed(enqueue)

    def make_room(self, owner: str) -> bool:
        """Internal. Whether a stream fits, if need be in place of the newest of who has most."""
        if len(self.clients) < self.max_clients:
            return True
        streams: dict[str, list[Client]] = defaultdict(list)
        for client in list(self.clients.values()):
            if not client.dropped:
                streams[auth.id if (auth := client.auth) else client.network].append(client)
        most = max(streams.values(), key=len, default=[])
        if len(most) <= len(streams[owner]) + 1:
            return False
        most[-1].drop()
        return True

    def add(self, client: Client) -> None:
        """Internal."""
        self.clients[client.id] = client
        client.on_subscriptions = partial(self._audiences.update, client)
        self._audiences.update(client)

    def remove(self, client: Client) -> None:
        """Internal."""
        del self.clients[client.id]
        client.drop()
        self._audiences.update(client)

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
        if not (by_topic := self._audiences.by_topic):
            return
        delivery = Delivery(self._repo, write.action, write.record, by_topic)
        if not delivery.audiences:
            return
        if (commit := transaction.state.get(self)) is None:
            commit = transaction.state[self] = _Commit()
            transaction.after_commit(partial(self._committed, commit))
            transaction.after_rollback(lambda _: commit.pins.close())
        if write.action == "delete" and commit.before is None:
            # In a cascade, the rows that a rule refers to may be gone from this transaction too.
            commit.before = commit.pins.enter_context(self._repo.db.pin())
        memory.reserve(_BYTES_A_DELIVERY)
        commit.deliveries.append(delivery)

    def current_auth(self, client: Client) -> Record | None:
        """Internal. The client's account as it is now, or None once its tokens were revoked."""
        caller = client.caller and client.caller.renewed(self._repo)
        return caller.account if caller else None

    def wait_until_sent(self, seconds: float) -> bool:
        """Internal. Wait until every committed event is with its streams."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._jobs, seconds)

    def _committed(self, commit: _Commit) -> None:
        db = self._repo.db
        after = commit.pins.enter_context(db.pin())

        def deliver() -> None:
            deadline = time.monotonic() + COMMIT_SECONDS
            with commit.pins:
                for position, delivery in enumerate(commit.deliveries):
                    if len(self._jobs) >= MAX_PENDING and time.monotonic() > deadline:
                        _drop_subscribers(commit.deliveries[position:])
                        break
                    is_pressed = len(self._jobs) > MAX_PENDING // 2
                    seconds = PRESSED_SUBSCRIBER_SECONDS if is_pressed else SUBSCRIBER_SECONDS
                    before = commit.before if delivery.action == "delete" else None
                    with db.as_of(before or after):
                        self._send(delivery.events(seconds))

        self._enqueue(deliver)

    def _enqueue(self, job: Callable[[], None]) -> None:
        with self._changed:
            # A hook on the sender's own thread may publish, and must not wait for itself.
            if threading.current_thread() is not self._sender:
                self._changed.wait_for(lambda: len(self._jobs) < MAX_PENDING)
            self._jobs.append(job)
            self._changed.notify_all()
            if self._sender is None:
                self._sender = threading.Thread(target=self._work, name="realtime", daemon=True)
                self._sender.start()

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._jobs, IDLE_SECONDS):
                    self._sender = None
                    return
            try:
                self._jobs[0]()
            except BaseException:
                # Not even a hook's `sys.exit()` may strand the queue, and with it the writers.
                log.exception("cannot send realtime events")
            with self._changed:
                self._jobs.popleft()
                self._changed.notify_all()

    def _send(self, deliveries: Iterable[tuple[Client, str, bytes]]) -> None:
        """Queue messages for their clients.

        When the streams together hold too much, those that are furthest behind are dropped.
        """
        clients = list(self.clients.values())
        backlog = sum(client.backlog for client in clients)
        unwoken: list[Client] = []
        unwoken_bytes, wake_at = 0, time.monotonic() + WAKE_SECONDS
        for client, name, data in deliveries:
            client.queue(name, data)
            unwoken.append(client)
            unwoken_bytes += len(data)
            if (now := time.monotonic()) > wake_at or unwoken_bytes > WAKE_BYTES:
                wake(unwoken)
                unwoken, unwoken_bytes, wake_at = [], 0, now + WAKE_SECONDS
            backlog += len(data)
            if backlog > MAX_BACKLOG_BYTES:
                while (backlog := sum(each.backlog for each in clients)) > MAX_BACKLOG_BYTES:
                    max(clients, key=lambda each: each.backlog).drop()
        wake(unwoken)


def _drop_subscribers(deliveries: list[Delivery]) -> None:
    """Close the streams that will miss these events, so that their clients know to read again."""
    audiences = {id(each): each for delivery in deliveries for each, _ in delivery.audiences}
    for client in {client for audience in audiences.values() for client in audience}:
        client.drop()

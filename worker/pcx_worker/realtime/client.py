"""One realtime connection."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any
from urllib.parse import parse_qsl

from pcx_worker.access.caller import Caller, caller_for
from pcx_worker.records.record import Record
from pcx_worker.values.convert import random_string, to_text
from pcx_worker.values.wire import decode_json

MAX_QUEUED_MESSAGES = 2000
MAX_QUEUED_BYTES = 16 * 1024 * 1024
_TOPIC_OVERHEAD = 200


@dataclass(slots=True)
class Message:
    """One event for a realtime client."""

    name: str
    data: bytes


@dataclass(frozen=True, slots=True)
class Subscription:
    """A parsed topic, such as `posts/*?options={"query": {...}, "headers": {...}}`."""

    topic: str
    query: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def options(self) -> tuple[object, ...]:
        """Equal for subscriptions that get the same view of a record."""
        return *self.query.items(), None, *self.headers.items()

    @classmethod
    def parse(cls, text: str) -> "Subscription":
        topic, _, parameters = text.partition("?")
        try:
            options = decode_json(dict(parse_qsl(parameters)).get("options", "{}"))
            query, headers = (options.get(key) or {} for key in ("query", "headers"))
            return cls(
                topic,
                {name: to_text(value) for name, value in query.items()},
                {name.lower().replace("-", "_"): to_text(value) for name, value in headers.items()},
            )
        except (ValueError, AttributeError):
            return cls(topic)


def weigh_topics(texts: list[str]) -> int:
    """About the bytes that the topics take once they are parsed."""
    return sum(map(_weigh_topic, texts))


def _weigh_topic(text: str) -> int:
    parsed = Subscription.parse(text)
    options = [*parsed.query.items(), *parsed.headers.items()]
    texts = sum(len(each) * (1 if each.isascii() else 4) for each in chain([text], *options))
    return texts + _TOPIC_OVERHEAD * (1 + len(options))


class Client:
    """One realtime connection.

    Any thread may send to it. One that falls too far behind is dropped.
    """

    def __init__(self, ip: str, network: str = "") -> None:
        self.id = random_string(40)
        self.ip = ip
        self.network = network or ip
        """What counts as one guest."""
        self.caller: Caller | None = None
        self.store: dict[str, Any] = {}
        self.subscriptions: dict[str, Subscription] = {}
        """By the text that the client gave. Replaced whole, never changed in place."""
        self.topic_bytes = 0
        self.dropped = False
        self.on_subscriptions: Callable[[], object] = lambda: None
        self.call_soon: Callable[[Callable[[], None]], object] | None = None
        """Runs a function on the event loop of its stream."""
        self.on_wake: Callable[[], object] = lambda: None
        self._queue: deque[Message] = deque()
        self._queued_bytes = 0
        self._sending_bytes = 0
        self._mutex = threading.Lock()

    @property
    def auth(self) -> Record | None:
        """The account that subscribed, as it was then."""
        return self.caller.account if self.caller else None

    @auth.setter
    def auth(self, account: Record | None) -> None:
        self.caller = caller_for(account, self.caller)

    @property
    def backlog(self) -> int:
        """Bytes that are queued, or taken and not yet sent."""
        return 0 if self.dropped else self._queued_bytes + self._sending_bytes

    def subscribe(self, *texts: str) -> None:
        self.replace_subscriptions([*self.subscriptions, *texts])

    def replace_subscriptions(self, texts: list[str]) -> None:
        self.subscriptions = {text: Subscription.parse(text) for text in texts if text}
        self.topic_bytes = weigh_topics(texts)
        self.on_subscriptions()

    def unsubscribe(self, *texts: str) -> None:
        """Unsubscribe from the named topics, or from all if none is named."""
        present = self.subscriptions if texts else {}
        self.replace_subscriptions([text for text in present if text not in texts])

    def has_subscription(self, text: str) -> bool:
        return text in self.subscriptions

    def send(self, name: str, data: bytes) -> None:
        self.queue(name, data)
        wake([self])

    def queue(self, name: str, data: bytes) -> None:
        """Internal. As `send`, but the stream sleeps on until `wake`."""
        with self._mutex:
            behind = (
                len(self._queue) >= MAX_QUEUED_MESSAGES or self._queued_bytes > MAX_QUEUED_BYTES
            )
            if not behind and not self.dropped:
                self._queue.append(Message(name, data))
                self._queued_bytes += len(data)
        if behind:
            self.drop()

    def drop(self) -> None:
        self.dropped = True
        self.take()
        wake([self])

    def take(self) -> list[Message]:
        """Internal. Take the queued messages. They count as backlog until `sent`."""
        with self._mutex:
            messages = list(self._queue)
            self._queue.clear()
            self._sending_bytes, self._queued_bytes = self._queued_bytes, 0
        return messages

    def sent(self) -> None:
        """Internal."""
        self._sending_bytes = 0


def wake(clients: list[Client]) -> None:
    """Wake the clients' streams. Each call to the event loop costs a switch of threads."""

    def wake_each() -> None:
        for client in clients:
            client.on_wake()

    # A client that has no stream yet looks at its queue when it gets one.
    if call_soon := next(filter(None, (client.call_soon for client in clients)), None):
        call_soon(wake_each)

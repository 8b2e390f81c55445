"""The index of subscribers by topic, so that a write costs nothing for those who do not listen."""

import threading

from pcx_worker.realtime.client import Client, Subscription

View = tuple[Subscription, list[str]]
"""A subscription, and the texts of all those of its stream that have the same options."""
Audience = dict[Client, list[View]]


class Audiences:
    """Each audience is replaced whole, so whoever has found one can keep it."""

    def __init__(self) -> None:
        self.by_topic: dict[str, Audience] = {}
        self._topics: dict[Client, set[str]] = {}
        self._lock = threading.Lock()

    def update(self, client: Client) -> None:
        """Take note of the client's present subscriptions, or of its end."""
        with self._lock:
            wanted: dict[str, dict[object, View]] = {}
            for text, each in () if client.dropped else client.subscriptions.items():
                views = wanted.setdefault(each.topic, {})
                views.setdefault(each.options, (each, []))[1].append(text)
            for topic in self._topics.pop(client, set()) | wanted.keys():
                audience = dict(self.by_topic.get(topic, {}))
                audience.pop(client, None)
                if topic in wanted:
                    audience[client] = list(wanted[topic].values())
                if audience:
                    self.by_topic[topic] = audience
                else:
                    self.by_topic.pop(topic, None)
            if wanted:
                self._topics[client] = set(wanted)

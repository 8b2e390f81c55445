"""Judges one record's event for its subscribers: once for each account and set of options."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from time import thread_time, time

from pcx_worker import memory
from pcx_worker.errors import ApiError, OperationError
from pcx_worker.log import log
from pcx_worker.realtime.audiences import Audience
from pcx_worker.realtime.client import Client, Subscription
from pcx_worker.records.collection import Collection
from pcx_worker.records.query.access import find_visible, list_rule, view_rule
from pcx_worker.records.query.listing import matches_filter
from pcx_worker.records.query.present import enrich, pick_fields
from pcx_worker.records.record import Record
from pcx_worker.records.repository import Repository
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.values.wire import encode_json

MAX_EVENTS = 2000
"""That one account or guest gets of one write, over all its streams and topics."""
MAX_REMEMBERED_BYTES = 16 * 1024 * 1024
"""Of one write's events, for the later streams that get the same."""

RuleOf = Callable[[Repository, Collection, RequestInfo], str | None]


def is_live(client: Client) -> bool:
    """Drops a client whose token has ended. It then reconnects with the one that it has by now."""
    if (caller := client.caller) and (caller.expires <= time() or caller.is_revoked()):
        client.drop()
    return not client.dropped


class Delivery:
    """A record's write, and those who listened for it when it was made."""

    def __init__(
        self, repo: Repository, action: str, record: Record, by_topic: Mapping[str, Audience]
    ) -> None:
        self.action = action
        self._repo = repo
        self._collection_id, self._id = record.collection.id, record.id
        self._last: tuple[object, bytes] = None, b""
        self._encoded_bytes = 0
        self.audiences: list[tuple[Audience, RuleOf]] = [
            (audience, rule)
            for key in (record.collection.name, record.collection.id)
            for topic, rule in (
                (f"{key}/{record.id}", view_rule),
                (key, list_rule),
                (f"{key}/*", list_rule),
            )
            if (audience := by_topic.get(topic))
        ]

    def events(self, seconds: float) -> Iterator[tuple[Client, str, bytes]]:
        """A subscriber that takes more than `seconds` of processor time loses its other streams."""
        spent: dict[str, float] = defaultdict(float)
        sent: Counter[str] = Counter()
        judged: dict[object, bytes | None] = {}
        for audience, rule in self.audiences:
            for client, views in audience.items():
                caller = client.caller if is_live(client) else None
                who = caller.account.id if caller else client.network
                for wanted, texts in views:
                    sent[who] += len(texts)
                    if client.dropped or spent[who] > seconds or sent[who] > MAX_EVENTS:
                        client.drop()
                        break
                    key = caller and (who, caller.signing_key), rule, wanted.options
                    if key not in judged:
                        if self._encoded_bytes > MAX_REMEMBERED_BYTES:
                            judged.clear()
                            self._encoded_bytes = 0
                        began = thread_time()
                        with memory.Reservation(may_wait=lambda: False):
                            judged[key] = self._event(client, wanted, rule)
                        spent[who] += thread_time() - began
                    if data := judged[key]:
                        yield from ((client, text, data) for text in texts)

    def _event(self, client: Client, wanted: Subscription, rule: RuleOf) -> bytes | None:
        try:
            if (shown := self._view(client, wanted, rule)) is None:
                return None
            # Most subscribers see the same, and then share one encoding.
            if shown != self._last[0]:
                self._last = shown, encode_json({"action": self.action, "record": shown})
                self._encoded_bytes += len(self._last[1])
            return self._last[1]
        except (ApiError, OperationError):
            return None
        except Exception:
            # One subscriber's trouble must not fail the others.
            log.exception("cannot prepare a realtime event", collection=self._collection_id)
            return None

    def _view(self, client: Client, subscription: Subscription, rule: RuleOf) -> object:
        repo, query = self._repo, subscription.query
        caller = client.caller and client.caller.renewed(repo)
        info = RequestInfo(caller.account if caller else None, {}, query, subscription.headers)
        info.context = "realtime"
        collection = repo.collections.require(self._collection_id)
        record = find_visible(repo, collection, self._id, rule(repo, collection, info), info)
        if record is None or not matches_filter(repo, record, info):
            return None
        enrich(repo, [record], info)
        return pick_fields(record, query["fields"]) if query.get("fields") else record.export()

"""Judges one record's event for its subscribers: once for each account and set of options."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from time import thread_time, time

import apsw

from pcx_worker import memory
from pcx_worker.access.caller import Caller
from pcx_worker.errors import ApiError, OperationError
from pcx_worker.log import log
from pcx_worker.realtime.audiences import Audience
from pcx_worker.realtime.client import Client, Subscription
from pcx_worker.records import lookup
from pcx_worker.records.collection import Collection
from pcx_worker.records.query.access import can_access, list_rule, view_rule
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
        if (stored := self._stored()) is None:
            return
        judge = _Judge(self._repo, self.action, stored)
        spent: dict[str, float] = defaultdict(float)
        sent: dict[str, int] = defaultdict(int)
        for audience, rule in self.audiences:
            for client, views in audience.items():
                caller = client.caller if is_live(client) else None
                who = caller.account.id if caller else client.network
                for wanted, texts in views:
                    sent[who] += len(texts)
                    if client.dropped or spent[who] > seconds or sent[who] > MAX_EVENTS:
                        client.drop()
                        break
                    began = thread_time()
                    data = judge.event(caller, wanted, rule)
                    spent[who] += thread_time() - began
                    for text in texts if data else ():
                        yield client, text, data

    def _stored(self) -> Record | None:
        collection = self._repo.collections.get(self._collection_id)
        try:
            return lookup.by_id(self._repo, collection, self._id) if collection else None
        except apsw.SQLError:
            # The collection has changed since the commit. The commit's other events must go on.
            return None


class _Judge:
    """Makes each subscriber's event of one stored record, which is read once for them all."""

    def __init__(self, repo: Repository, action: str, stored: Record) -> None:
        self._repo = repo
        self._action = action
        self._stored = stored
        self._judged: dict[object, bytes] = {}
        self._last: tuple[object, bytes] = None, b""
        self._encoded_bytes = 0

    def event(self, caller: Caller | None, wanted: Subscription, rule: RuleOf) -> bytes:
        """The event's data. It is empty if the subscriber may not see the record."""
        key = caller and (caller.account.id, caller.signing_key), rule, wanted.options
        if (data := self._judged.get(key)) is None:
            if self._encoded_bytes > MAX_REMEMBERED_BYTES:
                self._judged.clear()
                self._encoded_bytes = 0
            with memory.Reservation(may_wait=lambda: False):
                data = self._judged[key] = self._encode(caller, wanted, rule)
        return data

    def _encode(self, caller: Caller | None, wanted: Subscription, rule: RuleOf) -> bytes:
        try:
            if (shown := self._view(caller, wanted, rule)) is None:
                return b""
            # Most subscribers see the same, and then share one encoding.
            if shown != self._last[0]:
                self._last = shown, encode_json({"action": self._action, "record": shown})
                self._encoded_bytes += len(self._last[1])
            return self._last[1]
        except (ApiError, OperationError):
            return b""
        except Exception:
            # One subscriber's trouble must not fail the others.
            log.exception("cannot prepare a realtime event", collection=self._stored.collection.id)
            return b""

    def _view(self, caller: Caller | None, wanted: Subscription, rule: RuleOf) -> object:
        repo, stored, query = self._repo, self._stored, wanted.query
        caller = caller and caller.renewed(repo)
        account = caller.account if caller else None
        info = RequestInfo(account, {}, query, wanted.headers, context="realtime")
        if not can_access(repo, stored, rule(repo, stored.collection, info), info):
            return None
        if not matches_filter(repo, stored, info):
            return None
        # A copy, since hooks and the policy change it for this subscriber alone.
        record = stored.original()
        enrich(repo, [record], info)
        return pick_fields(record, query["fields"]) if query.get("fields") else record.export()

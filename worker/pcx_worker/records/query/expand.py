"""Loading related records into `record.expand`, with one query for each step of the paths."""

import copy
import re
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

from pcx_worker import memory
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import RelationField
from pcx_worker.records.filters.joins import items_of
from pcx_worker.records.filters.paths import MAX_RELATION_DEPTH, back_relation
from pcx_worker.records.filters.policy import is_shown
from pcx_worker.records.filters.syntax import FilterError
from pcx_worker.records.filters.ties import break_ties
from pcx_worker.records.query.access import permitted, view_rule
from pcx_worker.records.query.paging import refusal
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.records.schema.indexes import unique_index_on
from pcx_worker.store.sql import quote
from pcx_worker.values.wire import encode_json, encode_stored

MAX_EXPAND_LENGTH = 3500
MAX_BACK_RELATED = 1000
# Paths that go back and forth multiply: three back-relations can nest a billion records.
MAX_EXPANDED = 100_000
MAX_EXPANDED_BYTES = 64 * 1024 * 1024
EXPAND_SECONDS = 10.0
_BYTES_A_LINK = 100
_LINKS_AT_ONCE = 10_000
_BYTES_A_COPY = 500

_OLD_BACK_RELATION = re.compile(r"^(\w+)\((\w+)\)\Z")

Tree = dict[str, "Tree"]
Links = dict[str, list[str]]


def parse_paths(paths: Iterable[str]) -> Tree:
    tree: Tree = {}
    for path in paths:
        branch = tree
        if path := path.replace(" ", "").strip("."):
            for name in path.split(".")[:MAX_RELATION_DEPTH]:
                branch = branch.setdefault(name, {})
    return tree


class Expansion:
    """Expands relations for one response: what `info` may view, or without `info`, everything."""

    def __init__(
        self,
        source: RecordSource,
        info: RequestInfo | None = None,
        on_loaded: Callable[[list[Record]], None] | None = None,
        *,
        strict: bool = False,
    ) -> None:
        self._source = source
        self._info = info and replace(info, context="expand")
        self._on_loaded = on_loaded
        self._strict = strict
        self._sees_hidden = info is None or info.has_superuser_auth
        self._policy = source.policy.enforced_on(info)
        self._refusable = info is not None and info.method == "GET" and info.context == "default"
        self._expanded = 0
        self._bytes = 0
        self._deadline = time.monotonic() + EXPAND_SECONDS

    def client_paths(self, asked: str) -> list[str]:
        """The paths in the request's `expand`."""
        with suppress(FilterError):
            self._limit(len(asked) > MAX_EXPAND_LENGTH, f"is over {MAX_EXPAND_LENGTH} characters")
            return asked.split(",")
        return []

    def run(self, records: Sequence[Record], tree: Tree) -> dict[str, FilterError]:
        """Expand the paths. Returns the errors of those that failed, by their first step."""
        return self._branches(records, dict.fromkeys((record.id for record in records), 1), tree)

    def _branches(
        self, records: Sequence[Record], copies: dict[str, int], tree: Tree
    ) -> dict[str, FilterError]:
        failures = {}
        for name, branch in tree.items() if records else ():
            try:
                with memory.counting_rows() if self._info else nullcontext():
                    self._step(records, copies, name, branch)
            except memory.ShortOfMemory as error:
                if self._refusable:
                    raise
                failures[name] = FilterError(error.message)
            except FilterError as error:
                # A copy has no traceback, which would keep the whole answer in a reference cycle.
                failures[name] = copy.copy(error)
        return failures

    def _step(
        self, records: Sequence[Record], copies: dict[str, int], name: str, tree: Tree
    ) -> None:
        """Expand one relation. `copies` counts how often each record appears in the response."""
        self._limit(time.monotonic() > self._deadline, f"ran for over {EXPAND_SECONDS:g} seconds")
        target, links, many = self._links(records, name)
        wanted = {each for ids in links.values() for each in ids}
        # One past the limit is enough for `_count` to refuse, however many there are.
        most = max(MAX_EXPANDED - self._expanded, 0) + 1 if self._info else -1
        selection = permitted(self._source, target, wanted, self._rule(target), self._info)
        loaded = selection.records(limit=most)
        related = {record.id: record for record in loaded}
        related_copies = self._count(links, copies, related)
        if self._on_loaded and loaded:
            self._on_loaded(loaded)
            self._count_bytes(loaded, related_copies)
        failures = self._branches(loaded, related_copies, tree)
        # As in PocketBase, a path that fails further down expands none of its steps.
        if failures and len(failures) == len(tree):
            raise next(iter(failures.values()))
        for record in records:
            found = [related[each] for each in links.get(record.id, ()) if each in related]
            _attach(record, name, found, many=many)

    def _rule(self, target: Collection) -> str:
        rule = view_rule(self._source, target, self._info) if self._info else ""
        if rule is None:
            raise FilterError(f'only superusers can view the records of "{target.name}"')
        return rule

    def _links(self, records: Sequence[Record], name: str) -> tuple[Collection, Links, bool]:
        """The related collection, each record's related ids, and whether they form a list."""
        collection, lookup = records[0].collection, self._source.collections.get
        field = collection.field(name)
        if isinstance(field, RelationField):
            target = lookup(field.collection_id)
            if target and (self._sees_hidden or is_shown(self._policy, collection, field)):
                return target, {each.id: each.get_list(name) for each in records}, field.multiple
        elif found := back_relation(lookup, collection, _OLD_BACK_RELATION.sub(r"\1_via_\2", name)):
            children, field = found
            if self._sees_hidden or is_shown(self._policy, children, field):
                many = not unique_index_on(children.indexes, field.name)
                return children, self._back_links(records, children, field), many
        error = FilterError(f'"{collection.name}" has no relation "{name}"')
        raise refusal(error) if self._strict else error

    def _back_links(
        self, records: Sequence[Record], children: Collection, field: RelationField
    ) -> Links:
        rule = self._rule(children)
        lookup = self._source.collections.get
        shown = self._source.policy.table(children, self._info)
        has_secrets = bool(shown and shown.unlisted(children))
        ties = break_ties(lookup, children, "child", joined=has_secrets, resorted=field.multiple)
        parent, tables = f"child.{quote(field.name)}", f"{ties.table} child"
        if field.multiple:
            parent, tables = "item.value", f"{tables}, {items_of(parent)} item"
        order = f" ORDER BY {', '.join(ties.keys)}" if ties.keys else ""
        links: Links = {}
        with self._source.db.reading_pinned() as connection:
            for count, (parent_id, child_id) in enumerate(
                connection.execute(
                    f"SELECT {parent}, child.id FROM {tables}"
                    f" WHERE {parent} IN (SELECT value FROM json_each(?)){order}",
                    (encode_stored([record.id for record in records]),),
                ),
                1,
            ):
                links.setdefault(parent_id, []).append(child_id)
                if self._info and count % _LINKS_AT_ONCE == 0:
                    memory.reserve(_LINKS_AT_ONCE * _BYTES_A_LINK)
        for ids in links.values():
            if (rule or shown) and len(ids) > MAX_BACK_RELATED:
                # Hidden records must not count against the limit: that reveals their number.
                visible = permitted(self._source, children, ids, rule, self._info).ids()
                ids[:] = [each for each in ids if each in visible]
            del ids[MAX_BACK_RELATED:]
        return links

    def _count(
        self, links: Links, copies: dict[str, int], related: dict[str, Record]
    ) -> dict[str, int]:
        related_copies = dict.fromkeys(related, 0)
        for parent_id, ids in links.items():
            for each in ids:
                if each in related_copies:
                    related_copies[each] += copies.get(parent_id, 1)
        self._expanded += sum(related_copies.values())
        self._limit(self._expanded > MAX_EXPANDED, f"would nest more than {MAX_EXPANDED} records")
        return related_copies

    def _count_bytes(self, records: list[Record], copies: dict[str, int]) -> None:
        """Count the records' bytes as exported, so that the limit reveals no hidden value."""
        repeats = 0
        for record in records:
            size, count = len(encode_json(record)), copies.get(record.id, 1)
            self._bytes += size * count
            repeats += (2 * size + _BYTES_A_COPY) * max(count - 1, 0)
        self._limit(self._bytes > MAX_EXPANDED_BYTES, f"would add over {MAX_EXPANDED_BYTES} bytes")
        # Loading a record reserved for it once, but the answer repeats it wherever it is linked.
        memory.reserve(repeats)

    def _limit(self, passed: bool, problem: str) -> None:
        if self._info and passed:
            error = FilterError(f"expand {problem}")
            # A write is done by now: leave the path out rather than invite a retry.
            raise refusal(error) if self._refusable else error


def _attach(record: Record, name: str, found: list[Record], *, many: bool) -> None:
    if record.expand is None:
        record.expand = {}
    if not found:
        return
    if earlier := record.expand.get(name):
        kept = {
            each.id: each.expand for each in (earlier if isinstance(earlier, list) else [earlier])
        }
        for each in found:
            if nested := kept.get(each.id):
                each.expand = nested | (each.expand or {})
    record.expand[name] = found if many else found[0]

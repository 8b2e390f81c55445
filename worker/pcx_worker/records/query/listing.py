"""Searches that a client wrote: the list routes, and the filter of a realtime subscription."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import apsw

from pcx_worker.errors import ApiError, ForbiddenError
from pcx_worker.log import log
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import BoolField, TextField
from pcx_worker.records.filters.plans import Search
from pcx_worker.records.filters.syntax import FilterError, RuleError
from pcx_worker.records.query.access import list_rule
from pcx_worker.records.query.deadline import within
from pcx_worker.records.query.paging import Page, Paging, refusal
from pcx_worker.records.query.selection import Selection
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo

__all__ = ["Page", "list_collections", "list_records", "matches_filter"]

MAX_FILTER_BYTES = 3500
MAX_SORT_KEYS = 8
MAX_SORT_KEY_LENGTH = 255
LIST_SECONDS = 10.0
# A subscription's filter runs for every change, on the thread of the request that made it.
SUBSCRIPTION_SECONDS = 0.25


def list_records(source: RecordSource, collection: Collection, info: RequestInfo) -> Page[Record]:
    """One page under the list rule, as the request's query asks. Raises ApiError."""
    rule = list_rule(source, collection, info)
    if rule is None:
        raise ForbiddenError("Only superusers can perform this action.")
    search = _client_search(info, rule, info.query.get("sort", ""))
    paging = Paging.from_query(info.query)
    try:
        selection = Selection(source, collection, search, info)
        with _limited(source, LIST_SECONDS) as connection:
            records = selection.read_page(connection, paging.per_page, paging.offset)
            is_last_page = len(records) < paging.per_page and (records or paging.page == 1)
            if paging.skip_total:
                total = -1
            elif is_last_page and not collection.is_view:
                total = paging.offset + len(records)
            else:
                total = selection.read_count(connection)
    except FilterError as error:
        raise refusal("a rule is broken" if isinstance(error, RuleError) else error) from error
    return Page(records, paging.page, paging.per_page, total)


def list_collections(source: RecordSource, info: RequestInfo) -> Page[dict[str, Any]]:
    """Exported definitions, for superusers. Raises ApiError."""
    rows = list_records(source, _collections_table(), info)
    found = [each.export() for row in rows.items if (each := source.collections.get(row.id))]
    return Page(found, rows.page, rows.per_page, rows.total_items)


def matches_filter(source: RecordSource, record: Record, info: RequestInfo) -> bool:
    """Whether the stored record meets the `filter` in the query. A bad filter matches nothing."""
    if not info.query.get("filter"):
        return True
    try:
        selection = Selection(
            source, record.collection, _client_search(info, "", "")._replace(one=True), info
        )
        with _limited(source, SUBSCRIPTION_SECONDS) as connection:
            return bool(selection.among((record.id,)).read_page(connection, 1, 0))
    except (ApiError, FilterError):
        return False


def _client_search(info: RequestInfo, rule: str, sort: str) -> Search:
    text, trusted = info.query.get("filter", ""), info.has_superuser_auth
    for parameter in () if trusted else (text, sort):
        for prefix in ("@collection.", "@request."):
            if prefix in parameter:
                raise ForbiddenError(f"Only superusers can filter by {prefix}")
    if len(text.encode(errors="replace")) > MAX_FILTER_BYTES:
        raise refusal(f"the filter is longer than {MAX_FILTER_BYTES} bytes")
    keys = sort.split(",")
    if len(keys) > MAX_SORT_KEYS or any(len(key) > MAX_SORT_KEY_LENGTH for key in keys):
        raise refusal(
            f"sort takes {MAX_SORT_KEYS} keys of {MAX_SORT_KEY_LENGTH} characters at most"
        )
    return Search(rule, text, sort, trusted)


@contextmanager
def _limited(source: RecordSource, seconds: float) -> Iterator[apsw.Connection]:
    """A connection whose statements end in FilterError when they fail or run out of time."""
    try:
        with source.db.reading_pinned() as connection, within(seconds, connection):
            yield connection
    except (apsw.SQLError, apsw.TooBigError) as error:
        log.warning("a list query failed", error=str(error))
        raise FilterError("the query could not be run") from None


@cache
def _collections_table() -> Collection:
    texts = [TextField(name) for name in ("name", "type", "created", "updated")]
    return Collection("_collections", [*texts, BoolField("system")])

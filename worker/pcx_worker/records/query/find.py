"""Searches by trusted code: no rule applies, and hidden fields can be filtered on."""

from collections.abc import Mapping
from typing import Any

from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.collection import Collection
from pcx_worker.records.filters.plans import Search
from pcx_worker.records.query.selection import Selection
from pcx_worker.records.record import Record


def find_records(
    source: RecordSource,
    collection: Collection,
    filter: str = "",
    *,
    sort: str = "",
    limit: int = 0,
    offset: int = 0,
    params: Mapping[str, Any] | None = None,
) -> list[Record]:
    """The records that match `filter`. A `limit` of 0 means all. Raises FilterError."""
    selection = Selection(source, collection, Search(filter=filter, sort=sort), None, params)
    return selection.records(limit=int(limit) if limit > 0 else -1, offset=int(offset))


def count_records(
    source: RecordSource,
    collection: Collection,
    filter: str = "",
    *,
    params: Mapping[str, Any] | None = None,
) -> int:
    return Selection(source, collection, Search(filter=filter), None, params).count()

"""The scope of a private index: the records that list its members, as an account sees them."""

from typing import NamedTuple

import apsw
import msgspec

from pcx_worker.reads.search.definition import SearchIndex, members_of
from pcx_worker.reads.snapshots.filters import Filter
from pcx_worker.reads.snapshots.selection import Selection
from pcx_worker.reads.sql.messages import TableShape
from pcx_worker.store.sql import quote

# No collection can have such a name.
_RECORDS = "$scope"


class Members(NamedTuple):
    scope: str
    family: str
    """The same for scopes that have most of their members in common."""
    ids: str
    """A JSON array."""
    size: int


class Scopes:
    """Selects the record `:scope`, or its whole series, and reads the members from that."""

    def __init__(self, index: SearchIndex, filters: dict[str, Filter]) -> None:
        assert index.scope
        self._field, *self._series = (quote(column.name) for column in index.scope.columns[1:])
        visible = filters[index.scope.name]
        chosen = Filter(visible.table, "id = :scope", frozenset(), False)
        if self._series:
            within = self._series[0]
            series = f"SELECT {within} FROM {quote(index.scope.name)} WHERE id = :scope"
            chosen = Filter(
                visible.table, f"{within} IN ({series})", frozenset([visible.table]), False
            )
        shape = TableShape(_RECORDS, tuple(dict.fromkeys(index.scope.columns)))
        self.selection = Selection(chosen.narrowed(visible), shape)

    def members(self, connection: apsw.Connection, scope: str) -> Members | None:
        """None if the snapshot lacks the record. Raises ValueError if its list is malformed."""
        records = f"copy.{quote(_RECORDS)}"
        columns = ", ".join([f"CAST({self._field} AS BLOB)", "id", *self._series])
        found = connection.execute(f"SELECT {columns} FROM {records} WHERE id = ?", (scope,)).get
        if not found:
            return None
        listed, family, *place = found
        if place:
            family, position = place
            listed = self._added_up(connection, records, position)
        ids = sorted(members_of(listed))
        return Members(scope, repr(family), msgspec.json.encode(ids).decode(), len(ids))

    def _added_up(self, connection: apsw.Connection, records: str, position: object) -> bytes:
        """One object, in which each key has its last value up to that position in the series."""
        field, order = f"record.{self._field}", f"record.{self._series[1]}"
        if connection.execute(
            f"SELECT 1 FROM {records} record WHERE {order} <= :last "
            f"AND iif(json_valid({field}), json_type({field}), '') != 'object' LIMIT 1",
            {"last": position},
        ).get:
            raise ValueError("a record of the scope's series does not hold an object")
        listed: bytes = connection.execute(
            "SELECT CAST(json_group_object(key, value) AS BLOB) FROM ("
            f"SELECT pair.key, pair.value, max({order}) FROM {records} record, "
            f"json_each({field}) pair WHERE {order} <= :last GROUP BY 1)",
            {"last": position},
        ).get
        return listed

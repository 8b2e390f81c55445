"""The history table: one entry for each row that was written.

`position` orders the entries as they were committed, since there is one writer. It is the time in
microseconds, or one more than the last, so a range of times is a range of positions and the only
index is by record. Values are columns, keyed by field id so that they survive a rename.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import apsw
from msgspec import Struct

from pcx_worker import memory
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import Field, PasswordField
from pcx_worker.records.origin import Kind
from pcx_worker.records.record import Record
from pcx_worker.values.wire import decode_json

TABLE = "_pcx_history_v1"
Values = dict[str, Any]

_CREATE = f"""
    CREATE TABLE IF NOT EXISTS {TABLE} (
        position INTEGER PRIMARY KEY, at INTEGER NOT NULL, change TEXT NOT NULL,
        account TEXT NOT NULL, "grant" TEXT NOT NULL, collection TEXT NOT NULL,
        record TEXT NOT NULL, action TEXT NOT NULL, origin TEXT NOT NULL, asked TEXT NOT NULL,
        "before" TEXT, "after" TEXT, is_undo INTEGER NOT NULL, undone_by TEXT NOT NULL DEFAULT ''
    );
    CREATE INDEX IF NOT EXISTS {TABLE}_record ON {TABLE} (record);
"""
_INSERT = f"""
    INSERT INTO {TABLE} VALUES (
        max(?1, coalesce((SELECT max(position) FROM {TABLE}), 0) + 1),
        ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ''
    )
"""


class Entry(Struct, frozen=True):
    """A row of the table."""

    position: int
    at: int
    change: str
    account: str
    grant: str
    collection: str
    """The collection's id."""
    record: str
    action: str
    origin: Kind | Literal["erased"]
    asked: str
    """For an update, the ids of the changed fields that no hook set, with spaces between."""
    before_json: str | None
    after_json: str | None
    is_undo: int
    undone_by: str

    @property
    def before(self) -> Values:
        return decode_json(self.before_json) if self.before_json else {}

    @property
    def after(self) -> Values:
        return decode_json(self.after_json) if self.after_json else {}

    def weigh(self, copies: int) -> int:
        """The memory that so many copies of its values take."""
        return sum(
            memory.weigh_text(each or "", copies) for each in (self.before_json, self.after_json)
        )


def append(connection: apsw.Connection, row: Sequence[Any]) -> None:
    """Add an entry: its columns from `at` to `is_undo`. The first makes the table."""
    try:
        connection.execute(_INSERT, row)
    except apsw.SQLError:
        connection.execute(_CREATE)
        connection.execute(_INSERT, row)


def select(connection: apsw.Connection, clause: str, params: Any = ()) -> Iterator[Entry]:
    """The entries that `clause`, which is trusted SQL, selects after WHERE."""
    # `table_exists` would answer from the schema that this connection saw last.
    if connection.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", (TABLE,)).get:
        for row in connection.execute(f"SELECT * FROM {TABLE} WHERE {clause}", params):
            yield Entry(*row)


def changed_fields(before: Record | None, after: Record | None) -> list[Field]:
    """The fields that a write changed: all of them, for a create or a delete."""
    record = after or before
    assert record
    if before is None or after is None:
        return record.collection.fields
    # An update writes only the fields that were set. The others may be stale in `after`.
    old, new = before.columns, after.columns
    fields = (field for field in record.collection.fields if field.name in after.touched)
    return [field for field in fields if not is_same(field, old[field.name], new[field.name])]


def is_same(field: Field, first: Any, second: Any) -> bool:
    """Whether two columns hold one value, as JSON does whatever its spacing."""
    if first == second:
        return True
    return not isinstance(field, PasswordField) and field.read(first) == field.read(second)


def is_secret(collection: Collection, field: Field) -> bool:
    """Whether history notes only that the field changed, and never its value."""
    return isinstance(field, PasswordField) or (collection.is_auth and field.name == "tokenKey")

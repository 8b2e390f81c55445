"""The index that a table of a snapshot keeps beside it, within a limit on the text it holds."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import apsw

from pcx_worker.reads.search import fulltext
from pcx_worker.reads.search.definition import SearchIndex
from pcx_worker.reads.search.fulltext import FullText, as_blobs
from pcx_worker.store.sql import quote

_LISTED = "_rowid_ IN (SELECT value FROM json_each(:rowids))"


class Contents(NamedTuple):
    digest: bytes
    """Stands for the indexed rows, in whatever order they came."""
    left_out: list[str]
    """The groups that are not indexed."""


class PrivateIndex:
    """Follows one table of a snapshot.

    The rows fall into groups by `groupBy`, or else into one. The smallest groups are indexed, as
    many as fit the limit. That choice, like all else here, depends only on what the table holds.
    """

    def __init__(self, index: SearchIndex, table: str, max_bytes: int) -> None:
        columns = tuple(column.name for column in index.table.columns[1:])
        language = index.config.language
        self.fulltext = FullText("copy", f"{table} fts", table, "id", columns, language)
        self._max_bytes = max_bytes
        self._groups = f"copy.{quote(f'{table} groups')}"
        self._digest = f"copy.{quote(f'{table} digest')}"
        self._group = (
            f"ifnull(CAST({quote(index.group.name)} AS TEXT), '')" if index.group else "''"
        )
        self._size = " + ".join(f"ifnull(octet_length({quote(name)}), 0)" for name in columns)
        self._indexed = f"{self._group} IN (SELECT name FROM {self._groups} WHERE included)"

    @property
    def definition(self) -> str:
        version = fulltext.version(self.fulltext.language)
        return repr((version, self.fulltext, self._group, self._max_bytes))

    def contents(self, connection: apsw.Connection) -> Contents:
        digest, left_out = connection.execute(
            f"SELECT value, (SELECT json_group_array(name ORDER BY name) FROM {self._groups} "
            f"WHERE NOT included) FROM {self._digest}"
        ).get
        return Contents(digest, json.loads(left_out))

    def has_rows(self, connection: apsw.Connection) -> bool:
        return bool(connection.execute(f"SELECT 1 FROM {self._groups} WHERE included LIMIT 1").get)

    def create(self, connection: apsw.Connection) -> None:
        self.fulltext.create(connection)
        connection.execute(
            f"CREATE TABLE {self._groups} (name TEXT PRIMARY KEY, bytes, included DEFAULT 0);"
            f"CREATE TABLE {self._digest} AS SELECT zeroblob(32) AS value",
            can_cache=False,
        )
        self._resize(connection, "TRUE", "[]", 1)
        self._choose_groups(connection, "[]")

    def removing(self, connection: apsw.Connection, rowids: str) -> None:
        self._write(connection, f"{_LISTED} AND {self._indexed}", {"rowids": rowids}, adding=False)
        self._resize(connection, _LISTED, rowids, -1)
        self._choose_groups(connection, rowids)

    def added(self, connection: apsw.Connection, rowids: str) -> None:
        self._resize(connection, _LISTED, rowids, 1)
        self._choose_groups(connection, rowids)
        self._write(connection, f"{_LISTED} AND {self._indexed}", {"rowids": rowids}, adding=True)

    def drop(self, connection: apsw.Connection) -> None:
        for table in (self.fulltext.terms, self.fulltext.table, self._groups, self._digest):
            connection.execute(f"DROP TABLE {table}", can_cache=False)

    def _resize(self, connection: apsw.Connection, condition: str, rowids: str, sign: int) -> None:
        # A row counts one byte more than its text, so that only a group with no rows has none.
        connection.execute(
            f"INSERT INTO {self._groups} (name, bytes) "
            f"SELECT {self._group}, :sign * sum({self._size} + 1) FROM {self.fulltext.text} "
            f"WHERE {condition} GROUP BY 1 "
            "ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;"
            f"DELETE FROM {self._groups} WHERE bytes = 0",
            {"rowids": rowids, "sign": sign},
        )

    def _choose_groups(self, connection: apsw.Connection, except_rowids: str) -> None:
        """Indexes the groups that now fit and takes out the others, but for the given rows."""
        flips = connection.execute(
            "SELECT fits, json_group_array(name) FROM (SELECT name, included, "
            f"sum(bytes) OVER (ORDER BY bytes, name) <= ? AS fits FROM {self._groups}) "
            "WHERE fits != included GROUP BY fits",
            (self._max_bytes,),
        ).fetchall()
        named = "IN (SELECT value FROM json_each(:names))"
        for fits, names in flips:
            bindings = {"names": names, "rowids": except_rowids, "fits": fits}
            rows = f"{self._group} {named} AND NOT {_LISTED}"
            self._write(connection, rows, bindings, adding=bool(fits))
            connection.execute(
                f"UPDATE {self._groups} SET included = :fits WHERE name {named}", bindings
            )

    def _write(
        self, connection: apsw.Connection, condition: str, bindings: dict[str, Any], *, adding: bool
    ) -> None:
        table = self.fulltext
        digest = int.from_bytes(connection.execute(f"SELECT value FROM {self._digest}").get)

        def hashed(rows: Iterable[Any]) -> Iterator[Any]:
            nonlocal digest
            for rowid, *values in rows:
                parts = (b"%d:%b" % (len(value or b""), value or b"") for value in values)
                digest ^= int.from_bytes(hashlib.sha256(b"".join(parts)).digest())
                yield rowid, *values[1:]

        rows = connection.execute(
            f"SELECT _rowid_, {as_blobs(('id', *table.text_columns))} FROM {table.text} "
            f"WHERE {condition} ORDER BY _rowid_",
            bindings,
        )
        with closing(rows):
            (table.add if adding else table.remove)(connection, hashed(rows))
        connection.execute(f"UPDATE {self._digest} SET value = ?", (digest.to_bytes(32),))

"""Fills in, as a statement reads it, the object that the changes of a series add up to.

It runs on an account's snapshot, and so adds up no hidden row.
"""

import math
from collections import deque
from typing import Any

import apsw
import msgspec

from pcx_worker.reads.sql.messages import Rejected, SeriesShape, TableShape
from pcx_worker.store.sql import quote

FUNCTION = "pcx_added_up"
# A statement may read several series by turns. Together these bound the runner's memory.
MAX_TOTALS = 4
MAX_UNDO_KEYS = 20_000
_ABSENT = object()
_decode = msgspec.json.Decoder(dict[str, Any] | None).decode


class _Total:
    """The object of one series at one position. A move costs only the changes in between."""

    def __init__(self, connection: apsw.Connection, shape: SeriesShape, within: object) -> None:
        self._connection, self._shape, self._within = connection, shape, within
        order = quote(shape.order)
        self._select = (
            f"SELECT {order}, CAST({quote(shape.changes)} AS BLOB) FROM main.{quote(shape.table)} "
            f"WHERE {quote(shape.within)} IS ? AND {order} > ? AND {order} <= ? ORDER BY {order}"
        )
        self._start()

    def at(self, position: float) -> str:
        if position != self._position:
            self._go_back(position)
            self._go_forward(position)
            self._text = msgspec.json.encode(self._values).decode()
        return self._text

    def _start(self) -> None:
        self._position = self._floor = -math.inf
        self._values: dict[str, Any] = {}
        self._text = ""
        # What the latest rows replaced, back to `_floor`.
        self._undo: deque[tuple[float, dict[str, Any]]] = deque()
        self._undo_keys = 0

    def _go_back(self, position: float) -> None:
        if position < self._floor:
            self._start()
        while self._undo and self._undo[-1][0] > position:
            _, replaced = self._undo.pop()
            self._undo_keys -= len(replaced) + 1
            for key, value in replaced.items():
                if value is _ABSENT:
                    del self._values[key]
                else:
                    self._values[key] = value

    def _go_forward(self, position: float) -> None:
        rows = self._connection.execute(self._select, (self._within, self._position, position))
        for order, stored in rows:
            changes = self._changes(stored)
            self._undo.append((order, {key: self._values.get(key, _ABSENT) for key in changes}))
            self._values |= changes
            self._undo_keys += len(changes) + 1
            while self._undo_keys > MAX_UNDO_KEYS:
                self._floor, dropped = self._undo.popleft()
                self._undo_keys -= len(dropped) + 1
        self._position = position

    def _changes(self, stored: bytes | None) -> dict[str, Any]:
        try:
            return _decode(stored or b"null") or {}
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            shape = self._shape
            raise Rejected(f"a row's {shape.table}.{shape.changes} is not an object") from None


class Series:
    """Puts a view in the place of each table that has a series, on a snapshot's connection."""

    def __init__(
        self,
        connection: apsw.Connection,
        shapes: tuple[SeriesShape, ...],
        tables: tuple[TableShape, ...],
    ) -> None:
        self._connection, self._shapes = connection, shapes
        self._totals: dict[tuple[int, object], _Total] = {}
        connection.create_scalar_function(FUNCTION, self._added_up, 3, deterministic=True)
        for number, shape in enumerate(shapes):
            (table,) = (each for each in tables if each.name == shape.table)
            whole, name = quote(shape.whole), quote(table.name)
            total = f"{FUNCTION}({number}, {quote(shape.within)}, {quote(shape.order)})"
            columns = ", ".join(
                f"coalesce({whole}, {total}) AS {whole}" if each == whole else each
                for each in (quote(column.name) for column in table.columns)
            )
            connection.execute(f"CREATE TEMP VIEW {name} AS SELECT {columns} FROM main.{name}")

    def forget(self) -> None:
        """Call this after each statement: the snapshot may be another account's by the next."""
        self._totals.clear()

    def _added_up(self, *arguments: Any) -> str | None:
        number, within, position = arguments
        if not isinstance(position, int | float):
            return None
        if (key := (number, within)) not in self._totals:
            if len(self._totals) == MAX_TOTALS:
                del self._totals[next(iter(self._totals))]
            self._totals[key] = _Total(self._connection, self._shapes[number], within)
        return self._totals[key].at(position)

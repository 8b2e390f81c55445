"""Fills in, as a statement reads it, the object that the changes of a series add up to.

It runs on an account's snapshot, and so adds up no hidden row.
"""

import math
import sys
from collections import OrderedDict, deque
from functools import lru_cache
from typing import Any

import apsw
import msgspec

from pcx_worker.reads.sql.messages import Rejected, SeriesShape, TableShape
from pcx_worker.store.sql import quote

FUNCTION = "pcx_added_up"
# A statement may read several series by turns, or compare a few rows of one, key by key.
MAX_KEPT_BYTES = 32 * 1024 * 1024
MAX_KEPT_TEXTS = 4
MAX_UNDO_BYTES = 2 * 1024 * 1024
# What Python needs beyond the text itself.
_KEY_BYTES = 160
_ROW_BYTES = 240
_TOTAL_BYTES = 2048

# Values stay text: parsed, a number could lose digits, and a list take twenty times the memory.
Members = dict[str, msgspec.Raw]
_ABSENT = msgspec.Raw(b"")
_decode = msgspec.json.Decoder(Members | None).decode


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

    @property
    def size(self) -> int:
        """An estimate of its memory, in bytes."""
        return _TOTAL_BYTES + sys.getsizeof(self._within) + self._values_bytes + self._undo_bytes

    def at(self, position: float, max_bytes: float) -> str:
        """The object as JSON. Raises MemoryError if it outgrows `max_bytes` on the way."""
        self._go_back(position)
        self._go_forward(position, max_bytes)
        return msgspec.json.encode(self._values).decode()

    def _start(self) -> None:
        self._position = self._floor = -math.inf
        self._values: Members = {}
        # The latest rows, back to `_floor`: the order, what the row replaced, and the size of that.
        self._undo: deque[tuple[float, Members, int]] = deque()
        self._values_bytes = self._undo_bytes = 0

    def _go_back(self, position: float) -> None:
        if position < self._floor:
            self._start()
        while self._undo and self._undo[-1][0] > position:
            _, replaced, size = self._undo.pop()
            self._undo_bytes -= size
            for key, value in replaced.items():
                self._values_bytes += len(value) - len(self._values[key])
                if value is _ABSENT:
                    self._values_bytes -= _KEY_BYTES + len(key)
                    del self._values[key]
                else:
                    self._values[key] = value

    def _go_forward(self, position: float, max_bytes: float) -> None:
        rows = self._connection.execute(self._select, (self._within, self._position, position))
        for order, stored in rows:
            self._apply(order, self._changes(stored))
            if self._values_bytes > max_bytes:
                raise MemoryError
            while self._undo_bytes > MAX_UNDO_BYTES:
                self._floor, _, size = self._undo.popleft()
                self._undo_bytes -= size
        self._position = position

    def _apply(self, order: float, changes: Members) -> None:
        values, replaced, size, growth = self._values, {}, _ROW_BYTES, 0
        for key, value in changes.items():
            old = replaced[key] = values.get(key, _ABSENT)
            # Without the copy, one value would keep its whole row in memory.
            values[key] = value.copy()
            held = _KEY_BYTES + len(key) + len(old)
            size += held
            growth += len(value) + (held if old is _ABSENT else -len(old))
        self._undo.append((order, replaced, size))
        self._undo_bytes += size
        self._values_bytes += growth

    def _changes(self, stored: bytes | None) -> Members:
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
        self._totals: OrderedDict[tuple[int, object], _Total] = OrderedDict()
        self._kept_bytes = 0
        self._added_up = lru_cache(MAX_KEPT_TEXTS)(self._add_up)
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
        self._added_up.cache_clear()
        self._totals.clear()
        self._kept_bytes = 0

    def _add_up(self, *arguments: Any) -> str | None:
        number, within, position = arguments
        if not isinstance(position, int | float):
            return None
        # SQLite's limit is what the worker's memory budget allows this statement.
        room = apsw.hard_heap_limit(-1) or math.inf
        if total := self._totals.pop((number, within), None):
            self._kept_bytes -= total.size
        else:
            total = _Total(self._connection, self._shapes[number], within)
        text = total.at(position, room)
        while self._totals and self._kept_bytes + total.size > min(room, MAX_KEPT_BYTES):
            self._kept_bytes -= self._totals.popitem(last=False)[1].size
        self._totals[number, within] = total
        self._kept_bytes += total.size
        return text

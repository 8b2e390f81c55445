"""Reading rows up to the limits, and writing them as JSON or CSV."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from pcx_worker.context.sql.messages import Rejected, Rules
from pcx_worker.context.sql.mirror import Statement

Row = Sequence[Any]

_encode = msgspec.json.Encoder().encode
_WHOLE_FLOATS_BELOW = 2.0**53
_FORMULA = re.compile(rb"(?![-+][0-9]+(\.[0-9]+)?\Z)(\s*[-+=@]|[\t\r])")
_NEEDS_QUOTES = re.compile(rb'[,"\r\n]|\A\s|\A\\\.\Z')


class TooLarge(Exception):
    """Not even an answer with no rows would fit."""


class Result:
    """Both formats are cut at the same row: the one at which the JSON would grow too large."""

    def __init__(self, statement: Statement, rules: Rules, suffix: bytes) -> None:
        self.rows: list[Row] = []
        self.truncated = False
        self._statement = statement
        self._rules = rules
        self._encoded: list[bytes] = []
        self._head = b'{"columns":%b,"rows":[' % _encode(statement.columns)
        self._tail = b'],"truncated":false%b}' % suffix
        self._suffix = suffix

    def read(self, source: Iterable[Row]) -> None:
        rows, encoded, booleans = self.rows, self._encoded, self._statement.boolean_columns
        max_rows = self._rules.max_rows
        # Each row is charged a comma, which the first one does not need.
        room = self._rules.max_bytes - len(self._head) - len(self._tail) + 1
        for row in source:
            if len(rows) == max_rows:
                return self._cut(f"{max_rows} rows")
            if booleans or float in map(type, row):
                row = _normalised(row, booleans)
            line = _encode(row)
            room -= len(line) + 1
            if room < 0:
                return self._cut(f"{self._rules.max_bytes} bytes")
            rows.append(row)
            encoded.append(line)
        if room < 1 and not rows:
            raise TooLarge
        return None

    def as_json(self) -> bytes:
        return b"".join((self._head, b",".join(self._encoded), self._tail))

    def as_csv(self, *, raw: bool) -> bytes:
        return b"".join(
            b",".join([_csv_field(value, raw) for value in row]) + b"\n"
            for row in (self._statement.columns, *self.rows)
        )

    def _cut(self, limit: str) -> None:
        self.truncated = True
        notice = (
            f"This answer is incomplete because it reached the limit of {limit}; "
            "filter, aggregate, or page with ORDER BY, LIMIT and OFFSET to get the rest."
        )
        self._tail = b'],"truncated":true,"notice":%b%b}' % (_encode(notice), self._suffix)
        size = len(self._head) + len(self._tail) + sum(map(len, self._encoded))
        while size + max(len(self.rows) - 1, 0) > self._rules.max_bytes:
            if not self.rows:
                raise TooLarge
            self.rows.pop()
            size -= len(self._encoded.pop())


def as_bytes(statement: Statement) -> str:
    """The statement with its text returned as tagged blobs, for text that is not valid UTF-8."""
    names = [f"c{position}" for position in range(len(statement.columns))]
    tagged = ", ".join(
        f"CASE WHEN typeof({name}) IN ('text', 'blob') "
        f"THEN CAST(typeof({name}) || {name} AS BLOB) ELSE {name} END"
        for name in names
    )
    return (
        f"WITH _answer({', '.join(names)}) AS (SELECT * FROM ({statement.sql}) LIMIT -1 OFFSET 0) "
        f"SELECT {tagged} FROM _answer"
    )


def from_bytes(rows: Iterable[Row]) -> Iterator[Row]:
    """Undo `as_bytes`, with U+FFFD for what cannot be decoded."""
    for row in rows:
        yield [_untagged(value) if type(value) is bytes else value for value in row]


def _untagged(value: bytes) -> str | bytes:
    return value[4:].decode(errors="replace") if value.startswith(b"text") else value[4:]


def _normalised(row: Row, booleans: Sequence[int]) -> Row:
    values = list(row)
    for position in booleans:
        if type(values[position]) is int:
            values[position] = values[position] > 0
    if float in map(type, row):
        for position, value in enumerate(row):
            if type(value) is not float:
                continue
            if math.isinf(value):
                raise Rejected("the result holds an infinite number, which JSON cannot carry")
            if value.is_integer() and abs(value) < _WHOLE_FLOATS_BELOW:
                values[position] = int(value)
    return values


def _csv_field(value: Any, raw: bool) -> bytes:
    if value is None:
        return b""
    if not isinstance(value, str | bytes):
        return _plain_number(value)
    field = value.encode() if isinstance(value, str) else value
    if not raw and _FORMULA.match(field):
        field = b"'" + field
    return b'"%b"' % field.replace(b'"', b'""') if _NEEDS_QUOTES.search(field) else field


def _plain_number(value: float) -> bytes:
    written = _encode(value)
    if type(value) is float and b"e" in written:
        from decimal import Decimal

        return format(Decimal(written.decode()), "f").encode()
    return written

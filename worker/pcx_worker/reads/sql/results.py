"""Reads rows up to the limits, and writes them as JSON or CSV."""

import base64
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import length_hint
from typing import Any

import msgspec

from pcx_worker.reads.sql.messages import Job, Rejected, Rules
from pcx_worker.reads.sql.mirror import Statement

Row = Sequence[Any]

_encode = msgspec.json.Encoder().encode
_WHOLE_FLOATS_BELOW = 2.0**53
# Charged for each value that waits to be encoded, so that many small ones cannot fill memory.
_HELD_VALUE_BYTES = 16
_FORMULA = re.compile(rb"(?![-+][0-9]+(\.[0-9]+)?\Z)(\s*[-+=@]|[\t\r])")
_NEEDS_QUOTES = re.compile(rb'[,"\r\n]|\A\s|\A\\\.\Z')


class TooLarge(Exception):
    """Not even an answer with no rows would fit."""


class Result:
    """The rows of an answer. JSON and CSV are both cut where the JSON would grow too large."""

    def __init__(self, statement: Statement, rules: Rules, job: Job) -> None:
        self.truncated = False
        self.rows = 0
        self._statement = statement
        self._rules = rules
        self._job = job
        self._json_lines: list[bytes] = []
        self._csv_lines: list[bytes] = []
        self._head = b'{"columns":%b,"rows":[' % _encode(statement.columns)
        notice = b',"notice":%b' % _encode(job.notice) if job.notice else b""
        self._tail = b'],"truncated":false%b%b}' % (notice, job.suffix)
        self._room = rules.max_bytes - len(self._head) - len(self._tail)

    def read(self, source: Iterable[Row]) -> None:
        rest = iter(source)
        held: list[Row] = []
        if self._job.csv or not self._read_whole(rest, held):
            self._read_by_row(chain(held, rest))

    def _read_whole(self, source: Iterator[Row], held: list[Row]) -> bool:
        """Encodes all rows in one call, or returns False if they reach a limit."""
        room, overhead = self._room, _HELD_VALUE_BYTES * len(self._statement.columns)
        for row in islice(source, self._rules.max_rows + 1):
            held.append(row)
            room -= sum(map(length_hint, row), overhead)
            if room < 0:
                return False
        if len(held) > self._rules.max_rows:
            return False
        plain = not self._statement.boolean_columns and float not in map(type, chain(*held))
        lines = _encode(held if plain else list(map(self._as_json, held)))[1:-1]
        if len(lines) > self._room:
            return False
        self._json_lines, self.rows = [lines], len(held)
        return True

    def _read_by_row(self, source: Iterable[Row]) -> None:
        lines, csv = self._json_lines, self._job.csv
        max_rows, max_bytes = self._rules.max_rows, self._rules.max_bytes
        # Each row is charged a comma, which the first one does not need.
        room = csv_room = self._room + 1
        for row in source:
            if self.rows == max_rows:
                return self._cut(f"{max_rows} rows")
            # Escapes can make a row six times as long, so one that cannot fit is never encoded.
            if sum(map(length_hint, row)) > room:
                return self._cut(f"{max_bytes} bytes")
            row = self._as_json(row)
            line = _encode(row)
            room -= len(line) + 1
            if csv and room >= 0:
                # Only numbers that are written out in full make CSV the longer of the two.
                self._csv_lines.append(_csv_line(row, self._job.raw))
                csv_room -= len(self._csv_lines[-1])
            if room < 0 or csv_room < 0:
                return self._cut(f"{max_bytes} bytes")
            lines.append(line)
            self.rows += 1
        if room < 1 and not lines:
            raise TooLarge
        return None

    def _as_json(self, row: Row) -> Row:
        if float in map(type, row):
            row = [_json_number(value) if type(value) is float else value for value in row]
        if booleans := self._statement.boolean_columns:
            row = list(row)
            for position in booleans:
                if type(row[position]) is int:
                    row[position] = row[position] > 0
        return row

    def encoded(self) -> bytes:
        if self._job.csv:
            header = _csv_line(self._statement.columns, self._job.raw)
            return b"".join((header, *self._csv_lines[: self.rows]))
        return b"".join((self._head, b",".join(self._json_lines), self._tail))

    def _cut(self, limit: str) -> None:
        self.truncated = True
        notice = (
            f"This answer is incomplete because it reached the limit of {limit}; "
            "filter, aggregate, or page with ORDER BY, LIMIT and OFFSET to get the rest. "
            f"{self._job.notice}"
        ).rstrip()
        self._tail = b'],"truncated":true,"notice":%b%b}' % (_encode(notice), self._job.suffix)
        size = len(self._head) + len(self._tail) + sum(map(len, self._json_lines))
        while size + max(self.rows - 1, 0) > self._rules.max_bytes:
            if not self.rows:
                raise TooLarge
            size -= len(self._json_lines.pop())
            self.rows -= 1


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


def _json_number(value: float) -> float:
    if math.isinf(value):
        raise Rejected("the result holds an infinite number, which JSON cannot carry")
    return int(value) if value.is_integer() and abs(value) < _WHOLE_FLOATS_BELOW else value


def _csv_line(row: Row, raw: bool) -> bytes:
    # Readers skip an empty line, so a row of one empty value is written in quotes.
    return (b",".join([_csv_field(value, raw) for value in row]) or b'""') + b"\n"


def _csv_field(value: Any, raw: bool) -> bytes:
    if value is None:
        return b""
    if not isinstance(value, str | bytes):
        return _plain_number(value)
    field = value.encode() if isinstance(value, str) else base64.b64encode(value)
    if not raw and _FORMULA.match(field):
        field = b"'" + field
    return b'"%b"' % field.replace(b'"', b'""') if _NEEDS_QUOTES.search(field) else field


def _plain_number(value: float) -> bytes:
    written = _encode(value)
    if type(value) is float and b"e" in written:
        from decimal import Decimal

        return format(Decimal(written.decode()), "f").encode()
    return written

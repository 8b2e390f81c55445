"""Resolved operands, and the SQL that compares two of them.

The language treats NULL and the empty string as one value, except inside JSON. Knowing that an
operand is empty, or is not, lets most comparisons stay plain enough for SQLite to use an index.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto

from msgspec import Struct

from pcx_worker.records.filters.joins import FALSE, TRUE, Joins

# SQLite raises an error past 50,000 bytes of pattern, and an error could betray a withheld row.
_MAX_PATTERN_BYTES = 49_000


class Kind(Enum):
    UNKNOWN = auto()
    EMPTY = auto()
    """Known to be NULL or the empty string."""
    FILLED = auto()
    """Known to be neither."""
    SUBMITTED = auto()
    """An item of a submitted list. The NULL that stands for an empty list equals nothing."""
    JSON = auto()
    """Null and the empty string are different values."""


class Operand(Struct, frozen=True):
    sql: str
    kind: Kind = Kind.UNKNOWN
    truth: bool | None = None
    """The value, for a boolean that is known while compiling."""
    text: str | None = None
    """The value, for a text that is known while compiling."""
    pattern: Callable[[], str] | None = None
    """Gives the SQL to use after LIKE. Without it the operand is searched for as a substring."""
    guard: str = TRUE
    """Holds when the requester may see the value."""
    every: Callable[[Joins], Operand] | None = None
    """For a path with many values: joins them all afresh, so that each can be tested."""


NULL = Operand("NULL", Kind.EMPTY)


def boolean(value: bool) -> Operand:
    return Operand(TRUE if value else FALSE, Kind.FILLED, truth=value)


def compare(left: Operand, operator: str, right: Operand) -> str:
    if operator in ("=", "!="):
        return _equality(left, right, wanted=operator == "=")
    if operator in ("~", "!~"):
        pattern = right.pattern() if right.pattern else _containing(right.sql)
        return f"{left.sql} {'LIKE' if operator == '~' else 'NOT LIKE'} {pattern} ESCAPE '\\'"
    return f"{left.sql} {operator} {right.sql}"


def _containing(sql: str) -> str:
    return f"iif(octet_length({sql}) < {_MAX_PATTERN_BYTES}, '%' || {sql} || '%', NULL)"


def _equality(left: Operand, right: Operand, *, wanted: bool) -> str:
    kinds = {left.kind, right.kind}
    if left.truth is not None and right.truth is not None:
        return TRUE if (left.truth == right.truth) == wanted else FALSE
    if left.text is not None and right.text is not None:
        return TRUE if (left.text == right.text) == wanted else FALSE
    if kinds == {Kind.EMPTY}:
        return TRUE if wanted else FALSE
    if kinds == {Kind.EMPTY, Kind.FILLED}:
        return FALSE if wanted else TRUE
    if Kind.JSON in kinds:
        return f"{left.sql} {'IS' if wanted else 'IS NOT'} {right.sql}"

    sign = "=" if wanted else "IS NOT"
    if Kind.FILLED in kinds or Kind.SUBMITTED in kinds:
        first, second = ("''" if side.kind is Kind.EMPTY else side.sql for side in (left, right))
        return f"{first} {sign} {second}"
    if Kind.EMPTY in kinds:
        other = right.sql if left.kind is Kind.EMPTY else left.sql
        if wanted:
            return f"({other} = '' OR {other} IS NULL)"
        return f"({other} IS NOT '' AND {other} IS NOT NULL)"
    return f"coalesce({left.sql}, '') {sign} coalesce({right.sql}, '')"

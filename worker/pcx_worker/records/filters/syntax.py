"""The tree of a parsed filter."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from pcx_worker.errors import OperationError

MAX_COMPARISONS = 200
MAX_DEPTH = 64


class FilterError(OperationError, ValueError):
    """A filter, rule or sort that is malformed, names something unknown, or passes a limit."""


class RuleError(FilterError):
    """An error in a rule. The text may name hidden fields, so it is not for clients."""


class Value(Struct, frozen=True):
    """Quoted text, a number, `true`, `false` or `null`."""

    value: str | float | bool | None


class Name(Struct, frozen=True):
    """A field path, a macro, or a path under `@request` or `@collection`."""

    text: str


class Placeholder(Struct, frozen=True):
    """`{:name}`, whose value the calling code supplies."""

    name: str


class Call(Struct, frozen=True):
    function: str
    arguments: tuple[Value | Name | Placeholder, ...]


Term = Value | Name | Placeholder | Call


class Comparison(Struct, frozen=True):
    left: Term
    operator: str
    right: Term
    # The `?` form: one of a path's values must match, where the plain form needs them all.
    any_of: bool = False


class Junction(Struct, frozen=True):
    operator: Literal["AND", "OR"]
    parts: tuple[Comparison | Junction, ...]
    depth: int
    comparisons: int


Expression = Comparison | Junction

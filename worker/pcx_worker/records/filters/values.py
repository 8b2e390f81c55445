"""The values that a compiled filter binds: its own literals, and those that come with each use."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from pcx_worker.records.filters.operands import Kind, Operand
from pcx_worker.records.request_info import RequestInfo

Scalar = str | float | int | bool | None
Shape = bool | str | None

_UNESCAPED_WILDCARD = re.compile(r"(?<!\\)(?:\\\\)*%")
_SPECIAL = re.compile(r"([%_\\])\\?")


class Inputs:
    """The values that may differ between two uses of one compiled filter."""

    __slots__ = ("_now", "info", "params")

    def __init__(self, info: RequestInfo | None, params: Mapping[str, Any] | None = None) -> None:
        self.info = info
        self.params = params or {}
        self._now: datetime | None = None

    @property
    def now(self) -> datetime:
        if self._now is None:
            self._now = datetime.now(UTC)
        return self._now


Reader = Callable[[Inputs], Scalar]


def shape_of(value: Scalar) -> Shape:
    """The class of an input, which is all that the compiler sees. One shape gives one SQL."""
    if value is None or value is True or value is False:
        return value
    return "empty" if value == "" else "filled"


def as_text(value: Scalar) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return format(Decimal(repr(value)), "f").removesuffix(".0")
    return "" if value is None else str(value)


def like_pattern(value: Scalar) -> str:
    """The LIKE pattern for a value: itself if it has a `%`, or else a search for a substring."""
    text = as_text(value)
    if _UNESCAPED_WILDCARD.search(text):
        return text
    # Reading backwards pairs each special character with the backslash before it, if it has one.
    escaped = _SPECIAL.sub(lambda match: match[1] + "\\", text[::-1])[::-1]
    return f"%{escaped}%"


class Parameters:
    """Collects the named parameters of one statement while it is compiled."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self.constants: dict[str, Scalar] = {}
        self.readings: list[tuple[Reader, Scalar]] = []
        """The inputs in the order they were read. The one at index 3 is bound as `:v3`."""
        self.patterns: set[str] = set()
        """Inputs that are also bound as LIKE patterns, under their name followed by `p`."""

    def constant(self, value: Scalar) -> Operand:
        bound = _bound(self._add(value), value, lambda: ":" + self._add(like_pattern(value)))
        return replace(bound, text=value) if isinstance(value, str) else bound

    def variable(self, reader: Reader) -> Operand:
        name, value = f"v{len(self.readings)}", reader(self._inputs)
        self.readings.append((reader, value))

        def pattern() -> str:
            self.patterns.add(name)
            return f":{name}p"

        return _bound(name, value, pattern)

    def _add(self, value: Scalar) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name


def _bound(name: str, value: Scalar, pattern: Callable[[], str]) -> Operand:
    return Operand(
        f":{name}",
        Kind.EMPTY if value is None or value == "" else Kind.FILLED,
        truth=value if isinstance(value, bool) else None,
        pattern=None if value is None else pattern,
    )

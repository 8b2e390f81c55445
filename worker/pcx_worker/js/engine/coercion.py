"""Converts JavaScript's arguments to fit a Python signature, as goja does for a Go one.

A missing or null argument becomes its type's zero value, a surplus one is dropped, and scalars
convert by JavaScript's rules.
"""

import inspect
import math
import operator
from collections.abc import Callable
from functools import cached_property
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from pcx_worker.js.engine.binary import as_bytes
from pcx_worker.js.engine.errors import ArgumentError

Converter = Callable[[Any], Any]
_LARGEST = 2**63 - 1


def to_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list):
        return ",".join(map(to_text, value))
    if isinstance(value, bytes):
        return ",".join(map(str, value))
    if isinstance(value, int | float):
        return str(value)
    js_text = getattr(value, "js_text", None)
    text = js_text() if js_text else None
    return "[object Object]" if text is None else text


def to_number(value: object) -> float:
    try:
        return float(value or 0)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return math.nan


def to_integer(value: object) -> int:
    number = value if isinstance(value, int) else to_number(value)
    return 0 if number != number else int(max(-_LARGEST, min(number, _LARGEST)))


def to_bool(value: object) -> bool:
    return isinstance(value, list | dict) or (bool(value) and value == value)


def to_bytes(value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, list):
        return bytes(to_integer(item) & 0xFF for item in value)
    return bytes(value) if hasattr(value, "__bytes__") else as_bytes(to_text(value))


_SCALARS: dict[object, Converter] = {
    str: to_text,
    int: to_integer,
    float: to_number,
    bool: to_bool,
    bytes: to_bytes,
}


def converter(hint: Any) -> Converter:
    if hint in (Any, object):
        return lambda value: value
    if hint in _SCALARS:
        return _SCALARS[hint]
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        choices = [choice for choice in arguments if choice is not NoneType]
        inner = converter(choices[0]) if len(choices) == 1 else _instance_of(*choices)
        return lambda value: None if value is None and NoneType in arguments else inner(value)
    if origin is list:
        item, check = converter(arguments[0]), _instance_of(list)
        return lambda value: [] if value is None else [item(each) for each in check(value)]
    if origin is dict:
        item, check = converter(arguments[1]), _instance_of(dict)
        return lambda value: (
            {} if value is None else {key: item(each) for key, each in check(value).items()}
        )
    return _instance_of(origin)


def _instance_of(*kinds: type) -> Converter:
    def check(value: object) -> object:
        if not isinstance(value, kinds):
            wanted = " or ".join(kind.__name__ for kind in kinds)
            given = "null" if value is None else to_text(value)[:80]
            raise ArgumentError(f"could not convert {given} to {wanted}")
        return value

    return check


class Signature:
    """A method, with the converters of its parameters."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function

    @cached_property
    def _plan(self) -> tuple[list[Converter], Converter | None]:
        hints = get_type_hints(self.function)
        _self, *parameters = inspect.signature(self.function).parameters.values()
        converters = [converter(hints[parameter.name]) for parameter in parameters]
        if parameters and parameters[-1].kind is inspect.Parameter.VAR_POSITIONAL:
            return converters[:-1], converters[-1]
        return converters, None

    @property
    def arity(self) -> int:
        return len(self._plan[0])

    def convert_one(self, value: object) -> object:
        return self._plan[0][0](value)

    def call(self, owner: object, arguments: list[Any]) -> object:
        fixed, rest = self._plan
        arguments += [None] * (len(fixed) - len(arguments))
        values = map(operator.call, fixed, arguments)
        if rest:
            return self.function(owner, *values, *map(rest, arguments[len(fixed) :]))
        return self.function(owner, *values)

"""Values as a Go template sees them: their text, their fields, and the built-in functions."""

import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from functools import reduce
from typing import Any, Final
from urllib.parse import quote_plus

from pcx_worker.js.engine.errors import UnsupportedError
from pcx_worker.js.engine.host import UNDEFINED, Boxed, Host, as_host, members
from pcx_worker.js.stdlib.data import cast_text, plain
from pcx_worker.js.stdlib.models import DynamicModel, ModelArray
from pcx_worker.values.wire import encode_stored

MISSING: Final = UNDEFINED
"""The value of a key that a map lacks. It prints as nothing, and its own fields are missing too."""

_MAX_WIDTH = 1_000_000
_VERB = re.compile(r"%([-+ 0#]*)(\d*)(\.\d*)?(.?)", re.DOTALL)
HTML_ESCAPES = {ord(mark): f"&#{ord(mark)};" for mark in "\"'"} | str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\0": "\ufffd"}
)


class Html(str):
    """Markup that needs no escaping between tags."""

    __slots__ = ()


class UrlPart(str):
    """Text that is already escaped for a URL's query."""

    __slots__ = ()


def unwrapped(value: Any) -> Any:
    """Returns a script's value with a host for a map, a list or a scalar replaced by that."""
    if isinstance(value, ModelArray):
        return value.target
    if isinstance(value, Boxed):
        return value.value
    return value.js_unwrap() if isinstance(value, Host) else value


def is_true(value: Any) -> bool:
    is_data = isinstance(value, str | int | float | bytes | list | dict | None)
    return bool(value) if is_data else value is not MISSING


def shown(value: Any) -> str:
    """The text that Go's `%v` gives."""
    value = unwrapped(value)
    if value is None or value is MISSING:
        return "<nil>"
    if isinstance(value, float):
        return _float_text(value)
    if isinstance(value, list | bytes):
        return f"[{' '.join(map(shown, value))}]"
    if isinstance(value, dict):
        return f"map[{' '.join(f'{key}:{shown(value[key])}' for key in sorted(value))}]"
    if (text := cast_text(value)) is None:
        raise UnsupportedError(f"printing a whole {as_host(value).js_label} in a template")
    return text


def as_json(value: Any) -> str:
    data = str(value) if isinstance(value, Html | UrlPart) else value
    return encode_stored(None if data is MISSING else _sorted(plain(data)))


def _sorted(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _sorted(data[key]) for key in sorted(data)}
    return [_sorted(item) for item in data] if isinstance(data, list) else data


def _float_text(number: float) -> str:
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "+Inf" if number > 0 else "-Inf"
    exact = Decimal(repr(number)).normalize()
    if -4 <= exact.adjusted() < 6:
        return f"{exact:f}"
    return f"{number:.{len(exact.as_tuple().digits) - 1}e}"


def member(owner: Any, name: str, arguments: list[Any]) -> Any:
    """Returns a map's key, or a Go object's field or the result of its method."""
    if owner is MISSING:
        return MISSING
    if isinstance(owner, dict):
        if arguments:
            raise ValueError(f"{name} is not a method but has arguments")
        return unwrapped(owner.get(name, MISSING))
    if owner is None:
        raise ValueError(f"nil pointer evaluating interface {{}}.{name}")
    if name[0].isupper() and not isinstance(owner, str | int | float | list):
        host = as_host(owner)
        for key, method in members(type(host)).methods.items():
            if key.lower() == name.lower():
                return unwrapped(method.call(host, arguments))
        for key in host.js_keys():
            if key.lower() == name.lower():
                value = unwrapped(host.js_get(key))
                # SQLite and JSON give a whole number as an integer.
                is_float = isinstance(host, DynamicModel) and host.kinds[host.keys[key]] is float
                return float(value) if is_float and value is not None else value
    raise ValueError(f"can't evaluate field {name}")


def _kind(value: Any) -> type:
    return str if isinstance(value, str) else type(value)


def _equal(first: Any, *others: Any) -> bool:
    def same(second: Any) -> bool:
        absent = [each is None or each is MISSING for each in (first, second)]
        return all(absent) if any(absent) else _compared(operator.eq, first, second)

    if not others:
        raise ValueError("missing argument for comparison")
    return any(map(same, others))


def _compared(test: Callable[[Any, Any], bool], first: Any, second: Any) -> bool:
    if _kind(first) is not _kind(second):
        raise ValueError("incompatible types for comparison")
    if _kind(first) not in (str, int, float) and (test, _kind(first)) != (operator.eq, bool):
        raise ValueError("invalid type for comparison")
    return test(first, second)


def _sequence(value: Any) -> Any:
    """Go counts and cuts text in bytes."""
    return value.encode() if isinstance(value, str) else value


def _item(container: Any, key: Any) -> Any:
    if isinstance(container, dict):
        return unwrapped(container.get(key))
    if not 0 <= key < len(items := _sequence(container)):
        raise ValueError(f"index out of range: {key}")
    return unwrapped(items[key])


def _slice(value: Any, start: int = 0, stop: int | None = None) -> Any:
    items = _sequence(value)
    if not 0 <= start <= (len(items) if stop is None else stop) <= len(items):
        raise ValueError("slice index out of range")
    part = items[start:stop]
    return part.decode(errors="replace") if isinstance(value, str) else part


def _print(*values: Any) -> str:
    """Joins values, with a space between two of which neither is text."""
    return "".join(
        " " * (not (isinstance(before, str) or isinstance(value, str))) + shown(value)
        for before, value in zip(("", *values), values, strict=False)
    )


def _printf(layout: str, *values: Any) -> str:
    rest = list(values)

    def fill(found: re.Match[str]) -> str:
        flags, width, precision, verb = found.groups("")
        if verb == "%":
            return "%"
        if max(int(width or 0), int(precision[1:] or 0)) > _MAX_WIDTH:
            raise ValueError(f"a width or a precision in printf is at most {_MAX_WIDTH:,}")
        if not rest:
            return f"%!{verb}(MISSING)"
        value = rest.pop(0)
        if verb == "q" and isinstance(value, str):
            value, verb = '"' + value.translate(_GO_ESCAPES) + '"', "s"
        elif (verb == "v" and not precision) or (verb == "t" and isinstance(value, bool)):
            value, verb = shown(value), "s"
        elif verb == "s" and not isinstance(value, int | float):
            value = shown(value)
        elif verb not in {int: "dxXoc", float: "feE"}.get(type(value), "") or not verb:
            kinds = {int: "int64", float: "float64", str: "string", bool: "bool"}
            if not (verb and verb in "dfs" and type(value) in kinds):
                raise UnsupportedError(f"{found[0]} of this value in a template's printf")
            return f"%!{verb}({kinds[type(value)]}={shown(value)})"
        return str(f"%{flags}{width}{precision}{verb}" % value)

    return _VERB.sub(fill, layout)


def _raw(text: Any) -> Html:
    if not isinstance(text, str):
        raise ValueError("wrong type for value; expected string")
    return Html(text)


_GO_ESCAPES = str.maketrans({'"': r"\"", "\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t"})

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "not": lambda value: not is_true(value),
    "eq": _equal,
    "ne": lambda first, second: not _equal(first, second),
    "lt": lambda first, second: _compared(operator.lt, first, second),
    "le": lambda first, second: _compared(operator.le, first, second),
    "gt": lambda first, second: _compared(operator.gt, first, second),
    "ge": lambda first, second: _compared(operator.ge, first, second),
    "len": lambda value: len(_sequence(value)),
    "index": lambda container, *keys: reduce(_item, keys, container),
    "slice": _slice,
    "print": _print,
    "println": lambda *values: " ".join(map(shown, values)) + "\n",
    "printf": _printf,
    "html": lambda *values: Html(_print(*values).translate(HTML_ESCAPES)),
    "urlquery": lambda *values: UrlPart(quote_plus(_print(*values))),
    "raw": _raw,
}
"""The functions but for `and` and `or`, which do not evaluate all their arguments."""

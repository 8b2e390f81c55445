"""Encodes and decodes the values that pass between Python and one JavaScript runtime.

They travel as JSON in which every array starts with a tag, so that no data can pose as a handle.
prelude/bridge.js is the other end.
"""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec

from pcx_worker.js.engine.errors import ArgumentError
from pcx_worker.js.engine.host import UNDEFINED, Boxed, Host, as_host, members

# Plain numbers: an enum's members take several times as long to look up and to encode.
LIST, HOST, NUMBER, FUNCTION, BYTES, DATE, BOXED, NOTHING, PLAIN, THROW, RETHROW = range(11)


class Plain(msgspec.Struct):
    """Data that holds no host object, so JavaScript can use it as soon as it is parsed."""

    data: object


_AS_THEY_ARE = frozenset({str, int, bool, type(None)})

dumps = msgspec.json.Encoder().encode
loads = msgspec.json.Decoder().decode


class Codec:
    def __init__(self, function: Callable[[int, str, int], object]) -> None:
        self.hosts: dict[int, Host] = {}
        """Every object that JavaScript may still hold, by handle."""
        self._function = function
        self._references: dict[tuple[type, int], tuple[int, int, int]] = {}
        self._host_kinds: set[type] = set()
        self._last_handle = 0
        self._shapes: dict[type, int] = {}

    def encode(self, value: Any) -> object:
        if (kind := type(value)) in _AS_THEY_ARE:
            return value
        if kind in self._host_kinds:
            return self._encode_host(as_host(value))
        if isinstance(value, str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else [NUMBER, _spelled(value)]
        if isinstance(value, list | tuple):
            return [LIST, *map(self.encode, value)]
        if isinstance(value, dict):
            return {key: self.encode(item) for key, item in value.items()}
        if value is UNDEFINED:
            return [NOTHING]
        if isinstance(value, Boxed):
            return [BOXED, value.value]
        if isinstance(value, Plain):
            return [PLAIN, value.data]
        host = as_host(value)
        self._host_kinds.add(kind)
        return self._encode_host(host)

    def decode(self, value: Any) -> Any:
        if type(value) is dict:
            return {key: self.decode(item) for key, item in value.items()}
        if type(value) is not list:
            return value
        if (tag := value[0]) == HOST:
            return self.hosts[value[1]].js_unwrap()
        if tag == LIST:
            return [self.decode(item) for item in value[1:]]
        if tag == NUMBER:
            return float(value[1])
        if tag == FUNCTION:
            return self._function(*value[1:])
        if tag == BYTES:
            return bytes.fromhex(value[1])
        try:
            return datetime.fromtimestamp(value[1] / 1000, UTC)
        except (ValueError, OverflowError) as error:
            raise ArgumentError(f"could not convert a Date: {error}") from error

    def release(self, handles: list[int]) -> None:
        for handle in handles:
            host = self.hosts.pop(handle)
            del self._references[type(host), host.js_identity]

    def _encode_host(self, host: Host) -> object:
        kind = type(host)
        reference = self._references.get(identity := (kind, host.js_identity))
        if reference is None:
            handle = self._last_handle = self._last_handle + 1
            self.hosts[handle] = host
            shape = self._shapes.setdefault(kind, len(self._shapes))
            reference = self._references[identity] = HOST, handle, shape
        return reference

    def shape(self, handle: int) -> object:
        """Describes a host's class. JavaScript caches this, to find methods without a call."""
        kind = type(self.hosts[handle])
        return Plain([kind.js_kind, list(members(kind).methods)])


def _spelled(number: float) -> str:
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"

"""Encodes and decodes the values that pass between Python and one JavaScript runtime.

They travel as JSON in which every array starts with a tag, so that no data can pose as a handle.
prelude/bridge.js is the other end.
"""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any

import msgspec

from pcx_worker.js.engine.errors import ArgumentError
from pcx_worker.js.engine.host import UNDEFINED, Boxed, Host, as_host, members


class Tag(IntEnum):
    LIST = 0
    HOST = 1
    NUMBER = 2
    FUNCTION = 3
    BYTES = 4
    DATE = 5
    BOXED = 6
    UNDEFINED = 7
    PLAIN = 8
    THROW = 9
    RETHROW = 10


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
        self._handles: dict[tuple[type, int], int] = {}
        self._last_handle = 0
        self._shapes: dict[type, int] = {}

    def encode(self, value: Any) -> object:
        if type(value) in _AS_THEY_ARE or isinstance(value, str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else [Tag.NUMBER, _spelled(value)]
        if isinstance(value, list | tuple):
            return [Tag.LIST, *map(self.encode, value)]
        if isinstance(value, dict):
            return {key: self.encode(item) for key, item in value.items()}
        if value is UNDEFINED:
            return [Tag.UNDEFINED]
        if isinstance(value, Boxed):
            return [Tag.BOXED, value.value]
        if isinstance(value, Plain):
            return [Tag.PLAIN, value.data]
        return self._encode_host(as_host(value))

    def decode(self, value: Any) -> Any:
        if type(value) is dict:
            return {key: self.decode(item) for key, item in value.items()}
        if type(value) is not list:
            return value
        match value[0]:
            case Tag.LIST:
                return [self.decode(item) for item in value[1:]]
            case Tag.HOST:
                return self.hosts[value[1]].js_unwrap()
            case Tag.NUMBER:
                return float(value[1])
            case Tag.FUNCTION:
                return self._function(*value[1:])
            case Tag.BYTES:
                return bytes.fromhex(value[1])
        try:
            return datetime.fromtimestamp(value[1] / 1000, UTC)
        except (ValueError, OverflowError) as error:
            raise ArgumentError(f"could not convert a Date: {error}") from error

    def release(self, handles: list[int]) -> None:
        for handle in handles:
            del self._handles[_identity(self.hosts.pop(handle))]

    def _encode_host(self, host: Host) -> object:
        identity, kind = _identity(host), type(host)
        handle = self._handles.get(identity)
        if handle is None:
            handle = self._handles[identity] = self._last_handle = self._last_handle + 1
            self.hosts[handle] = host
        return [Tag.HOST, handle, self._shapes.setdefault(kind, len(self._shapes))]

    def shape(self, handle: int) -> object:
        """Describes a host's class. JavaScript caches this, to find methods without a call."""
        kind = type(self.hosts[handle])
        return Plain([kind.js_kind, list(members(kind).methods)])


def _identity(host: Host) -> tuple[type, int]:
    return type(host), host.js_identity


def _spelled(number: float) -> str:
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"

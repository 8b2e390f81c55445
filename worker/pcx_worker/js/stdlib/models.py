"""DynamicModel: a typed shape that a query, a request body or JSON is read into."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pcx_worker.errors import OperationError
from pcx_worker.js.engine.coercion import converter
from pcx_worker.js.engine.containers import Map, Slice
from pcx_worker.js.engine.errors import ArgumentError
from pcx_worker.js.engine.host import UNDEFINED, Host, as_host, boxed, live
from pcx_worker.js.stdlib.data import plain
from pcx_worker.values.convert import to_text
from pcx_worker.values.wire import decode_json, encode_stored

_GO_TYPES = {
    int: "int64",
    float: "float64",
    str: "string",
    bool: "bool",
    list: "[]any",
    dict: "map",
}
_BOOLEANS = dict.fromkeys(("1", "t", "true"), True) | dict.fromkeys(("0", "f", "false"), False)


class Nullable(Host):
    """A pointer to a value, as `nullString()` and the like return.

    In a DynamicModel's shape it marks a column that may be NULL. A query's `row` fills it.
    """

    def __init__(self, kind: type) -> None:
        self._kind = kind
        self._value: Any = kind()

    def value_of(self) -> object:
        return live(self._value)

    def get(self, key: str) -> object:
        return live(self._value.get(key)) if self._kind is dict else None

    def js_keys(self) -> Iterable[str]:
        return as_host(self._value).js_keys() if self._kind in (list, dict) else ()

    def js_get(self, key: str) -> object:
        return as_host(self._value).js_get(key) if self._kind in (list, dict) else UNDEFINED

    def js_text(self) -> str:
        return to_text(self._value)

    def js_json(self) -> object:
        return self._value


def scan_columns(row: Mapping[str, Any], targets: Sequence[object]) -> None:
    """Puts each of a row's columns into a `Nullable`, as Go's `Scan` does."""
    if len(row) != len(targets):
        raise OperationError(
            f"sql: expected {len(row)} destination arguments in Scan, not {len(targets)}"
        )
    for position, ((key, value), target) in enumerate(zip(row.items(), targets, strict=True)):
        with _scanning(position, key):
            if not isinstance(target, Nullable):
                raise ValueError("destination not a pointer")
            target._value = _scanned(value, target._kind)


@contextmanager
def _scanning(position: int, key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise OperationError(
            f'sql: Scan error on column index {position}, name "{key}": {error}'
        ) from None


class JsonMap(Map):
    def get(self, key: str) -> object:
        return live(self.target.get(key))

    def set(self, key: str, value: Any) -> None:
        self.target[key] = value

    def string(self) -> str:
        return encode_stored(plain(self.target))


class JsonArray(Slice):
    def string(self) -> str:
        return encode_stored(plain(self.target))


def _property_name(key: str) -> str:
    """Returns a key's name in scripts: Go capitalises it, and goja lowers its leading capitals."""
    name = key[:1].upper() + key[1:]
    capitals = len(re.split(r"[^A-Z0-9_]", name, maxsplit=1)[0])
    lowered = capitals if capitals in (1, len(name)) else max(capitals - 1, 0)
    return name[:lowered].lower() + name[lowered:]


class DynamicModel(Host):
    def __init__(self, shape: Mapping[str, Any]) -> None:
        self.shape = shape
        self.kinds: dict[str, type] = {}
        self.values: dict[str, Any] = {}
        for key, sample in sorted(shape.items()):
            nullable = isinstance(sample, Nullable)
            self.values[key] = None if nullable else plain(sample)
            self.kinds[key] = sample._kind if nullable else type(self.values[key])
            if self.kinds[key] not in _GO_TYPES:
                raise ArgumentError(f"the DynamicModel key {key!r} needs a value of its type")
        self.keys = {_property_name(key): key for key in self.values}

    def js_blank(self) -> "DynamicModel":
        """Returns a model of the same shape with zero values, for a slice's next element."""
        blank = DynamicModel(self.shape)
        for key, kind in self.kinds.items():
            blank.values[key] = None if self._is_nullable(key) else kind()
        return blank

    def js_keys(self) -> Iterable[str]:
        return self.keys

    def js_get(self, key: str) -> object:
        if key not in self.keys:
            return UNDEFINED
        value = self.values[self.keys[key]]
        if isinstance(value, dict | list):
            return JsonMap(value) if isinstance(value, dict) else JsonArray(value)
        return boxed(value) if self._is_nullable(self.keys[key]) else value

    def js_set(self, key: str, value: Any) -> bool:
        if key not in self.keys:
            return False
        key = self.keys[key]
        hints: dict[type, Any] = {list: list[Any], dict: dict[str, Any]}
        convert = converter(hints.get(self.kinds[key], self.kinds[key]))
        self.values[key] = None if value is None and self._is_nullable(key) else convert(value)
        return True

    def export(self) -> object:
        return self.values

    def js_scan(self, row: Mapping[str, Any]) -> None:
        """Fills the model from a query's row, as strictly as Go's database/sql."""
        for position, (key, value) in enumerate(row.items()):
            if key not in self.kinds:
                continue
            with _scanning(position, key):
                keep_null = value is None and self._is_nullable(key)
                self.values[key] = None if keep_null else _scanned(value, self.kinds[key])

    def js_unmarshal(self, data: Any) -> None:
        """Fills the model from JSON, as strictly as Go's decoder."""
        if not isinstance(data, dict | None):
            raise OperationError("json: cannot unmarshal a value that is not an object")
        by_folded = {key.lower(): key for key in self.kinds}
        for given, value in (data or {}).items():
            key = given if given in self.kinds else by_folded.get(given.lower())
            if key is None or (value is None and not self._is_nullable(key)):
                continue
            kind = self.kinds[key]
            if (
                value is not None
                and type(value) is not kind
                and (kind, type(value)) != (float, int)
            ):
                raise OperationError(
                    f"json: cannot unmarshal into Go struct field .{key} of type {_GO_TYPES[kind]}"
                )
            self.values[key] = value

    def js_bind_form(self, values: Mapping[str, Any]) -> None:
        """Fills the model from a form, converting its text to each key's type."""
        for key in self.kinds.keys() & values.keys():
            kind, value = self.kinds[key], values[key]
            if kind is list and not isinstance(value, list):
                self.values[key] = [value]
            elif isinstance(value, dict) or kind is list:
                self.js_unmarshal({key: value})
            else:
                first = value[0] if isinstance(value, list) else value
                self.js_scan({key: to_text(first) or kind()})

    def _is_nullable(self, key: str) -> bool:
        return isinstance(self.shape[key], Nullable)


def _scanned(value: Any, kind: type) -> Any:
    if type(value) is kind:
        return value
    if kind in (list, dict):
        data = decode_json(to_text(value) or "null")
        if not isinstance(data, kind | None):
            raise ValueError(f"json: cannot unmarshal into {_GO_TYPES[kind]}")
        return data or kind()
    if value is None:
        raise ValueError(f"converting NULL to {_GO_TYPES[kind]} is unsupported")
    text = to_text(value)
    try:
        return _BOOLEANS[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        raise ValueError(
            f'converting driver.Value type {_GO_TYPES.get(type(value), "[]uint8")} ("{text}") '
            f"to a {_GO_TYPES[kind]}: invalid syntax"
        ) from None


class ModelArray(Slice):
    """The result of `arrayOf(model)`: a slice that a query fills with values like `model`."""

    def __init__(self, model: object) -> None:
        super().__init__([])
        self.model = model

    def js_unwrap(self) -> object:
        return self

    def export(self) -> object:
        return self.target

    def js_unmarshal(self, data: Any) -> None:
        self.target.clear()
        for item in converter(list[Any])(data):
            if isinstance(self.model, DynamicModel):
                self.target.append(self.model.js_blank())
                self.target[-1].js_unmarshal(item)
            else:
                self.target.append(item)

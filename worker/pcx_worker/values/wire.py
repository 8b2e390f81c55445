"""JSON as the API reads and writes it."""

import dataclasses
from typing import Any

import msgspec

MAX_JSON_DEPTH = 100
_SECRET_KEYS = ("password", "secret", "clientSecret")
_SECRET_MARKS = tuple(f'"{key}":'.encode() for key in _SECRET_KEYS)


class Confidential(msgspec.Struct):
    """A struct that may hold a secret, under one of `_SECRET_KEYS`. JSON of it leaves those out."""

    def export(self) -> dict[str, Any]:
        items = zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True)
        return {key: _public(item) for key, item in items if key not in _SECRET_KEYS}


def _export(value: object) -> object:
    """Records, files and the like give their public form through `export`."""
    export = getattr(value, "export", None)
    if export is None:
        raise TypeError(f"{type(value).__name__} cannot be written as JSON")
    return export()


_encoder = msgspec.json.Encoder(enc_hook=_export)
_decoder = msgspec.json.Decoder()
# Go writes an object's keys in order, and filters that compare JSON as text depend on it.
_storage_encoder = msgspec.json.Encoder(enc_hook=_export, order="deterministic")


def encode_json(value: object) -> bytes:
    return _encode(_encoder, value)


def encode_stored(value: object) -> str:
    return _encode(_storage_encoder, value).decode()


def to_plain(value: object) -> Any:
    """`value` as dictionaries, lists and scalars."""
    return _decoder.decode(encode_json(value))


def decode_json(text: bytes | str) -> Any:
    """Parse JSON. Malformed or too deep text raises ValueError, with a cause fit for a client."""
    too_deep = f"JSON is nested more than {MAX_JSON_DEPTH} levels deep"
    try:
        value = _decoder.decode(text)
    except RecursionError:
        raise ValueError(too_deep) from None
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    if len(text) > 2 * MAX_JSON_DEPTH and _nested_too_deep(value):
        raise ValueError(too_deep)
    return value


def _encode(encoder: msgspec.json.Encoder, value: object) -> bytes:
    """Encode `value` without its secrets.

    msgspec never calls a struct's `export`, so text that may hold a secret is encoded again.
    """
    text = encoder.encode(value)
    for mark in _SECRET_MARKS:
        if mark in text:
            return encoder.encode(_public(value))
    return text


def _public(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _public(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_public(item) for item in value]
    if isinstance(value, Confidential):
        return value.export()
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **_public(msgspec.structs.asdict(value)))
    if dataclasses.is_dataclass(value):
        return {each.name: _public(getattr(value, each.name)) for each in dataclasses.fields(value)}
    return _public(value.export()) if hasattr(value, "export") else value


def _nested_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    return True

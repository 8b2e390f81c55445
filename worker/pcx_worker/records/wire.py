"""JSON as the API reads and writes it."""

from typing import Any

import msgspec

MAX_JSON_DEPTH = 100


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
    return _encoder.encode(value)


def encode_stored(value: object) -> str:
    return _storage_encoder.encode(value).decode()


def to_plain(value: object) -> Any:
    """`value` as dictionaries, lists and scalars."""
    return _decoder.decode(_encoder.encode(value))


def decode_json(text: bytes | str) -> Any:
    """Raises ValueError, with a cause fit for a client, on malformed or too deeply nested text."""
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

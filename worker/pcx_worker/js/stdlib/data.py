"""Bytes, readers and JSON text, and Go's conversions between them."""

from datetime import datetime
from typing import IO, Any

import msgspec

from pcx_worker.errors import OperationError
from pcx_worker.js.engine.binary import as_bytes, as_text
from pcx_worker.js.engine.containers import Indexed
from pcx_worker.js.engine.host import Host, as_host, names
from pcx_worker.js.engine.vm import Function
from pcx_worker.values.convert import to_text
from pcx_worker.values.wire import decode_json, encode_stored

DEFAULT_READ_LIMIT = 32 * 1024 * 1024

_SCALARS = (str, int, float, bytes)


class RawJson(Indexed):
    """A JSON field's value, held as the bytes of its text."""

    js_label = "JSONRaw"
    js_missing = names("scan unmarshalJSON")

    def __init__(self, text: bytes) -> None:
        self.text = text

    def __bytes__(self) -> bytes:
        return self.text

    def js_items(self) -> bytes:
        return self.text

    def js_json(self) -> object:
        return list(self.text)

    def export(self) -> object:
        return msgspec.Raw(self.marshal_json())

    def marshal_json(self) -> bytes:
        return self.text or b"null"

    def string(self) -> str:
        return to_text(self.marshal_json())

    def value(self) -> str | None:
        return to_text(self.text) or None


class Reader(Host):
    js_label = "reader"
    js_missing = names("read readAt writeTo")
    js_expected = (OSError, ValueError)

    def __init__(self, stream: IO[bytes], *, owned: bool = True) -> None:
        self.stream = stream
        self.owned = owned

    def seek(self, offset: int, whence: int) -> int:
        return self.stream.seek(offset, whence)

    def close(self) -> None:
        if self.owned:
            self.stream.close()


def plain(value: Any) -> Any:
    """Converts `value` to the plain data that Go would marshal, hosts and times included."""
    if value is None or isinstance(value, _SCALARS):
        return value
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, RawJson):
        return decode_json(value.marshal_json())
    if isinstance(value, datetime):
        return as_host(value).js_json()
    return plain((value if hasattr(value, "export") else as_host(value)).export())


def unmarshal(data: Any, target: Any) -> None:
    """Loads plain data into `target`, the object that a script passed to be filled."""
    if isinstance(target, dict):
        target.update(data or {})
    elif isinstance(target, list):
        target[:] = data or []
    elif load := getattr(as_host(target), "js_unmarshal", None):
        load(data)
    else:
        raise OperationError("json: cannot unmarshal into this value")


def cast_text(value: object) -> str | None:
    """The text of a scalar or of anything that prints itself, and None for the rest."""
    if isinstance(value, dict | list):
        return None
    if value is None or isinstance(value, str | int | float | bytes):
        return to_text(value)
    return value.text if isinstance(value, Function) else as_host(value).js_text()


def to_string(value: object, limit: int = 0) -> str:
    if isinstance(value, Reader | bytes):
        return as_text(to_bytes(value, limit))
    text = cast_text(value)
    return encode_stored(plain(value)) if text is None else text


def to_bytes(value: object, limit: int = 0) -> bytes:
    if isinstance(value, Reader):
        return value.stream.read(limit or DEFAULT_READ_LIMIT)
    if isinstance(value, bytes | RawJson):
        return bytes(value)
    if isinstance(value, list) and all(isinstance(item, int) and item >= 0 for item in value):
        return bytes(item & 0xFF for item in value)
    return as_bytes(to_string(value))


def read_all(value: object) -> bytes:
    return value.stream.read() if isinstance(value, Reader) else to_bytes(value)

"""Reading a request body as JSON, a URL-encoded form or a multipart form."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from urllib.parse import parse_qsl

from pcx_worker import memory
from pcx_worker.errors import ApiError, BadRequestError
from pcx_worker.files.upload import File
from pcx_worker.routing.messages import Body, Request
from pcx_worker.store import paths
from pcx_worker.values.wire import decode_json

MAX_FORM_PARTS = 2000
MAX_FORM_TEXT = 32 * 1024 * 1024
MAX_JSON_BYTES = 128 * 1024 * 1024
# Decoded, a value of two bytes can take a hundred, and decoding it holds up every thread.
MAX_JSON_VALUES = 2_000_000
JSON_PART = "@jsonPayload"
# A write holds its text as bytes in the body, SQLite, the history and the answer, and as Python
# text, of up to four bytes a character, in the record and the history.
_COPIES = 6
_TEXT_COPIES = 3
# Python decodes a form by splitting it at every escape.
_BYTES_AN_ESCAPE = 200
_WIDE = re.compile(rb"[\xf0-\xff]|\\u[dD]")
_CHUNK = 64 * 1024
_FILE_IN_MEMORY = 512 * 1024

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{0,14}[1-9])?")


@dataclass(slots=True)
class Payload:
    """A parsed request body: its values and uploaded files."""

    values: dict[str, Any] = field(default_factory=dict)
    files: dict[str, list[File]] = field(default_factory=dict)

    def close(self) -> None:
        for files in self.files.values():
            for file in files:
                file.close()


def read_payload(request: Request, data_dir: Path) -> Payload:
    """Parse a request's body.

    A route's body limit leaves room for files, so what stays in memory has limits here.
    """
    if not request.body.size:
        return Payload()
    content_type = request.headers.get("content-type", "")
    try:
        if content_type.startswith("application/json"):
            _require_room(request.body.size, MAX_JSON_BYTES, "bytes of JSON")
            reserve_for_json(request.body)
            content = request.body.read()
            return Payload(_object(content))
        if content_type.startswith("multipart/form-data"):
            return _read_multipart(request, content_type, data_dir)
        if content_type.startswith("application/x-www-form-urlencoded"):
            _require_room(request.body.size, MAX_FORM_TEXT, "bytes of text")
            # Escapes may stand for any character, and for commas and brackets.
            memory.reserve(request.body.size * _COPIES)
            text = request.body.read().decode()
            memory.reserve(text.count("%") * _BYTES_AN_ESCAPE)
            pairs = parse_qsl(text, keep_blank_values=True, max_num_fields=MAX_FORM_PARTS)
            return Payload(_form_values(pairs))
    except ValueError as error:
        raise BadRequestError(f"The request body cannot be read: {error}") from error
    raise BadRequestError(
        "The request body cannot be read: send it as application/json or multipart/form-data"
    )


def _require_room(count: int, most: int, what: str) -> None:
    if count > most:
        raise ApiError(413, f"The request has more than {most} {what} (a fixed limit)")


def reserve_for_json(body: Body) -> None:
    """Reserve the memory that decoding and using a JSON body takes. Raises ShortOfMemory."""
    _reserve_for(_chunks(body))


def _chunks(body: Body) -> Iterator[bytes]:
    stream = body.open()
    while chunk := stream.read(16 * _CHUNK):
        yield chunk


def _reserve_for(texts: Iterable[bytes]) -> None:
    """Values are counted inside strings too, since a field may read one as JSON."""
    size, marks, width = 0, 0, 1
    for text in texts:
        size += len(text)
        marks += text.count(b",") + text.count(b"[") + text.count(b"{")
        if width < 4 and (not text.isascii() or b"\\u" in text):
            width = 4 if _WIDE.search(text) else 2
    _require_room(marks, MAX_JSON_VALUES, "commas and opening brackets")
    memory.reserve(size * (_COPIES + _TEXT_COPIES * width) + marks * memory.BYTES_A_VALUE)


def _object(text: bytes | str) -> dict[str, Any]:
    value = decode_json(text)
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ValueError("expected a JSON object")
    return value


def _read_multipart(request: Request, content_type: str, data_dir: Path) -> Payload:
    from werkzeug.sansio import multipart

    texts: list[tuple[str, io.BytesIO]] = []
    uploads: list[tuple[str, IO[bytes], str]] = []
    target: IO[bytes] | None = None
    text_size = 0
    for event in _multipart_events(request, content_type):
        if isinstance(event, multipart.Data) and target:
            text_size += len(event.data) if isinstance(target, io.BytesIO) else 0
            _require_room(text_size, MAX_FORM_TEXT, "bytes of text")
            # Until the form is decoded: its text, and the start of each file.
            if isinstance(target, io.BytesIO) or target.tell() < _FILE_IN_MEMORY:
                memory.reserve(len(event.data) * (5 if isinstance(target, io.BytesIO) else 1))
            target.write(event.data)
        elif isinstance(event, multipart.File) and event.name and event.filename:
            # The system's temporary folder may be in memory. `Payload.close` closes the file.
            folder = str(paths.private(data_dir, ""))
            target = SpooledTemporaryFile(_FILE_IN_MEMORY, dir=folder)  # noqa: SIM115
            uploads.append((event.name, target, event.filename))
        elif isinstance(event, multipart.Field) and event.name:
            texts.append((event.name, target := io.BytesIO()))
        elif not isinstance(event, multipart.Data):
            target = None
    pairs = [(name, text.getvalue().decode(errors="replace")) for name, text in texts]
    payload = Payload(_form_values(pairs))
    for name, content, filename in uploads:
        payload.files.setdefault(name, []).append(File(content, filename))
    return payload


def _multipart_events(request: Request, content_type: str) -> Iterator[object]:
    from werkzeug.exceptions import RequestEntityTooLarge
    from werkzeug.http import parse_options_header
    from werkzeug.sansio.multipart import Epilogue, MultipartDecoder, NeedData

    boundary = parse_options_header(content_type)[1].get("boundary")
    if not boundary:
        raise ValueError("the multipart boundary is missing")
    decoder = MultipartDecoder(boundary.encode(), 16 * _CHUNK, max_parts=MAX_FORM_PARTS)
    stream = request.body.open()
    try:
        while not decoder.complete:
            decoder.receive_data(stream.read(_CHUNK) or None)
            while not isinstance(event := decoder.next_event(), Epilogue | NeedData):
                yield event
    except RequestEntityTooLarge as error:
        cause = f"more than {MAX_FORM_PARTS} parts, or {16 * _CHUNK} bytes of a part's headers"
        raise ApiError(413, f"The form is too large: {cause} (fixed limits)") from error


def _form_values(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """Forms have no types, so text that spells a number or a boolean exactly is read as one."""
    _reserve_for(text.encode() for _, text in pairs)
    grouped: dict[str, list[Any]] = {}
    typed: dict[str, Any] = {}
    for name, text in pairs:
        if name == JSON_PART:
            typed |= _object(text) if text else {}
        elif text in ("true", "false") or (text != "-0" and _NUMBER.fullmatch(text)):
            value = decode_json(text)
            grouped.setdefault(name, []).append(value if str(value).lower() == text else text)
        else:
            grouped.setdefault(name, []).append(text)
    return {name: items[0] if len(items) == 1 else items for name, items in grouped.items()} | typed

"""Answers with a file's content, honouring conditional requests and byte ranges."""

import mimetypes
import os
from pathlib import Path
from typing import IO

from pcx_worker.errors import NotFoundError
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.messages import FileBody
from pcx_worker.store.sqlite_locks import ordinary_file

# The host's own table is often wrong or silent about these, and browsers are strict about them.
_TYPES = {".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm"}


def type_by_name(path: Path) -> str | None:
    """The media type that a file's suffix implies."""
    guessed, encoding = mimetypes.guess_type(path.name)
    kind = _TYPES.get(path.suffix) or (None if encoding else guessed)
    return f"{kind}; charset=utf-8" if kind and kind.startswith("text/") else kind


def send_file(event: RequestEvent, path: Path, content_type: str) -> None:
    """Answer with a file of an app's folder."""
    try:
        file = ordinary_file(path).open("rb")
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError) as error:
        raise NotFoundError from error
    status = os.fstat(file.fileno())
    send_content(event, file, status.st_size, status.st_mtime, content_type, immutable=False)


def send_content(
    event: RequestEvent,
    file: IO[bytes],
    size: int,
    modified: float,
    content_type: str,
    *,
    immutable: bool,
) -> None:
    """Answer with an open file, which is then closed.

    A rollback can put an older page in a newer one's place, so a client's copy is current only if
    its date is the same. For an `immutable` file any later date will do.
    """
    from werkzeug.http import http_date, parse_date, parse_range_header

    asked = event.request.headers
    # A second answer is dropped, and must leave the headers of the first alone.
    headers = {} if event.response.written else event.response.headers
    headers.update({"accept-ranges": "bytes", "last-modified": http_date(modified)})
    try:
        since = parse_date(asked.get("if-modified-since"))
    except OverflowError:
        since = None
    age = since.timestamp() - int(modified) if since else -1
    is_same = asked.get("if-range", headers["last-modified"]) == headers["last-modified"]
    wanted = asked.get("range", "") if is_same and size else ""
    ranges = parse_range_header(wanted)
    if age == 0 or (immutable and age > 0):
        file.close()
        event.no_content(304)
    # The whole file is also a valid answer to a request for several ranges.
    elif wanted in ("", "bytes=") or "," in wanted:
        event.blob(200, content_type, FileBody(file, 0, size))
    elif ranges and ranges.units == "bytes" and ranges.ranges[0][0] < size:
        start, stop = ranges.range_for_length(size) or (0, size)
        headers["content-range"] = f"bytes {start}-{stop - 1}/{size}"
        event.blob(206, content_type, FileBody(file, start, stop - start))
    else:
        file.close()
        headers.pop("cache-control", None)
        if ranges and ranges.units == "bytes":
            headers["content-range"] = f"bytes */{size}"
        event.text(416, "The range is malformed, or outside the file.\n")

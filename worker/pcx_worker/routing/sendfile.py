"""Answering with a file from disk: conditional requests and byte ranges."""

import os
import re
from email.utils import formatdate
from pathlib import Path

from pcx_worker.errors import NotFoundError
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.messages import FileBody

_SINGLE_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")


def send_file(event: RequestEvent, path: Path, content_type: str) -> None:
    try:
        file = path.open("rb")
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError) as error:
        raise NotFoundError from error
    status = os.fstat(file.fileno())
    size, modified = status.st_size, formatdate(status.st_mtime, usegmt=True)
    asked, headers = event.request.headers, event.response.headers
    headers["accept-ranges"] = "bytes"
    headers["last-modified"] = modified
    part = (
        _range(asked.get("range", ""), size)
        if asked.get("if-range", modified) == modified
        else None
    )
    if asked.get("if-modified-since") == modified:
        file.close()
        event.no_content(304)
    elif part is None:
        event.blob(200, content_type, FileBody(file, 0, size))
    elif part:
        headers["content-range"] = f"bytes {part.start}-{part.stop - 1}/{size}"
        event.blob(206, content_type, FileBody(file, part.start, len(part)))
    else:
        file.close()
        headers["content-range"] = f"bytes */{size}"
        event.text(416, "The range is outside the file.\n")


def _range(header: str, size: int) -> range | None:
    """None means the whole file, which is also a valid answer to a request for several ranges."""
    found = _SINGLE_RANGE.fullmatch(header.strip())
    if not found or not any(found.groups()) or not size:
        return None
    first, last = found.groups()
    if not first:
        return range(max(size - int(last), 0), size)
    return range(int(first), min(int(last) + 1, size) if last else size)

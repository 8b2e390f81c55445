"""Turning what arrived into a `Request`, within limits of size and time."""

import tempfile
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

import trio
from hypercorn.typing import HTTPScope

from pcx_worker.http.errors import Refusal, Refused
from pcx_worker.http.inbox import Inbox
from pcx_worker.routing.messages import Body, Request
from pcx_worker.store.errors import is_disk_full

MEMORY_BYTES = 128 * 1024
# Once other requests have this much on disk, a new large body is refused as overload.
MAX_SPOOLED_BYTES = 1024**3
# A body may pause this long, and earns back one second for each MIN_BYTES_PER_SECOND it delivers.
STALL_SECONDS = 30.0
MIN_BYTES_PER_SECOND = 1024


class ClientGone(Exception):
    """Nobody is left to answer."""


def read_head(scope: HTTPScope) -> Request:
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode(), raw_value.decode(errors="replace")
        if name in headers:
            value = headers[name] + ("; " if name == "cookie" else ", ") + value
        headers[name] = value
    path = scope["raw_path"].decode()
    if not path.startswith("/"):
        path = _path_of_url(path)
    client = scope["client"]
    query = scope["query_string"].decode()
    return Request(scope["method"], path, query, headers, remote_ip=client[0] if client else "")


def _path_of_url(target: str) -> str:
    try:
        return "/" + urlsplit(target).path.removeprefix("/")
    except ValueError:
        return "/" + target


class BodyReader:
    def __init__(self, spool_dir: Path) -> None:
        self._spool_dir = spool_dir
        self._spooled = 0

    async def read(self, inbox: Inbox, request: Request, limit: int) -> Body:
        if declared := request.headers.get("content-length"):
            # A proxy in front may believe the other header, and see a second request in the body.
            if "transfer-encoding" in request.headers:
                raise Refused(Refusal.TWO_LENGTHS)
            if int(declared) > limit:
                raise Refused(Refusal.TOO_LARGE)
        chunks: list[bytes] = []
        size = 0
        # The usual body is already here, and needs neither a deadline nor a file.
        while inbox.ready and size <= MEMORY_BYTES:
            chunk, more = await _next_chunk(inbox)
            chunks.append(chunk)
            size += len(chunk)
            if size > limit:
                raise Refused(Refusal.TOO_LARGE)
            if not more:
                return Body(b"".join(chunks))
        return await self._read_rest(inbox, bytearray().join(chunks), limit)

    async def _read_rest(self, inbox: Inbox, buffer: bytearray, limit: int) -> Body:
        spool: IO[bytes] | None = None
        spooled, more = 0, True
        try:
            with trio.fail_after(STALL_SECONDS) as patience:
                while more:
                    chunk, more = await _next_chunk(inbox)
                    buffer += chunk
                    if spooled + len(buffer) > limit:
                        raise Refused(Refusal.TOO_LARGE)
                    patience.deadline = min(
                        patience.deadline + len(chunk) / MIN_BYTES_PER_SECOND,
                        trio.current_time() + STALL_SECONDS,
                    )
                    if spool or len(buffer) > MEMORY_BYTES:
                        spool = spool or self._open_spool()
                        spool.write(buffer)
                        spooled += len(buffer)
                        self._spooled += len(buffer)
                        buffer.clear()
            body = Body(spool or bytes(buffer))
            spool = None
            return body
        except trio.TooSlowError:
            raise Refused(Refusal.TOO_SLOW) from None
        except OSError as error:
            if is_disk_full(error):
                raise Refused(Refusal.DISK_FULL) from error
            raise
        finally:
            self._spooled -= spooled
            if spool:
                _close_quietly(spool)

    def _open_spool(self) -> IO[bytes]:
        if self._spooled > MAX_SPOOLED_BYTES:
            raise Refused(Refusal.OVERLOADED)
        # The system's temporary folder may be in memory.
        return tempfile.TemporaryFile(dir=self._spool_dir)


async def _next_chunk(inbox: Inbox) -> tuple[bytes, bool]:
    event = await inbox()
    if event["type"] != "http.request":
        raise ClientGone
    return event["body"], event["more_body"]


def _close_quietly(spool: IO[bytes]) -> None:
    try:
        spool.close()
    except OSError:
        return  # Closing flushes, which fails again on a full disk.

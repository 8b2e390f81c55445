"""Sends a `Response` to an ASGI server: bytes, part of a file, or a stream."""

import trio

from pcx_worker.http.framing import WITHOUT_BODY
from pcx_worker.http.requests import Client
from pcx_worker.routing.messages import FileBody, Response, StreamBody

FILE_CHUNK_BYTES = 256 * 1024
# How long a stream's client gets to take its end marker.
STREAM_END_SECONDS = 1.0

_FRAMING = ("content-length", "transfer-encoding")


class Responder:
    def __init__(self) -> None:
        self.streams: set[trio.CancelScope] = set()
        self._streams_ended = False

    async def send(self, response: Response, method: str, client: Client) -> None:
        body, send = response.body, client.send
        if isinstance(body, bytes):
            await send(_head(response, len(body)))
            await send({"type": "http.response.body", "body": body})
        elif isinstance(body, FileBody):
            with body.file:
                await send(_head(response, body.length))
                await _send_file(body, 0 if method == "HEAD" else body.length, client)
        else:
            await send(_head(response, None))
            if method != "HEAD":
                await self._send_stream(body, client)
            with trio.move_on_after(STREAM_END_SECONDS):
                await send({"type": "http.response.body"})

    def end_streams(self) -> None:
        """End every stream, since it would outlast the shutdown. Its client reconnects."""
        self._streams_ended = True
        for scope in self.streams:
            scope.cancel()

    async def _send_stream(self, body: StreamBody, client: Client) -> None:
        async with client.while_connected() as scope:
            self.streams.add(scope)
            if self._streams_ended:
                scope.cancel()
            try:
                await body.run(client.send_chunk)
            finally:
                self.streams.discard(scope)


def release(response: Response) -> None:
    """Close the file of a response that will not be sent."""
    if isinstance(response.body, FileBody):
        response.body.file.close()


def _head(response: Response, length: int | None) -> dict[str, object]:
    headers = [
        (name.strip().encode(), value.encode(errors="replace"))
        for name, value in response.headers.items()
        if name.strip().lower() not in _FRAMING
    ]
    headers += [(b"set-cookie", cookie.encode(errors="replace")) for cookie in response.cookies]
    if length is None:
        # A client that reconnects after a hand-over must reach the new worker.
        headers.append((b"connection", b"close"))
    elif response.status not in WITHOUT_BODY:
        headers.append((b"content-length", b"%d" % length))
    return {"type": "http.response.start", "status": response.status, "headers": headers}


async def _send_file(body: FileBody, remaining: int, client: Client) -> None:
    body.file.seek(body.offset)
    async with client.while_connected():
        while remaining:
            chunk = await trio.to_thread.run_sync(body.file.read, min(remaining, FILE_CHUNK_BYTES))
            if not chunk:
                raise OSError("the file became shorter while it was being sent")
            await client.send_chunk(chunk)
            remaining -= len(chunk)
    if not remaining:
        await client.send({"type": "http.response.body"})

"""What a client gets for each kind of ASGI response. h11 plays the client."""

import gc
import tracemalloc

import h11
import pytest
import trio.testing

from pcx_worker.http.framing import JOINED_BYTES
from pcx_worker.http.protocol import MAX_UNREAD_CHUNKS, HttpProtocol, Site
from pcx_worker.http.requests import Client
from pcx_worker.http.responses import Responder
from pcx_worker.routing.messages import Response

LENGTH = (b"content-length", b"4")
GET = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"


class Recorder:
    """A transport that keeps what the protocol does to it."""

    def __init__(self, nursery, app):
        self.nursery, self.closed, self.written, self.is_idle = nursery, False, b"", False
        self.site, self.pieces = Site(app), []
        self.protocol = HttpProtocol(self.site, ("127.0.0.1", 1), self)

    async def write(self, data):
        self.written += data
        self.pieces.append(data)

    def set_idle(self, idle):
        self.is_idle = idle

    def close(self):
        self.closed = True

    async def feed(self, data):
        self.nursery.start_soon(self.protocol.feed, data)
        await trio.testing.wait_all_tasks_blocked()

    def answer(self, method="GET"):
        """The status and body of the one answer that was written."""
        client = h11.Connection(h11.CLIENT)
        client.send(h11.Request(method=method, target="/", headers=[("host", "a")]))
        client.receive_data(self.written)
        client.receive_data(b"")
        head, *parts = iter(client.next_event, h11.EndOfMessage())
        assert not client.trailing_data[0]
        return head.status_code, b"".join(part.data for part in parts)


def answering(status=200, headers=(LENGTH,), parts=(b"te", b"", b"xt")):
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": status, "headers": list(headers)})
        for part in parts:
            await send({"type": "http.response.body", "body": part, "more_body": True})
        await send({"type": "http.response.body"})

    return app


@pytest.mark.parametrize("headers", [[LENGTH], []], ids=["with a length", "in chunks"])
@pytest.mark.parametrize(
    ("sent", "status", "body", "stays_open"),
    [
        (GET, 200, b"text", True),
        (GET, 204, b"", True),
        (GET, 304, b"", True),
        (b"HEAD / HTTP/1.1\r\nHost: a\r\n\r\n", 200, b"", True),
        (b"head / HTTP/1.1\r\nHost: a\r\n\r\n", 200, b"text", True),
        (b"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", 200, b"text", False),
        (b"GET / HTTP/1.1\r\nHost: a\r\nConnection: TE, Close\r\n\r\n", 200, b"text", False),
        (b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nhalf", 413, b"text", False),
    ],
)
async def test_an_answer_is_framed_for_its_request(
    nursery, headers, sent, status, body, stays_open
):
    connection = Recorder(nursery, answering(status, headers))
    await connection.feed(sent)
    assert connection.answer(sent.split()[0]) == (status, body)
    assert (connection.is_idle, connection.closed) == (stays_open, not stays_open)
    assert (b"connection: close" in connection.written) != stays_open
    assert not (b"HTTP/1.0" in sent and b"chunked" in connection.written)


@pytest.mark.parametrize(
    ("status", "header"),
    [
        (200, (b"location", b"/a\r\nset-cookie: b")),
        (200, (b"location", b"/a\nb")),
        (200, (b"set-cookie: a", b"b")),
        (200, (b"", b"b")),
        (101, (b"upgrade", b"other")),
    ],
)
async def test_a_head_that_would_corrupt_the_connection_becomes_a_500(nursery, status, header):
    connection = Recorder(nursery, answering(status, [header, LENGTH]))
    await connection.feed(GET + GET)
    assert (connection.answer()[0], connection.closed) == (500, True)


@pytest.mark.parametrize("parts", [[b"te"], [b"te", b"xt and more"]])
async def test_a_body_of_another_length_than_declared_ends_the_connection(nursery, parts):
    connection = Recorder(nursery, answering(parts=parts))
    await connection.feed(GET + GET)
    assert connection.closed
    assert connection.written.endswith(b"\r\n\r\nte")


@pytest.mark.parametrize("name", [b"connection", b"Connection"])
async def test_a_last_answer_does_not_also_say_keep_alive(nursery, name):
    connection = Recorder(nursery, answering(headers=[(name, b"keep-alive"), LENGTH]))
    connection.site.keeps_alive = False
    await connection.feed(GET)
    assert b"connection: close" in connection.written
    assert b"keep-alive" not in connection.written


async def test_spaces_around_the_name_of_a_routes_header_are_dropped(nursery):
    async def app(scope, receive, send):
        response = Response(headers={"x-a ": "b", " Content-Length": "9"}, body=b"text")
        await Responder().send(response, "GET", Client(receive, send))

    connection = Recorder(nursery, app)
    await connection.feed(GET)
    assert connection.answer() == (200, b"text")
    assert b"\r\nx-a: b\r\n" in connection.written


@pytest.mark.parametrize(
    "sent",
    [
        b"GET / HTTP/1.1\r\nA: " + b"b" * 60_000,
        b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
        + b"2\r\nab\r\n" * 9000
        + b"zz",
    ],
    ids=["an unfinished head", "bad chunks"],
)
async def test_an_ended_connection_frees_its_bytes_without_the_garbage_collector(nursery, sent):
    connection = Recorder(nursery, answering())
    gc.disable()
    tracemalloc.start()
    try:
        await connection.feed(sent)
        connection.protocol.release()
        snapshot = tracemalloc.take_snapshot()
    finally:
        tracemalloc.stop()
        gc.enable()
    held = snapshot.filter_traces([tracemalloc.Filter(True, "*/pcx_worker/http/*")])
    assert sum(trace.size for trace in held.traces) < 20_000


@pytest.mark.parametrize("has_length", [True, False])
async def test_a_large_body_is_written_without_a_copy(nursery, has_length):
    body = b"x" * (JOINED_BYTES + 1)
    headers = [(b"content-length", b"%d" % len(body))] if has_length else []
    connection = Recorder(nursery, answering(headers=headers, parts=[body]))
    await connection.feed(GET)
    assert connection.answer() == (200, body)
    assert any(piece is body for piece in connection.pieces)


async def test_without_keep_alive_a_pipelined_request_does_not_run(nursery):
    connection = Recorder(nursery, answering())
    connection.site.keeps_alive = False
    await connection.feed(GET + GET)
    assert connection.answer() == (200, b"text")
    assert (connection.closed, connection.protocol.client_is_sending) == (True, True)


async def test_a_client_that_outruns_the_app_is_not_read_further(nursery):
    async def app(scope, receive, send):
        await trio.sleep_forever()

    protocol = Recorder(nursery, app).protocol
    await protocol.feed(b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n")
    for _ in range(MAX_UNREAD_CHUNKS - 1):
        await protocol.feed(b"x")
    with trio.move_on_after(0) as waiting:
        await protocol.feed(b"x")
    assert waiting.cancelled_caught

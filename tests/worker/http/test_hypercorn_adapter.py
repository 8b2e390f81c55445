"""Guards the private parts of Hypercorn that http/hypercorn_adapter.py builds on."""

import dataclasses
import inspect
import re
from pathlib import Path

import h11
import pytest
import trio.testing
from hypercorn import events
from hypercorn.config import Config
from hypercorn.protocol import events as stream_events
from hypercorn.protocol.h11 import H11Protocol
from hypercorn.protocol.http_stream import HTTPStream
from hypercorn.trio.task_group import TaskGroup
from hypercorn.trio.worker_context import WorkerContext

import pcx_worker
from pcx_worker.http.hypercorn_adapter import HttpProtocol, HypercornConfig, _Parser

CHANGED = "Hypercorn's private parts have changed: adapt http/hypercorn_adapter.py, then this test"
PARAMETERS = {
    H11Protocol: "app config context task_group connection_state ssl client server send",
    H11Protocol.handle: "self event",
    H11Protocol.stream_send: "self event",
    HTTPStream: "app config context task_group ssl client server send stream_id",
    TaskGroup.spawn_app: "self app config scope send",
    WorkerContext: "max_requests",
    Config.response_headers: "self protocol",
    stream_events.Request: "stream_id headers http_version method raw_path state",
}
# What the adapter overrides or replaces has an effect only while Hypercorn goes on using it.
USES = {
    H11Protocol: (
        "self._check_protocol(event)",
        "self._create_stream(event)",
        "self.connection.next_event()",
        "self.config.keep_alive_max_requests",
        "self.config.response_headers(",
    ),
    HTTPStream: ("self.task_group.spawn_app(", "if message is None", "http.disconnect"),
}


@pytest.mark.parametrize("part", PARAMETERS, ids=lambda part: part.__qualname__)
def test_hypercorn_takes_the_arguments_that_the_adapter_passes(part):
    assert list(inspect.signature(part).parameters) == PARAMETERS[part].split(), CHANGED


@pytest.mark.parametrize("part", USES, ids=lambda part: part.__qualname__)
def test_hypercorn_uses_what_the_adapter_replaces(part):
    assert [use for use in USES[part] if use not in inspect.getsource(part)] == [], CHANGED


def test_the_adapter_knows_every_event_of_the_protocol():
    known = {"RawData": {"data", "address"}, "Closed": set(), "Updated": {"idle"}}
    found = {
        kind.__name__: {field.name for field in dataclasses.fields(kind)}
        for kind in events.Event.__subclasses__()
    }
    assert found == known, CHANGED


def test_h11_shows_which_responses_have_chunks():
    def is_chunking(version, headers):
        parser = _Parser(set())
        parser.receive_data(b"GET / HTTP/%b\r\nHost: a\r\n\r\n" % version)
        parser.next_event()
        parser.send(h11.Response(status_code=200, headers=headers))
        return parser.is_chunking()

    assert is_chunking(b"1.1", []), CHANGED
    assert not is_chunking(b"1.1", [("content-length", "1")]), CHANGED
    assert not is_chunking(b"1.0", []), CHANGED


class Recorder:
    """A transport that keeps what the protocol does to it."""

    def __init__(self, nursery):
        self.nursery, self.closed, self.written, self.is_idle = nursery, False, b"", False

    async def write(self, data):
        self.written += data

    def set_idle(self, idle):
        self.is_idle = idle

    def close(self):
        self.closed = True


async def exchange(request, headers):
    """The sorted lines that answer a request sent twice, and what became of the connection."""

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": b"text\r\n"})

    async with trio.open_nursery() as nursery:
        transport = Recorder(nursery)
        protocol = HttpProtocol(app, HypercornConfig(), ("127.0.0.1", 1), transport)
        nursery.start_soon(protocol.feed, 2 * request)
        await trio.testing.wait_all_tasks_blocked()
        nursery.cancel_scope.cancel()
    lines = [line for line in transport.written.split(b"\r\n") if not line.startswith(b"date:")]
    return sorted(lines), transport.closed, transport.is_idle


@pytest.mark.parametrize(
    "request_",
    [
        b"GET / HTTP/1.1\r\nHost: a\r\n\r\n",
        b"HEAD / HTTP/1.1\r\nHost: a\r\n\r\n",
        b"GET / HTTP/1.0\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: other\r\n\r\n",
        b"POST / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\nx",
        b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 999\r\n\r\n",
    ],
)
def test_an_answer_written_directly_is_the_one_that_hypercorn_would_send(request_, monkeypatch):
    length = (b"content-length", b"6")
    cases = [
        [(b"vary", b"Origin"), length],
        [(b"connection", b"close"), length],
        [(b"location", b"/a\r\nset-cookie: b"), length],
        [(b"location", b"/a\nb"), length],
        [(b"name", "é".encode()), length],
        [(b"content-length", b"5"), length],
        [(b"content-length", b"5")],
        [],
    ]
    direct = [trio.run(exchange, request_, headers) for headers in cases]
    assert b"HTTP/1.1 200 " in direct[0][0]
    monkeypatch.setattr(HttpProtocol, "_plain_head", lambda *_: b"")
    assert direct == [trio.run(exchange, request_, headers) for headers in cases], CHANGED


def test_no_other_module_imports_hypercorn():
    importers = [
        path.name
        for path in Path(pcx_worker.__file__).parent.rglob("*.py")
        if re.search(r"^ *(from|import) hypercorn", path.read_text(), re.MULTILINE)
    ]
    assert importers == ["hypercorn_adapter.py"]

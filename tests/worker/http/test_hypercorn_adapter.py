"""Guards the private parts of Hypercorn that http/hypercorn_adapter.py builds on."""

import dataclasses
import inspect
import re
from pathlib import Path

import h11
import pytest
from hypercorn import events
from hypercorn.config import Config
from hypercorn.protocol import events as stream_events
from hypercorn.protocol.h11 import H11Protocol
from hypercorn.protocol.http_stream import HTTPStream
from hypercorn.trio.task_group import TaskGroup
from hypercorn.trio.worker_context import WorkerContext

import pcx_worker
from pcx_worker.http.hypercorn_adapter import _Parser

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


def test_no_other_module_imports_hypercorn():
    importers = [
        path.name
        for path in Path(pcx_worker.__file__).parent.rglob("*.py")
        if re.search(r"^ *(from|import) hypercorn", path.read_text(), re.MULTILINE)
    ]
    assert importers == ["hypercorn_adapter.py"]

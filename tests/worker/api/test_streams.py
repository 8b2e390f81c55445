"""The streams' shared timer, in virtual time."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
import trio

from pcx_worker.api.streams import KEEP_ALIVE_SECONDS, STREAM_SECONDS, Streams
from pcx_worker.realtime.client import Client

KEEP_ALIVE = b":\n\n"


@pytest.fixture
def listening(app):
    streams = Streams()

    @asynccontextmanager
    async def listen():
        client = Client("192.0.2.1")
        chunks, received = trio.open_memory_channel(0)

        async def serve():
            with chunks:
                await streams.serve(SimpleNamespace(app=app, client=client), chunks.send)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(serve)
            assert b"PB_CONNECT" in await received.receive()
            with received:
                yield client, received
                nursery.cancel_scope.cancel()

    return listen


async def test_an_idle_stream_is_kept_alive_until_its_time_is_up(app, listening, autojump_clock):
    async with listening() as (_, received):
        chunks = [chunk async for chunk in received]
    assert set(chunks) == {KEEP_ALIVE}
    assert len(chunks) == pytest.approx(STREAM_SECONDS / KEEP_ALIVE_SECONDS, abs=3)
    assert not app.realtime.clients


async def test_a_stream_that_opens_after_all_have_closed_is_kept_alive_too(
    listening, autojump_clock
):
    for _ in range(2):
        async with listening() as (_, received):
            with trio.fail_after(2 * KEEP_ALIVE_SECONDS):
                assert await received.receive() == KEEP_ALIVE
        await trio.sleep(KEEP_ALIVE_SECONDS)


async def test_a_grant_that_cannot_be_checked_ends_only_its_stream(listening, autojump_clock):
    async with listening() as (granted, ending), listening() as (other, _):
        granted.caller = SimpleNamespace(grant="one", is_revoked=lambda: 1 / 0)
        _ = [chunk async for chunk in ending]
        assert (granted.dropped, other.dropped) == (True, False)

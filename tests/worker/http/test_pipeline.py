"""The pipeline in this process, with the test as its ASGI server."""

from contextlib import suppress

import pytest

from pcx_worker import memory
from pcx_worker.http.pipeline import Pipeline
from pcx_worker.runtime import open_runtime

SCOPE = {
    "type": "http",
    "method": "GET",
    "scheme": "http",
    "raw_path": b"/large",
    "query_string": b"",
    "headers": [],
    "client": ("127.0.0.1", 1),
}


def budget_is_free():
    try:
        memory.BUDGET.take(memory.BUDGET.total, 0, waits=False)
    except memory.ShortOfMemory:
        return False
    memory.BUDGET.give_back(memory.BUDGET.total)
    return True


@pytest.mark.parametrize("breaks", [False, True])
async def test_a_large_answer_keeps_its_room_from_its_route_until_it_is_sent(options, breaks):
    was_free = []

    async def receive():
        return {"type": "http.request"}

    async def send(message):
        was_free.append(budget_is_free())
        if breaks:
            raise BrokenPipeError

    runtime = open_runtime(options)
    with runtime.closing, suppress(BrokenPipeError):
        body = bytes(2 * memory.FREE_BYTES)
        runtime.app.router.add("GET", "/large", lambda e: e.blob(200, "text/plain", body))
        await Pipeline(runtime)(SCOPE, receive, send)
    assert set(was_free) == {False}
    assert budget_is_free()

"""Too much work is refused, and a busy worker still shows that it is alive."""

import selectors
import threading
import time
from contextlib import ExitStack
from socket import create_connection
from types import SimpleNamespace

import trio
import trio.testing

from pcx_worker.http import heartbeat, pools
from pcx_worker.http.listener import connection_limit
from pcx_worker.http.pools import MAX_QUEUED, POOL_THREADS
from support.deployment import PATIENCE, eventually
from support.lifecycle_app import ADA, NOTES
from support.supervised_worker import raw_request, status_of
from support.upgrade_deployment import NotesSite


async def test_a_pool_does_not_run_far_ahead_of_a_busy_event_loop(monkeypatch):
    pool, done, begin, paused = (
        pools.ThreadPool("test", 1),
        [],
        threading.Event(),
        threading.Event(),
    )
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: paused.set())
    monkeypatch.setattr(pools, "time", clock)
    async with trio.open_nursery() as nursery:
        for _ in range(2 * pools.MAX_UNCLAIMED):
            nursery.start_soon(pool.run, "job", lambda: done.append(begin.wait(PATIENCE)))
        await trio.testing.wait_all_tasks_blocked()
        begin.set()
        assert paused.wait(PATIENCE)  # This blocks the event loop.
        assert len(done) == pools.MAX_UNCLAIMED
    assert len(done) == 2 * pools.MAX_UNCLAIMED


def test_a_full_pool_sheds_the_excess_spares_the_others_and_is_not_killed(tmp_path_factory):
    connection_limit()
    room = POOL_THREADS["read"] + MAX_QUEUED
    with NotesSite(tmp_path_factory).serve() as site, ExitStack() as stack:
        pid, address = site.status("notes")["pid"], ("127.0.0.1", site.port("notes"))

        login = site.client.post("/api/collections/users/auth-with-password", json=ADA)
        token = login.json()["token"]

        def probed(**facts):
            return lambda: facts.items() <= (site.status("notes")["probe"] or {}).items()

        crowd = [stack.enter_context(create_connection(address, PATIENCE)) for _ in range(room)]
        for sock in crowd:
            sock.sendall(raw_request("GET", "/park/crowd"))
        eventually(probed(inFlight=room), "the pool to fill")

        refused = site.client.get("/who", headers={"Origin": "https://app.example.com"})
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert refused.headers["access-control-allow-origin"] == "*"
        assert refused.headers["access-control-expose-headers"] == "Retry-After"
        assert refused.headers["connection"] == "close"
        assert "overloaded" in refused.json()["message"]
        assert site.client.get("/api/health").status_code == 200
        assert site.client.post(NOTES, json={"title": "written"}).status_code == 200
        eventually(probed(shed=1), "a probe under the overload")
        assert site.status("notes")["state"] == "ready"
        assert site.client.get("/who", headers={"Authorization": token}).status_code == 200

        (site.home / "crowd.go").touch()
        # On a slow machine some will have queued for too long, which is refused in the same way.
        assert {status_of(sock) for sock in crowd} - {503} == {204}
        assert site.get("notes", "/who")["pid"] == pid


def test_a_probe_names_the_request_that_holds_the_write_connection(supervised):
    wedged = supervised.later("POST", "/wedge/writer")
    supervised.await_parked("writer")
    probe = supervised.call("probe")
    assert probe["writer"]["name"] == "transaction of POST /wedge/{name}"
    assert "/wedge/{name}" in probe["oldest"]["name"]
    assert probe["idleMs"] == 0
    assert supervised.http.get(NOTES).status_code == 200

    supervised.unpark("writer")
    assert wedged.result().status_code == 204
    supervised.until(writer=None, oldest=None)


def test_a_stuck_event_loop_leaves_a_probe_unanswered(supervised):
    stalled = supervised.later("GET", "/stall/loop")
    supervised.await_parked("loop")
    supervised.send("probe")
    with selectors.DefaultSelector() as answers:
        answers.register(supervised.control, selectors.EVENT_READ)
        assert answers.select(0.3) == []
    supervised.unpark("loop")
    assert "inFlight" in supervised.receive()
    assert stalled.result().status_code == 200


async def test_a_loop_that_makes_progress_is_alive_though_its_turn_never_ends():
    probe = threading.Thread(target=heartbeat.await_beat, args=[trio.lowlevel.current_trio_token()])
    probe.start()
    while probe.is_alive():
        heartbeat.beat()
        probe.join(0.01)

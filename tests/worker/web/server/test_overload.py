"""Too much work is refused, and a busy worker still shows that it is alive."""

import select
import threading
from contextlib import ExitStack

import trio

from pcx_worker.web.server import pulse
from pcx_worker.web.server.lanes import LANE_THREADS, MAX_QUEUED
from support.control_peer import raw_request, status_of
from support.ops_app import NOTES, titles


def test_a_full_lane_sheds_the_excess_and_spares_the_other_lanes(peer):
    room = LANE_THREADS["read"] + MAX_QUEUED
    with ExitStack() as stack:
        request, shed = raw_request("GET", "/park/crowd"), peer.call("probe")["shed"]
        accepted = [stack.enter_context(peer.connect(request)) for _ in range(room)]
        peer.until(inFlight=room)

        refused = peer.http.get("/who")
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert "overloaded" in refused.json()["message"]
        assert peer.http.get("/api/health").status_code == 200
        assert peer.http.post(NOTES, json={"title": "written"}).status_code == 200
        assert peer.call("probe")["shed"] == shed + 1
        assert select.select(accepted[:100], [], [], 0)[0] == []

        peer.unpark("crowd")
        # On a slow machine some will have queued for too long, which is refused in the same way.
        assert {status_of(sock) for sock in accepted} - {503} == {204}
    assert peer.http.get("/who").status_code == 200
    assert "written" in titles(peer.data)


def test_a_probe_names_the_request_that_holds_the_write_connection(peer):
    wedged = peer.later("POST", "/wedge/writer")
    peer.await_parked("writer")
    probe = peer.call("probe")
    assert probe["writer"]["name"] == "transaction of POST /wedge/{name}"
    assert "/wedge/{name}" in probe["oldest"]["name"]
    assert probe["idleMs"] == 0
    assert peer.http.get(NOTES).status_code == 200

    peer.unpark("writer")
    assert wedged.result().status_code == 204
    peer.until(writer=None, oldest=None)


def test_a_stuck_event_loop_leaves_a_probe_unanswered(peer):
    stalled = peer.later("GET", "/stall/loop")
    peer.await_parked("loop")
    peer.send("probe")
    assert select.select([peer.control], [], [], 0.3)[0] == []
    peer.unpark("loop")
    assert "inFlight" in peer.receive()
    assert stalled.result().status_code == 200


async def test_a_loop_that_makes_progress_is_alive_though_its_turn_never_ends():
    probe = threading.Thread(target=pulse.await_beat, args=[trio.lowlevel.current_trio_token()])
    probe.start()
    while probe.is_alive():
        pulse.beat()
        probe.join(0.01)

"""Starting, stopping and replacing a worker, over the control protocol."""

import signal
import socket
import subprocess
import time
from contextlib import ExitStack

import httpx
import pytest

from pcx_worker import __version__
from pcx_worker.http.parsing import MAX_HEADERS
from support.deployment import PATIENCE
from support.lifecycle_app import NOTES, LifecycleApp, columns, titles
from support.supervised_worker import Refusal, SupervisedWorker, raw_request, read_to_end, status_of
from support.worker import WORKER


def test_a_worker_says_who_it_is_and_refuses_what_it_does_not_know(supervised):
    expected = {
        "event": "ready",
        "protocol": 1,
        "version": __version__,
        "pid": supervised.process.pid,
    }
    assert expected.items() <= supervised.hello.items()
    assert supervised.hello["release"] == supervised.app.folder.name
    for op, arguments, code in [
        ("dance", {}, "unknown_op"),
        ("stop", {"lingerMs": "soon"}, "bad_request"),
        ("yield", {}, "bad_request"),
        ("hand_over", {}, "bad_request"),
        ("activate", {}, "bad_request"),
    ]:
        with pytest.raises(Refusal) as refused:
            supervised.call(op, **arguments)
        assert refused.value.code == code
    assert supervised.call("probe", addedLater=True)["databaseBytes"] > 0


def test_a_second_server_is_kept_off_the_data(supervised):
    ran = supervised.app.run("serve", "--http", "127.0.0.1:0")
    assert ran.returncode == 1
    assert ran.stderr.startswith("Error: another pcx-worker is serving")


@pytest.mark.parametrize("address", ["8090x", "127.0.0.1:99999", "taken"])
def test_an_unusable_address_is_explained(supervised, address):
    address = address.replace("taken", f"127.0.0.1:{supervised.address[1]}")
    ran = supervised.app.run("serve", "--http", address)
    assert ran.returncode == 1
    assert address in ran.stderr
    assert "Traceback" not in ran.stderr


def test_a_start_migrates_only_what_it_is_allowed_to(tmp_path):
    app = LifecycleApp(tmp_path)
    with SupervisedWorker(app, "--migrate", "never") as worker:
        assert (worker.hello["event"], worker.hello["code"]) == ("failed", "missing_database")
        assert worker.process.wait(PATIENCE) == 1
    with SupervisedWorker(app, "--migrate", "if-empty") as worker:
        assert worker.hello["event"] == "ready"
    app.add_field(2, "colour")
    with SupervisedWorker(app, "--migrate", "if-empty") as worker:
        assert worker.hello["code"] == "pending_migrations"
        assert "colour" not in columns(worker.data)


def test_sigterm_ends_streams_and_finishes_requests(notes):
    with (
        SupervisedWorker(notes) as worker,
        worker.connect(raw_request("GET", "/api/realtime")) as stream,
    ):
        running = worker.later("POST", "/twice/last")
        worker.await_parked("last")
        worker.until(streams=1)
        worker.process.send_signal(signal.SIGTERM)
        assert read_to_end(stream).endswith(b"0\r\n\r\n")

        worker.unpark("last")
        assert (running.result().status_code, running.result().headers["connection"]) == (
            204,
            "close",
        )
        assert worker.process.wait(PATIENCE) == 0
        assert titles(worker.data) == ["last first", "last second"]


def test_a_worker_follows_its_supervisor_out_even_if_a_hook_is_stuck(notes):
    with SupervisedWorker(notes) as worker:
        worker.later("POST", "/wedge/stuck")
        worker.await_parked("stuck")
        worker.hang_up()
        assert worker.process.wait(PATIENCE) == 1


def test_an_idle_stop_spares_a_stream_and_leaves_the_port_queueing(notes):
    with SupervisedWorker(notes) as worker:
        with worker.connect(raw_request("GET", "/api/realtime")):
            worker.until(streams=1)
            assert worker.call("stop", ifIdleMs=1) == {"stopping": False}
        worker.until(streams=0)
        assert worker.call("stop", ifIdleMs=3_600_000) == {"stopping": False}
        assert worker.call("stop", ifIdleMs=0) == {"stopping": True}
        assert worker.process.wait(PATIENCE) == 0

        queued = worker.connect(raw_request("GET", "/who"))
        with queued, SupervisedWorker(notes, listener=worker.listener):
            assert status_of(queued) == 200


def test_a_hand_over_forwards_waiting_and_late_requests(notes):
    with ExitStack() as stack:
        old = stack.enter_context(SupervisedWorker(notes))
        notes.add_field(2, "colour")
        new = stack.enter_context(
            SupervisedWorker(notes, "--standby", "--maintenanceWaitMs", 0, listener=old.listener)
        )
        assert new.hello["event"] == "standby"
        stream = stack.enter_context(old.connect(raw_request("GET", "/api/realtime")))
        kept = stack.enter_context(httpx.Client(base_url=old.url, trust_env=False, verify=False))

        old.call("hold")
        files = {"attachment": ("big.bin", bytes(500_000))}
        upload = old.later("POST", NOTES, data={"title": "held", "colour": "red"}, files=files)
        sneak = old.later("GET", "/sneak/replayed")
        old.until(waitingWrites=2, streams=1)
        old.call("yield", **new.call("snapshot", backup=str(notes.folder / "backup")))
        relay = new.call("boot")["relay"]
        assert new.call("probe", http=True)["held"]

        # The old code reads the old schema, from the copy, though the real file has moved on.
        assert "colour" in columns(old.data)
        assert kept.get(NOTES, params={"sort": "colour"}).status_code == 400
        assert kept.get("/who").json()["pid"] == old.process.pid
        with socket.create_connection(("127.0.0.1", relay["port"])) as stranger:
            stranger.sendall(raw_request("GET", "/who"))
            assert status_of(stranger) == 403

        minute = old.call("hand_over", relay=relay)["cronMinute"]
        assert abs(minute - time.time() / 60) < 10
        assert read_to_end(stream).endswith(b"0\r\n\r\n")
        new.until(waitingWrites=2)
        assert titles(old.data) == []
        # It has as many headers as a request may, before the relay adds its own.
        filling = {f"x{n}": "a" for n in range(MAX_HEADERS - len(kept.headers) - 2)}
        late = kept.get("/who", headers={"X-Pcx-Relay-Client": "203.0.113.9", **filling})
        assert (late.json()["pid"], late.json()["client"]) == (new.process.pid, "127.0.0.1")
        assert late.headers["connection"] == "close"

        new.call("activate", cronMinute=minute)
        assert upload.result().json()["colour"] == "red"
        assert sneak.result().status_code == 204
        assert titles(old.data) == ["held", "replayed"]
        assert old.process.wait(PATIENCE) == 0
        assert new.call("probe")["waitMs"] == 0
        assert new.http.get("/who").json()["pid"] == new.process.pid


def test_serving_alone_needs_no_supervisor(notes):
    command = [WORKER, "serve", "--http=127.0.0.1:0"]
    with subprocess.Popen(command, cwd=notes.folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = "http" + server.stderr.readline().split('"http')[1].split('"')[0]
            assert httpx.get(f"{url}/who", trust_env=False).json()["pid"] == server.pid
        finally:
            server.send_signal(signal.SIGINT)
        assert server.wait(PATIENCE) == 0

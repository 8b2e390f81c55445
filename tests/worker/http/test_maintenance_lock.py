import json
import selectors
import subprocess
from collections import Counter
from contextlib import ExitStack

import pytest

from pcx_worker.http.waiting import MAX_WAITING
from support.deployment import PATIENCE, eventually
from support.lifecycle_app import NOTES, ROOT, log_in, titles, upload
from support.supervised_worker import SupervisedWorker, raw_request, status_of
from support.worker import WORKER

PATH = "/api/context/maintenance"
READ_ONLY = {
    "status": 503,
    "code": "maintenance_read_only",
    "message": "The application is read-only for maintenance.",
}


@pytest.fixture(scope="module")
def root(supervised):
    return log_in(supervised.http, ROOT)


@pytest.fixture
def locked(supervised):
    supervised.call("lock")
    yield supervised
    supervised.call("unlock")


def test_only_superusers_see_or_change_the_lock(supervised):
    change = {"readOnly": True, "expectedGeneration": 0}
    for headers, status in (({}, 401), (log_in(supervised.http), 403)):
        assert supervised.http.get(PATH, headers=headers).status_code == status
        assert supervised.http.put(PATH, headers=headers, json=change).status_code == status


def test_each_change_must_name_the_current_generation(supervised, root):
    def put(read_only, generation):
        change = {"readOnly": read_only, "expectedGeneration": generation}
        answer = supervised.http.put(PATH, headers=root, json=change)
        status = answer.json().get("maintenance", answer.json())
        return answer.status_code, status["state"], status["generation"] - first

    first = supervised.http.get(PATH, headers=root).json()["generation"]
    assert put(False, first) == (409, "writable", 0)
    assert put(True, first) == (200, "read_only", 1)
    marker = supervised.data / "maintenance.json"
    assert marker.read_text() == f'{{"readOnly":true,"generation":{first + 1}}}\n'
    assert marker.stat().st_mode & 0o777 == 0o600
    assert put(True, first + 1) == (200, "read_only", 1)
    assert put(False, first) == (409, "read_only", 1)
    assert put(False, first + 1) == (200, "writable", 2)


@pytest.mark.parametrize(
    "body",
    [
        "",
        "[]",
        '{"readOnly": true}',
        '{"readOnly": null, "expectedGeneration": 0}',
        '{"readOnly": "yes", "expectedGeneration": 0}',
        '{"readOnly": true, "expectedGeneration": 0, "force": true}',
        '{"readOnly": true, "expectedGeneration": 0} {}',
        '{"readOnly": true, "expectedGeneration": 0}' + " " * 1024,
    ],
    ids=range(8),
)
def test_a_malformed_change_is_refused(supervised, root, body):
    assert supervised.http.put(PATH, headers=root, content=body).status_code == 400
    assert not supervised.call("probe")["locked"]


def test_reads_and_logins_go_on_while_a_write_waits(supervised):
    file = upload(supervised.http, "with a file", b"content")
    supervised.call("lock")
    waiting = supervised.later("POST", NOTES, json={"title": "waited"})
    supervised.until(waitingWrites=1)

    auth = log_in(supervised.http)
    sql = {"sql": "SELECT count(*) FROM notes WHERE title = 'waited'"}
    assert supervised.http.post("/api/context/query", json=sql, headers=auth).json()["rows"] == [
        [0]
    ]
    assert (
        supervised.http.post("/api/collections/users/auth-refresh", headers=auth).status_code == 200
    )
    assert supervised.http.post("/api/files/token", headers=auth).status_code == 200
    for path in (NOTES, file["url"], "/api/health", "/who"):
        assert supervised.http.get(path).status_code == 200
    assert not waiting.done()

    supervised.call("unlock")
    assert waiting.result().status_code == 200
    assert titles(supervised.data).count("waited") == 1


def test_locking_waits_for_the_whole_of_a_request_in_flight(supervised, root):
    running = supervised.later("POST", "/twice/drained")
    supervised.await_parked("drained")
    generation = supervised.http.get(PATH, headers=root).json()["generation"]
    change = {"readOnly": True, "expectedGeneration": generation}
    locking = supervised.later("PUT", PATH, headers=root, json=change)
    draining = {"state": "draining", "generation": generation + 1, "activeOperations": 1}
    eventually(lambda: supervised.http.get(PATH, headers=root).json() == draining)
    overlapping = supervised.http.put(PATH, headers=root, json=change)
    assert (overlapping.status_code, list(overlapping.json())) == (409, ["message"])

    supervised.unpark("drained")
    assert locking.result().json()["state"] == "read_only"
    assert running.result().status_code == 204
    assert {"drained first", "drained second"} <= set(titles(supervised.data))
    supervised.call("unlock")


def test_hooks_cannot_pass_from_a_read_or_from_a_thread(locked):
    sneaking = locked.later("GET", "/sneak/sneaked")
    assert locked.http.get("/thread/threaded").status_code == 204
    locked.until(waitingWrites=1)
    assert not {"sneaked", "threaded"} & set(titles(locked.data))

    locked.call("unlock")
    assert sneaking.result().status_code == 204
    eventually(lambda: "threaded" in titles(locked.data))
    assert titles(locked.data).count("sneaked") == 1


def test_a_waiting_write_whose_client_has_gone_is_dropped(locked):
    with locked.connect(raw_request("POST", NOTES, b'{"title": "abandoned"}')):
        locked.until(waitingWrites=1)
    locked.until(waitingWrites=0, inFlight=0)
    locked.call("unlock")
    assert locked.http.post(NOTES, json={"title": "next"}).status_code == 200
    assert "abandoned" not in titles(locked.data)


def test_waiting_writes_are_bounded_and_shared_and_all_that_fit_complete(locked, root):
    with ExitStack() as stack:
        request = raw_request("POST", "/size", b"{}")
        waiting = [stack.enter_context(locked.connect(request)) for _ in range(MAX_WAITING)]
        locked.until(waitingWrites=MAX_WAITING)
        assert locked.http.post(NOTES, json={"title": "one too many"}).json() == READ_ONLY
        assert locked.http.get(NOTES).status_code == 200
        other = raw_request("POST", "/size", b"{}", Authorization=root["Authorization"])
        waiting.append(stack.enter_context(locked.connect(other)))
        with selectors.DefaultSelector() as answers:
            for sock in waiting:
                answers.register(sock, selectors.EVENT_READ)
            assert answers.select(PATIENCE)
        locked.call("unlock")
        statuses = [status_of(sock) for sock in waiting]
        assert (Counter(statuses), statuses[-1]) == ({200: MAX_WAITING, 503: 1}, 200)
    assert "one too many" not in titles(locked.data)


def test_a_command_waits_for_the_lock(locked):
    command = ["superuser", "upsert", "second@example.com", "long enough password"]
    refused = locked.app.run("--maintenanceWaitMs", 0, *command)
    assert refused.returncode == 1
    assert "locked for maintenance" in refused.stderr

    with subprocess.Popen([WORKER, *command], cwd=locked.app.folder, stderr=subprocess.PIPE) as run:
        assert b"waiting" in run.stderr.readline()
        locked.call("unlock")
        assert run.wait() == 0


def test_the_lock_survives_a_restart_and_refuses_writes_past_the_limit(notes):
    assert notes.do("maintenance", "lock")["generation"] == 1
    with SupervisedWorker(notes, "--maintenanceWaitMs", 50) as worker:
        assert (worker.hello["locked"], worker.hello["waitMs"]) == (True, 50)
        for answer in (worker.http.post(NOTES, json={"title": "x"}), worker.http.get("/sneak/y")):
            assert (answer.status_code, answer.json()) == (503, READ_ONLY)
            assert int(answer.headers["retry-after"]) > 0
        assert "another pcx-worker" in notes.run("maintenance", "unlock").stderr
        assert worker.call("unlock")["generation"] == 2
        assert worker.http.post(NOTES, json={"title": "z"}).status_code == 200
        assert titles(worker.data) == ["z"]


def test_a_locked_start_neither_migrates_nor_lets_a_hook_write(notes):
    notes.do("maintenance", "lock")
    notes.add_field(2, "colour")
    with SupervisedWorker(notes) as worker:
        assert worker.hello["code"] == "pending_migrations"

    (notes.folder / "pb_migrations/2_colour.py").unlink()
    hook = 'def setup(app):\n    app.create("notes", {"title": "at the start"})'
    notes.write("pb_hooks/start.py", hook)
    with SupervisedWorker(notes) as worker:
        assert "locked for maintenance" in worker.hello["message"]
        assert titles(worker.data) == []


def test_a_marker_that_cannot_be_written_leaves_writes_closed(supervised, root):
    generation = supervised.http.get(PATH, headers=root).json()["generation"]
    obstacle = supervised.data / ".maintenance.json.draft"
    obstacle.mkdir()
    change = json.dumps({"readOnly": True, "expectedGeneration": generation})
    answer = supervised.http.put(PATH, headers=root, content=change)
    assert (answer.status_code, answer.json()["maintenance"]["state"]) == (503, "read_only")
    obstacle.rmdir()
    supervised.call("unlock")

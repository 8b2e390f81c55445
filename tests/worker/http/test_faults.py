"""A full disk, a damaged database, and a worker that is killed as it writes."""

import resource
import subprocess
from contextlib import contextmanager

from support.lifecycle_app import NOTES, damage, log_in, query, titles, upload
from support.supervised_worker import SupervisedWorker
from support.traffic import Traffic
from support.worker import WORKER

FULL = {
    "data": {},
    "message": "The server's disk is full; the write was not applied.",
    "status": 507,
}

# The kernel then refuses to let any of the worker's files grow, as it does on a full disk.
QUOTA_HOOK = """
import resource

def setup(app):
    @app.route("GET", "/quota/{size}")
    def set_quota(e):
        hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(e.request.params["size"]) or hard, hard))
        e.no_content()
"""


@contextmanager
def full_disk(worker):
    assert worker.http.get("/quota/1").status_code == 204
    yield
    assert worker.http.get("/quota/0").status_code == 204


def test_on_a_full_disk_writes_say_so_and_reads_go_on_until_space_returns(notes):
    notes.config["tracing"] = {"enabled": True, "service": "notes", "path": "pb_data/traces.jsonl"}
    notes.save_config()
    notes.write("pb_hooks/quota.py", QUOTA_HOOK)
    with SupervisedWorker(notes) as worker:
        http, auth = worker.http, log_in(worker.http)
        kept, grant = upload(http, "kept", b"content"), {"label": "Refused", "scopes": ["read"]}
        with full_disk(worker):
            refused = [
                http.post(NOTES, json={"title": "refused"}, headers=auth),
                http.patch(f"{NOTES}/{kept['id']}", json={"title": "refused"}),
                http.delete(f"{NOTES}/{kept['id']}"),
                http.get("/sneak/refused"),
                http.post("/api/context/grants", json=grant, headers=auth),
                *(
                    http.post(NOTES, files={"attachment": ("file.bin", bytes(size))})
                    for size in (100, 1_000_000)
                ),
            ]
            assert [answer.json() for answer in refused] == [FULL] * len(refused)

            sql = {"sql": "SELECT title FROM notes"}
            rows = http.post("/api/context/query", json=sql, headers=log_in(http)).json()["rows"]
            assert rows == [["kept"]]
            assert http.get(kept["url"]).content == b"content"
            assert http.get(NOTES, headers=auth).json()["totalItems"] == 1
            assert worker.call("probe")["writer"] is None

        assert http.post(NOTES, json={"title": "after"}).status_code == 200
        assert titles(worker.data) == ["after", "kept"]
        assert query(worker.data, "PRAGMA integrity_check") == [("ok",)]
        stored = [path.name for path in (worker.data / "storage").rglob("*.bin")]
        assert stored == [kept["attachment"]]


def test_a_stopped_app_keeps_the_room_that_it_needs_to_start_and_read(notes):
    reserve = notes.data / ".pcx" / "reserve"
    with SupervisedWorker(notes) as worker:
        needed = (notes.data / "data.db-shm").stat().st_size
        assert not reserve.exists()
        worker.call("stop")
        assert worker.process.wait() == 0
    assert reserve.stat().st_size >= needed


def test_a_start_with_no_room_at_all_says_so(notes):
    ran = subprocess.run(
        [WORKER, "serve", "--http", "127.0.0.1:0"],
        cwd=notes.folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert ran.returncode == 1
    assert ran.stderr.endswith("data.db: the disk is full\n")


def test_damage_to_one_table_is_named_and_spares_the_rest(notes):
    damage(notes.data)
    with SupervisedWorker(notes) as worker:
        for answer in (worker.http.get(NOTES), worker.http.post(NOTES, json={"title": "x"})):
            assert answer.status_code == 500
            assert "database is damaged" in answer.json()["message"]
        assert log_in(worker.http)


def test_a_database_that_is_no_database_stops_the_start_and_is_left_alone(notes):
    database = notes.data / "data.db"
    database.write_bytes(garbage := b"not a database " * 1000)
    with SupervisedWorker(notes) as worker:
        assert worker.hello["code"] == "boot_failed"
        assert "not a database" in worker.hello["message"]
    assert database.read_bytes() == garbage


def test_every_write_acknowledged_before_a_kill_is_there(notes):
    with SupervisedWorker(notes) as first, Traffic(first.address[1]) as traffic:
        first.process.kill()
        with SupervisedWorker(notes, listener=first.listener):
            traffic.await_more()
            traffic.end()
    traffic.check_writes(notes.data)

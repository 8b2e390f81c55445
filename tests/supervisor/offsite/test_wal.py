"""Replicas stay exact, and few, through checkpoints and crashes."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import apsw
import psutil
import pytest

from pcx_supervisor.offsite.pacing import COPIES_AT_ONCE
from support import cut_off_commit
from support.deployment import eventually, is_gone
from support.lifecycle_app import query


def replicas(place):
    return sorted(place.glob("notes/replicas/*"))


def kill_worker(site):
    os.kill(pid := site.status("notes")["pid"], signal.SIGKILL)
    site.wait_for("notes", "ready", other_than=pid)


@contextmanager
def sync_held(site):
    [litestream] = site.litestreams()
    litestream.suspend()
    try:
        eventually(lambda: site.offsite()["lag_seconds"] > 2, "a sync to be waiting")
        yield
    finally:
        litestream.resume()


def serve_unable_to_restart(site):
    """Serves the app. Each later start fails, until the returned file is removed."""
    broken = site.root / "broken"
    site.app.write(
        "pb_hooks/fail.py", f"import os\ndef setup(app): assert not os.path.exists({str(broken)!r})"
    )
    site.serve().await_sent()
    broken.touch()
    return broken


def test_checkpoints_and_a_killed_litestream_leave_the_replica_exact(host, tmp_path):
    site = host(tmp_path).serve()
    site.await_sent()
    query(site.pb_data, "CREATE TABLE ballast (data)")
    for kill in (False, True):
        if kill:
            site.litestreams()[0].kill()
        # Each round passes the size at which the worker checkpoints.
        for number in range(6):
            query(site.pb_data, "INSERT INTO ballast VALUES (zeroblob(4500000))")
            site.note(f"note {number}")
        site.await_sent()
        assert "rows equal the database's" in site.do("drill", "notes")


def test_no_checkpoint_takes_a_write_that_litestream_has_yet_to_read(host, tmp_path):
    site = host(tmp_path).serve()
    for number in range(2):
        # Litestream would notice if the next log overwrote the last frame that it has read.
        query(site.pb_data, f"CREATE TABLE ballast_{number} AS SELECT zeroblob(1000000)")
        site.await_sent()
        query(site.pb_data, f"CREATE TABLE unread_{number} (text); PRAGMA wal_checkpoint")
        site.note("This begins the log again, if it can.")
        assert "rows equal the database's" in site.do("drill", "notes")


def test_a_write_during_the_first_copy_of_a_checkpointed_database_does_not_damage_it(
    host, tmp_path
):
    site = host(tmp_path)
    query(site.pb_data, "CREATE TABLE ballast AS SELECT randomblob(40000000)")
    site.serve().await_sent()
    spool = site.home / "offsite/spool"
    [ended] = spool.glob("*/meta")
    query(site.pb_data, "CREATE TABLE in_the_log AS SELECT randomblob(100000)")
    [litestream] = site.litestreams()
    litestream.kill()
    eventually(lambda: is_gone(litestream.pid))
    query(site.pb_data, "PRAGMA wal_checkpoint")
    eventually(lambda: not ended.exists() and list(spool.glob("*/meta/ltx/0/*")), "the copy")
    query(site.pb_data, "CREATE TABLE over_the_log AS SELECT randomblob(50000)")
    assert "rows equal the database's" in site.do("drill", "notes")


@pytest.mark.parametrize("later_writes", [0, 10])
def test_a_commit_that_a_crash_cut_off_does_not_spoil_the_replica(host, tmp_path, later_writes):
    site = host(tmp_path)
    site.app.write("pb_hooks/freeze.py", cut_off_commit.hook("SIGSTOP"))
    site.serve().note("before")
    site.await_sent()
    worker = psutil.Process(site.status("notes")["pid"])
    # While the database stays open, SQLite does not recover that commit from the log.
    with closing(apsw.Connection(str(site.pb_data / "data.db"))) as other:
        other.execute("SELECT * FROM notes").fetchall()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(site.http, "notes", "/cut-off-commit", {})
            try:
                eventually(lambda: worker.status() == psutil.STATUS_STOPPED)
                site.await_sent()
            finally:
                worker.kill()
        site.wait_for("notes", "ready", other_than=worker.pid)
        for number in range(later_writes):
            site.note(f"after {number}")
        assert "rows equal the database's" in site.do("drill", "notes")


def test_a_crash_between_writes_costs_no_new_replica(host, tmp_path):
    site = host(tmp_path).serve()
    site.note("before")
    site.await_sent()
    site.await_sent()  # The round of that write is over.
    kill_worker(site)
    site.note("after")
    assert "rows equal the database's" in site.do("drill", "notes")
    assert len(replicas(tmp_path)) == 1


def test_a_worker_that_dies_in_a_commit_right_after_a_restart_is_noticed(host, tmp_path):
    site = host(tmp_path)
    site.app.write("pb_hooks/die.py", cut_off_commit.hook("SIGKILL"))
    site.serve().await_sent()
    site.do("restart", "notes")
    pid = site.status("notes")["pid"]
    with pytest.raises(ConnectionError):
        site.http("notes", "/cut-off-commit", {})
    site.wait_for("notes", "ready", other_than=pid)
    site.await_sent()
    site.note("after")
    assert "rows equal the database's" in site.do("drill", "notes")


def test_a_command_that_dies_in_a_commit_does_not_spoil_the_replica(host, tmp_path):
    site = host(tmp_path)
    site.app.write("pb_hooks/die.py", cut_off_commit.hook("SIGKILL"))
    site.serve().await_sent()
    assert "SIGKILL" in site.cli("account", "notes", "add", cut_off_commit.EMAIL).err
    site.await_sent()
    site.note("after")
    assert "rows equal the database's" in site.do("drill", "notes")


def test_a_command_or_a_restart_that_only_fails_costs_no_new_replica(host, tmp_path):
    site = host(tmp_path)
    broken = serve_unable_to_restart(site)
    with site.traffic():
        assert site.cli("restart", "notes").status == 1
        broken.unlink()
        assert site.cli("account", "notes", "disable", "nobody@example.com").status == 1
        site.await_sent()
    assert len(replicas(tmp_path)) == 1


def test_a_sync_that_spans_a_crash_is_not_sent(host, tmp_path):
    site = host(tmp_path).serve()
    site.await_sent()
    site.await_sent()
    [first] = replicas(tmp_path)
    sent = set(first.glob("ltx/0-*"))
    with sync_held(site):
        site.note("before")
        kill_worker(site)
    site.await_sent()
    assert set(first.glob("ltx/0-*")) == sent
    assert "rows equal the database's" in site.do("drill", "notes")


def test_the_last_writes_before_a_crash_are_sent_though_the_app_cannot_start(host, tmp_path):
    site = host(tmp_path)
    serve_unable_to_restart(site)
    pid = site.status("notes")["pid"]
    with sync_held(site):
        site.note("last")
        written = time.time()
        os.kill(pid, signal.SIGKILL)
        site.wait_for("notes", "backoff")
    site.await_sent(before=written)
    site.die()
    new = host(tmp_path, data=False).launch()
    new.do("recover", "notes", "--yes")
    assert new.titles() == ["last"]


def test_a_long_log_that_stays_open_comes_to_rest_when_the_app_stops(host, tmp_path):
    site = host(tmp_path).serve()
    site.await_sent()

    def is_at_rest():
        return json.loads((site.home / "offsite/state.json").read_text())["sent_stamp"]

    with closing(apsw.Connection(str(site.pb_data / "data.db"))) as other:
        other.execute("BEGIN; SELECT * FROM notes").fetchall()
        query(site.pb_data, "CREATE TABLE ballast AS SELECT randomblob(6000000)")
        site.do("stop", "notes")
        # Litestream's last sync usually writes to such a log, which begins a new replica.
        eventually(lambda: len(replicas(tmp_path)) > 1 or is_at_rest())
        other.execute("COMMIT")
        eventually(is_at_rest, "the replica to rest")
    assert "rows equal the database's" in site.do("drill", "notes")


def test_commands_on_a_stopped_app_are_sent_without_a_wait(host, tmp_path):
    site = host(tmp_path)
    query(site.pb_data, "CREATE TABLE ballast AS SELECT zeroblob(40000000)")
    site.serve().await_sent()
    site.do("stop", "notes")
    for number in range(COPIES_AT_ONCE + 2):
        eventually(lambda: not site.litestreams())
        site.do("account", "notes", "add", f"person{number}@example.com")
        site.await_sent()
    assert "the next whole copy" not in site.log_file.read_text()


@pytest.mark.parametrize(
    ("command", "saying"),
    [("drill", "rows equal the database's"), ("handoff", "Every write is offsite")],
)
def test_faults_in_a_row_make_the_next_whole_copy_wait_unless_it_is_asked_for(
    host, tmp_path, command, saying
):
    site = host(tmp_path)
    query(site.pb_data, "CREATE TABLE ballast AS SELECT zeroblob(40000000)")
    site.serve()

    def is_waiting():
        if "the next whole copy begins in" in site.cli("status").out:
            return True
        # Litestream is killed once its replica has reached the bucket.
        if len(replicas(tmp_path)) > len(killed):
            [litestream] = site.litestreams()
            litestream.kill()
            killed.append(litestream)
        return False

    killed = []
    eventually(is_waiting)
    assert len(killed) > COPIES_AT_ONCE
    assert saying in site.do(command, "notes")

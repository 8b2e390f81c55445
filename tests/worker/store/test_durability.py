import errno
import os
import shutil
import threading

import pytest

from pcx_worker.store import durability
from pcx_worker.store.durability import write_atomically
from pcx_worker.store.errors import DurabilityError
from support.worker import wait_for


class Disk:
    """Stands in for fsync, and keeps each call waiting until `ready` is set."""

    def __init__(self):
        self.synced = []
        self.ready = threading.Event()

    def sync(self, descriptor):
        self.synced.append(os.fstat(descriptor).st_ino)
        self.ready.wait()


@pytest.fixture
def disk(db, monkeypatch):
    disk = Disk()
    monkeypatch.setattr(durability, "sync_file", disk.sync)
    yield disk
    disk.ready.set()


def fail(descriptor):
    raise OSError(errno.EIO, "Input/output error")


def test_waiting_commits_share_one_sync_and_none_returns_before_it(
    db, insert, values, threads, disk
):
    writes = [threads.submit(insert, 0)]
    wait_for(lambda: disk.synced)
    writes += [threads.submit(insert, value) for value in range(1, 10)]
    wait_for(lambda: len(values()) == 10 and db.writer_activity is None)
    assert not any(write.done() for write in writes)

    disk.ready.set()
    for write in writes:
        write.result()
    assert disk.synced == [db.path.with_name("data.db-wal").stat().st_ino] * 2


def test_commit_callbacks_wait_for_the_sync(db, disk):
    disk.ready.set()
    seen = []
    with db.transaction() as transaction:
        transaction.connection.execute("INSERT INTO items VALUES (1)")
        transaction.after_commit(lambda: seen.append(len(disk.synced)))
    assert seen == [1]


def test_after_a_failed_sync_nothing_is_acknowledged_and_the_probe_fails(db, insert, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(durability, "sync_file", fail)
        with pytest.raises(DurabilityError):
            insert(1)
    with pytest.raises(DurabilityError):
        insert(2)
    with pytest.raises(DurabilityError, match="Input/output error"):
        db.check()


def test_no_write_to_a_deleted_database_is_acknowledged(db, insert, tmp_path):
    for path in tmp_path.glob("data.db*"):
        path.unlink()
    with pytest.raises(DurabilityError, match="deleted"):
        insert(1)


def test_a_database_that_was_replaced_under_the_server_fails_the_probe(db, tmp_path):
    shutil.copyfile(db.path, tmp_path / "other.db").replace(db.path)
    with pytest.raises(DurabilityError, match="replaced"):
        db.check()


def test_a_failed_replacement_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    path = tmp_path / "state.json"
    write_atomically(path, b"old")
    monkeypatch.setattr(durability, "sync_file", fail)
    with pytest.raises(OSError, match="Input/output"):
        write_atomically(path, b"new")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])

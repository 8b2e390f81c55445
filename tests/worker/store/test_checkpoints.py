import resource
from contextlib import closing

import apsw
import pytest

from pcx_worker.store import checkpoints

LIMIT = 200_000
ROW = bytes(20_000)


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(checkpoints, "WAL_SIZE_LIMIT", LIMIT)


@pytest.fixture
def logged(monkeypatch):
    lines = []
    for level in ("info", "warning", "error"):
        monkeypatch.setattr(checkpoints.log, level, lambda event, **facts: lines.append(event))
    return lines


def log_size(db):
    return db.path.with_name("data.db-wal").stat().st_size


def begin_reading(connection):
    connection.execute("BEGIN; SELECT count(*) FROM items").fetchall()


def test_sqlite_has_the_fix_for_corruption_at_a_reset_of_the_log():
    assert apsw.SQLITE_VERSION_NUMBER >= 3_051_003


def test_the_log_stays_short_though_some_read_is_always_open(db, insert, values, monkeypatch):
    with closing(db.connect_read_only()) as first, closing(db.connect_read_only()) as second:
        readers = [first, second]
        begin_reading(first)

        def next_read_overlaps(*_):
            begin_reading(readers[1])
            readers[0].execute("COMMIT")
            readers.reverse()

        monkeypatch.setattr(checkpoints.time, "sleep", next_read_overlaps)
        monkeypatch.setattr(checkpoints, "PAUSE_SECONDS", 60)
        for _ in range(50):
            insert(ROW)
            next_read_overlaps()
            assert log_size(db) <= LIMIT
    assert len(values()) == 50


def test_the_pause_ends_when_a_replicator_starts_the_log_again(db, insert, monkeypatch, logged):
    with closing(db.connect_read_only()) as lock, closing(apsw.Connection(str(db.path))) as other:
        begin_reading(lock)
        pauses = []

        def checkpoint_as_litestream_does(_):
            pauses.append(lock.execute("COMMIT"))
            other.execute("PRAGMA wal_checkpoint").fetchall()
            begin_reading(lock)
            other.execute("CREATE TABLE sequence (number)")

        monkeypatch.setattr(checkpoints.time, "sleep", checkpoint_as_litestream_does)
        insert(bytes(2 * LIMIT))
    assert (len(pauses), logged) == (1, [])


def test_a_long_read_fails_no_write_and_the_log_shrinks_after_it(db, insert, monkeypatch, logged):
    monkeypatch.setattr(checkpoints, "PAUSE_SECONDS", 0.02)
    with closing(db.connect_read_only()) as backup:
        begin_reading(backup)
        for _ in range(30):
            insert(ROW)
        assert log_size(db) > 2 * LIMIT
    assert "a long read" in logged[0]
    monkeypatch.setattr(checkpoints, "PAUSE_SECONDS", 60)
    for _ in range(10):
        insert(ROW)
    assert log_size(db) <= LIMIT


def test_a_failing_checkpoint_is_logged_once_and_fails_no_write(
    db, insert, values, monkeypatch, logged
):
    monkeypatch.setattr(checkpoints, "CHECKPOINT_PAGES", 1)
    insert(bytes(20_000_000))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # The log may grow, but the database may not.
    resource.setrlimit(resource.RLIMIT_FSIZE, (db.path.stat().st_size, limits[1]))
    try:
        for _ in range(3):
            insert(ROW)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert logged == ["a checkpoint failed; the write-ahead log grows meanwhile"]
    insert(ROW)
    assert logged[1:] == ["checkpoints work again"]
    assert len(values()) == 5


def test_routine_checkpoints_reuse_the_log_and_look_like_no_outside_write(db, insert, monkeypatch):
    monkeypatch.setattr(checkpoints, "CHECKPOINT_PAGES", 10)
    epoch = db.poll()
    for _ in range(30):
        insert(ROW)
        assert log_size(db) < LIMIT / 2
    assert db.poll() == epoch

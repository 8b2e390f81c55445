import shutil
from contextlib import closing

import apsw
import pytest

from pcx_worker.errors import OperationError
from pcx_worker.store import database
from pcx_worker.store.cached import Cached
from pcx_worker.store.errors import ReadOnlyError
from pcx_worker.store.gate import WriteTicket


@pytest.fixture
def outsider(db):
    """Writes as the sqlite3 shell would."""
    with closing(apsw.Connection(str(db.path))) as connection:
        yield connection


def count(connection):
    return connection.execute("SELECT count(*) FROM items").get


def test_a_nested_transaction_shares_the_fate_of_the_outer_one(db, insert, values):
    with pytest.raises(ZeroDivisionError), db.transaction():
        insert(1)
        assert values() == [1]
        raise ZeroDivisionError
    assert values() == []


def test_other_threads_read_the_committed_state_without_waiting(db, insert, values, threads):
    with db.transaction():
        insert(1)
        assert threads.submit(values).result() == []
        assert threads.submit(db.poll).result() == db.epoch
    assert threads.submit(values).result() == [1]


def test_concurrent_transactions_lose_no_update(db, insert, values, threads):
    def append_next(_):
        with db.transaction():
            insert(len(values()))

    list(threads.map(append_next, range(100)))
    assert values() == list(range(100))


def test_a_swallowed_rollback_cannot_turn_into_half_a_commit(db, insert, values):
    with db.transaction() as transaction:
        transaction.connection.execute(
            "CREATE TRIGGER veto BEFORE INSERT ON items WHEN new.value = 2"
            " BEGIN SELECT RAISE(ROLLBACK, 'no'); END"
        )
    with pytest.raises(OperationError, match="rolled back"), db.transaction():
        insert(1)
        with pytest.raises(apsw.ConstraintError):
            insert(2)
        insert(3)
    assert values() == []


def test_callbacks_follow_the_outcome_with_the_write_connection_free(db, insert, values):
    heard = []
    with db.transaction() as transaction:
        transaction.after_commit(lambda: insert("from a callback"))
        transaction.after_rollback(heard.append)
    with pytest.raises(KeyError) as failure, db.transaction() as transaction:
        transaction.after_commit(lambda: insert("never"))
        transaction.after_rollback(heard.append)
        raise KeyError
    assert (values(), heard) == (["from a callback"], [failure.value])


def test_a_reader_cannot_write(db):
    with db.reading() as connection, pytest.raises(apsw.ReadOnlyError):
        connection.execute("DELETE FROM items")


def test_a_half_read_cursor_does_not_pin_an_old_state(db, insert, values):
    for value in (1, 2, 3):
        insert(value)
    with db.reading() as connection:
        cursor = connection.execute("SELECT value FROM items")
        next(cursor)
    insert(4)
    assert values() == [1, 2, 3, 4]


def test_only_outside_commits_move_the_epoch(db, insert, outsider):
    before = db.poll()
    insert(1)
    assert db.poll() == before
    outsider.execute("INSERT INTO items VALUES (2)")
    assert db.poll() == before + 1
    outsider.execute("INSERT INTO items VALUES (3)")
    with db.transaction():
        assert db.epoch == before + 2


def test_a_write_waits_for_an_outside_writer_and_reads_do_not(
    db, insert, values, outsider, threads
):
    outsider.execute("BEGIN IMMEDIATE; INSERT INTO items VALUES (1)")
    waiting = threads.submit(insert, 2)
    db.poll()
    assert (values(), waiting.done()) == ([], False)
    outsider.execute("COMMIT")
    waiting.result()
    assert values() == [1, 2]


def test_an_outside_writer_that_never_ends_is_reported_as_busy(insert, outsider, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.0)
    outsider.execute("BEGIN IMMEDIATE")
    with pytest.raises(apsw.BusyError):
        insert(1)
    outsider.execute("ROLLBACK")
    insert(1)


def test_a_cached_value_follows_commits_rollbacks_and_outsiders(db, insert, outsider, threads):
    cached = Cached(db, count)
    assert cached.get() == 0
    with pytest.raises(KeyError), db.transaction():
        insert(1)
        cached.invalidate()
        assert (cached.get(), threads.submit(cached.get).result()) == (1, 0)
        raise KeyError
    assert cached.get() == 0
    with db.transaction():
        insert(1)
        cached.invalidate()
    assert cached.get() == 1
    outsider.execute("INSERT INTO items VALUES (2)")
    db.poll()
    assert cached.get() == 2


def test_after_stepping_aside_reads_come_from_the_copy(db, insert, values, tmp_path):
    insert(1)
    home, copy = db.path, tmp_path / "copy.db"
    with db.reading() as connection:
        connection.execute("VACUUM INTO ?", (str(copy),))
    db.gate.hold()
    db.step_aside(copy)
    assert [path.name for path in tmp_path.glob("data.db*")] == ["data.db"]
    home.write_bytes(b"whatever the new release did")
    assert values() == [1]

    shutil.copyfile(copy, home)
    db.step_back()
    db.gate.release()
    insert(2)
    assert (values(), db.path) == ([1, 2], home)


@pytest.mark.parametrize("statement", ["INSERT INTO items VALUES (1)", "DROP TABLE items"])
def test_a_read_only_passage_may_open_a_transaction_but_change_nothing(db, values, statement):
    with WriteTicket("the start", exempt=True, read_only=True):
        with db.transaction() as transaction:
            count(transaction.connection)
        with pytest.raises(ReadOnlyError), db.transaction() as transaction:
            transaction.connection.execute(statement)
    assert values() == []

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from pcx_worker.store import outside
from pcx_worker.store.database import Database
from support.deployment import eventually


@pytest.fixture
def watched(tmp_path):
    with closing(Database(tmp_path / "data.db")) as db:
        write(db, "CREATE TABLE notes (body)")
        with db.transaction() as transaction:
            outside.ask_for_notes(transaction.connection)
        heard = []
        db.watch_outside(heard.append)

        def news():
            db.poll()
            return [heard.pop(0) for _ in list(heard)]

        yield db, news


def write(db, sql):
    with db.transaction() as transaction:
        transaction.connection.execute(sql).fetchall()


def from_outside(db, sql):
    with closing(apsw.Connection(str(db.path))) as connection:
        connection.set_busy_timeout(10_000)
        return connection.execute(sql).get


def command(db, sql):
    with closing(Database(db.path)) as other:
        other.observe(outside.CommandNotes())
        write(other, sql)


def test_a_checkpoint_is_no_write_and_hides_none(watched):
    db, news = watched
    epoch = db.poll()
    write(db, "INSERT INTO notes VALUES (1)")
    write(db, "UPDATE notes SET body = 1")
    write(db, "SELECT 1")
    from_outside(db, "PRAGMA wal_checkpoint(TRUNCATE)")
    assert (news(), db.epoch) == ([], epoch)
    from_outside(db, "DELETE FROM notes; PRAGMA wal_checkpoint(TRUNCATE)")
    assert news() == [None]


def test_a_command_reports_its_rows_and_hides_no_other_write(watched):
    db, news = watched
    command(db, "INSERT INTO notes VALUES (1), (2)")
    command(db, "DELETE FROM notes")
    assert news() == [{"notes": {1, 2}}] * 2
    command(db, "INSERT INTO notes VALUES (3)")
    from_outside(db, "DELETE FROM notes")
    assert news() == [None]
    command(db, "INSERT INTO notes VALUES (4); ALTER TABLE notes ADD title")
    assert news() == [None]


def test_litestreams_bookkeeping_is_no_write(watched, tmp_path):
    db, news = watched
    settings = tmp_path / "litestream.yml"
    settings.write_text(
        f"dbs:\n- path: {db.path}\n  monitor-interval: 20ms\n  min-checkpoint-page-count: 1\n"
        f"  replica:\n    path: {tmp_path / 'replica'}\n"
    )
    program = Path(sys.executable).with_name("litestream")

    def sequence():
        write(db, "INSERT INTO notes VALUES (1)")
        tables = "SELECT count(*) FROM sqlite_schema WHERE name GLOB '_litestream_*'"
        ready = from_outside(db, tables) == 2
        return ready and from_outside(db, "SELECT total(seq) FROM _litestream_seq")

    with subprocess.Popen([program, "replicate", "-config", settings]) as process:
        try:
            first = eventually(sequence)
            news()
            eventually(lambda: sequence() >= first + 3)
            assert news() == []
            from_outside(db, "DELETE FROM notes")
            assert news() == [None]
        finally:
            process.kill()

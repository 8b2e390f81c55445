"""A worker that dies between a commit and the work on its files."""

import httpx
import pytest

from pcx_worker.store.process_locks import writing
from support.lifecycle_app import NOTES, LifecycleApp, upload
from support.supervised_worker import SupervisedWorker

HOOK = """
import os

def setup(app):
    app.write_listeners.remove(app.history.record)  # It would keep the replaced file.

    @app.on.record_create_execute("notes")
    @app.on.record_update_execute("notes")
    @app.on.record_delete_execute("notes")
    def die(e):
        moment = (app.data_dir.parent / "moment").read_text()
        with app.transaction() as transaction:
            if moment == "after":
                transaction.after_commit(lambda: os._exit(9))
            e.next()
            if moment == "before":
                os._exit(9)
"""


@pytest.fixture
def notes(tmp_path, tmp_path_factory):
    app = LifecycleApp(tmp_path).give_data(tmp_path_factory)
    app.write("pb_hooks/die.py", HOOK)
    app.write("moment", "never")
    return app


def contents(notes):
    return sorted(path.read_bytes() for path in notes.data.glob("storage/*/*/*.bin"))


def replace_a_file_and_die(notes, moment):
    with SupervisedWorker(notes) as worker:
        record = upload(worker.http, "note", b"old")
        assert not list(notes.data.glob(".pcx/unsettled/*"))
        notes.write("moment", moment)
        with pytest.raises(httpx.TransportError):
            worker.http.patch(f"{NOTES}/{record['id']}", files={"attachment": ("a.bin", b"new")})
    assert contents(notes) == [b"new", b"old"]


@pytest.mark.parametrize(("moment", "kept"), [("before", b"old"), ("after", b"new")])
def test_the_next_start_keeps_only_the_file_that_the_record_names(notes, moment, kept):
    replace_a_file_and_die(notes, moment)
    (folder,) = notes.data.glob("storage/*/*")
    (folder / ".half.partial").touch()
    (notes.data / ".pcx" / "unsettled" / "torn.json").write_text('{"vers')
    with SupervisedWorker(notes):
        assert contents(notes) == [kept]
        assert sorted(path.suffix for path in folder.iterdir()) == [".attrs", ".bin"]
        assert not list(notes.data.glob(".pcx/unsettled/*"))


def test_nothing_is_removed_while_a_command_may_be_storing_it(notes):
    replace_a_file_and_die(notes, "before")
    with writing(notes.data), SupervisedWorker(notes):
        assert contents(notes) == [b"new", b"old"]


def test_a_start_without_the_database_removes_none_of_its_files(notes):
    replace_a_file_and_die(notes, "before")
    for path in notes.data.glob("data.db*"):
        path.unlink()
    with SupervisedWorker(notes) as worker:
        assert worker.hello["event"] != "failed"
        assert contents(notes) == [b"new", b"old"]
        assert not list(notes.data.glob(".pcx/unsettled/*"))

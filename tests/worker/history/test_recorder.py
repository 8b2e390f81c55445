import time

import pytest

from pcx_worker.history import entries, recorder
from pcx_worker.sdk import File, FileField, TextField


def recorded(app):
    with app.db.reading() as connection:
        return list(entries.select(connection, "TRUE"))


def test_an_entry_stands_or_falls_with_its_write(app, define):
    define(TextField("title"))
    with pytest.raises(ZeroDivisionError), app.transaction():
        app.create("notes", {"title": "lost"})
        raise ZeroDivisionError
    app.create("notes", {"title": "kept"})
    assert [list(each.after.values()) for each in recorded(app)] == [["kept"]]


def test_order_holds_when_the_clock_goes_back(app, define, monkeypatch):
    first = app.create(define(), {})
    monkeypatch.setattr(time, "time_ns", lambda: 10**18)
    second = app.create("notes", {})
    assert [each.record for each in recorded(app)] == [first.id, second.id]


def test_expired_entries_go_and_take_their_files(app, define, monkeypatch):
    monkeypatch.setattr(recorder, "PRUNE_EVERY", 0)
    app.history.keep_days = 1
    record = app.create(define(FileField("doc")), {"doc": File(b"old", "a.txt")})
    record["doc"] = File(b"new", "b.txt")
    app.save(record)
    assert len(list(app.files.list(""))) == 2
    later = time.time_ns() + 2 * 86_400 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)
    app.create("notes", {})
    assert len(recorded(app)) == 1
    assert [each.key.rpartition("/")[2] for each in app.files.list("")] == [record["doc"]]

import threading
from pathlib import Path

import pytest

from pcx_worker.records.attachments import key_of
from pcx_worker.sdk import File, FileField, MissingError, ValidationError


@pytest.fixture
def stored(app, define, without_history):
    define(FileField("docs", max_select=2, max_size=10))
    root = app.data_dir / "storage"
    return lambda: sorted(path.read_bytes() for path in root.rglob("*.txt"))


def test_a_replaced_file_goes_only_after_the_commit(app, stored):
    record = app.create("notes", {"docs": File(b"old", "a.txt")})
    with app.transaction():
        record["docs"] = File(b"new", "a.txt")
        app.save(record)
        assert stored() == [b"new", b"old"]
    assert stored() == [b"new"]
    app.delete(record)
    assert not [path for path in (app.data_dir / "storage").rglob("*") if path.is_file()]


def test_a_rollback_removes_the_new_file_and_keeps_the_old(app, stored):
    record = app.create("notes", {"docs": File(b"old", "a.txt")})
    with pytest.raises(ZeroDivisionError), app.transaction():
        record["docs"] = File(b"new", "a.txt")
        app.save(record)
        raise ZeroDivisionError
    assert stored() == [b"old"]


def test_a_create_that_repeats_an_id_leaves_that_records_files_alone(app, stored):
    record = app.create("notes", {"docs": File(b"old", "a.txt")})
    with pytest.raises(ValidationError):
        app.create("notes", {"id": record.id, "docs": File(b"new", "a.txt")})
    assert stored() == [b"old"]


@pytest.mark.parametrize(
    ("docs", "code"),
    [
        ([File(b"x" * 11, "a.txt")], "file_size_limit"),
        ([File(b"x", "a.txt") for _ in range(3)], "too_many_files"),
        (["../../data.db"], "invalid_file"),
    ],
)
def test_a_refused_upload_stores_nothing(app, stored, docs, code):
    with pytest.raises(ValidationError) as refusal:
        app.create("notes", {"docs": docs})
    assert refusal.value.errors["docs"].code == f"validation_{code}"
    assert stored() == []


def test_a_name_written_by_another_program_cannot_leave_storage(app, stored):
    with pytest.raises(MissingError):
        app.file_path(app.create("notes", {}), "../../../data.db")


@pytest.mark.parametrize(
    ("given", "start", "end"),
    [
        ("My Report.tar.gz", "my_report_", ".tar.gz"),
        ("..\\..\\evil\r\n.txt", "evil_", ".txt"),
        ("no extension", "no_extension_", ".txt"),
    ],
)
def test_a_stored_name_is_safe_and_recognisable(given, start, end):
    name = File(b"text", given).name
    assert name.startswith(start)
    assert name.endswith(end)


def test_an_upload_survives_the_removal_of_its_folders_last_file(app, stored, monkeypatch):
    record = app.create("notes", {"docs": File(b"old", "a.txt")})
    old = key_of(record, record["docs"][0])
    removal, make = threading.Thread(target=app.files.delete, args=[old]), Path.mkdir

    def make_and_lose_the_race(*arguments, **options):
        make(*arguments, **options)
        if removal.ident is None:
            removal.start()
            removal.join(0.1)

    monkeypatch.setattr(Path, "mkdir", make_and_lose_the_race)
    app.files.put(key_of(record, "new.txt"), File(b"new", "new.txt"))
    removal.join()
    assert stored() == [b"new"]


def test_an_error_after_the_commit_leaves_the_row_its_file(app, stored):
    app.write_listeners.append(lambda tx, *_: tx.after_commit(lambda: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        app.create("notes", {"docs": File(b"new", "a.txt")})
    assert (app.count_records("notes"), stored()) == (1, [b"new"])


def test_a_failed_save_of_a_copy_leaves_the_file_that_the_original_stored(app, stored):
    record = app.new_record("notes", {"id": "a" * 15, "docs": File(b"new", "a.txt")})
    twin = record.fresh()
    app.save(record)
    with pytest.raises(ValidationError):
        app.save(twin, validate=False)
    assert stored() == [b"new"]


def test_a_rollback_leaves_a_file_that_was_given_to_its_record_again(app, stored):
    file = File(b"new", "a.txt")
    record = app.create("notes", {"docs": file})
    with pytest.raises(ZeroDivisionError), app.transaction():
        record["docs"] = [file, File(b"other", "b.txt")]
        app.save(record)
        raise ZeroDivisionError
    assert stored() == [b"new"]


def test_a_caught_error_leaves_the_file_of_a_row_that_is_committed(app, stored):
    app.write_listeners.append(lambda *_: 1 / 0)
    with app.transaction(), pytest.raises(ZeroDivisionError):
        app.create("notes", {"docs": File(b"new", "a.txt")})
    assert (app.count_records("notes"), stored()) == (1, [b"new"])

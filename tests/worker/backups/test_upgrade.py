import errno
import json
import shutil
from pathlib import Path

import pytest

from pcx_worker.backups import copies
from pcx_worker.backups.catalog import Backup
from pcx_worker.backups.upgrade import DataUpgrade
from pcx_worker.store.process_locks import ServerLock
from pcx_worker.store.retention import discard
from support.lifecycle_app import LifecycleApp, add_note, damage, query, stored_files, titles

THEN = ["gone", "kept"], {"gone": b"deleted later", "kept": b"unchanged"}
NOW = ["kept", "later"], {"kept": b"unchanged", "later": b"added later"}


def state(folder):
    return titles(folder), stored_files(folder)


@pytest.fixture
def backup(notes):
    """A backup of THEN, with the data folder at NOW."""
    gone = add_note(notes.data, "gone", b"deleted later")
    add_note(notes.data, "kept", b"unchanged")
    folder = Path(notes.do("backup")["backup"]["path"])
    query(notes.data, "DELETE FROM notes WHERE title = 'gone'")
    discard(notes.data, gone.parent)
    add_note(notes.data, "later", b"added later")
    return folder


def test_a_restore_brings_back_rows_and_files_and_keeps_what_it_replaces(notes, backup):
    replaced = notes.do("restore", backup.name, "--yes")["backup"]
    assert (state(notes.data), state(replaced["path"])) == (THEN, NOW)
    notes.do("restore", replaced["id"], "--yes")
    assert state(notes.data) == NOW


def test_a_restore_works_on_a_new_host(backup, tmp_path):
    elsewhere = LifecycleApp(tmp_path / "new host")
    carried = shutil.copytree(backup, tmp_path / "carried")
    assert elsewhere.do("restore", carried) == {}
    assert state(elsewhere.data) == THEN
    assert elsewhere.data.stat().st_mode & 0o777 == 0o700
    assert elsewhere.do("backups") == {"backups": []}


def test_storage_may_be_on_another_file_system(notes, backup, tmp_path, monkeypatch):
    def cross_device(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    storage = notes.data / "storage"
    storage.symlink_to(storage.rename(tmp_path / "volume"))
    monkeypatch.setattr("os.link", cross_device)
    replaced = notes.do("restore", backup, "--yes")["backup"]
    assert (state(notes.data), state(replaced["path"])) == (THEN, NOW)
    assert storage.is_symlink()


def test_a_log_left_by_a_killed_server_does_not_spoil_a_restore(notes, backup, tmp_path):
    with copies.connect(notes.data / "data.db", writable=True) as server:
        server.execute("UPDATE notes SET title = 'only in the log' WHERE title = 'later'")
        crashed = LifecycleApp(tmp_path / "crashed")
        shutil.copytree(notes.data, crashed.data)
    replaced = crashed.do("restore", backup, "--yes")["backup"]["path"]
    assert (state(crashed.data), titles(replaced)) == (THEN, ["kept", "only in the log"])


@pytest.mark.parametrize("wholly", [False, True])
def test_damaged_data_is_set_aside_and_replaced(notes, backup, wholly):
    damage(notes.data)
    if wholly:
        (notes.data / "data.db").write_bytes(b"not a database " * 1000)
    aside = Path(notes.do("restore", backup, "--yes")["damaged"])
    assert state(notes.data) == THEN
    assert (aside / "data.db").stat().st_size
    assert stored_files(aside) == NOW[1]
    assert len(notes.do("backups")["backups"]) == 1


def set_format(backup):
    manifest = backup / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 2}))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (damage, "data.db has changed"),
        (lambda backup: (backup / "data.db").unlink(), "data.db is missing"),
        (lambda backup: next(backup.rglob("*.bin")).write_text("x"), "file.bin has changed"),
        (lambda backup: next(backup.rglob("*.bin")).unlink(), "file.bin is missing"),
        (lambda backup: (backup / "files.json").write_text("{}"), "files.json has changed"),
        (lambda backup: (backup / "manifest.json").write_text("{"), "cannot be read"),
        (lambda backup: (backup / "manifest.json").unlink(), "not a finished backup"),
        (set_format, "has format 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_spoilt_backup_is_refused_before_anything_changes(notes, backup, spoil, cause):
    spoil(backup)
    assert cause in notes.refusal("restore", backup, "--yes")
    assert state(notes.data) == NOW
    assert list(backup.parent.iterdir()) == [backup]


def test_a_restore_needs_the_server_stopped_and_a_yes(notes, backup):
    assert "pass --yes" in notes.run("restore", backup, stdin="n\n").stderr
    with ServerLock(notes.data).claimed():
        assert "stop it first" in notes.refusal("restore", backup, "--yes")
    assert state(notes.data) == NOW


def test_a_restore_that_fails_midway_puts_everything_back(notes, backup, monkeypatch):
    put_in_place = copies.put_in_place

    def fail_once(staged, database):
        monkeypatch.undo()
        put_in_place(staged, database)
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(copies, "put_in_place", fail_once)
    assert "Input/output error" in notes.refusal("restore", backup, "--yes")
    assert state(notes.data) == NOW


@pytest.mark.parametrize(("endings", "outcome"), [(["undo", "drop"], NOW), (["finish"], THEN)])
def test_each_way_to_end_an_upgrade_can_be_repeated(notes, backup, endings, outcome):
    upgrade, saved = DataUpgrade(notes.data), backup.with_name("saved")
    upgrade.stage(Backup(backup))
    upgrade.save(saved)
    upgrade.install(Backup(backup))
    for ending in endings:
        assert notes.do("settle", ending, saved) == notes.do("settle", ending, saved)
    assert state(notes.data) == outcome
    assert not saved.exists() if outcome is NOW else state(saved) == NOW
    assert not list((notes.data / ".pcx").rglob("file.bin"))

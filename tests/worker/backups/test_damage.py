"""Backups and restores of data that is in a bad way, or on a disk that is."""

import errno
import shutil
from pathlib import Path

import pytest

from pcx_worker.backups.catalog import Backup
from pcx_worker.backups.upgrade import DataUpgrade
from support.lifecycle_app import add_note, query, stored_files, titles

HEADER_BYTES = 100


def test_a_database_with_a_damaged_schema_can_be_replaced(notes):
    add_note(notes.data, "saved")
    backup = notes.do("backup")["backup"]["id"]
    query(notes.data, "PRAGMA wal_checkpoint(TRUNCATE)")
    with (notes.data / "data.db").open("r+b") as file:
        file.seek(HEADER_BYTES)
        file.write(b"\xff" * 1000)
    assert "damaged" in notes.do("restore", backup, "--yes")
    assert titles(notes.data) == ["saved"]


def test_an_emptied_database_is_neither_backed_up_nor_upgraded_but_can_be_replaced(notes):
    add_note(notes.data, "saved")
    backup = notes.do("backup")["backup"]["id"]
    (notes.data / "data.db").write_bytes(b"")
    assert "is empty" in notes.refusal("backup", "--keep", "1")
    assert "is empty" in notes.run("rehearse").stderr
    notes.do("restore", backup, "--yes")
    assert titles(notes.data) == ["saved"]


def test_a_file_that_was_half_set_aside_does_not_replace_the_whole_one(
    notes, tmp_path, monkeypatch
):
    def cross_device(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    def fill_disk(source, target, **_):
        Path(target).write_bytes(Path(source).read_bytes()[:2])
        raise OSError(errno.ENOSPC, "No space left on device")

    backup = Backup(Path(notes.do("backup")["backup"]["path"]))
    add_note(notes.data, "later", b"added later")
    upgrade, folder = DataUpgrade(notes.data), tmp_path / "saved"
    upgrade.stage(backup)
    upgrade.save(folder)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("os.link", cross_device)
        patch.setattr(shutil, "copyfile", fill_disk)
        upgrade.install(backup)
    upgrade.undo(folder)
    assert stored_files(notes.data) == {"later": b"added later"}

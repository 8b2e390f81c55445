import json
import shutil
from pathlib import Path

import pytest

from pcx_worker.backups import copies, space
from pcx_worker.store.retention import discard
from support.lifecycle_app import add_note, attach, damage, query, stored_files, titles


def back_up(notes, *flags):
    return Path(notes.do("backup", *flags)["backup"]["path"])


def listed(notes):
    return [Path(backup["path"]) for backup in notes.do("backups")["backups"]]


def test_a_backup_is_a_private_folder_that_stands_alone(notes):
    add_note(notes.data, "first", b"content")
    folder = back_up(notes)
    shutil.rmtree(notes.data)
    names = {path.name for path in folder.iterdir()}
    assert names == {"data.db", "storage", "files.json", "manifest.json"}
    assert folder.stat().st_mode & 0o777 == 0o700
    assert notes.do("verify", folder)["backup"]["files"] == 1
    assert (titles(folder), stored_files(folder)) == (["first"], {"first": b"content"})


def test_a_file_deleted_after_the_database_was_copied_is_still_in_the_backup(notes, monkeypatch):
    doomed, copy_online = add_note(notes.data, "doomed", b"content"), copies.copy_online

    def copy_then_delete(database, target):
        copy_online(database, target)
        query(notes.data, "DELETE FROM notes")
        discard(notes.data, doomed.parent)

    monkeypatch.setattr(copies, "copy_online", copy_then_delete)
    folder = back_up(notes)
    assert (titles(folder), stored_files(folder)) == (["doomed"], {"doomed": b"content"})
    assert not list(notes.data.rglob("file.bin"))


def test_an_unchanged_file_is_stored_once_and_outlives_the_backup_it_came_with(notes):
    name = add_note(notes.data, "same", b"content").relative_to(notes.data)
    inode = (back_up(notes) / name).stat().st_ino
    add_note(notes.data, "new", b"more")
    second = back_up(notes, "--keep", 1)
    assert (second / name).stat().st_ino == inode != (notes.data / name).stat().st_ino
    assert listed(notes) == [second]
    notes.do("verify", second)


def test_damage_to_an_earlier_backup_is_not_inherited(notes):
    name = add_note(notes.data, "same", b"content").relative_to(notes.data)
    (back_up(notes) / name).write_bytes(b"CONTENT")
    assert stored_files(back_up(notes)) == {"same": b"content"}


def test_retention_counts_each_kind_apart_and_spares_the_protected(notes):
    manual = back_up(notes)
    first, second, third = (back_up(notes, "--kind", "scheduled") for _ in range(3))
    made = notes.do("backup", "--kind", "scheduled", "--keep", 2, "--protect", first.name)
    assert made["pruned"] == [second.name]
    assert listed(notes) == [manual, first, third, Path(made["backup"]["path"])]


def test_a_damaged_database_makes_no_backup_and_prunes_none(notes):
    good = back_up(notes)
    damage(notes.data)
    assert "integrity check" in notes.refusal("backup", "--keep", 1)
    (notes.data / "data.db").write_bytes(b"not a database " * 1000)
    assert "is damaged" in notes.refusal("backup", "--keep", 1)
    assert list(good.parent.iterdir()) == [good]


def test_a_backup_that_would_not_fit_is_refused_before_it_begins(notes, monkeypatch):
    monkeypatch.setattr(space, "HEADROOM_BYTES", shutil.disk_usage(notes.data).total)
    assert "not enough disk space" in notes.refusal("backup")
    assert listed(notes) == []


def test_what_a_killed_backup_left_is_cleared_by_the_next(notes):
    draft = notes.folder / "pb_backups/.draft"
    draft.mkdir(parents=True)
    (draft / "data.db").write_bytes(b"half")
    assert [back_up(notes)] == list(draft.parent.iterdir())


@pytest.mark.parametrize("keep", [0, -1, "many"])
def test_keeping_no_backup_is_refused(notes, keep):
    with pytest.raises(SystemExit):
        notes.do("backup", "--keep", keep)


def test_a_backup_that_lacks_a_named_file_fails_and_prunes_nothing(notes):
    stored = attach(notes.data, "first", b"content")
    good = back_up(notes, "--keep", 1)
    stored.unlink()
    refusal = notes.refusal("backup", "--keep", 1)
    assert "1 of the files that the database names are missing" in refusal
    assert stored.name in refusal
    assert listed(notes) == [good]
    assert "are missing" in notes.run("rehearse", "--json").stdout


@pytest.mark.parametrize(
    "change",
    [
        {"createdAt": "2999-01-01T00:00:00.000000Z"},
        {"databaseCreated": 1.0},
        {"databaseCreated": None, "createdAt": "2001-01-01T00:00:00.000000Z"},
    ],
    ids=["from the future", "of another database", "older than the database"],
)
def test_pruning_leaves_a_foreign_backup_alone(notes, change):
    manifest = back_up(notes) / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    own = [back_up(notes, "--keep", 2) for _ in range(3)]
    assert set(listed(notes)) == {manifest.parent, *own[1:]}

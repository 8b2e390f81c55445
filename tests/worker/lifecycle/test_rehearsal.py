import shutil

from pcx_worker.backups import space
from support.lifecycle_app import add_note, columns, damage, stored_files


def test_a_rehearsal_reads_the_real_files_and_changes_nothing(notes):
    add_note(notes.data, "kept", b"content")
    notes.add_field(
        2,
        "colour",
        "import shutil",
        'assert next(app.data_dir.rglob("file.bin")).read_bytes() == b"content"',
        'shutil.rmtree(app.data_dir / "storage")',
    )
    ran = notes.run("rehearse")
    assert (ran.returncode, ran.stdout.split()[-1]) == (0, "2_colour.py."), ran
    assert "colour" not in columns(notes.data)
    assert stored_files(notes.data) == {"kept": b"content"}


def test_too_little_disk_is_found_first(notes, monkeypatch):
    monkeypatch.setattr(space, "HEADROOM_BYTES", shutil.disk_usage(notes.data).total)
    assert "not enough disk space" in notes.refusal("rehearse")


def test_a_damaged_database_is_not_upgraded(notes):
    damage(notes.data)
    assert "integrity check" in notes.refusal("rehearse")
    assert not (notes.data / ".pcx/rehearsal").exists()


def test_a_rehearsal_refuses_a_migration_that_would_rewrite_a_real_file(notes):
    add_note(notes.data, "kept", b"content")
    notes.add_migration("2_rewrite", 'next(app.data_dir.rglob("file.bin")).write_bytes(b"new")')
    ran = notes.run("rehearse")
    assert stored_files(notes.data) == {"kept": b"content"}
    assert "must not be changed in place" in ran.stderr

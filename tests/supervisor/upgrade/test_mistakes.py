"""An operator's ordinary mistakes, on a real app."""

import os
import shutil
import signal

import pytest

from support.deployment import BIN
from support.lifecycle_app import NOTES, titles
from support.upgrade_deployment import NotesSite


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    with NotesSite(tmp_path_factory).serve() as site:
        site.client.post(NOTES, json={"title": "kept"}).raise_for_status()
        yield site


def test_an_edit_of_an_applied_migration_is_named(notes):
    first = notes.source("notes") / "pb_migrations/1_notes.py"
    release = notes.status("notes")["release"]
    first.write_text(first.read_text().replace('_rule": ""', '_rule": None'))
    for ran in (notes.cli("check"), notes.cli("upgrade", "notes", "--yes")):
        assert (ran.status, "1_notes.py was edited" in ran.out + ran.err) == (1, True)
    assert notes.status("notes")["release"] == release
    notes.reset_source()


def test_upgrade_recovers_an_app_whose_releases_were_deleted(notes):
    shutil.rmtree(notes.home / "releases")
    assert notes.cli("restart", "notes").status == 1
    shutil.rmtree(notes.home / "releases", ignore_errors=True)
    os.kill(notes.status("notes")["pid"], signal.SIGKILL)
    notes.wait_for("notes", "backoff")
    assert "pcx-supervisor upgrade notes" in notes.cli("backup", "notes").err
    notes.do("upgrade", "notes")
    assert notes.status("notes")["state"] == "ready"
    assert (titles(notes.pb_data), notes.leftovers()) == (["kept"], [])


def test_upgrade_recovers_an_app_whose_worker_has_gone(tmp_path_factory, tmp_path):
    worker = shutil.copy(BIN / "pcx-worker", tmp_path)
    with NotesSite(tmp_path_factory, worker=worker).serve() as site:
        (tmp_path / "pcx-worker").unlink()
        assert "is gone" in site.cli("restart", "notes").err
        del site.apps["notes"]["worker"]
        site.save()
        site.cli("reload")
        site.do("upgrade", "notes")
        assert (site.code(), site.leftovers()) == ("one", [])

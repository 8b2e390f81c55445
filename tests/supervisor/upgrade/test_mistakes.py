"""An operator's ordinary mistakes, on a real app."""

import io
import os
import shutil
import signal
from pathlib import Path

import pytest

from support.deployment import BIN
from support.lifecycle_app import ADA, NOTES, LifecycleApp, add_note, log_in, titles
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


def test_pages_json_goes_live_with_a_release_and_a_faulty_one_does_not(notes):
    def home():
        info = notes.client.get("/api/context/info", headers=log_in(notes.client))
        return info.json()["pages"].get("home")

    notes.app.write("pages.json", '{"version": 1, "home": ["nots"]}')
    ran = notes.cli("upgrade", "notes")
    assert (ran.status, 'Did you mean "notes"?' in ran.out + ran.err) == (1, True)
    notes.app.write("pages.json", '{"version": 1, "home": ["notes"]}')
    notes.do("restart", "notes")
    assert home() is None
    notes.do("upgrade", "notes")
    assert home() == ["notes"]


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


def test_a_migration_that_loses_values_needs_a_yes(notes, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    notes.app.add_migration("20_wipe", "app.sql(\"UPDATE notes SET title = ''\")")
    declined = notes.cli("upgrade", "notes")
    assert (declined.status, "notes.title: 1 value lost" in declined.out) == (1, True)
    assert (titles(notes.pb_data), notes.leftovers()) == (["kept"], [])
    notes.do("upgrade", "notes", "--yes")
    assert titles(notes.pb_data) == [""]


def test_an_account_disabled_since_an_upgrade_stays_so_after_the_rollback(notes):
    notes.next_release()
    notes.do("upgrade", "notes")
    token = log_in(notes.client)
    notes.do("account", "notes", "disable", ADA["identity"])
    assert "users: 1 disabled" in notes.do("rollback", "notes", "--yes")
    users = "/api/collections/users"
    assert notes.client.post(f"{users}/auth-refresh", headers=token).status_code == 401
    assert notes.client.post(f"{users}/auth-with-password", json=ADA).status_code == 403


def test_latest_on_a_new_host_is_the_real_backup(tmp_path_factory, tmp_path):
    old = LifecycleApp(tmp_path).give_data(tmp_path_factory)
    add_note(old.data, "real")
    real = Path(old.do("backup")["backup"]["path"])
    add_note(old.data, "future")
    manifest = Path(old.do("backup")["backup"]["path"], "manifest.json")
    manifest.write_text(manifest.read_text().replace('"createdAt": "20', '"createdAt": "29'))
    with NotesSite(tmp_path_factory, data=False, backups={"every": "1d"}).serve() as site:
        site.do("backup", "notes")
        shutil.copytree(real.parent, site.home / "backups", dirs_exist_ok=True)
        assert f"restored {real.name}" in site.do("restore", "notes", "latest", "--yes")
        assert titles(site.pb_data) == ["real"]

"""Going back: to the previous release, or to a backup."""

import io
import json
import shutil
from pathlib import Path

from support.lifecycle_app import NOTES, columns, damage, titles, upload
from support.upgrade_deployment import NotesSite


def backups(site, kind):
    listed = json.loads(site.do("backups", "notes", "--json"))["backups"]
    return [Path(backup["path"]) for backup in listed if backup["kind"] == kind]


def test_a_rollback_says_what_it_discards_asks_and_saves_it_first(tmp_path_factory, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    with NotesSite(tmp_path_factory, keep_releases=1, backups={"keep": 1}).serve() as site:
        assert "no upgrade to roll back" in site.cli("rollback", "notes", "--yes").err
        first = site.next_release()
        site.do("upgrade", "notes")
        early, edited = (upload(site.client, title, b"early") for title in ("early", "edited"))
        second = site.next_release()
        site.do("upgrade", "notes")
        assert len(list(site.home.glob("releases/*/"))) == 2
        assert len(backups(site, "upgrade")) == 1

        late = upload(site.client, "late", b"late")
        site.client.delete(f"{NOTES}/{early['id']}").raise_for_status()
        site.client.patch(f"{NOTES}/{edited['id']}", json={"title": "new"}).raise_for_status()
        unconfirmed = site.cli("rollback", "notes")
        assert "notes: 1 created, 1 changed, 1 deleted, which return" in unconfirmed.out
        assert unconfirmed.status == 1
        assert site.has_release(second)
        assert site.leftovers() == []

        site.do("rollback", "notes", "--yes")
        assert site.has_release(first)
        assert not site.has_release(second)
        assert titles(site.pb_data) == ["early", "edited"]
        assert site.client.get(early["url"]).content == b"early"
        assert not list(site.pb_data.rglob(late["attachment"]))
        [saved] = backups(site, "rollback")
        assert titles(saved) == ["late", "new"]
        assert next(saved.rglob(late["attachment"])).read_bytes() == b"late"

        assert "from a newer release" in site.cli("restore", "notes", saved.name, "--yes").err
        assert "has been pruned" in site.cli("rollback", "notes", "--yes").err
        assert site.leftovers() == []


def test_a_restore_fails_no_request_and_discards_no_write_unsaved(tmp_path_factory):
    with NotesSite(tmp_path_factory).serve() as site:
        with site.traffic(readers=True) as traffic:
            before = set(traffic.acknowledged)
            site.do("backup", "notes")
            [backup] = backups(site, "manual")
            assert before <= set(titles(backup))
            assert backup.name in site.do("backups", "notes")
            site.do("restore", "notes", "latest", "--yes")
        assert traffic.failures == []
        [replaced] = backups(site, "restore")
        now = titles(site.pb_data)
        assert sorted({*now, *titles(replaced)}) == sorted(traffic.acknowledged)
        assert set(now) & set(titles(replaced)) == set(titles(backup))

        damage(backup)
        assert "is damaged" in site.cli("restore", "notes", backup.name, "--yes").err
        assert titles(site.pb_data) == now
        assert site.leftovers() == []


def test_a_backup_brings_an_app_up_on_a_new_host_and_after_damage(tmp_path_factory, tmp_path):
    with NotesSite(tmp_path_factory).serve() as lost:
        note = upload(lost.client, "carried over", b"content")
        lost.do("backup", "notes")
        carried = shutil.copytree(backups(lost, "manual")[0], tmp_path / "carried")
    shutil.rmtree(lost.root)

    site = NotesSite(tmp_path_factory, data=False)
    name = site.next_release()
    with site.serve():
        assert f"_{name}.py" in site.do("restore", "notes", carried, "--yes")
        assert site.client.get(note["url"]).content == b"content"
        assert name in columns(site.pb_data)

        site.do("stop", "notes")
        (site.pb_data / "data.db").write_bytes(b"not a database " * 1000)
        assert "not a database" in site.cli("start", "notes").err
        assert ".damaged" in site.do("restore", "notes", carried, "--yes")
        assert site.client.get(note["url"]).content == b"content"
        assert site.leftovers() == []


def test_another_apps_backup_is_named_as_such(tmp_path_factory):
    with NotesSite(tmp_path_factory, data=False) as other:
        first = other.app.folder / "pb_migrations/1_notes.py"
        first.rename(first.with_name("1_memos.py"))
        other.serve().do("backup", "notes")
        [foreign] = backups(other, "manual")
    with NotesSite(tmp_path_factory).serve() as site:
        refusal = site.cli("restore", "notes", foreign, "--yes").err
        assert "another app's, or a newer release's: it has had 1_memos.py" in refusal

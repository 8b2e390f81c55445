import io
import json

import pytest

from support.deployment import Deployment


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("access")) as site:
        site.add_scaffold("notes")
        site.launch()
        for name, count in (("ada", 2), ("ben", 1)):
            site.do("account", "notes", "add", f"{name}@example.com")
            token = site.do("account", "notes", "token", f"{name}@example.com").strip()
            for _ in range(count):
                site.http("notes", "/api/collections/notes/records", {"title": "x"}, token=token)
        yield site


def test_a_dry_run_says_who_loses_rows_and_access_shows_it_afterwards(site):
    file = site.source("notes") / "pocketcontext.json"
    config = json.loads(file.read_text())
    config["snapshot"]["sets"] = {"mine": "SELECT id FROM notes WHERE created_by = :requester"}
    config["snapshot"]["filters"]["notes"] = "id IN mine"
    file.write_text(json.dumps(config))
    said = site.do("upgrade", "notes", "--dry-run")
    for table in ("notes", "audit_log"):
        assert f"  {table}: lost by ben@example.com (2), ada@example.com (1)\n" in said
    assert "+ set mine: SELECT id" in said

    def notes_seen():
        report = json.loads(site.do("access", "notes", "--json"))
        return [account["rows"]["notes"] for account in report["accounts"]]

    assert notes_seen() == [3, 3]
    site.do("upgrade", "notes")
    assert notes_seen() == [2, 1]
    shown = site.do("access", "notes", "--as", "Ben@example.com")
    assert {"notes 1 3", "mine 1"} <= {" ".join(line.split()) for line in shown.splitlines()}


def test_older_code_that_would_show_private_rows_needs_a_yes(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    with Deployment(tmp_path) as site:
        site.add_scaffold("notes")
        file = site.source("notes") / "pocketcontext.json"
        older = file.read_text()
        config = json.loads(older)
        config["snapshot"]["filters"]["notes"] = "created_by = :requester"
        file.write_text(json.dumps(config))
        later = site.source("notes") / "pb_migrations/2_private.py"
        later.write_text("def up(app): pass")
        site.launch().do("account", "notes", "add", "ada@example.com", "ben@example.com")
        token = site.do("account", "notes", "token", "ada@example.com").strip()
        site.http("notes", "/api/collections/notes/records", {"title": "x"}, token=token)
        release = site.status("notes")["release"]

        file.write_text(older)
        later.unlink()
        ran = site.cli("upgrade", "notes")
        assert "The source lacks 2_private.py" in ran.out
        assert "notes: gained by ben@example.com (1)" in ran.out
        assert (ran.status, site.status("notes")["release"]) == (1, release)
        assert "upgraded to" in site.do("upgrade", "notes", "--yes")


def test_an_unknown_account_is_named(site):
    ran = site.cli("access", "notes", "--as=-nobody@example.com")
    assert (ran.status, ran.err) == (1, "error: there is no account -nobody@example.com\n")


def test_an_upgrade_that_stops_enforcing_the_filters_needs_a_yes(site, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    file = site.source("notes") / "pocketcontext.json"
    config = json.loads(file.read_text())
    del config["snapshot"]["enforce"]
    file.write_text(json.dumps(config))
    release = site.status("notes")["release"]
    assert "may give rows that SQL hides" in site.do("upgrade", "notes", "--dry-run")
    assert site.cli("upgrade", "notes").status == 1
    assert site.status("notes")["release"] == release


def test_an_idle_worker_of_a_filtered_app_answers_before_it_leaves(site):
    assert "could not" not in "".join(site.do("restart", "notes") for _ in range(3))

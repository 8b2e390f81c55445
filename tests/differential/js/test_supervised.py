"""A JavaScript app with data that PocketBase made, under `pcx-supervisor`."""

import json
import shutil
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import pytest

from support.deployment import Deployment
from support.pocketbase import PASSWORD, POCKETBASE, SUPERUSER, add_superuser, serving

TICKETS = "/api/collections/tickets/records"
# With these the bootstrap hook writes at every start. No test here logs in with Google.
ENVIRONMENT = """
DESK_GOOGLE_CLIENT_ID=desk-client
DESK_GOOGLE_CLIENT_SECRET=desk-secret
DESK_PROVIDER=http://127.0.0.1:1
"""
WAITING_HOOK = """
onRecordCreateExecute((e) => {
  e.next();
  while (e.record.get("title") === "wait") sleep(1000);
}, "tickets");
"""
NEW_FIELD = """
migrate((app) => {
  const tickets = app.findCollectionByNameOrId("tickets");
  tickets.fields.add(new JSONField({ name: "extra" }));
  app.save(tickets);
});
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("moved")) as site:
        folder = shutil.copytree(Path(__file__).with_name("desk"), site.source("desk"))
        (folder / "pb_hooks/waiting.pb.js").write_text(WAITING_HOOK)
        add_superuser(POCKETBASE, folder)
        with serving(POCKETBASE, folder) as server:
            site.token = server.tokens["ann"] = server.log_in("users", "ann@example.com")
            server.expect("POST", TICKETS, "ann", json={"title": "by PocketBase"})
        site.config.with_name("desk.env").touch(0o600)
        site.config.with_name("desk.env").write_text(ENVIRONMENT)
        site.add("desk", data_dir=folder / "pb_data", env_file="desk.env")
        stored = (folder / "pb_data/data.db").read_bytes()
        assert "desk: ok" in site.do("check")
        assert (folder / "pb_data/data.db").read_bytes() == stored
        site.launch().wait_for("desk", "ready")
        yield site


def add_ticket(site, title, **values):
    status, ticket = site.http("desk", TICKETS, {"title": title, **values}, token=site.token)
    assert status == 200, ticket
    return ticket


def test_a_backup_made_over_http_is_one_of_the_apps_backups(site):
    login = {"identity": SUPERUSER, "password": PASSWORD}
    root = site.http("desk", "/api/collections/_superusers/auth-with-password", login)[1]["token"]
    site.do("lock", "desk")
    status, _ = site.http("desk", "/api/backups", {"name": "before.zip"}, token=root)
    site.do("unlock", "desk")
    assert status == 204
    site.do("backup", "desk")
    named, manual = site.http("desk", "/api/backups", token=root)[1][-2:]
    *_, first, second = json.loads(site.do("backups", "desk", "--json"))["backups"]
    assert (named["key"], named["size"], first["kind"]) == ("before.zip", first["bytes"], "api")
    assert (manual["key"], first["release"]) == (second["id"], second["release"])
    assert f"made backup {first['id']}" in site.do("history", "desk")


def titles(site):
    return [title for (title,) in site.sql("desk", site.token, "SELECT title FROM tickets")]


def test_the_app_runs_and_is_upgraded_with_its_data_and_tokens(site):
    add_ticket(site, "by pcx")
    (site.source("desk") / "pb_migrations/1700000004_extra.js").write_text(NEW_FIELD)
    (site.source("desk") / "ui/assets/release.json").write_text('"second"')
    site.do("upgrade", "desk")
    assert add_ticket(site, "upgraded", extra=[1])["extra"] == [1]
    assert site.get("desk", "/assets/release.json") == "second"
    assert {"Old", "by PocketBase", "by pcx", "upgraded"} <= set(titles(site))
    search = {"index": "tickets", "query": "by"}
    assert len(site.http("desk", "/api/context/search", search, token=site.token)[1]["hits"]) == 2


def test_a_hook_that_waits_forever_costs_one_restart_and_is_named(site):
    site.apps["desk"] |= {
        "stop_timeout": "1s",
        "health": site.defaults["health"] | {"stuck_after": "2s"},
    }
    site.save()
    site.do("reload")
    wedged = site.wait_for("desk", "ready")["pid"]
    add_ticket(site, "before")
    with suppress(OSError, HTTPException):
        site.http("desk", TICKETS, {"title": "wait"}, token=site.token)
    site.wait_for("desk", "ready", other_than=wedged)
    add_ticket(site, "after")
    assert set(titles(site)) & {"before", "wait", "after"} == {"before", "after"}
    assert "waiting.pb.js:2" in site.log_file.read_text()

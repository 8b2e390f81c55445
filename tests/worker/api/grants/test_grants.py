"""Making, listing and revoking grants."""

import json
import shutil

import pytest

from support.filtered_app import FilteredApp, create
from support.grants import GRANTS, Assistant, grant, works
from support.streams import Stream
from support.worker import wait_for


def listed(client, **params):
    return client.get(GRANTS, params=params).json()["items"]


def test_a_grant_is_listed_with_its_last_use_until_it_is_revoked(notes, alice):
    helper, other = grant(notes, alice, "write:NOTES"), grant(notes, alice, "write:notes", "write")
    assert works(notes.guest, helper.token)
    first, second = listed(alice)
    assert (first["id"], first["label"], first["email"]) == (helper.id, "Helper", alice.email)
    assert [first["scopes"], second["scopes"]] == [["read", "write:notes"], ["read", "write"]]
    assert first["created"] <= first["lastUsed"] < first["expires"]
    assert second["lastUsed"] is None
    assert alice.delete(f"{GRANTS}/{helper.id}").status_code == 204
    assert [works(notes.guest, each.token) for each in (helper, other, alice)] == [
        False,
        True,
        True,
    ]
    assert helper.get("/api/collections/notes/records").status_code == 401
    assert [each["id"] for each in listed(alice)] == [other.id]
    assert [each["ended"] for each in listed(alice, ended=True)] == [True, False]


def test_only_its_account_and_superusers_reach_a_grant(notes, alice):
    helper, bob, root = grant(notes, alice, "read"), notes.newcomer(), notes.superuser()
    assert listed(bob) == listed(bob, account=alice.id) == []
    assert bob.delete(f"{GRANTS}/{helper.id}").status_code == 404
    assert notes.guest.get(GRANTS).status_code == 401
    assert [each["id"] for each in listed(root, account=alice.id)] == [helper.id]
    assert root.delete(f"{GRANTS}/{helper.id}").status_code == 204
    assert root.post(GRANTS, json={"label": "Root", "scopes": ["read"]}).status_code == 400


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scopes": []}, "scope"),
        ({"scopes": "read"}, "scopes"),
        ({"scopes": ["admin"]}, "not a scope"),
        ({"scopes": ["read:notes"]}, "not a scope"),
        ({"scopes": ["write:nots"]}, "no collection 'nots'"),
        ({"scopes": ["write:_superusers"]}, "no collection"),
        ({"label": " "}, "label"),
        ({"label": "a\nb"}, "label"),
        ({"label": "x" * 101}, "label"),
        ({"expiresIn": 0}, "expiresIn"),
        ({"scope": "write"}, "unknown field"),
    ],
)
def test_a_mistake_is_named(alice, change, cause):
    response = alice.post(GRANTS, json={"label": "Helper", "scopes": ["read"]} | change)
    assert (response.status_code, cause in response.json()["message"]) == (400, True)
    assert listed(alice, ended=True) == []


def test_a_grant_expires_and_outlasts_no_impersonation(notes, alice):
    route = f"/api/collections/users/impersonate/{alice.id}"
    brief = notes.client(notes.superuser().post(route, json={"duration": 3}).json()["token"])
    helpers = grant(notes, brief, "read"), grant(notes, alice, "read", expiresIn=1)
    wait_for(lambda: not any(works(notes.guest, each.token) for each in helpers))
    assert listed(alice) == []


def test_an_account_has_a_limited_number_of_grants(notes, alice):
    made = [alice.post(GRANTS, json={"label": "One", "scopes": ["read"]}) for _ in range(101)]
    assert [each.status_code for each in made] == [200] * 100 + [400]
    alice.delete(f"{GRANTS}/{made[0].json()['id']}")
    grant(notes, alice, "read")


def test_revoking_ends_file_tokens(notes, alice):
    upload = {"data": {"title": "One"}, "files": {"files": ("a.txt", b"private")}}
    note = alice.post("/api/collections/notes/records", **upload).json()
    helper, path = grant(notes, alice, "read"), f"/api/files/notes/{note['id']}/{note['files'][0]}"
    made = helper.post("/api/files/token"), helper.get("/api/js/file-token")
    tokens = [each.json()["token"] for each in (*made, alice.post("/api/files/token"))]

    def statuses():
        return [notes.guest.get(path, params={"token": each}).status_code for each in tokens]

    assert statuses() == [200, 200, 200]
    assert not works(notes.guest, tokens[0])
    assert notes.guest.get(path, params={"token": helper.token}).status_code == 404
    alice.delete(f"{GRANTS}/{helper.id}")
    assert statuses() == [404, 404, 200]


@pytest.mark.parametrize("is_idle", [True, False])
def test_revoking_closes_streams(notes, alice, is_idle):
    helper = grant(notes, alice, "read")
    with Stream(helper, "notes/*") as stream:
        create(alice, title="Before")
        assert stream.next()[1]["record"]["title"] == "Before"
        alice.delete(f"{GRANTS}/{helper.id}")
        if not is_idle:
            create(alice, title="After")
        assert stream.next() is None


def test_the_operator_makes_lists_and_revokes_one_under_the_lock(notes, alice):
    def account(*words, **options):
        return notes.run("account", *words, **options)

    with notes.locked():
        flags = "--label", "Nightly", "--scope", "write:notes", "write:folders"
        token = account("token", alice.email, *flags).stdout.strip()
        assert works(notes.guest, token)
        (found,) = json.loads(account("grants", alice.email, "--json").stdout)["grants"]
        assert found["scopes"] == ["read", "write:folders", "write:notes"]
        account("revoke", alice.email, "--grant", found["id"])
        assert (works(notes.guest, token), works(notes.guest, alice.token)) == (False, True)
    assert "has no grant ''" in account("revoke", alice.email, "--grant", "", check=False).stderr
    assert "--scope" in account("token", alice.email, "--label", "Nightly", check=False).stderr


def test_logs_traces_and_history_name_the_grant_and_nothing_holds_its_token(notes, alice):
    helper = grant(notes, alice, "write:notes")
    helper.headers["X-Context-Trace"] = "1"
    made = helper.post("/api/collections/notes/records", json={"title": "One"})
    trace = alice.get(f"/api/context/traces/{made.headers['x-context-request-id']}").json()
    (change,) = alice.get("/api/context/changes", params={"account": alice.id}).json()["items"]
    assert trace["grant_id"] == change["grant"] == helper.id
    helper.post("/api/collections/folders/records", json={"name": "One"})
    lines = [json.loads(line) for line in notes.log().splitlines() if helper.id in line]
    assert [line["event"] for line in lines] == ["grant made", "request out of scope"]
    secret = helper.token.rpartition(".")[2].encode()
    files = [notes.log_path, *notes.data_dir.glob(".pcx/grants.db*")]
    assert [path for path in files if secret in path.read_bytes()] == []


def test_a_restore_revives_nothing_and_a_new_host_gets_the_grants(tmp_path):
    with FilteredApp(tmp_path / "app") as app:
        people = [app.newcomer() for _ in range(5)]
        helpers = [grant(app, each, "read") for each in people]
        assistant = Assistant(app.guest)
        tokens = assistant.connect(people[0].token)
        app.run("backup")
        people[1].delete(f"{GRANTS}/{helpers[1].id}")
        app.run("account", "revoke", people[2].email)
        app.run("account", "disable", people[3].email)
        people[4].delete(f"/api/collections/users/records/{people[4].id}").raise_for_status()
        assert [works(app.guest, each.token) for each in helpers] == [True] + [False] * 4
    (backup,) = (app.folder / "pb_backups").iterdir()
    app.run("restore", str(backup), "--yes")
    with app:
        assert [works(app.guest, each.token) for each in helpers] == [True] + [False] * 4
    shutil.rmtree(app.data_dir)
    app.run("restore", str(backup), "--yes")
    with app:
        assistant.http = app.guest
        assert works(app.guest, helpers[0].token)
        assert assistant.refresh(tokens).status_code == 200

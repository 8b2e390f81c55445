"""What each scope allows, on every route."""

import dataclasses
import re
import secrets

import pytest

from pcx_worker.api.installers import install_all
from pcx_worker.runtime import open_runtime
from support.filtered_app import create, rows
from support.grants import grant
from support.worker import PASSWORD

SCOPES = ("read", "write:folders", "write:notes", "write")
AUTH = "/api/collections/{collection}/"
RECORDS = AUTH + "records"
# Each route, under the scopes that may use it. `{collection}` is `notes`.
ALLOWED = {
    SCOPES: f"""
        GET /api/health, GET /up, GET /{{path...}}, GET /api/context/info, /mcp, /mcp/{{$}},
        GET /_/{{$}}, GET /_/auth.js, GET /_/auth.css, GET /_/consent.js,
        GET /.well-known/oauth-protected-resource, GET /.well-known/oauth-protected-resource/mcp,
        GET /.well-known/oauth-authorization-server, GET /oauth/authorize,
        POST /oauth/register, POST /oauth/token, POST /oauth/revoke,
        GET {AUTH}auth-methods, POST {AUTH}auth-refresh, GET {RECORDS}, GET {RECORDS}/{{id}},
        POST /api/files/token, GET /api/files/{{collection}}/{{recordId}}/{{filename}},
        GET /api/realtime, POST /api/realtime, GET /api/context/traces/{{request_id}},
        GET /api/context/schema, POST /api/context/query, POST /api/context/search,
        POST /api/context/markdown, POST /api/context/rights, POST /api/context/drafts,
        GET /api/context/changes, GET /api/own/read, GET /api/js/file-token, GET /api/js/swap
    """,
    SCOPES[1:]: "POST /api/batch, POST /api/context/undo, POST /api/context/bulk",
    SCOPES[2:]: f"POST {RECORDS}, PATCH {RECORDS}/{{id}}, DELETE {RECORDS}/{{id}}",
    SCOPES[3:]: """
        POST /api/echo/{word}, GET /api/own/save, GET /api/own/sql, POST /api/own/manage/{step}
    """,
    (): f"""
        POST {AUTH}auth-with-password, POST {AUTH}auth-with-oauth2, POST {AUTH}request-otp,
        POST {AUTH}auth-with-otp, POST {AUTH}impersonate/{{id}},
        POST {AUTH}request-verification, POST {AUTH}confirm-verification,
        POST {AUTH}request-password-reset, POST {AUTH}confirm-password-reset,
        POST {AUTH}request-email-change, POST {AUTH}confirm-email-change,
        GET /api/oauth2-redirect, POST /api/oauth2-redirect, POST /oauth/consent,
        GET /api/context/grants, POST /api/context/grants, DELETE /api/context/grants/{{id}},
        GET /api/undeclared, POST /api/own/password, GET /api/js/login, GET /api/js/reset,
        GET /api/js/token/{{kind}}
    """,
}


def is_out_of_scope(response):
    challenge = response.headers.get("www-authenticate", "")
    return response.status_code == 403 and "insufficient_scope" in challenge


def test_every_route_against_every_scope(notes, alice, options):
    paths = {name: notes.folder / f"pb_{name}" for name in ("migrations", "hooks")}
    runtime = open_runtime(
        dataclasses.replace(
            options,
            migrations_dir=paths["migrations"],
            hooks_dir=paths["hooks"],
            context_config=notes.folder / "pocketcontext.json",
        )
    )
    with runtime.closing:
        install_all(runtime)
    expected = {name.strip(): key for key, names in ALLOWED.items() for name in names.split(",")}
    values = {"collection": "notes", "kind": "newStaticAuthToken", "$": ""}
    clients, found = {scope: grant(notes, alice, scope) for scope in SCOPES}, {}
    for route in runtime.app.router.routes:
        name = f"{route.method} {route.pattern}".strip()
        if getattr(route.action, "kind", "") == "administer":
            expected.setdefault(name, ())
        path = re.sub(r"{(.*?)}", lambda found: values.get(found[1], "any"), route.pattern)
        found[name] = ()
        for scope, client in clients.items():
            with client.stream(route.method or "POST", path, json={}) as response:
                assert response.status_code < 500, name
                found[name] += () if is_out_of_scope(response) else (scope,)
    assert found == expected


@pytest.mark.parametrize("route", ["save", "sql"])
@pytest.mark.parametrize("scope", ["read", "write:folders"])
def test_a_get_route_that_writes_is_rolled_back(notes, alice, route, scope):
    name = secrets.token_hex(4)
    assert is_out_of_scope(grant(notes, alice, scope).get(f"/api/own/{route}?name={name}"))
    assert rows(alice, f"SELECT id FROM folders WHERE name = '{name}'") == []
    assert alice.get(f"/api/own/{route}?name={name}").status_code == 200


def test_what_a_hook_writes_in_turn_is_allowed(notes, alice):
    assert create(grant(notes, alice, "write:notes"), title="filed")["folder"]


def test_a_batch_or_bulk_call_outside_the_scope_writes_nothing(notes, alice):
    helper = grant(notes, alice, "write:notes")
    requests = [
        {"method": "POST", "url": "/api/collections/notes/records", "body": {"title": "One"}},
        {"method": "POST", "url": "/api/collections/folders/records", "body": {"name": "Two"}},
    ]
    refused = helper.post("/api/batch", json={"requests": requests})
    assert is_out_of_scope(refused)
    assert "write:folders" in refused.json()["message"]
    bulk = {"collection": "folders", "rows": [{"name": "Two"}]}
    assert is_out_of_scope(helper.post("/api/context/bulk", json=bulk))
    assert rows(alice, "SELECT id FROM notes UNION SELECT id FROM folders WHERE name = 'Two'") == []
    assert helper.post("/api/batch", json={"requests": requests[:1]}).status_code == 200


def test_mcp_holds_to_the_scope(notes, alice):
    def call(scope, collection):
        data = {"title" if collection == "notes" else "name": "One"}
        arguments = {"collection": collection, "data": data}
        params = {"name": "create_record", "arguments": arguments}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return grant(notes, alice, scope).post("/mcp", json=message)

    refused = call("read", "notes")
    assert is_out_of_scope(refused)
    assert 'scope="read write", resource_metadata="http' in refused.headers["www-authenticate"]
    assert call("write:notes", "folders").json()["result"]["structuredContent"]["status"] == 403
    assert not call("write:notes", "notes").json()["result"]["isError"]


def test_a_grant_changes_no_way_to_log_in(notes, alice):
    helper, users = grant(notes, alice, "write"), "/api/collections/users/records"
    new = {"password": "another-horse-2", "passwordConfirm": "another-horse-2"}
    assert is_out_of_scope(
        helper.patch(f"{users}/{alice.id}", json=new | {"oldPassword": PASSWORD})
    )
    assert is_out_of_scope(helper.patch(f"{users}/{alice.id}", json={"email": "x@example.com"}))
    assert is_out_of_scope(helper.post(users, json=new | {"email": "y@example.com"}))
    assert is_out_of_scope(helper.delete("/api/collections/_externalAuths/records/any"))
    assert is_out_of_scope(helper.delete(f"{users}/{alice.id}"))
    assert helper.patch(f"{users}/{alice.id}", json={"name": "Renamed"}).status_code == 200
    assert notes.login(alice.email).record["name"] == "Renamed"


def test_a_grant_obtains_no_wider_token(notes, alice):
    helper = grant(notes, alice, "write")
    refreshed = helper.post("/api/collections/users/auth-refresh").json()
    assert (refreshed["token"], refreshed["record"]["id"]) == (helper.token, alice.id)
    for route in ("login", "reset", "token/newStaticAuthToken"):
        assert is_out_of_scope(helper.get(f"/api/js/{route}"))
        assert alice.get(f"/api/js/{route}").json()["token"]
    assert notes.guest.get("/api/js/swap", params={"token": helper.token}).status_code == 400
    assert notes.guest.get("/api/js/swap", params={"token": alice.token}).status_code == 200


def test_an_apps_own_route_gives_a_grant_no_login_to_any_account(notes, alice):
    helper, bob = grant(notes, alice, "write"), notes.newcomer()
    for step, body in [
        ("add", {"email": "added@example.com", "password": "another-horse-2"}),
        ("edit", {"id": bob.id, "password": "another-horse-2"}),
        ("edit", {"id": bob.id, "email": "moved@example.com"}),
        ("link", {"recordRef": alice.id, "provider": "google", "providerId": "1"}),
    ]:
        assert is_out_of_scope(helper.post(f"/api/own/manage/{step}", json=body)), body
        assert alice.post(f"/api/own/manage/{step}", json=body).status_code == 200
    assert helper.post("/api/own/manage/edit", json={"id": bob.id, "name": "B"}).status_code == 200

"""What the official client never sends."""

import pytest

from support.filtered_app import source
from support.worker import Worker, write_app

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def message(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def stateless(account, method, headers=(), meta=META, **params):
    mirrored = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method}
    body = message(method, _meta=meta, **params)
    return account.post("/mcp", json=body, headers=mirrored | dict(headers))


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def test_only_the_apps_own_accounts_get_in(filtered_app, alice):
    for stranger in (filtered_app.guest, filtered_app.client("Bearer not-a-token")):
        response = stranger.post("/mcp", json=message("ping"))
        assert response.status_code == 401
        assert response.headers["www-authenticate"].startswith("Bearer ")
    in_address = filtered_app.guest.post(
        "/mcp", params={"token": alice.token}, json=message("ping")
    )
    assert in_address.status_code == 401
    assert filtered_app.superuser().post("/mcp", json=message("ping")).status_code == 403


def test_a_foreign_origin_is_refused(filtered_app, alice):
    def status(origin):
        return alice.post("/mcp", json=message("ping"), headers={"Origin": origin}).status_code

    assert [status(filtered_app.url), status("https://assistant.example.com")] == [200, 200]
    assert [status("https://other.example.com"), status("null"), status("")] == [403] * 3


def test_the_host_header_does_not_make_an_origin_the_apps_own(alice):
    headers = {"Origin": "http://other.example.com", "Host": "other.example.com"}
    assert alice.post("/mcp", json=message("ping"), headers=headers).status_code == 403


def test_the_public_url_is_the_apps_own_origin(tmp_path):
    folder = write_app(tmp_path, source())
    with Worker(folder, env={"BASE_URL": "https://Notes.example.com:443"}) as app:

        def status(origin):
            return app.guest.post("/mcp", json={}, headers={"Origin": origin}).status_code

        assert status("https://notes.example.com") == 401
        assert [status("http://notes.example.com"), status(app.url)] == [403, 403]


def test_there_is_no_stream_and_no_session(alice):
    assert {alice.request(method, "/mcp").status_code for method in ("GET", "DELETE")} == {405}
    notification = alice.post(
        "/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"}
    )
    assert (notification.status_code, notification.content) == (202, b"")


@pytest.mark.parametrize(("asked", "agreed"), [("2025-06-18", "2025-06-18"), ("1", "2025-11-25")])
def test_the_handshake_agrees_on_a_revision(alice, asked, agreed):
    response = alice.post("/mcp", json=message("initialize", protocolVersion=asked))
    assert response.json()["result"]["protocolVersion"] == agreed


def test_a_stateless_call_needs_no_discovery(alice):
    result = stateless(alice, "tools/call", {"Mcp-Name": "schema"}, name="schema").json()["result"]
    assert (result["resultType"], result["isError"]) == ("complete", False)
    assert stateless(alice, "tools/list").json()["result"].keys() >= {"ttlMs", "cacheScope"}


def test_headers_must_agree_with_the_body(alice):
    assert refusal(stateless(alice, "tools/list", {"Mcp-Method": "ping"})) == (400, -32020)
    wrong_name = stateless(alice, "tools/call", {"Mcp-Name": "schema"}, name="delete_record")
    assert refusal(wrong_name) == (400, -32020)


def test_an_unknown_revision_or_method_is_named(alice):
    future = META | {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}
    response = stateless(alice, "tools/list", {"MCP-Protocol-Version": "2099-01-01"}, future)
    assert refusal(response) == (400, -32022)
    assert "2026-07-28" in response.json()["error"]["data"]["supported"]
    assert refusal(stateless(alice, "sampling/list")) == (404, -32601)
    assert refusal(alice.post("/mcp", json=message("sampling/list"))) == (200, -32601)


@pytest.mark.parametrize(
    ("body", "code"),
    [(b"", -32700), (b"\xff", -32700), (b"[" * 100_000, -32700), (b"[]", -32600), (b"{}", -32600)],
    ids=["empty", "binary", "deep", "array", "no version"],
)
def test_a_malformed_message_is_refused(alice, body, code):
    response = alice.post("/mcp", content=body)
    assert refusal(response) == (400, code)
    assert "id" not in response.json()


def test_a_slash_after_the_path_changes_nothing(filtered_app, alice):
    assert alice.post("/mcp/", json=message("ping")).json()["result"] == {}
    assert "Bearer" in filtered_app.guest.post("/mcp/", json={}).headers["www-authenticate"]
    foreign = {"Origin": "https://other.example.com"}
    assert alice.post("/mcp/", json=message("ping"), headers=foreign).status_code == 403


def test_the_revision_that_has_batches_gets_them(filtered_app, alice):
    def call(number, name, **arguments):
        return message("tools/call", name=name, arguments=arguments) | {"id": number}

    notification = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    write = call(1, "create_record", collection="notes", data={"title": "Once"})
    read = call(2, "query", sql="SELECT title FROM notes")
    with filtered_app.locked():
        refused, empty = alice.post("/mcp", json=[write, read]).json()
    assert (refused["result"]["isError"], empty["result"]["structuredContent"]["rows"]) == (
        True,
        [],
    )
    made, found, bad = alice.post("/mcp", json=[write, notification, read, 5]).json()
    assert (made["id"], found["result"]["structuredContent"]["rows"]) == (1, [["Once"]])
    assert bad.keys() == {"jsonrpc", "error"}
    assert alice.post("/mcp", json=[notification]).status_code == 202
    assert refusal(alice.post("/mcp", json=[read] * 21)) == (400, -32600)
    later = {"MCP-Protocol-Version": "2025-06-18"}
    assert refusal(alice.post("/mcp", json=[read], headers=later)) == (400, -32600)


def test_arguments_past_a_limit_are_refused(alice):
    call = message("tools/call", name="query", arguments={"sql": "x" * (3 << 20)})
    assert alice.post("/mcp", json=call).json()["result"]["isError"]

"""The authorization server, step by step."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote_plus

import pytest

from pcx_worker.access.grant_store import Grant
from pcx_worker.api.oauth import clients, documents, protocol
from pcx_worker.routing.event import Exchange, RequestEvent
from pcx_worker.routing.messages import Body, Request
from support.grants import CALLBACK, GRANTS, Assistant, grant, oauth_error, query_of, works
from support.worker import wait_for

INVALID_GRANT = 400, "invalid_grant"


def test_a_challenge_leads_to_the_metadata(notes):
    headers = {"Authorization": "Bearer old", "Origin": notes.url}
    refused = notes.guest.post("/mcp", json={}, headers=headers)
    url = f"{notes.url}/.well-known/oauth-protected-resource/mcp"
    assert refused.headers["www-authenticate"] == (
        f'Bearer error="invalid_token", resource_metadata="{url}", scope="read write"'
    )
    assert "Www-Authenticate" in refused.headers["access-control-expose-headers"]
    resource = notes.guest.get(url).json()
    assert resource == notes.guest.get(url.removesuffix("/mcp")).json()
    assert resource["resource"] == f"{notes.url}/mcp"
    server = notes.guest.get("/.well-known/oauth-authorization-server").json()
    assert resource["authorization_servers"] == [server["issuer"]] == [notes.url]


def test_the_issuer_is_the_public_url_or_loopback_and_never_another_host(monkeypatch):
    def issuer(host):
        return protocol.find_issuer(Request("GET", "/", headers={"host": host}))

    monkeypatch.delenv("BASE_URL", raising=False)
    assert issuer("localhost:8091") == "http://localhost:8091"
    assert issuer("localhost.example.com") == issuer("tasks.example.com") == ""
    monkeypatch.setenv("BASE_URL", "https://tasks.example.com/")
    assert issuer("localhost:8091") == issuer("other.example.com") == "https://tasks.example.com"


def test_a_consent_makes_a_grant_with_the_chosen_scopes(notes, alice, assistant):
    answer = query_of(assistant.consent(alice.token, ["write:notes"]).json()["redirect"])
    assert (answer["state"], answer["iss"]) == ("a b&c=é", notes.url)
    assert alice.get(GRANTS).json()["items"] == []
    response = assistant.redeem(answer["code"])
    assert response.headers["cache-control"] == "no-store"
    assert response.json()["scope"] == "read write:notes"
    assert works(notes.guest, response.json()["access_token"])
    assert not works(notes.guest, response.json()["refresh_token"])
    (made,) = alice.get(GRANTS).json()["items"]
    assert (made["label"], made["client"]) == ("Assistant", assistant.id)
    alice.delete(f"{GRANTS}/{made['id']}")
    assert oauth_error(assistant.refresh(response.json())) == INVALID_GRANT


def test_only_a_login_consents_and_to_no_more_than_was_asked(notes, alice, assistant):
    others = "none", grant(notes, alice, "write").token, notes.superuser().token
    assert [assistant.consent(token).status_code for token in others] == [401, 403, 403]
    assert assistant.consent(alice.token, ["write"], scope="write:notes").status_code == 400
    assert assistant.consent(alice.token, scope="read offline_access").status_code == 200


@pytest.mark.parametrize(
    "change",
    [
        {"client_id": None},
        {"client_id": "unknown"},
        {"redirect_uri": f"{CALLBACK}/"},
        {"redirect_uri": f"{CALLBACK}?next=1"},
        {"redirect_uri": "https://assistant.example.com:8443/callback"},
        {"redirect_uri": "https://other.example.com/callback", "response_type": "token"},
        {"redirect_uri": [CALLBACK, "https://other.example.com/"]},
    ],
)
def test_nothing_is_sent_to_an_unregistered_address(alice, assistant, change):
    response = assistant.authorize(**change)
    assert (response.status_code, response.headers.get("location")) == (400, None)
    assert "cannot connect" in response.text
    assert assistant.consent(alice.token, **change).status_code == 400


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"response_type": None}, "invalid_request"),
        ({"code_challenge": None}, "invalid_request"),
        ({"code_challenge": "short"}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge_method": None}, "invalid_request"),
        ({"scope": ["read", "write"]}, "invalid_request"),
        ({"scope": "admin"}, "invalid_scope"),
        ({"resource": "https://other.example.com/mcp"}, "invalid_target"),
    ],
)
def test_other_mistakes_go_back_to_the_client(notes, alice, assistant, change, error):
    location = assistant.authorize(**change).headers["location"]
    answer = query_of(location)
    assert location.startswith(f"{CALLBACK}?")
    assert (answer["error"], answer["state"], answer["iss"]) == (error, "a b&c=é", notes.url)
    assert oauth_error(assistant.consent(alice.token, **change)) == (400, error)


def test_a_mistake_takes_a_browser_to_another_site_only_by_a_link(notes, assistant):
    asked = assistant.request(response_type="token")
    page = notes.guest.get("/oauth/authorize", params=asked, headers={"Accept": "text/html"})
    assert (page.status_code, page.headers.get("location")) == (400, None)
    assert f'href="{CALLBACK}?error=unsupported_response_type&amp;' in page.text


def test_a_loopback_uri_may_change_its_port_and_nothing_else(notes):
    local = Assistant(notes.guest, redirect_uris=["app://x", "http://127.0.0.1/back"])
    uris = "http://127.0.0.1:4711/back", "http://127.0.0.1:1/other", "app://x"
    assert [local.authorize(redirect_uri=uri).status_code for uri in uris] == [200, 400, 400]


def test_the_page_cannot_be_framed_and_keeps_its_opener(assistant):
    headers = assistant.authorize().headers
    assert "frame-ancestors 'none'" in headers["content-security-policy"]
    assert headers["x-frame-options"] == "DENY"
    assert headers["cross-origin-opener-policy"] == "unsafe-none"


@pytest.mark.parametrize(
    "uri",
    [
        *("http://assistant.example.com/", "javascript:alert(1)", f"{CALLBACK}#part", "/relative"),
        *("http://localhost.example.com/", "http://localhost@example.com/", f"{CALLBACK}\n"),
        *("https://a.example.com\\@b.example.com/", f"{CALLBACK}/{'x' * 512}"),
    ],
)
def test_a_bad_redirect_uri_is_not_registered(notes, uri):
    response = notes.guest.post("/oauth/register", json={"redirect_uris": [uri]})
    assert oauth_error(response) == (400, "invalid_redirect_uri")


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b'{"client_name": 1}', b'{"x":' * 3000])
def test_bad_metadata_is_not_registered(notes, body):
    response = notes.guest.post("/oauth/register", content=body)
    assert oauth_error(response) == (400, "invalid_client_metadata")


def test_unused_clients_are_forgotten_and_one_in_use_is_kept(app, monkeypatch):
    def register(name):
        body = Body(json.dumps({"client_name": name, "redirect_uris": [CALLBACK]}).encode())
        request = Request("POST", "/", body=body, remote_ip="127.0.0.1")
        return clients.register(RequestEvent(Exchange(app, request)))["client_id"]

    monkeypatch.setattr(clients, "MAX_UNUSED_CLIENTS", 2)
    store, used = app.grants.store, register("used")
    store.add(Grant(*"abcdef", 0, 0, client=used))
    ids = [used, *map(register, "abc")]
    assert [clients.is_known(store, each) for each in ids] == [True, False, True, True]
    store.write("DELETE FROM grants")
    register("d")
    assert not clients.is_known(store, used)


def test_a_code_is_bound_to_its_request(notes, alice, assistant):
    code, other = assistant.code(alice.token), Assistant(notes.guest, client_name="Other")
    for change, error in [
        ({"code_verifier": "x" * 43}, "invalid_grant"),
        ({"code_verifier": "é" * 43}, "invalid_request"),
        ({"code_verifier": None}, "invalid_request"),
        ({"code": "wrong"}, "invalid_grant"),
        ({"code": [code, code]}, "invalid_request"),
        ({"redirect_uri": f"{CALLBACK}2"}, "invalid_grant"),
        ({"client_id": other.id}, "invalid_grant"),
        ({"client_id": "unknown"}, "invalid_client"),
        ({"resource": "https://other.example.com/mcp"}, "invalid_target"),
        ({"grant_type": "password"}, "unsupported_grant_type"),
    ]:
        assert oauth_error(assistant.redeem(code, **change)) == (400, error), change
    assert oauth_error(notes.guest.post("/oauth/token", json={})) == (400, "invalid_request")
    assert assistant.redeem(code).status_code == 200


def test_a_reused_code_ends_its_grant(notes, alice, assistant):
    tokens = assistant.redeem(code := assistant.code(alice.token)).json()
    assert oauth_error(assistant.redeem(code)) == INVALID_GRANT
    assert not works(notes.guest, tokens["access_token"])


def test_a_refresh_can_be_repeated_until_its_answer_is_used(notes, alice, assistant):
    first = assistant.connect(alice.token)
    with ThreadPoolExecutor(4) as pool:
        lost = list(pool.map(assistant.refresh, [first] * 25))
    assert {each.status_code for each in lost} == {200}
    third = assistant.refresh(assistant.refresh(first).json()).json()
    assert works(notes.guest, third["access_token"])


@pytest.mark.parametrize("used", ["access_token", "refresh_token"])
def test_a_spent_refresh_token_ends_its_grant(notes, alice, assistant, used):
    first = assistant.connect(alice.token)
    newest = assistant.refresh(first).json()
    if used == "refresh_token":
        newest = assistant.refresh(newest).json()
    else:
        assert works(notes.guest, newest["access_token"])
    assert oauth_error(assistant.refresh(first)) == INVALID_GRANT
    assert oauth_error(assistant.refresh(newest)) == INVALID_GRANT
    assert not works(notes.guest, newest["access_token"])


def test_two_answers_to_one_refresh_token_cannot_both_go_on(notes, alice, assistant):
    first = assistant.connect(alice.token)
    own, copied = (assistant.refresh(first).json() for _ in range(2))
    newest = assistant.refresh(copied).json()
    assert oauth_error(assistant.refresh(own)) == INVALID_GRANT
    assert not works(notes.guest, newest["access_token"])


def test_an_account_that_the_auth_rule_shuts_out_extends_no_access(notes, alice, assistant):
    operator = notes.superuser()

    def set_rule(rule):
        operator.patch("/api/collections/users", json={"authRule": rule}).raise_for_status()

    set_rule('name != "Gone" && @request.context != "default"')
    try:
        alice = notes.login(alice.email)
        tokens = assistant.connect(alice.token)
        path = f"/api/collections/users/records/{alice.record['id']}"
        operator.patch(path, json={"name": "Gone"}).raise_for_status()
        assert assistant.refresh(tokens).json().get("error") == "invalid_grant"
        assert assistant.consent(alice.token).status_code == 403
        assert alice.post(GRANTS, json={"label": "A", "scopes": ["read"]}).status_code == 403
    finally:
        set_rule("")


@pytest.mark.parametrize("header", [b"Basic \xe9", b"Basic /w==", b"Basic", b"Digest a=b", b"="])
@pytest.mark.parametrize("route", ["token", "revoke"])
def test_a_malformed_authorization_header_names_no_client(notes, route, header):
    form = {"grant_type": "refresh_token", "refresh_token": "a", "token": "a"}
    response = notes.guest.post(f"/oauth/{route}", data=form, headers={"Authorization": header})
    assert response.json().get("error") == "invalid_client"


def test_a_refresh_widens_nothing(notes, alice, assistant):
    tokens, other = assistant.connect(alice.token), Assistant(notes.guest, client_name="Other")
    assert oauth_error(assistant.refresh(tokens, scope="read write")) == (400, "invalid_scope")
    assert oauth_error(other.refresh(tokens)) == INVALID_GRANT
    assert assistant.refresh(tokens, scope="read").json()["scope"] == "read"


def test_a_client_revokes_its_own_grant(notes, alice, assistant):
    tokens = assistant.connect(alice.token)
    for token in ("unknown", tokens["refresh_token"]):
        assert works(notes.guest, tokens["access_token"])
        response = notes.guest.post("/oauth/revoke", data={"token": token}, auth=(assistant.id, ""))
        assert response.status_code == 200
    assert not works(notes.guest, tokens["access_token"])


def test_connecting_and_refreshing_go_on_under_the_lock(notes, alice):
    with notes.locked():
        assistant = Assistant(notes.guest, client_name="Under the lock")
        assert assistant.authorize().status_code == 200
        tokens = assistant.connect(notes.login(alice.email).token)
        assert works(notes.guest, assistant.refresh(tokens).json()["access_token"])


def publish(publisher, status=200, headers=None, **changes):
    path = f"/{secrets.token_hex(4)}.json"
    url = publisher.url + path
    document = {"client_id": url, "client_name": "Published", "redirect_uris": [CALLBACK]}
    publisher.answers[path] = status, headers or {}, json.dumps(document | changes).encode()
    return url


def test_a_client_is_known_by_its_metadata_document(notes, alice, publisher):
    url = publish(
        publisher,
        token_endpoint_auth_method="private_key_jwt",
        token_endpoint_auth_methods_supported=["private_key_jwt", "none"],
    )
    assistant = Assistant(notes.guest, url)
    assert "The name comes from <strong>localhost<" in assistant.authorize().text
    assert assistant.authorize(redirect_uri="https://other.example.com/").status_code == 400
    assert assistant.refresh(assistant.connect(alice.token)).status_code == 200
    assert publisher.asked.count(url.removeprefix(publisher.url)) == 1


def test_a_basic_user_name_is_form_encoded(notes, alice, publisher):
    assistant = Assistant(notes.guest, publish(publisher))
    token = assistant.connect(alice.token)["access_token"]
    notes.guest.post("/oauth/revoke", data={"token": token}, auth=(quote_plus(assistant.id), ""))
    assert not works(notes.guest, token)


def test_slow_documents_take_only_some_of_the_threads(notes, publisher):
    slow = Assistant(notes.guest, publish(publisher, headers={"Content-Length": 10_000}))
    path = slow.id.removeprefix(publisher.url)
    with ThreadPoolExecutor(8) as pool:
        waiting = [pool.submit(slow.authorize) for _ in range(8)]
        wait_for(lambda: publisher.asked.count(path) == 8)
        assert slow.authorize().status_code == 503
    assert all("within 5 s" in each.result().text for each in waiting)


@pytest.mark.parametrize(
    ("flaw", "cause"),
    [
        ({"client_id": "https://other.example.com/client.json"}, "another client_id"),
        ({"status": 302, "headers": {"Location": "/moved"}}, "answered 302"),
        ({"padding": "x" * 20_000}, "larger than"),
        ({"redirect_uris": "one"}, "RFC 7591"),
        ({"token_endpoint_auth_method": "client_secret_basic"}, "auth method none"),
    ],
)
def test_a_flawed_document_is_refused(notes, publisher, flaw, cause):
    response = Assistant(notes.guest, publish(publisher, **flaw)).authorize()
    assert (response.status_code, cause in response.text) == (400, True)
    assert "/moved" not in publisher.asked


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1"),
        *("0.0.0.0", "224.0.0.1", "::1", "::", "fe80::1", "fd00::1", "ff0e::1"),
        *("::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"),
    ],
)
def test_one_private_address_rules_a_host_out(address):
    """No connection is made here: the guard is a pure function."""
    public = ["93.184.216.34", "2606:2800:220:1::1"]
    documents.check_addresses("assistant.example.com", public)
    with pytest.raises(protocol.OAuthError):
        documents.check_addresses("assistant.example.com", [*public, address])


def test_only_a_plain_https_url_with_a_path_is_fetched():
    assert clients.has_document("https://example.com/client.json")
    flawed = "http://example.com/c", "https://example.com/", "https://u@example.com/c"
    flawed += "https://example.com/a/../c", "https://example.com/c#part"
    flawed += "https://example.com:0/c", "https://example.com:65536/c"
    assert [url for url in flawed if clients.has_document(url)] == []

"""Connecting by URL: the official MCP client's own OAuth flow, with the consent in a browser."""

from concurrent.futures import ThreadPoolExecutor
from queue import Queue
from urllib.parse import urlencode

import httpx2
import pytest
import trio
from mcp import Client
from mcp.client.auth import AuthorizationCodeResult, OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientMetadata
from playwright.sync_api import expect

from support.browsing import (
    consent_at,
    press,
    visit,
)
from support.filtered_app import rows
from support.grants import GRANTS, Assistant, query_of
from support.oidc import oidc_provider

MODES = {"2025-11-25": "legacy", "2026-07-28": "auto"}
PATIENCE_SECONDS = 60


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


@pytest.fixture(scope="module")
def filtered_app(mailing_app):
    return mailing_app


@pytest.fixture
def page(page, filtered_app):
    """Signed out."""
    yield page
    page.goto(callback_of(filtered_app))
    page.evaluate("localStorage.clear()")


def callback_of(worker):
    """Any page on loopback will do as the client's: only its address is read."""
    return f"{worker.url}/api/health"


def sign_in(page, account):
    page.get_by_label("Email").fill(account.email)
    page.get_by_label("Password").fill(account.password)
    press(page, "Sign in")


def answer_at(page, worker):
    page.wait_for_url(f"{callback_of(worker)}?*")
    return query_of(page.url)


def open_consent(page, worker, name="Assistant", **changes):
    assistant = Assistant(worker.guest, client_name=name, redirect_uris=[callback_of(worker)])
    query = urlencode(assistant.request(redirect_uri=None, **changes))
    page.goto(f"{worker.url}/oauth/authorize?{query}")
    return assistant


def allow(page, worker, assistant):
    press(page, "Allow")
    return assistant.redeem(answer_at(page, worker)["code"], redirect_uri=None).json()["scope"]


@pytest.mark.parametrize("revision", MODES)
def test_the_official_client_connects_by_url_and_refreshes(page, filtered_app, revision):
    alice, storage, links, answers = filtered_app.newcomer(), Storage(), Queue(), Queue()
    url = f"{filtered_app.url}/mcp"

    async def show(link):
        links.put(link)

    async def await_answer():
        return AuthorizationCodeResult(**answers.get(timeout=PATIENCE_SECONDS))

    async def work():
        metadata = OAuthClientMetadata(
            client_name="Official client", redirect_uris=[callback_of(filtered_app)]
        )
        auth = OAuthClientProvider(url, metadata, storage, show, await_answer)
        http = httpx2.AsyncClient(auth=auth, timeout=90, trust_env=False, verify=False)
        transport = streamable_http_client(url, http_client=http)
        async with http, Client(transport, mode=MODES[revision]) as client:
            assert client.protocol_version == revision
            first, auth.context.token_expiry_time = storage.tokens, 1
            writes = ("notes", {"title": "By OAuth"}), ("folders", {"name": "Refused"})
            results = [
                await client.call_tool("create_record", {"collection": name, "data": data})
                for name, data in writes
            ]
            assert storage.tokens.refresh_token != first.refresh_token
            return [result.is_error for result in results]

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(trio.run, work)
        working.add_done_callback(lambda _: links.put("about:blank"))
        page.goto(links.get(timeout=PATIENCE_SECONDS))
        assert not working.done(), working.result()
        expect(page.get_by_role("heading").first).to_have_text(
            "Connect Official client to Note Book"
        )
        sign_in(page, alice)
        page.get_by_label("some collections").check()
        page.get_by_label("notes").check()
        press(page, "Allow")
        answers.put(answer_at(page, filtered_app))
        assert working.result(PATIENCE_SECONDS) == [False, True]
    assert rows(alice, "SELECT title FROM notes") == [["By OAuth"]]
    (made,) = alice.get(GRANTS).json()["items"]
    assert (made["label"], made["scopes"]) == ("Official client", ["read", "write:notes"])


def test_the_name_is_text_mistakes_show_and_the_person_can_decline(page, filtered_app):
    alice, name = filtered_app.newcomer(), '<img src=x onerror="alert(1)">{{ 7 * 7 }}'
    open_consent(page, filtered_app, f"{name}\u202e")
    expect(page.locator("bdi").first).to_have_text(name)
    expect(page.locator(".warning")).to_contain_text("a program on this computer")
    alice.password, right = "wrong-password", alice.password
    sign_in(page, alice)
    expect(page.get_by_role("alert")).to_contain_text("The password does not match")
    alice.password = right
    sign_in(page, alice)
    page.get_by_label("some collections").check()
    press(page, "Allow")
    expect(page.get_by_role("alert")).to_have_text("Choose at least one collection.")
    page.get_by_role("link", name="Cancel").click()
    answer = answer_at(page, filtered_app)
    assert (answer["error"], answer["iss"]) == ("access_denied", filtered_app.url)
    assert alice.get(GRANTS).json()["items"] == []


def test_someone_signed_in_is_still_asked_and_offered_only_what_was_asked(page, filtered_app):
    alice = filtered_app.newcomer()
    visit(page, filtered_app, None)
    sign_in(page, alice)
    expect(page.get_by_label("Password")).to_have_count(0)
    with filtered_app.locked():
        assistant = open_consent(page, filtered_app, scope="read")
        expect(page.locator("#account")).to_have_text(alice.email)
        expect(page.get_by_role("radio")).to_have_count(1)
        assert allow(page, filtered_app, assistant) == "read"


def test_consent_after_signing_in_with_google(page, filtered_app):
    with oidc_provider() as provider:
        provider.add_user("ida", email="ida@example.com", name="Ida Sample")
        filtered_app.allow_google(provider)
        assistant = open_consent(page, filtered_app)
        consent_at(provider, page, "ida")
        press(page, "Continue with Google")
        page.get_by_label("everything").check()
        assert allow(page, filtered_app, assistant) == "read write"


def test_the_page_says_what_waits_under_the_lock(filtered_app):
    with oidc_provider() as provider:
        filtered_app.allow_google(provider)
        assistant, notice = Assistant(filtered_app.guest), "Note Book is locked for maintenance."
        with filtered_app.locked():
            assert notice in assistant.authorize().text
        assert notice not in assistant.authorize().text


def test_consent_after_signing_in_with_a_mailed_code_under_the_lock(page, filtered_app, mail):
    alice = filtered_app.newcomer()
    otp = {"otp": {"enabled": True}}
    filtered_app.superuser().patch("/api/collections/users", json=otp).raise_for_status()
    account = f"/api/collections/users/records/{alice.id}"
    filtered_app.superuser().patch(account, json={"verified": True}).raise_for_status()
    with filtered_app.locked():
        assistant = open_consent(page, filtered_app)
        press(page, "Email me a code instead")
        page.keyboard.insert_text(alice.email)
        press(page, "Send code")
        page.get_by_label("Code").fill(mail.take_code(alice.email))
        press(page, "Sign in")
        assert allow(page, filtered_app, assistant) == "read"

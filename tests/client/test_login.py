import json
import shlex
import socket
import stat
import time
import webbrowser
from concurrent.futures import Future
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from pcx_client import google, logins
from support.oidc import oidc_provider


@pytest.fixture
def person(filtered_app):
    return filtered_app.newcomer()


@pytest.fixture
def log_in(pcx, filtered_app, person):
    def log_in(url=filtered_app.url, password=person.password, **options):
        words = "--url", url, "login", "--email", person.email
        return pcx(*words, stdin=f"{password}\n".encode(), **options)

    return log_in


def saved_files(home):
    return list(home.glob("config/pcx/logins/*"))


def test_a_login_is_saved_privately_used_and_forgotten(pcx, log_in, person, home):
    assert person.email in log_in().err
    (saved,) = saved_files(home)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (saved, saved.parent)] == [0o600, 0o700]
    assert person.password not in saved.read_text()
    assert pcx("whoami").json["id"] == person.id
    assert "Logged out" in pcx("logout").err
    assert saved_files(home) == []


def test_a_failed_login_tells_superusers_what_to_add(log_in):
    assert "--collection _superusers" in log_in(password="wrong", status=1).err


def test_a_superuser_is_told_that_sql_is_not_for_it(pcx, filtered_app, monkeypatch):
    monkeypatch.setenv("PCX_TOKEN", filtered_app.superuser().token)
    assert "cannot use `sql`" in pcx("--url", filtered_app.url, "sql", "SELECT 1", status=1).err


def test_https_to_a_plain_port_is_named(log_in, filtered_app):
    url = filtered_app.url.replace("http:", "https:")
    assert "does not speak TLS" in log_in(url=url, status=1).err


def test_credentials_can_come_from_the_environment(pcx, filtered_app, person, monkeypatch):
    assert "--email" in pcx("--url", filtered_app.url, "login", status=2).err
    monkeypatch.setenv("PCX_EMAIL", person.email)
    assert "PCX_PASSWORD" in pcx("--url", filtered_app.url, "login", status=2).err
    monkeypatch.setenv("PCX_PASSWORD", person.password)
    pcx("login", "--url", f"{filtered_app.url}/")
    assert pcx("whoami").json["url"] == filtered_app.url


def test_an_address_may_be_typed_in_any_case(pcx, filtered_app, person):
    words = "--url", filtered_app.url, "login", "--email", person.email.upper()
    pcx(*words, stdin=f"{person.password}\n".encode())
    assert pcx("whoami").json["id"] == person.id


def test_a_wrong_password_saves_nothing(log_in, home):
    assert "HTTP 400" in log_in(password="wrong", status=1).err
    assert saved_files(home) == []


def test_a_script_logs_in_with_a_mailed_code_in_two_steps(pcx, chat, home):
    asked = pcx("--url", chat.url, "login", "--otp", "--email", "script@example.com")
    finish = shlex.split(asked.err.partition("| pcx ")[2])
    assert finish[-1] == asked.json["otpId"]
    assert "standard input" in pcx(*finish, status=2).err
    assert "Invalid or expired" in pcx(*finish, stdin=b"1\n", status=1).err
    assert saved_files(home) == []
    pcx(*finish, stdin=f" {chat.mail.take_code('script@example.com')}\r\n".encode())
    assert pcx("whoami").json["email"] == "script@example.com"


def test_no_code_is_promised_by_an_app_that_cannot_send_mail(pcx, filtered_app, person):
    words = "--url", filtered_app.url, "login", "--otp", "--email", person.email
    assert "SMTP" in pcx(*words, status=1).err


def test_with_two_logins_the_app_must_be_named(pcx, log_in, filtered_app):
    other = f"http://localhost:{filtered_app.port}"
    assert "not logged in" in pcx("--url", other, "whoami", status=1).err
    log_in()
    log_in(other)
    assert other in pcx("whoami", status=2).err
    assert pcx("whoami", "--url", other).json["url"] == other


def test_a_token_in_the_environment_goes_only_to_its_own_app(
    pcx, alice, log_in, person, filtered_app, monkeypatch
):
    other = f"http://localhost:{filtered_app.port}"
    assert "PCX_TOKEN is not used" in pcx("--url", other, "whoami", status=1).err
    assert pcx("--url", f"{filtered_app.url}/", "whoami").json["id"] == alice.id
    log_in(other)
    assert pcx("--url", other, "whoami").json["id"] == person.id
    monkeypatch.delenv("PCX_URL")
    assert "PCX_URL" in pcx("whoami", status=2).err
    assert pcx("--url", other, "whoami").json["id"] == alice.id


def test_a_token_in_use_is_renewed(pcx, log_in, filtered_app, home):
    log_in()
    (saved,) = saved_files(home)
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"saved_at": time.time() - 600}))
    pcx("schema")
    assert time.time() - logins.load(filtered_app.url).saved_at < 300
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600


def test_a_revoked_or_damaged_login_says_to_log_in_again(pcx, log_in, filtered_app, person, home):
    log_in()
    filtered_app.superuser().delete(
        f"/api/collections/users/records/{person.id}"
    ).raise_for_status()
    assert "pcx login" in pcx("schema", status=1).err
    saved_files(home)[0].write_text("{")
    assert "damaged" in pcx("--url", filtered_app.url, "schema", status=1).err


def test_an_expired_token_is_not_taken_for_a_missing_record(pcx, alice, filtered_app):
    note = pcx("create", "notes", {"title": "One"}).json
    change = {"password": "another-password", "passwordConfirm": "another-password"}
    filtered_app.superuser().patch(f"/api/collections/users/records/{alice.id}", json=change)
    assert "pcx login" in pcx("get", "notes", note["id"], status=1).err
    assert "pcx login" in pcx("create", "notes", {"title": "Two"}, status=1).err


def test_the_mcp_config_works_as_printed(pcx, alice):
    entry = pcx("mcp-config").json["mcpServers"]["note-book"]
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    assert alice.post(entry["url"], headers=entry["headers"], json=ping).json()["result"] == {}
    shareable = pcx("mcp-config", "--token-env", "NOTES_TOKEN", "--name", "notes")
    assert (
        shareable.json["mcpServers"]["notes"]["headers"]["Authorization"] == "Bearer ${NOTES_TOKEN}"
    )


@pytest.fixture(scope="module")
def provider():
    with oidc_provider() as provider:
        yield provider


@pytest.fixture
def with_google(pcx, filtered_app, provider, monkeypatch):
    """Runs `pcx login --google`, with `browse(url)` in place of the person's browser."""
    filtered_app.allow_google(provider)
    monkeypatch.setattr(google, "WAIT_SECONDS", 60)

    def log_in(browse, **options):
        browsed = Future()
        monkeypatch.setattr(webbrowser, "open", lambda url: browsed.set_result(browse(url)))
        outcome = pcx("--url", filtered_app.url, "login", "--google", "--port", 0, **options)
        return outcome, browsed.result(60)

    return log_in


def visit(url):
    return httpx.get(url, trust_env=False, verify=False, timeout=60).status_code


def test_google_login_uses_pkce_and_ignores_a_callback_with_another_state(
    pcx, with_google, provider
):
    provider.add_user("grace", email="grace@example.com")

    def browse(url):
        back = provider.consent(url, "grace")
        stray = visit(back.replace("state=", "state=other"))
        return parse_qs(urlsplit(url).query)["code_challenge_method"], stray, visit(back)

    assert with_google(browse)[1] == (["S256"], 400, 200)
    assert pcx("whoami").json["email"] == "grace@example.com"


def test_a_refusal_at_google_is_reported(with_google, home):
    def decline(url):
        asked = parse_qs(urlsplit(url).query)
        return visit(f"{asked['redirect_uri'][0]}?error=access_denied&state={asked['state'][0]}")

    assert "access_denied" in with_google(decline, status=1)[0].err
    assert saved_files(home) == []


def test_google_login_names_what_is_in_its_way(pcx, filtered_app, provider):
    words = "--url", filtered_app.url, "login", "--google", "--no-browser"
    filtered_app.allow_google(provider)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in pcx(*words, "--port", taken.getsockname()[1], status=1).err
    for oauth2, cause in (
        ({"providers": [provider.options(authURL="https://sign-in.invalid/")]}, "not on accounts"),
        ({"enabled": False}, "no Google login"),
    ):
        filtered_app.superuser().patch("/api/collections/users", json={"oauth2": oauth2})
        assert cause in pcx(*words, status=1).err

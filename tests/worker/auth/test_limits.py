"""Limits of time and number. Each test lowers its limit, or stays near it."""

import socket
import threading
from dataclasses import replace

import pytest

from pcx_worker.access import tokens
from pcx_worker.access.oauth2 import identity
from pcx_worker.access.oauth2.providers import providers_of
from pcx_worker.auth import alerts, linking
from pcx_worker.errors import BadRequestError, OperationError
from pcx_worker.log import log
from pcx_worker.mail import Message, send, sending, smtp
from support.oidc import PICTURE, oidc_provider


@pytest.fixture
def ada(app):
    record = app.new_record("users", {"email": "ada@example.com"})
    record.discard_password()
    app.save(record)
    return record


@pytest.fixture
def silent_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def provider_at(app, url):
    users = app.find_collection("users")
    options = {"name": "oidc", "authURL": url, "tokenURL": url, "userInfoURL": url}
    users.update({"oauth2": {"enabled": True, "providers": [options]}})
    return users, providers_of(users, None)["oidc"]


def test_a_long_token_is_not_read(app, ada, monkeypatch):
    token = tokens.auth_token(ada)
    monkeypatch.setattr(tokens, "MAX_TOKEN_LENGTH", len(token) - 1)
    assert tokens.find_by_token(app, token) is None


def test_an_account_remembers_few_places_and_is_sent_few_alerts(app, ada):
    sent = []
    app.on.mailer_send.bind(sent.append)
    for place in range(alerts.ALERTS_PER_HOUR + 3):
        alerts.note_login(app, ada, "192.0.2.1", f"program {place}")
    sending.outbox.drain(60)
    assert app.count_records(alerts.ORIGINS) == alerts.MAX_ORIGINS
    assert len(sent) == alerts.ALERTS_PER_HOUR


def test_a_full_outbox_drops_mail_and_a_stop_does_not_wait_for_it(app, monkeypatch):
    logged, sent, go = [], [], threading.Event()
    for level in ("error", "warning"):
        monkeypatch.setattr(log, level, lambda event, **facts: logged.append(event))
    monkeypatch.setattr(sending, "MAX_QUEUED", 2)
    outbox, most = sending.Outbox(), 2 + sending.MAX_SENDERS
    for _ in range(most + 1):
        outbox.add(app, lambda: sent.append(go.wait(60)))
    outbox.drain(0.01)
    go.set()
    outbox.drain(60)
    assert 2 <= len(sent) <= most
    assert logged == ["mail not sent"] * (most + 1 - len(sent)) + ["mail left unsent"]


def test_a_silent_mail_server_is_given_up(app, silent_port, monkeypatch):
    monkeypatch.setattr(smtp, "TIMEOUT_SECONDS", 0.05)
    settings = app.settings.copy()
    settings.update({"smtp": {"enabled": True, "host": "127.0.0.1", "port": silent_port}})
    app.save(settings)
    with pytest.raises(OperationError, match="timed out"):
        send(app, Message(to=["ada@example.com"], text="Hello"))


def test_a_silent_provider_is_given_up(app, silent_port, monkeypatch):
    monkeypatch.setattr(identity, "TIMEOUT_SECONDS", 0.05)
    _, provider = provider_at(app, f"http://127.0.0.1:{silent_port}/")
    with pytest.raises(BadRequestError) as refusal:
        identity.identify(provider, "code", "", "")
    assert "Timeout" in str(refusal.value.__cause__)


def test_a_large_profile_picture_is_left_out(app, monkeypatch):
    with oidc_provider() as running:
        users, provider = provider_at(app, running.url)
        blank = dict.fromkeys(identity.OAuth2User.__slots__, "")
        user = replace(identity.OAuth2User(**blank), avatar_url=f"{running.url}/picture")
        assert "avatar" in linking.profile_values(app, users, provider, user)
        monkeypatch.setattr(identity, "MAX_AVATAR_BYTES", len(PICTURE) - 1)
        assert "avatar" not in linking.profile_values(app, users, provider, user)

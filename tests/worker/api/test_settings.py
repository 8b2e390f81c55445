import json
import socket

import pytest

from pcx_worker.auth.throttle import FAILURES_PER_IDENTITY
from support import mailbox as smtp
from support.auth_app import AuthApp, mistakes, new_email, succeeded
from support.worker import wait_for

HOOKS = """
def setup(app):
    @app.on.settings_update_request()
    def shout(e):
        e.new_settings.meta.app_name = e.new_settings.meta.app_name.upper()
        e.next()
"""


@pytest.fixture(scope="module")
def auth_app(tmp_path_factory):
    files = {"pb_hooks/own.py": HOOKS}
    env = {"BASE_URL": "https://club.example.com", "PCX_RATE_LIMITS": "false"}
    with AuthApp(tmp_path_factory.mktemp("settings"), files=files, env=env) as served:
        yield served


def send_sample(auth_app, address):
    return auth_app.root.post(
        "/api/settings/test/email", json={"email": address, "template": "otp"}
    )


def use_server(auth_app, port, password=smtp.PASSWORD):
    server = {"enabled": True, "host": "127.0.0.1", "port": port}
    return auth_app.change_settings(smtp=server | {"username": smtp.USERNAME, "password": password})


def test_a_change_passes_the_hooks_and_keeps_the_rest(auth_app):
    auth_app.change_settings(meta={"senderName": "Desk"})
    meta = auth_app.change_settings(meta={"appName": "club"})["meta"]
    assert (meta["appName"], meta["senderName"]) == ("CLUB", "Desk")


def test_the_environment_wins_and_is_not_stored(auth_app):
    auth_app.change_settings(**auth_app.root.get("/api/settings").json())
    meta = auth_app.change_settings(meta={"appURL": "https://stored.example.com"})["meta"]
    assert meta["appURL"] == "https://club.example.com"
    stored = json.loads(auth_app.outside_sql("SELECT value FROM _params WHERE id = 'settings'"))
    assert stored["meta"]["appURL"] == "https://stored.example.com"
    assert stored["trustedProxy"]["headers"] == []


def test_the_environment_can_turn_the_failed_login_limit_off(auth_app):
    users, email = auth_app.collection("users"), new_email()
    assert {users.log_in(email).status_code for _ in range(FAILURES_PER_IDENTITY + 1)} == {400}


@pytest.mark.parametrize(
    "change",
    [
        {"backups": {"s3": {"enabled": True}}},
        {"backups": {"cron": "0 0 * * *"}},
    ],
)
def test_what_pcx_lacks_cannot_be_turned_on(auth_app, change):
    response = auth_app.root.patch("/api/settings", json=change)
    assert response.status_code == 400
    assert "validation_unsupported" in response.text


@pytest.mark.parametrize(
    "change", [{"batch": {"timeout": 2**63}}, {"logs": {"minLevel": -(2**64)}}]
)
def test_a_number_that_pocketbase_could_not_read_back_is_refused(auth_app, change):
    assert auth_app.root.patch("/api/settings", json=change).status_code == 400


def test_a_stored_mail_password_is_used_and_never_shown(auth_app):
    with smtp.mailbox() as mail:
        shown = [
            use_server(auth_app, mail.port),
            auth_app.change_settings(smtp={"localName": "club"}),
        ]
        succeeded(send_sample(auth_app, address := new_email()))
        assert mail.take(address)["subject"].endswith("sign-in code")
        use_server(auth_app, mail.port, "wrong-5518")
        refused = send_sample(auth_app, address)
    assert mistakes(refused) == {}
    assert "535" in refused.text
    everything = (
        f"{shown} {refused.text} {auth_app.root.get('/api/settings').text} {auth_app.log()}"
    )
    assert smtp.PASSWORD not in everything
    assert "wrong-5518" not in everything


def test_a_mail_that_cannot_leave_is_logged_and_can_be_asked_for_again(auth_app):
    users = auth_app.collection("users")
    ada = users.add()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        use_server(auth_app, closed.getsockname()[1])
        succeeded(users.post("request-password-reset", email=ada.email))
        wait_for(lambda: "mail not sent" in auth_app.log(), "the failure")
        change = users.post("request-email-change", ada.token, newEmail=new_email())
        assert change.json()["message"] == "Failed to request email change."
    with smtp.mailbox() as mail:
        use_server(auth_app, mail.port)
        succeeded(users.post("request-password-reset", email=ada.email))
        assert mail.take_link(ada.email).startswith("https://club.example.com/_/#/auth/")

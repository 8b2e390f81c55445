import json
import socket

import pytest

from pcx_worker.auth.throttle import FAILURES_PER_IDENTITY
from support import mailbox as smtp
from support.club import Club, mistakes, new_email, succeeded
from support.worker import wait_for

HOOKS = """
def setup(app):
    @app.on.settings_update_request()
    def shout(e):
        e.new_settings.meta.app_name = e.new_settings.meta.app_name.upper()
        e.next()
"""


@pytest.fixture(scope="module")
def club(tmp_path_factory):
    files = {"pb_hooks/own.py": HOOKS}
    env = {"BASE_URL": "https://club.example.com", "PCX_RATE_LIMITS": "false"}
    with Club(tmp_path_factory.mktemp("settings"), files=files, env=env) as served:
        yield served


def send_sample(club, address):
    return club.root.post("/api/settings/test/email", json={"email": address, "template": "otp"})


def use_server(club, port, password=smtp.PASSWORD):
    server = {"enabled": True, "host": "127.0.0.1", "port": port}
    return club.change_settings(smtp=server | {"username": smtp.USERNAME, "password": password})


def test_a_change_passes_the_hooks_and_keeps_the_rest(club):
    club.change_settings(meta={"senderName": "Desk"})
    meta = club.change_settings(meta={"appName": "club"})["meta"]
    assert (meta["appName"], meta["senderName"]) == ("CLUB", "Desk")


def test_the_environment_wins_and_is_not_stored(club):
    club.change_settings(**club.root.get("/api/settings").json())
    meta = club.change_settings(meta={"appURL": "https://stored.example.com"})["meta"]
    assert meta["appURL"] == "https://club.example.com"
    stored = json.loads(club.outside_sql("SELECT value FROM _params WHERE id = 'settings'"))
    assert stored["meta"]["appURL"] == "https://stored.example.com"
    assert stored["trustedProxy"]["headers"] == []


def test_the_environment_can_turn_the_failed_login_limit_off(club):
    users, email = club.collection("users"), new_email()
    assert {users.log_in(email).status_code for _ in range(FAILURES_PER_IDENTITY + 1)} == {400}


@pytest.mark.parametrize(
    "change",
    [
        {"s3": {"enabled": True}},
        {"backups": {"s3": {"enabled": True}}},
        {"backups": {"cron": "0 0 * * *"}},
    ],
)
def test_what_pcx_lacks_cannot_be_turned_on(club, change):
    response = club.root.patch("/api/settings", json=change)
    assert response.status_code == 400
    assert "validation_unsupported" in response.text


@pytest.mark.parametrize(
    "change", [{"batch": {"timeout": 2**63}}, {"logs": {"minLevel": -(2**64)}}]
)
def test_a_number_that_pocketbase_could_not_read_back_is_refused(club, change):
    assert club.root.patch("/api/settings", json=change).status_code == 400


def test_a_stored_mail_password_is_used_and_never_shown(club):
    with smtp.mailbox() as mail:
        shown = [use_server(club, mail.port), club.change_settings(smtp={"localName": "club"})]
        succeeded(send_sample(club, address := new_email()))
        assert mail.take(address)["subject"].endswith("sign-in code")
        use_server(club, mail.port, "wrong-5518")
        refused = send_sample(club, address)
    assert mistakes(refused) == {}
    assert "535" in refused.text
    everything = f"{shown} {refused.text} {club.root.get('/api/settings').text} {club.log()}"
    assert smtp.PASSWORD not in everything
    assert "wrong-5518" not in everything


def test_a_mail_that_cannot_leave_is_logged_and_can_be_asked_for_again(club):
    users = club.collection("users")
    ada = users.add()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        use_server(club, closed.getsockname()[1])
        succeeded(users.post("request-password-reset", email=ada.email))
        wait_for(lambda: "mail not sent" in club.log(), "the failure")
        change = users.post("request-email-change", ada.token, newEmail=new_email())
        assert change.json()["message"] == "Failed to request email change."
    with smtp.mailbox() as mail:
        use_server(club, mail.port)
        succeeded(users.post("request-password-reset", email=ada.email))
        assert mail.take_link(ada.email).startswith("https://club.example.com/_/#/auth/")

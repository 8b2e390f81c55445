"""The commands run in this process, beside a server that must see each change at once."""

import io
import json

import pytest

from pcx_worker.cli import main
from support.auth_app import AuthApp, new_email, succeeded
from support.worker import PASSWORD, SUPERUSER


@pytest.fixture(scope="module")
def auth_app(tmp_path_factory):
    with AuthApp(tmp_path_factory.mktemp("accounts")) as served:
        served.collection("_superusers").configure(otp={"enabled": True})
        yield served


@pytest.fixture
def run(auth_app, monkeypatch, capsys):
    """Returns what the command printed: its error, if `fails`."""
    monkeypatch.chdir(auth_app.folder)

    def command(*words, stdin=b"", fails=False):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status, printed = main(words), capsys.readouterr()
        assert status == int(fails), printed
        return printed.err if fails and "--json" not in words else printed.out

    return command


def test_an_added_account_logs_in_with_the_printed_password(auth_app, run):
    email = new_email()
    added = json.loads(run("account", "add", email, "--name", "Ada", "--json"))
    record = succeeded(auth_app.collection("users").log_in(email, added["password"]))["record"]
    assert (record["id"], record["name"], record["verified"]) == (added["id"], "Ada", True)
    again = json.loads(run("account", "add", email, "--json", fails=True))
    assert again["error"]["code"] == "exists"


def test_a_password_can_come_from_a_file_saved_on_windows(auth_app, run):
    email, password = new_email(), " pässword 1 "
    printed = run(
        "account", "add", email, "--password-stdin", stdin=f"\ufeff{password}\r\n".encode()
    )
    assert password not in printed
    succeeded(auth_app.collection("users").log_in(email, password))


def test_a_token_lasts_until_it_is_revoked(auth_app, run):
    users = auth_app.collection("users")
    ada = users.add()
    token = run("account", "token", ada.email).strip()
    assert users.accepts(token)
    run("account", "revoke", ada.email)
    assert not users.accepts(token)
    succeeded(users.log_in(ada.email))


def test_a_disabled_account_stays_out_until_it_is_enabled(auth_app, run):
    users = auth_app.collection("users")
    ada, bob = users.add(), users.add()
    assert users.accepts(ada.token)
    for _ in range(2):
        run("account", "disable", ada.email)
    assert not users.accepts(ada.token)
    assert users.log_in(ada.email).status_code == 403
    assert "is disabled" in run("account", "token", ada.email, fails=True)
    listed = json.loads(run("account", "list", "--json"))["accounts"]
    assert [each["id"] for each in listed if each["disabled"]] == [ada.id]
    assert users.accepts(bob.token)
    run("account", "enable", ada.email)
    assert not users.accepts(ada.token)
    succeeded(users.log_in(ada.email))


def test_a_name_cannot_steer_the_terminal(auth_app, run):
    auth_app.collection("users").add(name="a\x1b[2J\nb")
    assert "a\\x1b[2J\\nb" in run("account", "list")


def test_the_life_of_a_superuser(auth_app, run):
    superusers, email = auth_app.collection("_superusers"), new_email()
    run("superuser", "create", email, "first-password")
    token = succeeded(superusers.log_in(email, "first-password"))["token"]
    for action, password in (("update", "second-password"), ("upsert", "-third-password")):
        run("superuser", action, "--", email, password)
        succeeded(superusers.log_in(email, password))
    assert not superusers.accepts(token)
    otp_id, code = (line.split()[1] for line in run("superuser", "otp", email).splitlines()[:2])
    succeeded(superusers.post("auth-with-otp", otpId=otp_id, password=code))
    run("superuser", "delete", email)
    assert superusers.log_in(email, password).status_code == 400
    assert "only existing superuser" in run("superuser", "delete", SUPERUSER, fails=True)


def test_clearing_the_addresses_undoes_a_lock_out(auth_app, run):
    run("superuser", "ips", "192.0.2.0/24")
    assert auth_app.root.get("/api/settings").status_code == 403
    run("superuser", "ips")
    succeeded(auth_app.root.get("/api/settings"))


@pytest.mark.parametrize(
    ("words", "stdin", "cause"),
    [
        (["account", "add", "nobody"], b"", "not an email address"),
        (["account", "add", "a@example.com", "--password-stdin"], b"", "no password"),
        (["account", "add", "a@example.com", "--password-stdin"], b"\xff\n", "not UTF-8"),
        (["account", "add", "a@example.com", "--password-stdin"], b"short\n", "at least 8"),
        (["account", "add", "a@example.com", "--name", "\udcff"], b"", "not UTF-8"),
        (["account", "token", "a@example.com"], b"", "has no account"),
        (["account", "token", SUPERUSER], b"", "add --superuser"),
        (["account", "token", SUPERUSER, "--superuser", "--duration", "0"], b"", "--duration"),
        (["account", "list", "--dir", "elsewhere"], b"", "is missing"),
        (["superuser", "create", SUPERUSER, PASSWORD], b"", "already has"),
        (["superuser", "update", "a@example.com", PASSWORD], b"", "has no account"),
        (["superuser", "upsert", "a@example.com", "x" * 100], b"", "less than 71"),
        (["superuser", "upsert", "a@example.com", "password\udcff"], b"", "not UTF-8"),
        (["superuser", "ips", "nowhere"], b"", "neither an IP address"),
    ],
)
def test_a_mistake_is_named(run, words, stdin, cause):
    assert cause in run(*words, stdin=stdin, fails=True)

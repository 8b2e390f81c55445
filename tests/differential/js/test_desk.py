"""A whole app, written as apps for the Go server are, does the same on both servers.

Its mail and its OAuth2 calls go to servers of this module on loopback.
"""

import hashlib
import json
import re
import shutil
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import pytest

from support import mailbox as smtp
from support.pocketbase import PASSWORD, PCX_WORKER, POCKETBASE, add_superuser, serving
from support.server_pair import ServerPair, differences

ANN = "ann000000000001"
USERS = "/api/collections/users"
VISITORS = "/api/collections/visitors"
TICKETS = "/api/collections/tickets/records"
NOTICES = "/api/collections/notices/records"


@pytest.fixture(scope="module")
def desk(tmp_path_factory, mail, provider):
    environment = mail.environment | {
        "BASE_URL": "https://desk.example.com",
        "MAILER_FROM_ADDRESS": "desk@example.com",
        "DESK_RATE_LIMITS": "yes",
        "DESK_TRUSTED_PROXY_HEADER": "X-Client",
        "DESK_PROVIDER": provider.url,
        "DESK_GOOGLE_CLIENT_ID": "desk-client",
        "DESK_GOOGLE_CLIENT_SECRET": "desk-secret",
        "DESK_GOOGLE_WORKSPACE_DOMAIN": "example.com",
    }
    with ExitStack() as running:
        servers = []
        with pytest.MonkeyPatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(name, value)
            for program in (POCKETBASE, PCX_WORKER):
                folder = tmp_path_factory.mktemp("desk") / "desk"
                shutil.copytree(Path(__file__).with_name("desk"), folder)
                add_superuser(program, folder)
                server = running.enter_context(serving(program, folder))
                server.tokens["ann"] = server.log_in("users", "ann@example.com")
                servers.append(server)
        yield ServerPair(*servers)


def on_both(desk, scenario):
    """What `scenario` gives on PocketBase, which it must give on pcx too."""
    theirs, ours = scenario(desk.pocketbase), scenario(desk.pcx)
    assert not (report := "\n".join(differences(theirs, ours))), report
    return theirs


def outcome(response):
    return [response.status_code, response.json()]


def same_rows(desk, collection, **params):
    path = f"/api/collections/{collection}/records"
    return desk.same("GET", path, "root", params={"sort": "@rowid", **params}, status=200)["items"]


def test_a_bootstrap_hook_stores_the_environment(desk):
    def stored(server):
        with closing(sqlite3.connect(server.folder / "pb_data/data.db")) as db:
            [(text,)] = db.execute("SELECT value FROM _params WHERE id = 'settings'")
        return {key: json.loads(text)[key] for key in ("meta", "smtp", "rateLimits")}

    assert on_both(desk, stored)["meta"]["appURL"] == "https://desk.example.com"
    desk.same("GET", "/api/settings", "root", status=200)
    for status in (200, 200, 429):
        desk.same("GET", "/limited", headers={"X-Client": "192.0.2.1"}, status=status)


@pytest.mark.parametrize("name", ["users", "visitors", "tickets", "scans", "enquiries"])
def test_late_migrations_move_the_accounts(desk, name):
    mails = ("confirmEmailChangeTemplate", "verificationTemplate", "resetPasswordTemplate")
    ignore = ("emailTemplate", *mails)
    desk.same("GET", f"/api/collections/{name}", "root", status=200, ignore=ignore)
    same_rows(desk, name)


def test_a_copied_hash_still_logs_in(desk):
    login = {"identity": "ann@example.com", "password": PASSWORD}
    desk.same("POST", f"{VISITORS}/auth-with-password", json=login, status=200)


@pytest.mark.parametrize("path", ["/up", "/", "/assets/main.js", "/assets/no.js", "/assets/"])
def test_the_reader_is_served(desk, path):
    desk.same("GET", path)
    for method in ("GET", "HEAD"):
        theirs, ours = (
            [each.status_code, each.headers["content-type"], each.headers.get("cache-control")]
            for each in desk.send(method, path)
        )
        assert ours == theirs


def test_revisions_numbering_and_audit(desk):
    ticket = {"id": "one000000000001", "title": "Café printer", "due": "2031-01-02", "owner": ANN}
    desk.same("POST", TICKETS, "ann", json=ticket | {"facts": {"b": [1], "a": "<"}}, status=200)
    for change, status in (
        ({"title": "No revision"}, 400),
        ({"expected_revision": "1"}, 400),
        ({"expected_revision": 7}, 409),
        ({"expected_revision": 1, "revision": 9}, 400),
        ({"expected_revision": 1, "created": "2001-01-01"}, 400),
        ({"expected_revision": 1, "colour": "red"}, 400),
        ({"expected_revision": 1, "due": "soon"}, 400),
        *(({"expected_revision": 1, "title": f"{how} error"}, 400) for how in ("one", "plain")),
        ({"expected_revision": 1, "title": "field errors"}, 400),
        ({"expected_revision": 1, "title": "break the audit"}, 400),
        ({"expected_revision": 1, "labels+": "bug", "due": None, "facts": None}, 200),
        ({"expected_revision": 2}, 200),
    ):
        desk.same("PATCH", f"{TICKETS}/{ticket['id']}", "ann", json=change, status=status)
    assert desk.same("GET", "/words?q=cafe", "ann") == [[ticket["id"], "[Café] printer"]]
    desk.same("GET", '/words?q="', "ann", status=400)
    search = {"index": "tickets", "query": "printer"}
    hits = desk.pcx.expect("POST", "/api/context/search", "ann", json=search)["hits"]
    assert [hit["id"] for hit in hits] == [ticket["id"]]
    desk.same("DELETE", f"{TICKETS}/{ticket['id']}", "root", status=204)
    same_rows(desk, "audit")


@pytest.mark.parametrize(
    "body",
    [
        {"data": {"expected_revision": "0", "labels": ["bug", "idea"], "facts": "[1]"}},
        {"files": {"@jsonPayload": (None, '{"expected_revision": 1, "due": "soon"}')}},
        {"files": {"expected_revision": (None, "1"), "due": (None, "2031-01-02")}},
        {"content": "{", "headers": {"Content-Type": "application/json"}},
        {"content": "[]", "headers": {"Content-Type": "application/json"}},
        {"content": "x", "headers": {"Content-Type": "text/plain"}},
    ],
)
def test_forms_and_unreadable_bodies_reach_the_hooks_alike(desk, body):
    desk.same("PATCH", f"{TICKETS}/old000000000001", "ann", **body)


def test_a_read_whose_audit_fails_is_not_given(desk):
    desk.same("GET", TICKETS, "ann", params={"reason": "work"}, status=200)
    desk.same("GET", TICKETS, "ann", params={"reason": "break the audit"}, status=400)


def test_an_error_after_a_hooks_commit_leaves_the_answer(desk):
    desk.same("POST", TICKETS, "ann", json={"title": "fail after the commit"}, status=200)


def test_a_bootstrap_hook_can_stop_the_start(tmp_path, monkeypatch):
    monkeypatch.setenv("DESK_GOOGLE_CLIENT_ID", "with no secret")
    for program in (POCKETBASE, PCX_WORKER):
        folder = shutil.copytree(Path(__file__).with_name("desk"), tmp_path / program.name)
        with pytest.raises(AssertionError, match="id and secret go together"):
            add_superuser(program, folder)


def test_a_trigger_refuses_a_write(desk):
    desk.same("POST", TICKETS, "ann", json={"title": "Audited"}, status=200)

    def change_the_audit(server):
        path = "/api/collections/audit/records"
        first = server.expect("GET", path)["items"][0]["id"]
        return outcome(server.request("PATCH", f"{path}/{first}", "root", json={"actor": "x"}))

    assert on_both(desk, change_the_audit)[0] == 400


def test_a_batch_of_hooked_writes(desk):
    def batch(*titles):
        requests = [{"method": "POST", "url": TICKETS, "body": {"title": each}} for each in titles]
        return {"json": {"requests": requests}}

    desk.same("POST", "/api/batch", "ann", **batch("fine", "break the audit"), status=400)
    desk.same("POST", "/api/batch", "ann", **batch("fine", "field errors", "fine"), status=400)
    undated = [{"method": "POST", "url": TICKETS, "body": {"title": "a", "due": 1.5}}]
    desk.same("POST", "/api/batch", "ann", json={"requests": undated}, status=400)
    desk.same("POST", "/api/batch", "ann", **batch(*map(str, range(20))), status=200)


@pytest.mark.parametrize("content", ["plain wörds".encode(), bytes(range(256))], ids=len)
def test_an_upload_is_hashed_and_its_download_audited(desk, content):
    def upload_and_download(server):
        files = {"file": ("scan.bin", content)}
        scan = server.expect("POST", "/api/collections/scans/records", "ann", files=files)
        path = f"/api/files/scans/{scan['id']}/{scan['file']}"
        token = server.expect("POST", "/api/files/token", "ann")
        download = server.request("GET", path, params=token)
        refusals = [
            outcome(server.request("GET", path, "ann", params=params))
            for params in ({}, token | {"reason": "break the audit"})
        ]
        return [scan, download.content, download.headers["cache-control"], refusals]

    scan, downloaded, *_ = on_both(desk, upload_and_download)
    assert (scan["sha256"], downloaded) == (hashlib.sha256(content).hexdigest(), content)
    same_rows(desk, "audit", filter="action = 'hash' || action = 'download'")


def test_a_handler_replaces_the_write_and_rings_the_inbox(desk):
    notice = {"key": "k", "subject": "Hi", "recipients": [ANN], "options": {"b": 1, "a": [None]}}

    def listen(server):
        with server.http.stream("GET", "/api/realtime") as stream:
            lines = (line for line in stream.iter_lines() if line.startswith(("event:", "data:")))
            client = json.loads([next(lines), next(lines)][1].removeprefix("data:"))
            answers = [
                server.request("POST", "/api/realtime", "ann", json=body).status_code
                for body in (client | {"subscriptions": [f"inbox.{to}"]} for to in ("bo", ANN))
            ]
            sent = server.expect("POST", NOTICES, "ann", json=notice)
            return [answers, sent, next(lines), next(lines)]

    assert on_both(desk, listen)[2:] == [f"event:inbox.{ANN}", "data:{}"]
    for change, status in (({}, 200), ({"subject": "Other"}, 409), ({"recipients": None}, 400)):
        desk.same("POST", NOTICES, "ann", json=notice | change, status=status)
    assert len(same_rows(desk, "notices")) == 1


def test_a_flushed_answer_arrives_while_its_handler_goes_on(desk, mail):
    def enquire(server):
        own_connection = {"trust_env": False, "verify": False, "timeout": 20}
        answer = httpx.post(f"{server.url}/enquiry", json={"message": "Hello"}, **own_connection)
        server.expect("POST", "/post")
        letter = mail.take("desk@example.com")
        return [*outcome(answer), str(letter["subject"]), smtp.body_of(letter).strip()]

    assert on_both(desk, enquire) == [200, {"earlier": 0}, "Enquiry", "Hello"]
    desk.same("POST", "/enquiry", json={"message": "x" * 1000}, status=413, ignore=["message"])


@pytest.mark.parametrize(
    ("subject", "claims", "status"),
    [
        ("new", {"email": "New@example.com", "name": "New"}, 200),
        ("new", {"email": "New@example.com", "name": "Again"}, 200),
        ("ann", {"email": "ANN@example.com"}, 200),
        ("ann", {"email": "new@example.com"}, 403),
        ("unverified", {"email": "no@example.com", "email_verified": False}, 400),
        ("unsaved", {"email": "unsaved@example.com", "name": "Unsaved"}, 200),
        ("saved", {"email": "saved@example.com", "name": "Saved"}, 200),
        ("outsider", {"email": "no@example.com", "hd": "example.org"}, 422),
    ],
)
def test_the_apps_own_hook_decides_a_google_login(desk, provider, subject, claims, status):
    provider.add_user(subject, **{"hd": "example.com"} | claims)

    def log_in(server):
        [google] = server.expect("GET", f"{USERS}/auth-methods", None)["oauth2"]["providers"]
        # PocketBase asks for Google's own scopes, which the stand-in does not know.
        google["authURL"] = re.sub("scope=[^&]*", "scope=openid+email+profile", google["authURL"])
        body = provider.login_body(google, subject) | {"createData": {"disabled": True}}
        code, answer = outcome(server.request("POST", f"{USERS}/auth-with-oauth2", json=body))
        return [code, answer | {"meta": answer.get("meta", {}).get("isNew")}]

    assert on_both(desk, log_in)[0] == status
    same_rows(desk, "audit", filter="action = 'login'")
    same_rows(desk, "directory")


def test_a_visitor_logs_in_with_a_mailed_code(desk, mail):
    def log_in(server):
        def ask():
            asked = server.expect("POST", f"{VISITORS}/request-otp", None, json={"email": address})
            server.await_sent(asked["otpId"])
            return asked | {"password": mail.take_code(address)}

        def send(body):
            return outcome(server.request("POST", f"{VISITORS}/auth-with-otp", json=body))

        address = "guest@example.com"
        replaced, guessed = ask(), ask()
        answers = [send(replaced), *(send(guessed | {"password": "0"}) for _ in range(3))]
        return [*answers, send(ask())]

    assert [status for status, _ in on_both(desk, log_in)] == [400, 400, 400, 429, 200]


def test_a_disabled_account_loses_its_token(desk):
    account = {"id": "bo0000000000001", "email": "bo@example.com", "name": "Bo"}
    passwords = {"password": PASSWORD, "passwordConfirm": PASSWORD}
    desk.same("POST", f"{USERS}/records", json=account | passwords, status=400)
    desk.same("POST", f"{USERS}/records", "root", json=account | passwords, status=200)
    for server in (desk.pocketbase, desk.pcx):
        server.tokens["bo"] = server.log_in("users", account["email"])
    path = f"{USERS}/records/{account['id']}"
    desk.same("DELETE", path, "root")
    login = {"identity": account["email"], "password": PASSWORD}
    for disabled, status in ((True, 403), (False, 200)):
        desk.same("PATCH", path, "root", json={"disabled": disabled}, status=200)
        desk.same("GET", TICKETS, "bo", status=401)
        desk.same("POST", f"{USERS}/auth-with-password", json=login, status=status)


def test_hooks_see_the_maintenance_lock(desk):
    for generation, locked in enumerate((True, False)):
        change = {"readOnly": locked, "expectedGeneration": generation}
        desk.pcx.expect("PUT", "/api/context/maintenance", json=change)
        assert desk.pcx.expect("GET", "/frozen") == [locked]

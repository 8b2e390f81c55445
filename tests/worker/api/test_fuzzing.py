"""Whatever is done to a valid request, the answer is not a server error.

In a request, a word such as `NOTE` stands for something that `Scene` makes afresh.
"""

import json
import re
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcx_worker.api.mcp.methods import TOOLS
from support.filtered_app import FilteredApp, create
from support.fuzzing import damaged, damaged_json, examples, noisy, spliced
from support.grants import CALLBACK, Assistant, grant

NOTES = "/api/collections/notes/records"
FIELDS = {
    "title": "Tea",
    "folder": "FOLDER",
    "status": "draft",
    "tags+": ["home"],
    "stars": 1,
    "pinned": True,
    "due": "2026-01-31",
    "details": {"a": [1]},
    "cost_minor": "12",
}
EXPECTED = {"@expected": {"title": "Tea", "tags": [], "details": None, "due": "", "stars": 0}}
BY_KEY = {"collection": "notes", "rows": [FIELDS, {"title": "Oolong"}], "existing": "update"}
BY_SQL = {
    "collection": "notes",
    "sql": "SELECT id, revision AS expected_revision, ? AS details FROM notes WHERE id = ?",
    "params": [2, "NOTE"],
}
SEARCH = {"index": "notes", "query": "tea", "match": "best", "limit": 5, "offset": 0}
CHANGES = {"since": "2026-01-31", "collection": "notes", "change": "CHANGE", "order": "newest"}
UNDO = {"changes": ["CHANGE"], "dryRun": False}
BATCH = {"requests": [{"method": "PATCH", "url": f"{NOTES}/NOTE?fields=id", "body": EXPECTED}]}
BODIES = [
    ("POST /api/context/bulk", BY_KEY | {"key": ["title"], "maxDifferences": 1}),
    *(
        ("POST /api/context/bulk", BY_KEY | {"key": [name], "rows": [FIELDS], "fingerprints": True})
        for name in ("folder", "details", "stars", "due")
    ),
    ("POST /api/context/bulk", BY_SQL | {"dryRun": True}),
    ("POST /api/context/undo", UNDO),
    ("POST /api/context/undo", {"grant": "GRANT", "since": "2026-01-31 09:30:00Z"}),
    ("POST /api/context/grants", {"label": "A", "scopes": ["write:notes"], "expiresIn": 60}),
    ("POST /api/context/search", SEARCH | {"scope": "", "expectedGeneration": ""}),
    ("POST /api/context/rights", {"table": "notes", "ids": ["NOTE"]}),
    ("POST /api/context/markdown", {"texts": ["# [[a|b]] [^1] <a:b> &#1; ![*c*](d)\n|a|\n|-|"]}),
    ("POST /api/context/drafts", {"owners": ["_pb_users_auth_:a:b"]}),
    ("POST /api/context/address", {"email": "a@example.com"}),
    (f"PATCH {NOTES}/NOTE", FIELDS | EXPECTED),
    ("POST /api/batch", BATCH),
    ("POST /oauth/consent?AUTHORIZATION", {"scopes": ["read", "write:notes"]}),
    (
        "POST /oauth/register",
        {"client_name": "", "redirect_uris": [CALLBACK, "http://[::1]:1/a"], "grant_types": []},
    ),
]
AUTHORIZATION = {
    "response_type": "code",
    "client_id": "CLIENT",
    "redirect_uri": CALLBACK,
    "state": "a",
    "code_challenge": "c" * 43,
    "code_challenge_method": "S256",
    "scope": "write:notes",
}
CODE = {"code": "CODE", "code_verifier": "VERIFIER", "redirect_uri": CALLBACK, "resource": ""}
REFRESH = {"refresh_token": "REFRESH", "scope": "read"}
FORMS = [
    ("GET /api/context/changes", CHANGES | {"record": "NOTE", "limit": 5}),
    ("GET /api/context/changes", {"after": "CURSOR", "grant": "GRANT", "account": ""}),
    ("GET /api/context/grants", {"ended": "true", "account": "a"}),
    ("GET /oauth/authorize", AUTHORIZATION),
    ("POST /oauth/token", {"grant_type": "authorization_code", "client_id": "CLIENT"} | CODE),
    ("POST /oauth/token", {"grant_type": "refresh_token", "client_id": "CLIENT"} | REFRESH),
    ("POST /oauth/revoke", {"client_id": "CLIENT", "token": "REFRESH"}),
]
NOTE = {"collection": "notes", "id": "NOTE"}
ARGUMENTS = {
    "schema": {"table": "notes"},
    "query": {"sql": "SELECT ?, x'ff'", "params": [1]},
    "search": SEARCH,
    "get_record": NOTE | {"expand": "folder"},
    "read_file": NOTE | {"filename": "FILE", "offset": 1, "encoding": "utf-16"},
    "changes": CHANGES | {"limit": 5},
    "create_record": {"collection": "notes", "data": FIELDS},
    "update_record": NOTE | {"data": FIELDS | EXPECTED},
    "delete_record": NOTE,
    "batch": BATCH | {"records": False},
    "bulk": BY_SQL | {"key": "id"},
    "upload_file": NOTE | {"filename": "a.txt", "base64": "YQ==", "field": "files", "data": {}},
    "undo": UNDO | {"since": "", "grant": ""},
}
PAGES = {
    "version": 1,
    "tables": {"notes": {"fields": {"details": {"pick": "folders", "orEmail": True}}}},
}
JOB = 'def setup(app):\n    app.cron.add("tidy", "0 0 1 1 *", lambda: None)\n'


class Scene:
    """An account with a note, a grant and an assistant, which requests name in capitals."""

    WORDS = re.compile(
        rb"NOTE|FOLDER|FILE|CHANGE|CURSOR|GRANT|CLIENT|AUTHORIZATION|CODE|VERIFIER|REFRESH"
    )

    def __init__(self, worker):
        self.worker = worker
        self.assistant = Assistant(worker.guest)
        self.operator = worker.superuser()
        self.meet_newcomer()

    def meet_newcomer(self):
        self.account = self.worker.newcomer()
        self.folder = create(self.account, "folders", name="Drinks")["id"]
        self._sent = 0

    def send(self, route, content=b"", *, kind="application/json", as_operator=False):
        if self._sent == 80:  # An account may have only so many grants.
            self.meet_newcomer()
        self._sent += 1
        self._note = None
        method, path = self.WORDS.sub(self._fill, route.encode()).decode().split(" ")
        response = (self.operator if as_operator else self.account).request(
            method,
            path,
            content=self.WORDS.sub(self._fill, content),
            headers={"content-type": kind},
        )
        failed = re.search(r'"status": ?5\d\d\b', response.text) if path == "/mcp" else None
        assert response.status_code < 500 and not failed, self.worker.log()[-2500:]
        return response

    def _fill(self, found):
        account, assistant = self.account, self.assistant
        return {
            b"NOTE": lambda: self._written().json()["id"],
            b"FILE": lambda: self._written().json()["files"][0],
            b"CHANGE": lambda: self._written().headers["x-context-change"],
            b"FOLDER": lambda: self.folder,
            b"CURSOR": lambda: account.get("/api/context/changes?limit=1").json()["cursor"],
            b"GRANT": lambda: grant(self.worker, account, "write").id,
            b"CLIENT": lambda: assistant.id,
            b"AUTHORIZATION": lambda: urlencode(assistant.request()),
            b"CODE": lambda: assistant.code(account.token),
            b"VERIFIER": lambda: assistant.verifier,
            b"REFRESH": lambda: assistant.connect(account.token)["refresh_token"],
        }[found[0]]().encode()

    def _written(self):
        self._note = self._note or self.account.post(
            NOTES, data={"title": "Tea"}, files={"files": ("a.txt", b"green tea")}
        )
        return self._note


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    files = {"pages.json": PAGES, "pb_hooks/job.py": JOB}
    folder, history = tmp_path_factory.mktemp("fuzzed"), {"undoCreates": ["notes"]}
    with FilteredApp(folder, files=files, history=history) as worker:
        yield Scene(worker)
        assert "Traceback" not in worker.log()


def form(fields):
    return urlencode(fields, doseq=True, errors="surrogatepass")


def send_form(scene, route, text):
    if route.startswith("GET"):
        return scene.send(f"{route}?{text}")
    return scene.send(route, text.encode(), kind="application/x-www-form-urlencoded")


def call(tool):
    params = {"name": tool, "arguments": ARGUMENTS[tool]}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


@pytest.mark.parametrize(("route", "body"), BODIES)
def test_any_body(scene, route, body):
    scene.meet_newcomer()
    assert scene.send(route, json.dumps(body).encode()).raise_for_status()

    @examples(10)
    @given(damaged_json(body))
    def check(content):
        scene.send(route, content)

    check()


@pytest.mark.parametrize(("route", "fields"), FORMS)
def test_any_query_or_form(scene, route, fields):
    assert send_form(scene, route, form(fields)).raise_for_status()

    @examples(10)
    @given(damaged(fields))
    def check(changed):
        location = send_form(scene, route, form(changed)).headers.get("location", CALLBACK)
        assert location.startswith(CALLBACK)

    check()


@pytest.mark.parametrize("tool", TOOLS)
def test_any_arguments_of_a_tool(scene, tool):
    message = call(tool)
    result = scene.send("POST /mcp", json.dumps(message).encode()).json()["result"]
    assert not result.get("isError"), result

    @examples(8)
    @given(damaged(ARGUMENTS[tool]))
    def check(arguments):
        params = {"name": tool, "arguments": arguments}
        scene.send("POST /mcp", json.dumps(message | {"params": params}).encode())

    check()


@examples(20)
@given(st.data())
def test_any_mcp_message(scene, data):
    others = ("initialize", "resources/read", "prompts/get")
    params = {"protocolVersion": "2025-06-18", "uri": "a", "name": "a", "_meta": {}}
    messages = [call("schema"), *(call("schema") | {"method": m, "params": params} for m in others)]
    scene.send("POST /mcp", data.draw(damaged_json(messages) | damaged_json(messages[0])))


@examples(15)
@given(
    st.sampled_from(["POST /api/crons/", "DELETE /api/context/grants/"]),
    noisy(b"tidy"),
    spliced("a.zip").map(lambda name: json.dumps({"name": f"?{name}"}).encode())
    | noisy(b'{"name": ["?"]}'),
)
def test_any_name_of_a_job_a_grant_or_a_backup(scene, route, name, backup):
    scene.send(route + "".join(f"%{byte:02x}" for byte in name), as_operator=True)
    scene.send("POST /api/backups", backup, as_operator=True)

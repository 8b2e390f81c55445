"""Traces of requests to a real worker."""

import json
import re
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.filtered_app import FilteredApp, create
from support.traces import spooled
from support.worker import wait_for

QUERY = "/api/context/query"
NOTES = "/api/collections/notes/records"
REQUEST_ID = "x-context-request-id"
TO_FILE = {"enabled": True, "service": "notes", "path": "./pb_data/traces.jsonl"}


@pytest.fixture(scope="module")
def spooling(tmp_path_factory):
    tracing = TO_FILE | {"captureSql": "redacted"}
    with FilteredApp(tmp_path_factory.mktemp("spooling"), tracing=tracing) as worker:
        yield worker


@pytest.fixture(scope="module")
def buffering(tmp_path_factory):
    with FilteredApp(tmp_path_factory.mktemp("buffering")) as worker:
        yield worker


def spool_of(worker):
    return worker.data_dir / "traces.jsonl"


def trace_of(worker, response):
    def find():
        lines = spool_of(worker).read_text().split("\n")[:-1]
        return [line for line in lines if response.headers[REQUEST_ID] in line]

    (line,) = wait_for(find, "the trace")
    return json.loads(line)


def steps(trace):
    return {span["name"] for span in trace["spans"]}


def test_a_query_leaves_one_line_with_its_facts_and_steps(spooling):
    alice = spooling.newcomer()
    create(alice, title="One")
    response = alice.post(
        QUERY,
        json={"sql": "SELECT title FROM notes WHERE title <> 'Two'"},
        headers={"X-Context-Correlation-Id": "job_7"},
    )
    trace = trace_of(spooling, response)
    assert re.fullmatch("[0-9a-f]{32}", trace["request_id"])
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", trace["started_at"])
    expected = {"version": 1, "service": "notes", "method": "POST", "route": QUERY, "status": 200}
    expected |= {"user_id": alice.id, "rows": 1, "truncated": False, "correlation_id": "job_7"}
    assert trace.items() >= expected.items()
    assert trace["sql"] == "SELECT title FROM notes WHERE title <> ?"
    assert steps(trace) >= {"auth", "sql.prepare", "sql.execute", "sql.scan", "response.encode"}
    for span in trace["spans"]:
        assert 0 <= span["offset_ms"] + span["duration_ms"] <= trace["duration_ms"] + 1e-6
    assert stat.S_IMODE(spool_of(spooling).stat().st_mode) == 0o600


def test_only_the_first_query_builds_the_snapshot(spooling):
    alice = spooling.newcomer()
    first, second = (alice.post(QUERY, json={"sql": "SELECT id FROM notes"}) for _ in range(2))
    once = {"snapshot.build", "snapshot.reader_init"}
    assert steps(trace_of(spooling, first)) >= once
    assert not steps(trace_of(spooling, second)) & once
    assert steps(trace_of(spooling, second)) >= {"snapshot.wait", "snapshot.acquire"}


def test_a_write_is_traced_by_its_pattern_with_hook_and_commit(spooling):
    trace = trace_of(spooling, spooling.newcomer().post(NOTES, json={"title": "One"}))
    assert trace["route"] == "/api/collections/{collection}/records"
    named = {step.partition(" at ")[0] for step in steps(trace)}
    assert named >= {"auth", "hook.record_create_request", "commit"}
    hooks = [step for step in steps(trace) if step.startswith("hook.")]
    assert any(re.fullmatch(r"hook\.record_create_request at notes\.py:\d+", h) for h in hooks)


def test_failed_and_head_requests_are_traced_with_their_status(spooling):
    alice = spooling.newcomer()
    responses = [
        alice.post(QUERY, json={"sql": "DELETE FROM notes"}),
        alice.head("/api/context/schema"),
        alice.get(f"{NOTES}/absent"),
    ]
    traces = [trace_of(spooling, response) for response in responses]
    assert [(t["method"], t["status"]) for t in traces] == [
        ("POST", 400),
        ("HEAD", 200),
        ("GET", 404),
    ]


def test_no_secret_body_query_string_path_or_result_is_recorded(spooling):
    alice = spooling.newcomer()
    login = {"identity": alice.email, "password": alice.password}
    responses = [
        alice.post(NOTES, json={"title": "§ in a body"}),
        alice.get(NOTES, params={"filter": "title != '§'"}),
        alice.post("/api/echo/§", json={}),
        alice.get("/api/§"),
        alice.post(QUERY, json={"sql": "SELECT title, ?, '§' FROM notes -- §", "params": ["§"]}),
        alice.post("/api/context/search", json={"index": "notes", "query": "§ body"}),
        alice.get("/api/context/schema", headers={"X-Context-Correlation-Id": "not valid!"}),
        alice.post("/api/collections/users/auth-with-password", json=login),
    ]
    text = json.dumps([trace_of(spooling, response) for response in responses], ensure_ascii=False)
    for secret in ("§", "%C2", "not valid", alice.token[-20:], alice.password, alice.email):
        assert secret not in text


@pytest.mark.parametrize(
    "condition",
    [
        '"Brien" = title',
        'title BETWEEN "A" AND "Brien"',
        "title = \u2018Ann Brien\u2019",
        "title = `Brien`",
        "title = Brien",
        "title = 'Ann O'Brien'",
    ],
)
def test_a_badly_quoted_value_is_not_recorded(spooling, condition):
    sql = f"SELECT id FROM notes WHERE {condition}"
    trace = trace_of(spooling, spooling.newcomer().post(QUERY, json={"sql": sql}))
    assert trace["sql"].startswith("SELECT")
    assert "Brien" not in trace["sql"]


def test_guests_superusers_health_and_pages_leave_no_trace(spooling):
    alice, operator = spooling.newcomer(), spooling.superuser()
    unrecorded = [spooling.guest.post(QUERY, json={}), operator.get("/api/context/maintenance")]
    assert not any(REQUEST_ID in alice.get(path).headers for path in ("/api/health", "/"))
    trace_of(spooling, alice.get("/api/context/schema"))
    text = spool_of(spooling).read_text()
    assert not any(response.headers[REQUEST_ID] in text for response in unrecorded)


def test_a_write_that_waited_for_the_lock_is_traced_once(spooling):
    alice = spooling.newcomer()
    with ThreadPoolExecutor() as pool:
        with spooling.locked():
            write = pool.submit(alice.post, NOTES, json={"title": "Late"})
            trace_of(spooling, alice.get("/api/context/schema"))
        assert trace_of(spooling, write.result())["status"] == 200
    mine = [trace for trace in spooled(spool_of(spooling)) if trace["user_id"] == alice.id]
    assert [trace["method"] for trace in mine] == ["GET", "POST"]


def test_a_spool_that_cannot_be_written_fails_no_request(spooling):
    alice, spool = spooling.newcomer(), spool_of(spooling)
    spool.chmod(0o644)
    try:
        assert alice.get("/api/context/schema").status_code == 200
        wait_for(lambda: "traces dropped" in spooling.log(), "the warning")
    finally:
        spool.chmod(0o600)
    assert trace_of(spooling, alice.get("/api/context/schema"))


def test_the_buffer_traces_only_requests_that_ask(buffering):
    alice = buffering.newcomer()
    asked = [
        REQUEST_ID in alice.get("/api/context/schema", headers={"X-Context-Trace": value}).headers
        for value in ("", "true", "0", "1")
    ]
    assert asked == [False, False, False, True]


def fetch_path(account, **headers):
    headers = {"X-Context-Trace": "1"} | headers
    response = account.post(QUERY, json={"sql": "SELECT 'text'"}, headers=headers)
    return f"/api/context/traces/{response.headers[REQUEST_ID]}"


def test_a_buffered_trace_can_be_fetched_again_and_holds_sql_only_on_request(buffering):
    alice = buffering.newcomer()
    path = fetch_path(alice)
    first, second = (alice.get(path, headers={"X-Context-Trace": "1"}) for _ in range(2))
    assert first.json() == second.json()
    assert first.headers["cache-control"] == "no-store"
    assert REQUEST_ID not in first.headers
    assert "sql" not in first.json()
    with_sql = alice.get(fetch_path(alice, **{"X-Context-Capture-Sql": "1"}))
    assert with_sql.json()["sql"] == "SELECT 'text'"


def test_a_buffered_trace_is_for_its_own_account_until_its_token_key_changes(buffering):
    alice, bob, operator = buffering.newcomer(), buffering.newcomer(), buffering.superuser()
    path = fetch_path(alice)
    statuses = [client.get(path).status_code for client in (alice, bob, buffering.guest, operator)]
    assert statuses == [200, 404, 401, 403]
    assert alice.get("/api/context/traces/nonsense").json()["message"] == "Trace not found."
    change = {"password": "another-password", "passwordConfirm": "another-password"}
    operator.patch(f"/api/collections/users/records/{alice.id}", json=change).raise_for_status()
    assert buffering.login(alice.email, "another-password").get(path).status_code == 404


def test_another_origin_may_read_the_request_id(buffering):
    headers = {"X-Context-Trace": "1", "Origin": "http://localhost:3000"}
    response = buffering.newcomer().get("/api/context/schema", headers=headers)
    assert REQUEST_ID in response.headers["access-control-expose-headers"].lower()


def test_a_spool_that_others_can_read_stops_the_start(tmp_path):
    worker = FilteredApp(tmp_path, tracing=TO_FILE | {"path": "open.jsonl"})
    (tmp_path / "open.jsonl").touch()
    (tmp_path / "open.jsonl").chmod(0o644)
    done = worker.run("serve", "--http", "127.0.0.1:0", check=False, stdin=subprocess.DEVNULL)
    assert done.returncode == 1
    assert "tracing.path" in done.stderr
    assert "chmod 600" in done.stderr

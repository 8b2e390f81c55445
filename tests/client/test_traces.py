"""`pcx traces`, against the real observecontext."""

import json
import subprocess
import time

import pytest

from pcx_client import session
from pcx_client.commands import account
from pcx_client.server import SCHEMA_PATH
from pcx_worker.tracing.buffer import MAX_TRACES_PER_ACCOUNT
from pcx_worker.tracing.spool import Spool
from pcx_worker.tracing.spool_file import Rotation
from support.filtered_app import rows
from support.traces import make_trace
from support.worker import BIN, ROOT, Worker

NOTHING = {"uploaded": 0, "already_stored": 0, "refused": 0, "unreadable": 0}


@pytest.fixture(scope="module")
def observecontext(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("observe") / "pb_data"
    env = {"PYTHONDONTWRITEBYTECODE": "1"}
    with Worker(ROOT / "apps/observecontext", data_dir=data_dir, env=env) as worker:
        yield worker


@pytest.fixture
def uploader(observecontext, home, monkeypatch):
    account = observecontext.user(f"{home.name}@example.com")
    monkeypatch.setenv("PCX_TRACES_URL", observecontext.url)
    monkeypatch.setenv("PCX_TRACES_TOKEN", account.token)
    return account


def timed(number, **changes):
    trace = make_trace(number, duration=(number + 1) / 1000, **changes)
    start = trace.recording.started
    trace.recording.spans.append(("sql.execute", start, start + trace.duration / 2))
    return trace


def write_spool(path, traces, keep=100):
    spool = Spool(path, Rotation(max_bytes=4000, keep=keep))
    spool.start()
    for trace in traces:
        spool.add(trace)
    spool.close()
    return path


def stored(account):
    counts = ", ".join(
        f"(SELECT count(*) FROM {name})" for name in ("operations", "traces", "spans")
    )
    return rows(account, f"SELECT {counts}")[0]


def test_a_spool_goes_up_with_its_rotated_files_and_never_twice(pcx, uploader, home):
    spool = write_spool(home / "traces.jsonl", map(timed, range(35)))
    assert list(home.glob("*.gz"))
    assert pcx("traces", "upload", spool).json == NOTHING | {"uploaded": 35}
    write_spool(spool, map(timed, range(35, 47)), keep=None)
    assert (home / "traces.jsonl.1").exists()
    assert pcx("traces", "upload", home).json == NOTHING | {"uploaded": 12, "already_stored": 35}
    assert stored(uploader) == [47, 47, 47]


def test_two_uploads_at_once_store_each_trace_once(uploader, home):
    traces = [timed(number, correlation_id=f"job{number % 4}") for number in range(60)]
    command = [BIN / "pcx", "traces", "upload", write_spool(home / "traces.jsonl", traces)]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    counts = [json.loads(run.communicate()[0]) for run in runs]
    assert [run.returncode for run in runs] == [0, 0]
    assert sum(count["uploaded"] for count in counts) == 60
    assert stored(uploader) == [4, 60, 60]


def test_bad_lines_are_named_and_the_rest_go_up(pcx, uploader, home):
    good, refused = timed(1).encode(), timed(2, status=9999).encode()
    lines = [b"nonsense", refused, good, good, b'{"version": 2}', b'{"version":1,"still being']
    (home / "traces.jsonl").write_bytes(b"\n".join(lines))
    outcome = pcx("traces", "upload", "traces.jsonl", status=1)
    assert outcome.json == NOTHING | {"uploaded": 1, "refused": 1, "unreadable": 2}
    assert all(text in outcome.err for text in ("traces.jsonl:1:", "traces.jsonl:5:", "status:"))
    assert stored(uploader) == [1, 1, 1]


def test_a_trace_that_another_client_stored_is_not_stored_again(pcx, uploader, home):
    spool = write_spool(home / "traces.jsonl", [timed(1), timed(2)])
    operation = uploader.post("/api/collections/operations/records", json={"client_key": "other"})
    body = json.loads(timed(1).encode()) | {"operation": operation.json()["id"]}
    uploader.post("/api/collections/traces/records", json=body).raise_for_status()
    assert pcx("traces", "upload", spool).json == NOTHING | {"uploaded": 1, "already_stored": 1}


def test_a_traced_command_queues_both_views_until_they_are_uploaded(pcx, alice, uploader, home):
    assert pcx("--trace-sql", "sql", "SELECT 1").err == ""
    pcx("create", "notes", {}, "--trace", status=1)
    assert pcx("traces", "upload").json == NOTHING | {"uploaded": 4}
    assert rows(uploader, "SELECT service, status, sql FROM traces ORDER BY 2, 1") == [
        ["notes", 200, "SELECT 1"],
        ["pcx", 200, ""],
        ["notes", 400, ""],
        ["pcx", 400, ""],
    ]
    assert stored(uploader)[0] == 2
    assert pcx("traces", "upload").json == NOTHING


def queued_lines(home):
    [queued] = home.glob("state/pcx/traces/*")
    return queued.read_text().splitlines()


def test_a_command_keeps_more_traces_than_the_app_holds(pcx, alice, home, monkeypatch):
    def ask_often(args):
        for _ in range(MAX_TRACES_PER_ACCOUNT + 6):
            session.connect(args).send("GET", SCHEMA_PATH)

    monkeypatch.setattr(account, "whoami", ask_often)
    assert pcx("--trace", "whoami").err == ""
    assert len(queued_lines(home)) == 2 * (MAX_TRACES_PER_ACCOUNT + 6)


def test_a_trace_that_the_app_has_dropped_costs_no_other(pcx, alice, home, monkeypatch):
    def ask_around_a_flood(args):
        session.connect(args).send("GET", SCHEMA_PATH)
        for _ in range(MAX_TRACES_PER_ACCOUNT):
            alice.get(SCHEMA_PATH, headers={"X-Context-Trace": "1"})
        session.connect(args).send("GET", SCHEMA_PATH)

    monkeypatch.setattr(account, "whoami", ask_around_a_flood)
    assert "1 of the traces could not be kept" in pcx("--trace", "whoami").err
    assert len(queued_lines(home)) == 2


def test_tracing_a_command_that_makes_no_request_is_silent(pcx):
    assert pcx("--trace", "newid").err == ""


def test_the_stores_token_goes_to_no_other_address(pcx, uploader, filtered_app):
    assert "not logged in" in pcx("traces", "upload", "--to", filtered_app.url, status=1).err


def test_the_queue_outlives_a_failed_upload(pcx, alice, filtered_app, uploader, monkeypatch):
    pcx("--trace", "schema")
    with monkeypatch.context() as patch:
        patch.setenv("PCX_TRACES_TOKEN", alice.token)
        patch.delenv("PCX_TRACES_URL")
        assert "observecontext" in pcx("traces", "upload", "--to", filtered_app.url, status=1).err
    assert pcx("traces", "upload").json["uploaded"] == 2


def test_a_trace_goes_straight_from_the_buffer(pcx, alice, uploader):
    response = alice.get("/api/context/schema", headers={"X-Context-Trace": "1"})
    words = "traces", "upload", "--request-id"
    request_id = response.headers["x-context-request-id"]
    assert [pcx(*words, request_id).json["uploaded"] for _ in range(2)] == [1, 0]
    assert "two minutes" in pcx(*words, "0" * 32, status=1).err


def test_the_report_is_the_same_from_a_spool_and_from_the_store(pcx, uploader, home):
    old = {"route": "/api/old", "started_at": time.time() - 7200}
    traces = [*map(timed, range(11)), timed(99, **old), timed(49, service="other")]
    spool = write_spool(home / "traces.jsonl", traces)
    pcx("traces", "upload", spool)
    for selection in ([], ["--since", "1h"], ["--service", "other"], ["--limit", 1]):
        assert (
            pcx("traces", "report", *selection).json
            == pcx("traces", "report", spool, *selection).json
        )
    report = pcx("traces", "report").json
    assert [row["p95_ms"] for row in report["routes"]] == [100, 50, 10.5]
    assert report["steps"][0]["name"] == "sql.execute"
    assert "/api/old" not in pcx("traces", "report", "--since", "1h", "--csv").out
    assert "Slowest steps" in pcx("traces", "report", "--format", "table").out

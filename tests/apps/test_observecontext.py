import json
import os
import secrets
import subprocess

import pytest

from pcx_worker.sdk.testing import refused
from pcx_worker.sdk.visibility import Scene, doors_of
from support.lock_contract import check_lock
from support.skills import run_examples
from support.worker import BIN, ROOT

SPAN = {"name": "auth", "offset_ms": 1, "duration_ms": 2}


def operation(account):
    return account.create("operations", client_key=secrets.token_hex(8))


def trace(account, within=None, **values):
    request = {"version": 1, "service": "s", "method": "GET", "request_id": secrets.token_hex(16)}
    timing = {"started_at": "2026-01-05T09:00:00.123456Z", "duration_ms": 10, "spans": [SPAN]}
    place = {"operation": (within or operation(account))["id"]}
    return account.create("traces", **request | timing | place | values)


@pytest.fixture(scope="module")
def scene(served):
    scene = Scene(served, "overseer revoked one two")
    see = scene.expect
    for name, trusted in (("overseer", True), ("revoked", False)):
        grant = {"account": scene.people[name].email, "can_view_all_traces": trusted}
        see(served.superuser.create("trace_authority", **grant), "")
    for name in ("overseer", "one", "two"):
        account, readers = scene.people[name], f"overseer {name}"
        scene.expect_account(name, readers)
        stored = see(trace(account, see(operation(account), readers)), readers)
        see(*scene.find("spans", trace=stored["id"]), readers)
    return scene


@pytest.mark.parametrize("door", doors_of(search=False))
def test_who_sees_what(scene, door):
    scene.check(door)


def test_every_example_in_the_skill_works(served, tmp_path):
    run_examples(served, tmp_path)


def test_under_the_lock_reads_go_on_and_a_write_waits(served):
    check_lock(served, "operations", client_key="locked")


def test_a_real_spool_is_uploaded_once_with_all_its_spans(served, start_app, tmp_path):
    deals, uploader = start_app(ROOT / "apps" / "dealcontext", sample=True), served.account("ops")
    first = deals.sample["accounts"][0]
    ada = deals.login(first["email"], first["password"])
    ada.sql("SELECT id FROM deals WHERE title != 'secret'")
    ada.search("notes", "fuel")
    ada.batch(*[("POST", "organizations", {"name": "x"})] * 20)
    deals.stop()
    spool = deals.data_dir / "traces.jsonl"
    env = os.environ | {"HOME": str(tmp_path), "PCX_TRACES_TOKEN": uploader.token}
    for _ in range(2):
        subprocess.run(
            [BIN / "pcx", "traces", "upload", spool, "--to", served.url], env=env, check=True
        )
    written = [json.loads(line) for line in spool.read_text().splitlines()]
    stored = uploader.sql(
        "SELECT t.request_id, count(*) AS spans FROM traces t JOIN spans s ON s.trace = t.id "
        "GROUP BY t.id"
    )
    assert len(written) >= 3
    assert {row["request_id"]: row["spans"] for row in stored} == {
        each["request_id"]: len(each["spans"]) for each in written
    }
    assert "secret" not in str(uploader.sql("SELECT sql FROM traces"))


@pytest.mark.parametrize(
    "spans",
    [
        [SPAN, SPAN | {"duration_ms": 9.5}],
        [SPAN | {"offset_ms": -1}],
        [SPAN | {"duration_ms": "2"}],
        [SPAN | {"trace": "traces000000001"}],
        [SPAN] * 129,
        {"auth": 2},
    ],
)
def test_a_trace_with_a_bad_span_leaves_nothing_behind(ann, spans):
    within = operation(ann)
    with refused(400, "spans"):
        trace(ann, within, spans=spans)
    assert not ann.sql("SELECT 1 FROM traces WHERE operation = ?", within["id"])


def test_an_unknown_field_is_refused(ann):
    with refused(400, "no field password"):
        trace(ann, password="x")


def test_a_request_is_stored_once_for_each_uploader(ann, bob):
    request_id = trace(ann)["request_id"]
    with refused(400, "unique"):
        trace(ann, request_id=request_id)
    assert trace(bob, request_id=request_id)


def test_nobody_adds_to_anothers_operation_or_changes_a_trace(served, ann, bob):
    with refused(400):
        trace(bob, operation(ann))
    with refused(403):
        bob.create("trace_authority", account=bob.id, can_view_all_traces=True)
    with refused(403, "never change"):
        served.superuser.update("traces", trace(ann)["id"], status=500)

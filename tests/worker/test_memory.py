"""Requests that would need much memory wait or are refused, and the others are still answered."""

import io
import threading

import pytest
from PIL import Image

from pcx_worker import memory
from pcx_worker.errors import ApiError
from pcx_worker.memory import MIB, Budget, Reservation
from support.worker import Worker, wait_for, write_app

NOTES = "/api/collections/notes/records"
MIGRATION = """
    from pcx_worker.sdk import *

    def up(app):
        fields = [EditorField("body"), JSONField("data"), FileField("photo", max_size=50_000_000)]
        signed_in = "@request.auth.id != ''"
        app.save(Collection("notes", fields, create_rule=signed_in, list_rule="", view_rule=""))
"""


@pytest.fixture
def budget(monkeypatch):
    monkeypatch.setenv(memory.LIMIT_VARIABLE, str(25 * MIB))
    return Budget()


def status_of(budget, size):
    try:
        with Reservation(budget):
            memory.reserve(size)
    except ApiError as error:
        return error.status
    return 200


def test_a_full_budget_turns_away_large_work_and_not_small(budget, monkeypatch):
    monkeypatch.setattr(memory, "WAIT_SECONDS", 0)
    budget.take(budget.total, 0)
    assert [status_of(budget, size) for size in (MIB, 2 * MIB, 11 * MIB)] == [200, 503, 413]
    budget.give_back(budget.total)
    assert [status_of(budget, budget.total) for _ in range(2)] == [200, 200]


def test_work_waits_for_room(budget):
    budget.take(budget.total, 0)
    outcomes = []
    waiter = threading.Thread(target=lambda: outcomes.append(status_of(budget, 5 * MIB)))
    waiter.start()
    wait_for(lambda: budget._waiters or outcomes)
    budget.give_back(budget.total)
    waiter.join()
    assert outcomes == [200]


def test_without_a_limit_any_request_runs_alone(monkeypatch):
    monkeypatch.delenv(memory.LIMIT_VARIABLE, raising=False)
    assert status_of(Budget(), 5 * memory.BUDGET_WITHOUT_LIMIT) == 200


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    folder = write_app(tmp_path_factory.mktemp("memory"), {"pb_migrations/1_notes.py": MIGRATION})
    with Worker(folder, env={memory.LIMIT_VARIABLE: str(100 * MIB)}) as worker:
        yield worker


@pytest.fixture(scope="module")
def ann(worker):
    return worker.user("ann@example.com")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"body": "a" * 3_000_000}, 200),
        ({"body": "a" * 3_000_000 + "😀"}, 413),
        ({"data": [{}] * 300_000}, 413),
    ],
    ids=["plain", "wide", "many values"],
)
def test_a_body_is_weighed_by_what_it_becomes(ann, body, status):
    response = ann.post(NOTES, json=body)
    assert response.status_code == status
    assert status == 200 or "memory_limit" in response.text


def test_a_caller_who_cannot_succeed_is_refused_before_the_body_is_decoded(worker):
    options = {"content": b"{" * 3_000_000, "headers": {"content-type": "application/json"}}
    assert worker.client().post(NOTES, **options).json()["message"] == "Failed to create record."


def test_a_page_of_long_rows_is_refused_and_a_shorter_one_is_not(ann):
    for _ in range(6):
        ann.post(NOTES, json={"body": "a" * 3_000_000}).raise_for_status()
    assert [ann.get(NOTES, params={"perPage": n}).status_code for n in (30, 2)] == [413, 200]


@pytest.mark.parametrize(("kind", "size"), [("JPEG", (100, 100)), ("PNG", (4000, 3000))])
def test_a_phone_photo_gets_its_thumbnail_and_too_large_an_image_is_served_whole(ann, kind, size):
    Image.new("RGB", (4000, 3000), "teal").save(photo := io.BytesIO(), kind)
    note = ann.post(NOTES, files={"photo": (f"a.{kind}", photo.getvalue())}).json()
    served = ann.get(f"/api/files/notes/{note['id']}/{note['photo']}?thumb=100x100")
    assert Image.open(io.BytesIO(served.content)).size == size

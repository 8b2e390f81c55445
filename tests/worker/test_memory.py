"""Requests that would need much memory wait or are refused, and the others are still answered."""

import io
import json
import socket
import threading
from contextlib import ExitStack, closing

import pytest
from PIL import Image

from pcx_worker import memory
from pcx_worker.errors import ApiError
from pcx_worker.http.parsing import LONG_HEAD_BYTES, MAX_LONG_HEADS
from pcx_worker.memory import MIB, Budget, Reservation
from support.in_process_app import InProcessApp, failure
from support.streams import Stream
from support.worker import Worker, wait_for, write_app

NOTES, CARDS = "/api/collections/notes/records", "/api/collections/cards/records"
HEAVY_FOLDER = f"/api/collections/folders/records/{'a' * 15}"
"""It holds eight notes of 3 MB."""
CONFIG = {"authCollection": "users", "tables": {"notes": [], "cards": []}, "timeoutMs": 30_000}
FETCH = """
    routerAdd("GET", "/fetch", (e) => {
      e.json(200, $http.send({ url: e.request.url.query().get("url") }).statusCode)
    })
"""
MIGRATION = """
    from pcx_worker.sdk import *

    def up(app):
        rules = {f"{each}_rule": "" for each in ("list", "view", "create", "update", "delete")}
        app.save(Collection("folders", [EditorField("name")], **rules))
        folder = dict(collection_id="folders", max_select=1, cascade_delete=True)
        fields = [EditorField("body"), JSONField("data"), FileField("photo", max_size=50_000_000)]
        rules["create_rule"] = "@request.auth.id != ''"
        app.save(Collection("notes", [*fields, RelationField("folder", **folder)], **rules))
        fields = [TextField("text"), RelationField("folder", **folder)]
        app.save(Collection("cards", fields, **rules))
        for name, size in (("a" * 15, 1), ("b" * 15, 50_000)):
            app.create("folders", {"id": name, "name": "a" * size})
        app.sql(f'''
            WITH RECURSIVE each(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM each LIMIT 1000)
            INSERT INTO cards (text, folder)
            SELECT printf('%.4999c😀', 'a'), '{"b" * 15}' FROM each;
            INSERT INTO notes (body, folder)
            SELECT printf('%.3000000c', 'a'), '{"a" * 15}' FROM cards LIMIT 8
        ''')
        settings = app.settings.copy()
        settings.batch.enabled, settings.batch.timeout = True, 60
        app.save(settings)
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


def test_work_that_may_not_wait_is_refused_at_once(budget, monkeypatch):
    monkeypatch.setattr(memory, "WAIT_SECONDS", 3600)
    with budget.holding(budget.total), pytest.raises(memory.ShortOfMemory, match="try again"):
        Reservation(budget, may_wait=lambda: False).add(2 * MIB)


def test_room_that_was_needed_for_a_while_is_used_again(budget):
    with Reservation(budget):
        for _ in range(3):
            with memory.temporarily():
                memory.reserve(budget.total)


def test_a_snapshot_needs_room_for_its_largest_row(budget, tmp_path):
    with closing(InProcessApp(tmp_path)) as space:
        space.collection("notes", "body")
        space.insert("notes", "id, body", [("alice", "a" * 3 * MIB), ("bob", "b")])
        space.start({"notes": ["id", "body"]}, snapshot={"filters": {"notes": "id = :requester"}})
        with Reservation(budget):
            assert failure(space.ask, "SELECT count(*) FROM notes", "alice").status == 413
            assert space.rows("SELECT count(*) FROM notes", "bob") == [[1]]


@pytest.mark.parametrize("write", ["write", "write_from_outside"])
def test_a_snapshot_needs_room_for_a_large_row_that_comes_later(budget, tmp_path, write):
    with closing(InProcessApp(tmp_path)) as space:
        space.collection("notes", "body:editor")
        space.insert("notes", "id, body", [("alice", "a"), ("bob", "b")])
        space.start({"notes": ["id", "body"]}, snapshot={"filters": {"notes": "id = :requester"}})
        count, change = "SELECT count(*) FROM notes", "UPDATE notes SET body = ? WHERE id = 'alice'"
        with Reservation(budget):
            assert space.rows(count, "alice") == space.rows(count, "bob") == [[1]]
            getattr(space, write)(change, ["a" * 3 * MIB])
            assert failure(space.ask, count, "alice").status == 413
            assert space.rows(count, "bob") == [[1]]
            getattr(space, write)(change, ["short again"])
            assert space.rows(count, "alice") == [[1]]


def test_buffers_shrink_as_connections_multiply():
    sizes = [memory.buffer_size(count, 65_536) for count in (0, 100, 1024, 4096)]
    assert sizes == [65_536, 65_536, 8192, 4096]


def test_without_a_limit_any_request_runs_alone(monkeypatch):
    monkeypatch.delenv(memory.LIMIT_VARIABLE, raising=False)
    assert status_of(Budget(), 5 * memory.BUDGET_WITHOUT_LIMIT) == 200


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    files = {"pb_migrations/1_notes.py": MIGRATION, "pocketcontext.json": CONFIG}
    folder = write_app(tmp_path_factory.mktemp("memory"), files | {"pb_hooks/a.pb.js": FETCH})
    with Worker(
        folder, env={memory.LIMIT_VARIABLE: str(100 * MIB), "no_proxy": "127.0.0.1"}
    ) as worker:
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
    assert [ann.get(NOTES, params={"perPage": n}).status_code for n in (30, 2)] == [413, 200]


def is_too_heavy(response):
    return response.status_code == 413 and "memory_limit" in response.text


def tool_answer(account, tool, **arguments):
    params = {"name": tool, "arguments": arguments}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return account.post("/mcp", json=call).json()["result"]["structuredContent"]


def test_a_form_is_weighed_by_its_escapes(ann):
    assert is_too_heavy(ann.post(NOTES, data={"body": "é" * 200_000}))
    assert ann.post(NOTES, data={"body": "e" * 1_200_000}).status_code == 200


def test_many_short_values_count_too(ann):
    assert is_too_heavy(ann.get(CARDS, params={"perPage": 1000}))
    assert ann.get(CARDS, params={"perPage": 200}).status_code == 200


def test_an_expanded_record_counts_each_time_that_the_answer_repeats_it(ann):
    assert ann.get(CARDS, params={"perPage": 300}).status_code == 200
    assert is_too_heavy(ann.get(CARDS, params={"perPage": 300, "expand": "folder"}))


def test_too_heavy_an_expand_refuses_a_read_and_is_left_out_of_a_write_and_its_event(ann):
    expand = {"expand": "notes_via_folder"}
    assert is_too_heavy(ann.get(HEAVY_FOLDER, params=expand))
    assert (
        tool_answer(ann, "get_record", collection="folders", id="a" * 15, **expand)["status"] == 413
    )
    with Stream(ann, f"folders/*?options={json.dumps({'query': expand})}") as stream:
        written = ann.patch(HEAVY_FOLDER, params=expand, json={"name": "New"}).json()
        for record in (written, stream.next()[1]["record"]):
            assert (record["name"], record.get("expand", {})) == ("New", {})


def test_a_write_that_would_hold_too_many_stored_rows_is_refused_whole(ann):
    heavy = f"SELECT id FROM notes WHERE folder = '{'a' * 15}'"
    ids = [id for (id,) in ann.post("/api/context/query", json={"sql": heavy}).json()["rows"]]
    rows = [{"id": id, "data": 1} for id in ids]
    assert is_too_heavy(ann.post("/api/context/bulk", json={"collection": "notes", "rows": rows}))
    requests = [{"method": "DELETE", "url": f"{NOTES}/{id}"} for id in ids]
    assert "memory_limit" in ann.post("/api/batch", json={"requests": requests}).text
    left = ann.post("/api/context/query", json={"sql": f"{heavy} AND data IS NULL"})
    assert len(left.json()["rows"]) == 8


def test_the_rows_that_a_bulk_call_selects_are_weighed(ann):
    body = {"collection": "notes", "sql": "SELECT text || text AS body FROM cards"}
    assert is_too_heavy(ann.post("/api/context/bulk", json=body))


def test_heavy_history_comes_in_pages_and_is_undone_in_parts(ann):
    note = ann.post(NOTES, json={}).json()["id"]
    writes = (
        ann.patch(f"{NOTES}/{note}", json={"body": letter * 2_000_000}) for letter in "abcdefg"
    )
    changes = [each.headers["x-context-change"] for each in writes]
    page, listed = {"hasMore": True, "cursor": ""}, []
    while page["hasMore"]:
        query = {"record": note, "after": page["cursor"]}
        page = ann.get("/api/context/changes", params=query).json()
        listed += [item["change"] for item in page["items"]]
    assert listed[1:] == changes
    assert is_too_heavy(ann.post("/api/context/undo", json={"changes": changes}))
    assert ann.post("/api/context/undo", json={"changes": changes[-1:]}).status_code == 200


@pytest.mark.parametrize(("end", "status"), [("", None), ("😀", 413)], ids=["plain", "wide"])
def test_a_file_that_a_tool_reads_is_weighed_as_text(ann, end, status):
    note = ann.post(NOTES, files={"photo": ("a.txt", ("a" * 8_000_000 + end).encode())}).json()
    assert tool_answer(ann, "read_file", collection="notes", id=note["id"]).get("status") == status


def test_an_answer_that_a_script_fetches_is_weighed(worker, ann):
    note = ann.post(NOTES, files={"photo": ("a.bin", bytes(6_000_000))}).json()
    url = f"{worker.url}/api/files/notes/{note['id']}/{note['photo']}"
    assert is_too_heavy(ann.get("/fetch", params={"url": url}))
    assert ann.get("/fetch", params={"url": f"{worker.url}/api/health"}).json() == 200


def test_markdown_that_does_not_fit_comes_back_unformatted(ann):
    [[token]] = ann.post("/api/context/markdown", json={"texts": ["*a* " * 20_000]}).json()[
        "documents"
    ]
    assert token["type"] == "plain"


def test_a_statement_needs_room_in_the_budget_for_its_whole_heap(ann):
    def concatenating(count):
        lists = ", ".join(
            f"length(group_concat(substr(text, 1, 900), '{n}'))" for n in range(count)
        )
        return ann.post("/api/context/query", json={"sql": f"SELECT {lists} FROM cards"})

    assert concatenating(5).status_code == 200
    assert is_too_heavy(concatenating(30))


def test_an_answer_counts_until_its_client_has_read_it(worker, ann):
    query = {"filter": f"folder = '{'a' * 15}'", "perPage": 4}
    heavy = ann.post(NOTES, json={"body": "a" * 1_500_000 + "😀"}).json()["id"]
    # The page takes most of the budget, and is far more than the kernel buffers.
    with worker.client().stream("GET", NOTES, params=query) as unread:
        # An update with no hooks runs in its transaction, and so does not wait for room.
        assert ann.patch(f"{NOTES}/{heavy}", json={}).status_code == 503
        assert ann.get(CARDS).status_code == 200
        assert len(json.loads(unread.read())["items"]) == 4
    wait_for(lambda: ann.patch(f"{NOTES}/{heavy}", json={}).status_code == 200)


def test_only_so_many_requests_have_a_long_head_at_once(worker):
    long = {"X-Long": "a" * LONG_HEAD_BYTES}

    def status(headers):
        return worker.guest.get("/api/health", headers=headers).status_code

    with ExitStack() as sockets:

        def hold_more():
            for _ in range(MAX_LONG_HEADS // 2):
                client = sockets.enter_context(socket.create_connection(("127.0.0.1", worker.port)))
                client.sendall(b"GET / HTTP/1.1\r\nX-Long: " + b"a" * LONG_HEAD_BYTES)
            return status(long)

        wait_for(lambda: hold_more() == 503)
        assert status({}) == 200
    wait_for(lambda: status(long) == 200)


@pytest.mark.parametrize(("kind", "size"), [("JPEG", (100, 100)), ("PNG", (4000, 3000))])
def test_a_phone_photo_gets_its_thumbnail_and_too_large_an_image_is_served_whole(ann, kind, size):
    Image.new("RGB", (4000, 3000), "teal").save(photo := io.BytesIO(), kind)
    note = ann.post(NOTES, files={"photo": (f"a.{kind}", photo.getvalue())}).json()
    served = ann.get(f"/api/files/notes/{note['id']}/{note['photo']}?thumb=100x100")
    assert Image.open(io.BytesIO(served.content)).size == size

import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import psutil
import pytest

from support.worker import wait_for

COUNTING = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
ENDLESS = COUNTING + "SELECT sum(i) FROM n"
GREEDY = COUNTING + "SELECT median(i), median(i + 1), median(i + 2) FROM n"
BROWSER = {"Origin": "https://app.example.com"}


def query(client, sql, headers=None, **keys):
    return client.post("/api/context/query", json={"sql": sql} | keys, headers=headers)


def search(client, text, headers=None, **keys):
    body = {"index": "deals", "query": text} | keys
    return client.post("/api/context/search", json=body, headers=headers)


def create(client, collection, **values):
    response = client.post(f"/api/collections/{collection}/records", json=values)
    return response.raise_for_status().json()["id"]


def exposed_headers(response):
    return {name.strip() for name in response.headers["access-control-expose-headers"].split(",")}


def test_a_record_can_be_queried_as_soon_as_it_is_written(shared):
    deal = create(shared.alice, "deals", title="Foo")
    sql = "SELECT title FROM deals WHERE id = ?"
    response = query(shared.alice, sql, params=[deal])
    assert response.json() == {"columns": ["title"], "rows": [["Foo"]], "truncated": False}
    assert response.headers["cache-control"] == "no-store"
    assert not {"x-context-scope", "x-context-snapshot-at"} & set(response.headers)
    response = query(shared.alice, sql, params=[deal], format="csv")
    assert (response.text, response.headers["x-context-truncated"]) == ("title\nFoo\n", "false")
    assert response.headers["content-type"] == "text/csv; charset=utf-8"


def test_only_the_configured_collection_is_let_in(shared):
    callers = [
        (shared.guest, 401),
        (shared.client("not-a-token"), 401),
        (shared.user("eve@example.com", "outsiders"), 403),
        (shared.superuser(), 403),
    ]
    for client, status in callers:
        answers = client.get("/api/context/schema"), query(client, "SELECT 1"), search(client, "a")
        assert [answer.status_code for answer in answers] == [status] * 3
        assert answers[1].json().keys() == {"data", "message", "status"}


def test_the_schema_answers_get_and_head(shared):
    response, head = (shared.alice.request(verb, "/api/context/schema") for verb in ("GET", "HEAD"))
    assert (head.status_code, head.content, head.headers["cache-control"]) == (200, b"", "no-store")
    assert response.json()["permissionModel"] == "shared"
    assert '"title"' in response.text
    assert "secret" not in response.text
    assert "snapshotLimits" not in response.text


def test_a_refusal_has_the_error_shape_and_is_not_cached(shared):
    response = query(shared.alice, "SELECT titel FROM deals")
    assert response.json() == {
        "data": {},
        "message": "SQL query rejected: no such column: titel. Did you mean title?",
        "status": 400,
    }
    assert response.headers["cache-control"] == "no-store"


@pytest.mark.parametrize("route", ["query", "search"])
@pytest.mark.parametrize(
    "body",
    [b"", b"null", b"[]", b'{"index":"deals","query":"a"}{}', b"[" * 60_000, b" " * 70_000 + b"{}"],
    ids=["empty", "null", "array", "second object", "nested", "long"],
)
def test_a_malformed_body_is_a_400(shared, route, body):
    response = shared.alice.post(f"/api/context/{route}", content=body)
    assert response.status_code == 400
    assert "_pcx" not in response.text


def test_routes_exist_only_where_they_are_configured(shared, serve):
    assert shared.alice.get("/api/context/snapshot").status_code == 404
    with serve() as worker:
        assert search(worker.guest, "a").status_code == 404


def test_shared_search_finds_what_was_just_written(shared):
    for title in ("Crème brûlée", "Creme fraiche"):
        create(shared.superuser(), "deals", title=title, secret="zebra")
    response = search(shared.alice, "CREME", BROWSER, limit=1)
    (hit,) = response.json()["hits"]
    assert hit.keys() == {"id", "score", "excerpt"}
    assert (response.json()["truncated"], response.headers["x-context-truncated"]) == (True, "true")
    assert response.headers["cache-control"] == "no-store"
    assert "X-Context-Truncated" in exposed_headers(response)
    assert search(shared.alice, "zebra").json()["hits"] == []


def test_a_schema_change_takes_effect_at_once_and_exposes_nothing_more(shared):
    admin, path = shared.superuser(), "/api/collections/folders"

    def columns_after(fields):
        admin.patch(path, json={"fields": fields}).raise_for_status()
        return query(shared.alice, "SELECT * FROM folders").json()["columns"]

    key, name = admin.get(path).json()["fields"]
    assert columns_after([key, name, {"name": "extra", "type": "text"}]) == ["id", "name"]
    assert columns_after([key, name | {"hidden": True}]) == ["id"]
    assert columns_after([key, name | {"name": "label"}]) == ["id"]
    assert columns_after([key, name]) == ["id", "name"]


def test_runaway_queries_stall_no_write_probe_or_other_account_and_stay_in_bounds(shared):
    worker, bob = psutil.Process(shared.process.pid), shared.user("bob@example.com")
    clients = [shared.client(shared.alice.token) for _ in range(4)]
    before, rounds = worker.memory_info().rss, 0
    with ThreadPoolExecutor(4) as threads:
        runaways = list(map(threads.submit, [query] * 4, clients, [ENDLESS] * 3 + [GREEDY]))
        while not all(each.done() for each in runaways):
            create(bob, "folders", name="meanwhile")
            assert shared.guest.get("/up").status_code == 200
            assert query(bob, "SELECT 1").status_code == 200
            assert max(resident(child) for child in worker.children()) < 128 << 20
            rounds += not any(each.done() for each in runaways[:3])
    *endless, greedy = (each.result() for each in runaways)
    assert rounds
    assert [(each.status_code, each.json()) for each in endless] == [
        (408, {"message": "SQL deadline exceeded"})
    ] * 3
    assert greedy.status_code == 408 or "too much memory" in greedy.text
    assert worker.memory_info().rss - before < 32 << 20
    assert query(shared.alice, "SELECT 1").status_code == 200


def resident(process):
    try:
        return process.memory_info().rss
    except psutil.NoSuchProcess:
        return 0


def test_no_runner_outlives_a_killed_worker(serve):
    with serve() as worker:
        query(worker.user("alice@example.com"), "SELECT 1").raise_for_status()
        (runner,) = psutil.Process(worker.process.pid).children()
        worker.process.send_signal(signal.SIGKILL)
        wait_for(lambda: not resident(runner), "the runner to end")


def test_grants_by_the_api_or_a_hook_and_revocations_by_a_cascade_are_seen_at_once(filtered):
    alice, bob = filtered.alice, filtered.bob
    first, second = (
        create(alice, "deals", title=f"Merger {name}", owner=alice.record["id"]) for name in "AB"
    )

    def seen_by_bob():
        ids = [key for (key,) in query(bob, "SELECT id FROM deals ORDER BY title").json()["rows"]]
        assert {hit["id"] for hit in search(bob, "merger").json()["hits"]} == set(ids)
        return ids

    assert seen_by_bob() == []
    folder = create(alice, "folders", name="shared")
    create(alice, "grants", account=bob.record["id"], deal=first, folder=folder)
    assert seen_by_bob() == [first]
    create(alice, "requests", account=bob.record["id"], deal=second)
    assert seen_by_bob() == [first, second]
    alice.delete(f"/api/collections/folders/records/{folder}").raise_for_status()
    assert seen_by_bob() == [second]


def test_snapshot_headers_are_exposed_and_stay_the_same_without_writes(filtered):
    first, second = (query(filtered.alice, "SELECT count(*) FROM deals", BROWSER) for _ in "12")
    assert first.headers["x-context-scope"] == "authorized-snapshot"
    assert datetime.fromisoformat(first.headers["x-context-snapshot-at"]).tzinfo
    assert first.headers["x-context-snapshot-at"] == second.headers["x-context-snapshot-at"]
    names = ("Scope", "Truncated", "Snapshot-At", "Snapshot-Generation", "Snapshot-Disk-Bytes")
    assert {f"X-Context-{name}" for name in names} <= exposed_headers(first)
    assert filtered.alice.get("/api/context/snapshot").json() == first.json()["snapshot"]


def test_snapshot_metrics_are_for_superusers(filtered):
    path = "/api/context/snapshot/metrics"
    assert (filtered.guest.get(path).status_code, filtered.bob.get(path).status_code) == (401, 403)
    assert "completedBuilds" in filtered.superuser().get(path).json()


def test_a_warm_copy_does_not_serve_a_revoked_token(filtered):
    carol, sql = filtered.user("carol@example.com"), "SELECT count(*) FROM deals"
    assert query(carol, sql).status_code == 200
    change = dict.fromkeys(("password", "passwordConfirm"), "another-long-password")
    path = f"/api/collections/users/records/{carol.record['id']}"
    filtered.superuser().patch(path, json=change).raise_for_status()
    assert query(carol, sql).status_code == 401
    assert query(filtered.login("carol@example.com", change["password"]), sql).status_code == 200


@pytest.mark.parametrize("kind", ["shared", "filtered"])
def test_reads_go_on_under_the_maintenance_lock(request, kind):
    worker, path = request.getfixturevalue(kind), "/api/context/maintenance"
    admin = worker.superuser()

    def set_lock(on):
        body = {"readOnly": on, "expectedGeneration": admin.get(path).json()["generation"]}
        admin.put(path, json=body).raise_for_status()

    create(worker.alice, "deals", title="Frozen", owner=worker.alice.record["id"])
    set_lock(True)
    try:
        counted = query(worker.alice, "SELECT count(*) FROM deals WHERE title = 'Frozen'")
        assert counted.json()["rows"] == [[1]]
        assert len(search(worker.alice, "frozen").json()["hits"]) == 1
    finally:
        set_lock(False)

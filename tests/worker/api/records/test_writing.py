from concurrent.futures import ThreadPoolExecutor

import pytest

from support.records_app import HOOKED, NOTES, add_note


def count(client, title):
    return client.get(HOOKED, params={"filter": f"title = '{title}'"}).json()["totalItems"]


def test_a_record_is_created_changed_and_deleted(owner):
    url = f"{NOTES}/{add_note(owner, title='a')['id']}"
    assert owner.patch(url, json={"title": "b"}).json()["title"] == "b"
    assert [note["title"] for note in owner.get(NOTES).json()["items"]] == ["b"]
    assert owner.delete(url).status_code == 204
    assert owner.get(url).status_code == 404


def test_a_withheld_record_looks_like_a_missing_one(owner, stranger):
    note = add_note(owner)
    for method in ("GET", "PATCH", "DELETE"):
        withheld = stranger.request(method, f"{NOTES}/{note['id']}")
        missing = stranger.request(method, f"{NOTES}/nothing")
        assert (withheld.status_code, withheld.json()) == (404, missing.json())


def test_rules_judge_what_a_modifier_would_store(owner, stranger):
    url = f"{NOTES}/{add_note(owner)['id']}"
    for key in ("owner", "owner+", "owner-"):
        value = owner.record["id"] if key == "owner-" else stranger.record["id"]
        assert owner.patch(url, json={key: value}).status_code == 404
    forged = {"owner": owner.record["id"], "owner+": stranger.record["id"]}
    assert owner.post(NOTES, json=forged).status_code == 400


def test_only_a_superuser_writes_hidden_fields_and_locked_collections(records_app, owner):
    url = f"{NOTES}/{add_note(owner, pin='1')['id']}"
    assert records_app.superuser().get(url).json()["pin"] == ""
    assert records_app.superuser().patch(url, json={"pin": "2"}).json()["pin"] == "2"
    assert "pin" not in owner.get(url).json()
    assert owner.post("/api/collections/locked/records", json={}).status_code == 403


@pytest.mark.parametrize("records", [NOTES, HOOKED], ids=["plain", "with hooks"])
def test_concurrent_increments_all_count(owner, records):
    url = f"{records}/{owner.post(records, json={'owner': owner.record['id']}).json()['id']}"
    with ThreadPoolExecutor(8) as pool:
        statuses = set(pool.map(lambda _: owner.patch(url, json={"n+": 1}).status_code, range(40)))
    assert (statuses, owner.get(url).json()["n"]) == ({200}, 40)


def test_a_hook_that_refuses_after_the_write_undoes_it_and_its_file(records_app):
    response = records_app.guest.post(
        HOOKED, data={"title": "refuse"}, files={"doc": ("no.txt", "x")}
    )
    assert (response.status_code, response.json()["message"]) == (409, "Not that title.")
    assert count(records_app.guest, "refuse") == 0
    assert not list(records_app.data_dir.glob("storage/*/*/no*"))


def test_a_hooks_crash_is_logged_and_not_shown(records_app):
    response = records_app.guest.post(HOOKED, json={"title": "crash"})
    assert response.status_code == 500
    assert "an internal detail" not in response.text
    assert "an internal detail" in records_app.log()
    assert count(records_app.guest, "crash") == 0


@pytest.mark.parametrize(
    ("content_type", "body", "cause"),
    [
        ("application/json", b'{"title": ', "truncated"),
        ("application/json", b"[1]", "expected a JSON object"),
        ("application/json", b'{"title": "\xff"}', "UTF-8"),
        ("application/json", b'{"title":' + b"[" * 200_000, "nested"),
        ("application/json", b'{"title":' + b"[" * 150 + b"]" * 150 + b"}", "nested"),
        ("multipart/form-data", b"x", "boundary"),
        ("multipart/form-data; boundary=b", b"--b\r\nbroken", "cannot be read"),
        ("text/plain", b"x", "application/json"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_body_gets_400_with_its_cause(owner, content_type, body, cause):
    response = owner.post(NOTES, content=body, headers={"content-type": content_type})
    assert response.status_code == 400
    assert cause in response.text


def test_a_python_route_has_its_parameters_guard_and_middleware(records_app, owner):
    assert owner.get("/api/hello/a%20b").json() == {"hello": "a b", "via": "middleware"}
    assert records_app.guest.get("/api/hello/x").status_code == 401
    assert records_app.superuser().get("/api/hello/x").status_code == 403

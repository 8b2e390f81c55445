"""Hooks fire in the same order, and a failure leaves the same rows and gives the same answer."""

import difflib
import itertools
import json
from functools import partial

import pytest

from support.pocketbase import PASSWORD
from support.worker import wait_for

TRACED = "/api/collections/traced/records"
ORDERS = "/api/collections/orders/records"
JOURNAL = "/api/collections/journal/records"
_numbers = itertools.count(1)


@pytest.fixture
def new_id(shop):
    shop.send("GET", "/trail")
    return lambda: f"a000{next(_numbers):011}"


def same_trail(shop):
    theirs, ours = (response.json() for response in shop.send("GET", "/trail"))
    assert ours == theirs, "\n".join(difflib.unified_diff(theirs, ours, "PocketBase", "pcx", n=1))
    return theirs


def same_rows(shop, path, **params):
    return shop.same("GET", path, "root", params={"sort": "title", **params}, status=200)["items"]


def test_a_records_life_fires_the_same_events(shop, new_id):
    parent, child = new_id(), new_id()
    shop.same("POST", TRACED, json={"id": parent, "title": "parent"}, status=200)
    assert same_trail(shop)[0].startswith("> onRecordCreateRequest")
    shop.same("POST", TRACED, json={"id": child, "title": "child", "parent": parent}, status=200)
    shop.same("PATCH", f"{TRACED}/{child}", json={"note": "new"}, status=200)
    shop.same("GET", f"{TRACED}/{child}", status=200)
    same_trail(shop)
    shop.same("DELETE", f"{TRACED}/{parent}", status=204)
    same_trail(shop)


def test_refused_values_fire_the_same_events(shop, new_id):
    shop.same("POST", TRACED, json={"title": "twice"}, status=200)
    shop.same("POST", TRACED, json={"title": "twice"}, status=400)
    shop.same("POST", TRACED, json={"title": "long", "note": "too long"}, status=400)
    same_trail(shop)


@pytest.mark.parametrize("how", ["throw before", "refuse before", "throw after", "skip"])
@pytest.mark.parametrize(
    "step", ["{}Request", "{}", "Validate", "{}Execute", "After{}Success", "Enrich"]
)
@pytest.mark.parametrize("action", ["Create", "Update", "Delete"])
def test_a_hook_that_fails_or_skips_has_the_same_effect(shop, new_id, action, step, how):
    record_id, title = new_id(), f"{how} onRecord{step.format(action)}"
    body = {"id": record_id, "title": title}
    if action == "Create":
        shop.same("POST", TRACED, json=body)
    elif action == "Update":
        shop.same("POST", TRACED, json={"id": record_id, "title": record_id}, status=200)
        shop.same("PATCH", f"{TRACED}/{record_id}", json=body)
    else:
        shop.same("POST", "/traced", json=body, status=204)
        shop.same("DELETE", f"{TRACED}/{record_id}")
    shop.same("DELETE", "/traced", status=200)
    same_trail(shop)


@pytest.mark.parametrize("last", ["fine", "throw after onRecordCreateExecute"])
def test_a_batch_fires_the_same_events(shop, new_id, last):
    requests = [
        {"method": "POST", "url": TRACED, "body": {"id": new_id(), "title": title}}
        for title in ("first", last)
    ]
    shop.same("POST", "/api/batch", json={"requests": requests})
    shop.same("DELETE", "/traced", status=200)
    same_trail(shop)


@pytest.mark.parametrize(
    ("title", "status"),
    [("plain", 200), ("fail late", 409), ("crash late", 400), ("x" * 21, 400)],
)
def test_the_answer_waits_for_a_hooks_transaction(shop, new_id, title, status):
    record_id = new_id()
    shop.same("POST", ORDERS, "ann", json={"id": record_id, "title": title}, status=status)
    assert bool(same_rows(shop, ORDERS, filter=f"id = '{record_id}'")) == (status == 200)
    shop.same("PATCH", f"{ORDERS}/{record_id}", json={"count+": 2})
    shop.same("PATCH", f"{ORDERS}/{record_id}", json={"count+": 2, "title": "fail late"})
    same_rows(shop, ORDERS)
    same_rows(shop, JOURNAL, sort="@rowid")
    same_trail(shop)


def test_a_hooks_transaction_joins_a_batchs(shop, new_id):
    for titles in (("one", "two"), ("three", "fail late")):
        requests = [{"method": "POST", "url": ORDERS, "body": {"title": each}} for each in titles]
        shop.same("POST", "/api/batch", json={"requests": requests})
    assert "three" not in [row["title"] for row in same_rows(shop, ORDERS)]
    same_trail(shop)


def test_a_hook_sees_the_same_request_alone_and_in_a_batch(shop, new_id):
    body, headers = {"title": "show context"}, {"X-Thing": "sent"}
    shop.same("POST", ORDERS, "ann", json=body, headers=headers, status=200)
    requests = [{"method": "POST", "url": ORDERS, "body": body}]
    shop.same("POST", "/api/batch", "ann", json={"requests": requests}, headers=headers, status=200)
    same_trail(shop)


def test_a_hook_sees_the_same_upload(shop, new_id):
    form = {"data": {"title": "show upload", "count": "3"}, "files": {"scan": ("a.txt", b"words")}}
    shop.same("POST", ORDERS, **form, status=200)
    same_trail(shop)


def test_a_hook_may_answer_in_place_of_the_write(shop):
    shop.same("POST", ORDERS, json={"title": "answer myself", "extra": [1]}, status=202)
    assert not same_rows(shop, ORDERS, filter="title = 'answer myself'")


def test_request_info_holds_coerced_values_and_bind_body_those_sent(shop):
    body = {"title": "show body", "count": "7", "due": "2031-01-02", "data": {"a": 1}, "extra": 5}
    answer = shop.same("POST", ORDERS, json=body | {"created": "2001-01-01"}, status=200)
    assert (answer["body"]["count"], answer["sent"]["count"]) == (7, "7")


def test_reads_can_be_audited_and_refused(shop, new_id):
    record_id = new_id()
    body = {"data": {"id": record_id, "title": "scanned"}, "files": {"scan": ("a.txt", b"words")}}
    created = shop.send("POST", ORDERS, **body)
    shop.same("GET", f"{ORDERS}/{record_id}", status=200)
    shop.same("GET", f"{ORDERS}/{record_id}?fail=1", status=403)
    for server, response in zip((shop.pocketbase, shop.pcx), created, strict=True):
        path = f"/api/files/orders/{record_id}/{response.json()['scan']}"
        download = server.request("GET", path)
        assert download.content == b"words"
        assert "renamed-scan.txt" in download.headers["content-disposition"]
        assert server.request("GET", f"{path}?fail=1").status_code == 403
    assert len(same_rows(shop, JOURNAL, filter="title = 'read'")) == 2


def test_list_and_enrich_hooks_shape_the_answer(shop, new_id):
    page = shop.same("GET", "/api/collections/shelves/records", "ann", status=200)
    assert page["items"][0]["viewer"] == "Ann"
    same_trail(shop)


def test_login_hooks(shop, new_id):
    users = "/api/collections/users"
    account = {"id": new_id(), "email": "bo@example.com", "locked": True}
    passwords = {"password": PASSWORD, "passwordConfirm": PASSWORD}
    shop.same("POST", f"{users}/records", "root", json=account | passwords, status=200)
    for name, status in (("ann", 200), ("bo", 403), ("nobody", 400)):
        login = {"identity": f"{name}@example.com", "password": PASSWORD}
        shop.same("POST", f"{users}/auth-with-password", json=login, status=status)
    shop.same("POST", f"{users}/auth-refresh", "ann", status=200)
    same_trail(shop)


def test_code_hooks(shop, new_id):
    users = "/api/collections/users"
    shop.same("POST", f"{users}/request-otp", json={"email": "nobody@example.com"}, status=404)
    for server in (shop.pocketbase, shop.pcx):
        asked = server.expect(
            "POST", f"{users}/request-otp", None, json={"email": "ann@example.com"}
        )
        # The code is mailed in the background, and must not stray into another test's trail.
        wait_for(partial(server.expect, "GET", "/trail"), "the mail")
        login = {"otpId": asked["otpId"], "password": "654321"}
        answer = server.expect("POST", f"{users}/auth-with-otp", None, json=login)
        assert answer["meta"] == {"method": "otp"}
        assert "code user00000000001 user00000000001" in server.expect("GET", "/trail")


def test_mail_passes_through_its_hook(shop, new_id):
    shop.same("GET", "/answer/mail", status=200)
    assert same_trail(shop)[1].endswith("A new password for Sample shop")


def test_realtime_hooks_guard_topics_and_change_messages(shop):
    received = []
    for server in (shop.pocketbase, shop.pcx):
        with server.http.stream("GET", "/api/realtime") as stream:
            data = (json.loads(line[5:]) for line in stream.iter_lines() if line[:5] == "data:")
            client = next(data)
            for topic, status in (("forbidden", 403), ("news", 204)):
                body = client | {"subscriptions": [topic]}
                assert (
                    server.request("POST", "/api/realtime", "ann", json=body).status_code == status
                )
            server.expect("POST", "/publish")
            received.append(next(data))
    assert received == [{"text": "news", "to": ["user00000000001", "listener"]}] * 2

"""An answer tells the truth about its write, and rules judge what would be stored."""

import pytest

from support.club import mistakes, succeeded
from support.desk import PLAIN
from support.streams import Stream


def count(desk, title):
    return desk.outside_sql("SELECT count(*) FROM plain WHERE title = ?", title)


def test_a_mistake_in_fields_is_refused_before_any_write(desk):
    body = {"title": "picked", "name": "picked"}
    batch = {"requests": [{"method": "POST", "url": PLAIN, "body": body}]}
    for url, sent in ((PLAIN, body), ("/api/batch", batch), ("/api/collections", body)):
        assert desk.root.post(url, params={"fields": "("}, json=sent).status_code == 400
    assert count(desk, "picked") == 0
    assert desk.root.get("/api/collections/picked").status_code == 404


def test_an_event_that_cannot_be_sent_costs_the_write_nothing(desk):
    with Stream(desk.guest, "plain"):
        upload = {"docs": ("a.txt", "kept")}
        record = succeeded(desk.guest.post(PLAIN, data={"title": "unwritable"}, files=upload))
    assert desk.guest.get(f"/api/files/plain/{record['id']}/{record['docs'][0]}").text == "kept"


@pytest.mark.parametrize("state", ['["approved"]', ' ["approved"]', "[]"])
def test_a_list_in_a_string_does_not_slip_a_single_value_past_a_rule(desk, state):
    response = desk.guest.post(PLAIN, json={"state": [state]})
    assert mistakes(response) == {"state": "validation_invalid_value"}


def test_json_with_a_repeated_key_is_stored_as_the_rule_read_it(desk):
    meta = '{"role": "admin", "role": "guest"}'
    record = succeeded(desk.guest.post(PLAIN, json={"meta": meta}))
    role = desk.outside_sql("SELECT meta ->> 'role' FROM plain WHERE id = ?", record["id"])
    assert role == record["meta"]["role"] == "guest"


def test_a_file_token_of_a_superuser_works_only_from_its_addresses(desk):
    record = succeeded(desk.guest.post(PLAIN, files={"secret": ("a.txt", "private")}))
    token = succeeded(desk.root.post("/api/files/token"))["token"]
    url = f"/api/files/plain/{record['id']}/{record['secret']}?token={token}"
    desk.change_settings(superuserIPs=["127.0.0.1"])
    statuses = (
        desk.guest.get(url).status_code,
        desk.collection("plain").call("GET", url).status_code,
    )
    desk.change_settings(superuserIPs=[])
    assert statuses == (200, 404)

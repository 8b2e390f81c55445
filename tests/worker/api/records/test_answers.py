"""An answer tells the truth about its write, and rules judge what would be stored."""

import pytest

from support.auth_app import mistakes, succeeded
from support.race_app import PLAIN
from support.streams import Stream


def count(race_app, title):
    return race_app.outside_sql("SELECT count(*) FROM plain WHERE title = ?", title)


def test_a_mistake_in_fields_is_refused_before_any_write(race_app):
    body = {"title": "picked", "name": "picked"}
    batch = {"requests": [{"method": "POST", "url": PLAIN, "body": body}]}
    for url, sent in ((PLAIN, body), ("/api/batch", batch), ("/api/collections", body)):
        assert race_app.root.post(url, params={"fields": "("}, json=sent).status_code == 400
    assert count(race_app, "picked") == 0
    assert race_app.root.get("/api/collections/picked").status_code == 404


def test_an_event_that_cannot_be_sent_costs_the_write_nothing(race_app):
    with Stream(race_app.guest, "plain"):
        upload = {"docs": ("a.txt", "kept")}
        record = succeeded(race_app.guest.post(PLAIN, data={"title": "unwritable"}, files=upload))
    assert race_app.guest.get(f"/api/files/plain/{record['id']}/{record['docs'][0]}").text == "kept"


@pytest.mark.parametrize("state", ['["approved"]', ' ["approved"]', "[]"])
def test_a_list_in_a_string_does_not_slip_a_single_value_past_a_rule(race_app, state):
    response = race_app.guest.post(PLAIN, json={"state": [state]})
    assert mistakes(response) == {"state": "validation_invalid_value"}


def test_json_with_a_repeated_key_is_stored_as_the_rule_read_it(race_app):
    meta = '{"role": "admin", "role": "guest"}'
    record = succeeded(race_app.guest.post(PLAIN, json={"meta": meta}))
    role = race_app.outside_sql("SELECT meta ->> 'role' FROM plain WHERE id = ?", record["id"])
    assert role == record["meta"]["role"] == "guest"


def test_a_file_token_of_a_superuser_works_only_from_its_addresses(race_app):
    record = succeeded(race_app.guest.post(PLAIN, files={"secret": ("a.txt", "private")}))
    token = succeeded(race_app.root.post("/api/files/token"))["token"]
    url = f"/api/files/plain/{record['id']}/{record['secret']}?token={token}"
    race_app.change_settings(superuserIPs=["127.0.0.1"])
    statuses = (
        race_app.guest.get(url).status_code,
        race_app.collection("plain").call("GET", url).status_code,
    )
    race_app.change_settings(superuserIPs=[])
    assert statuses == (200, 404)

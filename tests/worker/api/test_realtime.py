import json
import socket
from urllib.parse import quote

from support.records_app import HOOKED, NOTES, add_note
from support.streams import Stream
from support.worker import PASSWORD, wait_for


def change(stream):
    data = stream.next()[1]
    return data["action"], data["record"].get("title")


def test_each_subscriber_gets_only_what_its_rules_admit(owner, stranger):
    with Stream(owner, "notes/*") as own, Stream(stranger, "notes/*") as foreign:
        url = f"{NOTES}/{add_note(owner, title='a')['id']}"
        owner.patch(url, json={"title": "b"})
        owner.delete(url)
        add_note(stranger, title="theirs")
        assert [change(own) for _ in range(3)] == [
            ("create", "a"),
            ("update", "b"),
            ("delete", "b"),
        ]
        assert change(foreign) == ("create", "theirs")


def test_a_write_that_is_rolled_back_is_never_announced(owner):
    with Stream(owner, "hooked") as stream:
        for title in ("refuse", "kept"):
            owner.post(HOOKED, json={"title": title})
        assert change(stream) == ("create", "kept")


def test_a_cascade_is_announced_though_the_rule_goes_through_the_deleted_parent(owner):
    note = add_note(owner)
    line = owner.post("/api/collections/lines/records", json={"note": note["id"]}).json()
    with Stream(owner, "lines/*") as stream:
        owner.delete(f"{NOTES}/{note['id']}")
        assert stream.next()[1] == {"action": "delete", "record": line}


def test_a_subscription_can_filter_and_pick_but_not_on_hidden_fields(owner):
    def topic(**query):
        return f"notes/*?options={quote(json.dumps({'query': query}))}"

    picky = topic(filter="n > 1", fields="n")
    with Stream(owner, topic(filter="pin = ''"), picky) as stream:
        add_note(owner, n=1)
        add_note(owner, n=2)
        assert stream.next() == (picky, {"action": "create", "record": {"n": 2}})


def test_a_revoked_account_gets_no_more_of_its_records(records_app, owner):
    admin, account = records_app.superuser(), owner.record["id"]
    with Stream(owner, "notes/*", "end") as stream:
        body = {"password": PASSWORD * 2, "passwordConfirm": PASSWORD * 2}
        admin.patch(f"/api/collections/users/records/{account}", json=body).raise_for_status()
        admin.post(NOTES, json={"owner": account}).raise_for_status()
        admin.post("/api/shout", json={"topic": "end", "data": 1})
        assert stream.next() in (("end", 1), None)


def test_another_account_cannot_take_over_a_stream(owner, stranger):
    with Stream(owner, "notes/*") as stream:
        body = {"clientId": stream.id, "subscriptions": []}
        assert stranger.post("/api/realtime", json=body).status_code == 403


def test_a_subscriber_that_does_not_read_is_dropped_while_others_go_on(records_app):
    guest = records_app.guest
    with (
        socket.create_connection(("127.0.0.1", records_app.port)) as slow,
        slow.makefile() as lines,
    ):
        slow.sendall(b"GET /api/realtime HTTP/1.1\r\nHost: test\r\n\r\n")
        client_id = next(line for line in lines if line.startswith("id:"))[3:].strip()

        def is_dropped():
            guest.post("/api/shout", json={"topic": "flood", "data": "x" * 2_000_000})
            body = {"clientId": client_id, "subscriptions": ["flood"]}
            return guest.post("/api/realtime", json=body).status_code == 404

        wait_for(is_dropped, "the subscriber to be dropped", seconds=20)
    with Stream(guest, "flood") as stream:
        guest.post("/api/shout", json={"topic": "flood", "data": "two\nlines"})
        assert stream.next() == ("flood", "two\nlines")

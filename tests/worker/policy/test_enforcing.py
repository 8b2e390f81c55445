"""The support desk of support/desk.py, under `enforce`."""

import json

import pytest

from pcx_worker.sdk.testing import refused
from support.desk import AS_WRITTEN, ONE_POLICY, write_desk

FILE = ("a.txt", b"scanned")
ONLY_THE_ID = {"id", "collectionId", "collectionName"}


@pytest.fixture(scope="module")
def ann(desk):
    return desk.account("ann")


@pytest.fixture(scope="module")
def bob(desk):
    return desk.account("bob")


@pytest.fixture(scope="module")
def agent(desk):
    agent = desk.account("agent")
    desk.superuser.create("agents", account=agent.id)
    return agent


@pytest.fixture
def ticket(ann):
    return ann.create("tickets", title="Help", customer=ann.id, risk="high")


def download(client, record, name):
    token = client.call("POST", "/api/files/token")["token"] if client.token else ""
    path = f"/api/files/{record['collectionName']}/{record['id']}/{name}"
    return client.request("GET", path, params={"token": token})


def test_a_loose_read_rule_shows_no_more_than_the_filter(desk, ticket, ann, bob):
    assert ann.get("tickets", ticket["id"])["title"] == "Help"
    for outsider in (bob, desk.guest):
        assert outsider.records("tickets", filter=f"id = '{ticket['id']}'") == []
        with refused(404):
            outsider.get("tickets", ticket["id"])
    assert bob.call("GET", "/api/collections/tickets/records?perPage=1&page=2")["totalItems"] == 0


def test_a_guest_does_not_own_the_rows_that_have_no_owner(desk):
    desk.superuser.create("tickets", title="Nobody's")
    desk.superuser.create("queues", name="Sales")
    assert desk.guest.records("tickets") == desk.guest.records("queues") == []


def test_a_read_rule_narrows_the_filter(ann):
    untitled = ann.create("tickets", customer=ann.id)
    assert untitled.keys() == ONLY_THE_ID
    assert ann.sql("SELECT 1 FROM tickets WHERE id = ?", untitled["id"])
    assert untitled["id"] not in [each["id"] for each in ann.records("tickets")]


def test_an_unlisted_column_comes_through_no_route(desk, ticket, ann):
    note = ann.create("notes", ticket=ticket["id"])
    answers = [
        ticket,
        ann.get("tickets", ticket["id"], fields="*,risk"),
        ann.records("tickets"),
        ann.update("tickets", ticket["id"], title="Help!"),
        ann.batch(("PATCH", f"tickets/{ticket['id']}", {"title": "Help"})),
        ann.get("notes", note["id"], expand="ticket")["expand"]["ticket"],
        ann.sql("SELECT new_values FROM audit_log WHERE record = ?", ticket["id"]),
    ]
    for answer in map(json.dumps, answers):
        assert "Help" in answer and "high" not in answer
    for table, query in [
        ("tickets", {"filter": "risk = 'high'"}),
        ("tickets", {"sort": "risk"}),
        ("notes", {"filter": "ticket.risk = 'high'"}),
        ("queues", {"sort": "tickets_via_queue.risk"}),
    ]:
        with refused(400):
            ann.records(table, **query)
    assert desk.superuser.get("tickets", ticket["id"])["risk"] == "high"


def test_a_list_keeps_the_order_of_creation(desk):
    eve = desk.account("eve")
    tickets = [eve.create("tickets", title="x", customer=eve.id, risk=risk) for risk in "cadb"]
    notes = [eve.create("notes", ticket=each["id"]) for each in tickets * 2]
    assert (eve.records("tickets"), eve.records("notes")) == (tickets, notes)


def test_pages_are_the_same_wherever_the_visible_rows_lie(start_app, tmp_path):
    desk = start_app(write_desk(tmp_path, ONE_POLICY))
    ann, bob = desk.account("ann"), desk.account("bob")
    owners = [ann, ann, bob, ann, *[bob] * 16, ann, ann]
    made = [(who, who.create("tickets", title="x", customer=who.id)) for who in owners]
    for who in (ann, bob):
        path = "/api/collections/tickets/records?skipTotal=1&perPage=2&page={}".format
        listed = [each for page in range(1, 11) for each in who.call("GET", path(page))["items"]]
        assert listed == [ticket for owner, ticket in made if owner is who]


def test_a_file_follows_its_row_though_it_is_not_protected(desk, ticket, ann, bob):
    note = ann.upload("notes", ticket=ticket["id"], scan=FILE)
    allowed = download(ann, note, note["scan"])
    assert allowed.content == b"scanned" and "private" in allowed.headers["cache-control"]
    assert [download(each, note, note["scan"]).status_code for each in (bob, desk.guest)] == [
        404
    ] * 2


def test_a_file_in_an_unlisted_column_is_for_superusers(desk, ann):
    ticket = desk.superuser.upload("tickets", title="x", customer=ann.id, dossier=FILE)
    assert download(ann, ticket, ticket["dossier"]).status_code == 404
    assert download(desk.superuser, ticket, ticket["dossier"]).status_code == 200


def test_a_hidden_record_is_to_a_relation_as_a_missing_one(ticket, bob):
    own = bob.create("tickets", title="Mine", customer=bob.id)
    note = bob.create("notes", ticket=own["id"])
    for write in (
        lambda target: bob.create("notes", ticket=target),
        lambda target: bob.create("ratings", ticket=target),
        lambda target: bob.create("notes", **{"ticket+": target}),
        lambda target: bob.update("notes", note["id"], ticket=target),
        lambda target: bob.batch(("POST", "notes", {"ticket": target})),
    ):
        with refused(400, "validation_missing_rel_records") as hidden:
            write(ticket["id"])
        with refused(400) as missing:
            write("nosuchticket001")
        assert hidden.body == missing.body
    rows = {"collection": "notes", "rows": [{"ticket": ticket["id"]}]}
    with refused(400, "ticket"):
        bob.call("POST", "/api/context/bulk", json=rows)
    bob.delete("tickets", own["id"])


def test_update_and_delete_reach_only_visible_rows(ticket, ann, bob):
    for write in (
        lambda: bob.update("tickets", ticket["id"], customer=bob.id),
        lambda: bob.delete("tickets", ticket["id"]),
    ):
        with refused(404):
            write()
    with refused(400):
        bob.batch(("PATCH", f"tickets/{ticket['id']}", {"title": "Taken"}))
    assert ann.get("tickets", ticket["id"]) == ticket


def test_a_write_that_hides_its_record_is_answered_with_the_id(ticket, ann):
    path = f"/api/collections/notes/records/{ann.create('notes', ticket=ticket['id'])['id']}"
    answer = ann.call("PATCH", path, json={"private": True}, params={"expand": "ticket"})
    assert answer.keys() == ONLY_THE_ID


def test_a_filter_or_a_sort_learns_nothing_through_a_relation(ticket, ann, agent):
    agent.create("notes", ticket=ticket["id"], body="secret", private=True)
    this = f"id = '{ticket['id']}'"
    for probe, has_a_note in (("body ?= 'secret'", True), ("id ?!= ''", True), ("id = ''", False)):
        query = {"filter": f"{this} && notes_via_ticket.{probe}"}
        assert bool(agent.records("tickets", **query)) == has_a_note
        assert bool(ann.records("tickets", **query)) != has_a_note
    assert not ann.get("tickets", ticket["id"], expand="notes_via_ticket")["expand"]


def test_an_audit_entry_follows_its_record(ticket, ann, agent):
    def entries(client, record):
        by_sql = client.sql("SELECT id FROM audit_log WHERE record = ?", record["id"])
        query = {"filter": f"record = '{record['id']}'", "fields": "id"}
        assert client.records("audit_log", **query) == by_sql
        return len(by_sql)

    note = agent.create("notes", ticket=ticket["id"], body="Difficult", private=True)
    assert (entries(ann, note), entries(agent, note)) == (0, 1)
    agent.update("notes", note["id"], private=False)
    assert entries(ann, note) == 2
    agent.update("notes", note["id"], private=True)
    assert entries(ann, note) == 0
    agent.delete("notes", note["id"])
    assert entries(ann, note) == 0
    assert agent.sql("SELECT id FROM audit_log WHERE collection = 'agents'") == []


def test_an_old_audit_entry_that_holds_an_unlisted_column_is_withheld(desk, ticket, ann):
    about = {"collection": "tickets", "record": ticket["id"], "scope": ticket["id"]}
    desk.superuser.create("audit_log", **about, new_values={"risk": "high"})
    [entry] = ann.sql("SELECT new_values FROM audit_log WHERE record = ?", ticket["id"])
    assert "high" not in entry["new_values"]


def test_a_rule_asks_a_set(ticket, ann, agent):
    note = ann.create("notes", ticket=ticket["id"])
    with refused(404):
        ann.delete("notes", note["id"])
    agent.delete("notes", note["id"])


def test_a_hook_asks_a_set_or_a_filter(desk, ticket, ann, bob, agent):
    def ask(client):
        return list(client.call("GET", f"/api/asks/{ticket['id']}").values())

    assert (ask(agent), ask(ann)) == ([True] * 3, [False, True, True])
    assert ask(bob) == ask(desk.guest) == [False] * 3


def test_a_renamed_table_stays_closed(desk, ticket, bob):
    def rename(old, new):
        desk.superuser.call("PATCH", f"/api/collections/{old}", json={"name": new})

    rename("tickets", "cases")
    try:
        assert bob.records("cases") == []
        with refused(404):
            bob.update("cases", ticket["id"], title="Taken")
    finally:
        rename("cases", "tickets")


def test_without_enforce_the_rules_decide_and_those_that_ask_the_policy_are_closed(
    start_app, tmp_path
):
    desk = start_app(write_desk(tmp_path, AS_WRITTEN))
    ann, bob = desk.account("ann"), desk.account("bob")
    ticket = ann.create("tickets", title="Help", customer=ann.id, risk="high")
    assert bob.get("tickets", ticket["id"])["risk"] == "high"
    note = bob.create("notes", ticket=ticket["id"])
    with refused(403):
        ann.records("notes")
    with refused(404):
        ann.update("notes", note["id"], body="x")


def test_a_change_in_a_column_that_only_a_set_names_reaches_a_warm_copy(desk, ticket, ann, bob):
    note = ann.create("notes", ticket=ticket["id"])
    query = ("SELECT id FROM notes WHERE id = ?", note["id"])
    assert ann.sql(*query) and not bob.sql(*query)
    desk.superuser.update("tickets", ticket["id"], customer=bob.id)
    assert bob.sql(*query) and not ann.sql(*query)


def test_a_new_record_does_not_inherit_the_audit_entries_of_its_id(desk, ticket, ann, agent):
    note = agent.create("notes", ticket=ticket["id"], body="Difficult", private=True)
    query = ("SELECT new_values FROM audit_log WHERE record = ?", note["id"])
    assert ann.sql(*query) == []
    agent.delete("notes", note["id"])
    ann.create("notes", id=note["id"], ticket=ticket["id"], body="Mine")
    for entries in (ann.sql(*query), ann.records("audit_log", filter=f"record = '{note['id']}'")):
        assert len(entries) == 1 and "Mine" in json.dumps(entries)


def test_a_dry_run_does_not_confirm_a_guess_at_an_unlisted_column(ticket, ann):
    def guess(risk):
        body = {"collection": "tickets", "rows": [{"id": ticket["id"], "risk": risk}]}
        return ann.call("POST", "/api/context/bulk", json=body | {"dryRun": True})

    assert guess("high") == guess("low")


def test_a_hidden_record_is_to_any_route_as_a_missing_one(ticket, ann, bob):
    note = ann.upload("notes", ticket=ticket["id"], scan=FILE)

    def answers(key):
        path = f"/api/collections/notes/records/{key}"
        odd = {"private": {"a": []}, "scan+": 5, "ticket-": [[1]], "nope": 1, "id": "x"}
        return [
            (each.status_code, each.json())
            for each in (
                bob.request("GET", path),
                bob.request("PATCH", path, json=odd),
                bob.request("PATCH", path, json=odd, headers={"x-context-strict": "1"}),
                bob.request("DELETE", path),
                download(bob, note | {"id": key}, note["scan"]),
            )
        ]

    assert answers(note["id"]) == answers("nosuchnote00001")


def test_every_route_reads_a_filter_over_the_listed_columns(start_app, tmp_path):
    """`agents.id` is not listed, so `id` is that of the row under test."""
    sets = ONE_POLICY["sets"] | {"everyone": "SELECT * FROM agents"}
    filters = ONE_POLICY["filters"] | {
        "user_directory": "NOT EXISTS (SELECT 1 FROM agents WHERE account = id)",
        "queues": ":requester IN everyone",
    }
    desk = start_app(write_desk(tmp_path, ONE_POLICY | {"sets": sets, "filters": filters}))
    ann, agent = desk.account("ann"), desk.account("agent")
    desk.superuser.create("agents", account=agent.id)
    queue = desk.superuser.create("queues", name="Sales")
    assert ann.sql("SELECT id FROM user_directory") == [{"id": ann.id}]
    assert ann.records("user_directory", fields="id") == [{"id": ann.id}]
    with refused(404):
        ann.get("user_directory", agent.id)
    changes = ann.call("GET", "/api/context/changes?collection=user_directory")["items"]
    assert {each["record"] for each in changes} == {ann.id}
    assert (ann.records("queues"), agent.get("queues", queue["id"])["name"]) == ([], "Sales")

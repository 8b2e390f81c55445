import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pcx_worker.sdk.testing import refused
from pcx_worker.sdk.visibility import Scene, doors_of
from support.lock_contract import check_lock
from support.skills import run_examples

DELIVERIES = "notification_recipients"
REFERENCES = "notification_references"
LINK = "https://example.com/a"


def send(account, *recipients, **values):
    return account.create("notifications", recipients=recipients, **{"subject": "x"} | values)


def deliveries(account, notification):
    return account.records(DELIVERIES, filter=f"notification = '{notification['id']}'")


@pytest.fixture(scope="module")
def scene(served):
    everyone = "sender first second outsider"
    scene = Scene(served, everyone)
    sender, first, second, outsider = scene.people.values()
    see, party = scene.expect, "sender first second"
    scene.expect_account("sender", everyone)
    sent = send(sender, first.id, second.email, "nobody.yet@example.com", body="quokka")
    see(sent, party, search=("notifications", "quokka"))
    for account_id, readers in [
        (first.id, "sender first"),
        (second.id, "sender second"),
        ("", "sender"),
    ]:
        see(*scene.find(DELIVERIES, notification=sent["id"], recipient=account_id), readers)
    first.revise(*deliveries(first, sent), action="read")
    see(*scene.find("notification_events", notification=sent["id"]), "sender first")
    see(first.create("comments", notification=sent["id"], body="x"), party)
    see(first.create("conversation_states", notification=sent["id"], muted=True), "first")
    see(sender.create(REFERENCES, notification=sent["id"], url=LINK), party)
    see(first.create("feedback", notification=sent["id"], rating="noise"), "first")
    aside = send(outsider, first.id, body="quokka")
    see(aside, "outsider first", search=("notifications", "quokka"))
    see(first.create("comments", notification=aside["id"], body="x"), "outsider first")
    see(first.create("user_status", availability="busy"), everyone)
    see(first.create("preferences", triage="x"), "first")
    return scene


@pytest.mark.parametrize("door", doors_of())
def test_who_sees_what(scene, door):
    scene.check(door)


def test_every_example_in_the_skill_works(served, tmp_path):
    run_examples(served, tmp_path)


def test_under_the_lock_reads_go_on_and_a_write_waits(served):
    check_lock(served, "notifications", subject="x", recipients=["ben@example.com"])


def test_a_repeated_submission_returns_the_original_even_when_simultaneous(ann, bob):
    with ThreadPoolExecutor(6) as pool:
        sent = list(pool.map(lambda _: send(ann, bob.id, submission_key="once"), range(6)))
    assert len({each["id"] for each in sent}) == len(deliveries(bob, sent[0])) == 1
    with refused(409, "other content"):
        send(ann, bob.id, submission_key="once", subject="Different")
    with refused(409, "other content"):
        send(ann, ann.id, submission_key="once")
    assert send(bob, ann.id, submission_key="once")["id"] != sent[0]["id"]


def test_a_batch_goes_on_after_a_repeat(ann, bob):
    body = {"subject": "x", "recipients": [bob.id]}
    keys = ("b1", "b1", "b2")
    one, repeat, two = ann.batch(
        *(("POST", "notifications", body | {"submission_key": k}) for k in keys)
    )
    assert one["id"] == repeat["id"] != two["id"]


@pytest.mark.parametrize(
    "recipients", [None, [], "users0000000001", [7], ["nosuchaccount01"], ["a@"], ["x"] * 101]
)
def test_nothing_is_sent_unless_every_recipient_is_good(ann, recipients):
    with refused(400, "recipients"):
        ann.create("notifications", subject="Never sent", recipients=recipients)
    assert not ann.sql("SELECT 1 FROM notifications WHERE subject = 'Never sent'")


def test_references_are_sent_with_a_notification_and_are_part_of_its_content(ann, bob):
    links = [{"url": LINK, "label": "A"}, {"url": f"{LINK}2"}]
    for _ in range(2):
        sent = send(ann, bob.id, references=links, submission_key="linked")
    query = f"SELECT label, url FROM {REFERENCES} WHERE notification = ? ORDER BY url"
    assert bob.sql(query, sent["id"]) == [{"label": ""} | link for link in links]
    with refused(409, "other content"):
        send(ann, bob.id, references=links[:1], submission_key="linked")
    with refused(403, "Only the sender"):
        bob.create(REFERENCES, notification=sent["id"], url=f"{LINK}3")


@pytest.mark.parametrize(
    "links",
    [LINK, [LINK], [{}], [{"url": "no"}], [{"url": LINK, "id": "x"}], [{"url": LINK}] * 2],
)
def test_nothing_is_sent_unless_every_reference_is_good(ann, links):
    with refused(400, "references"):
        send(ann, ann.id, subject="Never sent", references=links)
    assert not ann.sql("SELECT 1 FROM notifications WHERE subject = 'Never sent'")


def test_each_action_that_changes_a_delivery_is_kept(ann, bob):
    [delivery] = deliveries(bob, send(ann, bob.id))
    for action in ("read", "read", "unread"):
        delivery = bob.revise(delivery, action=action)
    query = "SELECT action FROM notification_events WHERE notification = ? ORDER BY action"
    assert ann.sql(query, delivery["notification"]) == [{"action": "read"}, {"action": "unread"}]
    with refused(403):
        bob.create("notification_events", notification=delivery["notification"], action="read")


def test_a_recipient_learns_nothing_of_the_others(ann, bob):
    sent = send(ann, bob.id, "blind.copy@example.com")
    rows = (bob.sql(f"SELECT * FROM {table}") for table in ("notifications", DELIVERIES))
    assert "blind.copy" not in str([*rows, bob.get("notifications", sent["id"])])


def test_one_person_named_twice_gets_one_delivery(ann, bob):
    assert len(deliveries(ann, send(ann, bob.id, bob.email.upper()))) == 1


def test_an_address_waits_thirty_days_for_a_verified_account(served, ann):
    fresh, stale = (send(ann, "Joiner@example.com") for _ in range(2))
    with closing(sqlite3.connect(served.data_dir / "data.db", timeout=60)) as data, data:
        aged = (
            f"UPDATE {DELIVERIES} SET created = datetime('now', '-31 days') WHERE notification = ?"
        )
        data.execute(aged, [stale["id"]])
    joiner = served.account("joiner", verified=False)
    assert joiner.sql("SELECT id FROM notifications") == []
    served.superuser.update("users", joiner.id, verified=True)
    assert joiner.sql("SELECT id FROM notifications") == [{"id": fresh["id"]}]


def test_a_delivery_changes_only_by_its_recipients_actions(ann, bob):
    [delivery] = deliveries(bob, send(ann, bob.id))
    with refused(404):
        ann.revise(delivery, action="acknowledge")
    for change in ({}, {"action": "burn"}, {"action": ["read"]}):
        with refused(400, "Give an action"):
            bob.revise(delivery, **change)
    with refused(400, "set by the server"):
        bob.revise(delivery, action="read", notification=send(ann, bob.id)["id"])
    acknowledged = bob.revise(delivery, action="acknowledge")
    unread = bob.revise(acknowledged, action="unread")
    assert acknowledged["read_at"] and not unread["read_at"]
    assert unread["acknowledged_at"] == acknowledged["acknowledged_at"] != ""
    with refused(409):
        bob.revise(delivery, action="archive")


def test_nobody_speaks_for_another_or_joins_uninvited(ann, bob):
    with refused(400, "your own account"):
        send(ann, bob.id, sender=bob.id)
    others = send(ann, ann.id)["id"]
    with refused(400, "validation_missing_rel_records"):
        bob.create("comments", notification=others, body="x")
    with refused(400, "validation_missing_rel_records"):
        bob.create("conversation_states", notification=others)
    with refused(400, "validation_missing_rel_records"):
        bob.create("feedback", notification=others, rating="noise")
    with refused(403):
        bob.create(DELIVERIES, notification="notification001", recipient=bob.id)
    with refused(404):
        bob.revise(ann.create("user_status", availability="away"), availability="busy")

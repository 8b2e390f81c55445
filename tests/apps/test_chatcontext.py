import secrets
import sqlite3
from contextlib import closing

import pytest

from pcx_worker.sdk.testing import Client, refused
from pcx_worker.sdk.visibility import Scene, doors_of
from support.lock_contract import check_lock, locked
from support.mailbox import mailbox
from support.skills import run_examples

MISSING = "validation_missing_rel_records"


@pytest.fixture(scope="module")
def mail():
    with mailbox() as box:
        yield box


@pytest.fixture(scope="module")
def app_env(mail):
    return mail.environment


def employ(served, account, **values):
    return served.superuser.create("team_members", account=account.id, **values)


@pytest.fixture(scope="module")
def ann(served, ann):
    employ(served, ann)
    return ann


@pytest.fixture(scope="module")
def bob(served, bob):
    employ(served, bob)
    return bob


@pytest.fixture(scope="module")
def visitor(served):
    return served.account("rider")


def start(account, kind, **values):
    return account.create("conversations", kind=kind, title=secrets.token_hex(4), **values)


def say(account, conversation, body="x", **values):
    return account.create("messages", conversation=conversation["id"], body=body, **values)


def attach(account, message):
    return account.upload("attachments", message=message["id"], file=("a.txt", b"attached"))


@pytest.fixture(scope="module")
def scene(served):
    scene = Scene(served, "admin agent member left asker stranger")
    admin, agent, member, left, asker, _ = scene.people.values()
    staff = "admin agent member left"

    def see(record, readers, **options):
        """Its history is for admins who see it."""
        auditors = "admin" if "admin" in readers else ""
        return scene.expect(record, readers, **{"audit": auditors} | options)

    def see_all_of(message, author, readers):
        see(message, readers, search=("messages", message["body"]))
        see(attach(author, message), readers)
        see(author.create("reactions", message=message["id"], emoji="+1"), readers)
        see(*scene.find("changes", record=message["id"]), readers)

    employ(served, admin, is_admin=True)
    posts = [employ(served, account) for account in (agent, member, left)]
    see(posts[-1], staff, sql="")
    scene.expect_account("agent", f"{staff} asker")
    scene.expect_account("member", staff)
    scene.expect_account("asker", f"{staff} asker")

    public = see(start(member, "public"), staff)
    see_all_of(say(member, public, "inpublic"), member, staff)

    private = start(agent, "private", invited=[member.id, left.id])
    left.revise(
        *scene.find("memberships", conversation=private["id"], account=left.id), active=False
    )
    see(private, "agent member", heard="agent member left")
    mention = say(agent, private, "inprivate", mentions=[member.id])
    see_all_of(mention, agent, "agent member")
    see(*scene.find("inbox", message=mention["id"]), "member")
    see(member.create("read_receipts", conversation=private["id"], seq=1), "member")

    direct = see(start(admin, "dm", invited=[left.id]), "admin left")
    see(*scene.find("memberships", conversation=direct["id"], account=left.id), "admin left")
    see_all_of(say(left, direct, "indm"), left, "admin left")

    support = see(start(asker, "support"), f"{staff} asker")
    see_all_of(say(agent, support, "insupport"), agent, f"{staff} asker")
    see_all_of(say(member, support, "innote", internal=True), member, staff)
    regretted = say(agent, support)
    withdrawn = attach(agent, regretted)
    agent.revise(regretted, deleted=True)
    see(withdrawn, "", heard=f"{staff} asker", audit="", audit_heard="admin")
    return scene


@pytest.mark.parametrize("door", doors_of(files=True))
def test_who_sees_what(scene, door):
    scene.check(door)


def test_every_example_in_the_skill_works(served, tmp_path):
    run_examples(served, tmp_path)


def test_under_the_lock_reads_go_on_and_a_write_waits(served):
    check_lock(served, "conversations", kind="private", title="x")


def test_leaving_the_team_closes_every_conversation_at_once(served, ann):
    temp = served.account("temp")
    post = employ(served, temp)
    private = start(ann, "private", invited=[temp.id])
    say(ann, private, "okapi", mentions=[temp.id])
    assert temp.search("messages", "okapi")
    served.superuser.delete("team_members", post["id"])
    assert not temp.search("messages", "okapi")
    for table in ("conversations", "messages", "inbox", "memberships"):
        assert temp.sql(f"SELECT id FROM {table}") == temp.records(table) == []
    with refused(400, MISSING):
        say(temp, private)


def test_only_admins_manage_the_team_and_the_last_one_stays(served):
    chief, other = served.account("chief"), served.account("other")
    employ(served, chief, is_admin=True)
    theirs = chief.create("team_members", account=other.id)
    with refused(404):
        other.update("team_members", theirs["id"], is_admin=True)
    with refused(400):
        other.create("team_members", account=served.account("friend").id)
    admins = chief.records("team_members", filter="is_admin = true")
    [own] = (each for each in admins if each["account"] == chief.id)
    # In a batch, so that the refusal gives the other tests their admins back.
    demotions = [
        ("PATCH", f"team_members/{each['id']}", {"is_admin": False})
        for each in admins
        if each != own
    ]
    gone = served.account("gone")
    employ(served, gone, is_admin=True)
    served.superuser.update("users", gone.id, disabled=True)
    for method, body in (("PATCH", {"is_admin": False}), ("DELETE", {})):
        with refused(400, "last admin"):
            chief.batch(*demotions, (method, f"team_members/{own['id']}", body))
    chief.update("team_members", theirs["id"], is_admin=True)
    chief.delete("team_members", own["id"])


def test_disabling_the_only_admin_says_how_to_appoint_another(start_app, served):
    chat = start_app(served.folder)
    chief = chat.account("chief")
    employ(chat, chief, is_admin=True)
    said = chat.command("account", "disable", chief.email)
    assert "the only admin" in said


def test_staff_are_added_by_an_address_that_has_been_proved(served):
    boss, hired = served.account("boss"), served.account("hired")
    served.superuser.create("team_members", account=boss.email, is_admin=True)
    assert boss.create("team_members", account=hired.email.upper())["account"] == hired.id
    with refused(400, "no verified account"):
        boss.create("team_members", account=served.account("squatter", verified=False).email)


def test_a_visitor_writes_only_in_the_open_part_of_their_own_thread(ann, visitor):
    thread = start(visitor, "support")
    note = say(ann, thread, internal=True)
    for attempt in (
        lambda: say(visitor, start(ann, "public")),
        lambda: say(visitor, {"id": "conversation004"}),
        lambda: visitor.create("reactions", message=note["id"], emoji="+1"),
    ):
        with refused(400, MISSING):
            attempt()
    say(ann, thread)
    for attempt in (
        lambda: start(visitor, "public"),
        lambda: start(visitor, "support", visitor=ann.id),
        lambda: say(visitor, thread, internal=True),
        lambda: say(visitor, thread, mentions=[ann.id]),
    ):
        with refused(403):
            attempt()
    with refused(400, "with a note"):
        say(ann, thread, parent=note["id"])
    with refused(400, "cannot be changed"):
        ann.revise(note, internal=False)


def test_a_closed_channel_is_silent_but_a_visitor_reopens_a_thread(ann, visitor):
    with refused(400, "closed"):
        say(ann, ann.revise(start(ann, "public"), status="closed"))
    thread = ann.revise(start(visitor, "support"), status="closed", assignee=ann.id)
    say(visitor, thread)
    assert ann.get("conversations", thread["id"])["status"] == "open"


def test_a_private_channel_is_joined_only_by_invitation(ann, bob, visitor):
    private = start(ann, "private")
    place = {"conversation": private["id"]}
    with refused(400, MISSING):
        bob.create("memberships", account=bob.id, **place)
    with refused(400, "see this conversation"):
        say(ann, private, mentions=[bob.id])
    with refused(400, "must be staff"):
        ann.create("memberships", account=visitor.id, **place)
    ann.create("memberships", account=bob.id, **place)
    [founder] = bob.records(
        "memberships", filter=f"conversation = '{private['id']}' && account = '{ann.id}'"
    )
    with refused(403, "creator or an admin"):
        bob.revise(founder, active=False)
    with refused(400, "cannot be changed"):
        bob.revise(private, kind="public")


def test_who_leaves_a_private_channel_is_no_longer_listed_and_can_be_invited_again(ann, bob):
    private = start(ann, "private", invited=[bob.id])
    here = f"conversation = '{private['id']}'"

    def members():
        rows = ann.sql("SELECT account FROM memberships WHERE conversation = ?", private["id"])
        assert len(ann.records("memberships", filter=here)) == len(rows)
        return {row["account"] for row in rows}

    with refused(400, "memberships instead"):
        ann.revise(private, invited=[])
    bob.revise(*bob.records("memberships", filter=f"{here} && account = '{bob.id}'"), active=False)
    assert members() == {ann.id}
    assert ann.get("conversations", private["id"])["invited"] == []
    ann.create("memberships", conversation=private["id"], account=bob.id)
    assert members() == {ann.id, bob.id}
    with refused(400, "unique"):
        ann.create("memberships", conversation=private["id"], account=bob.id)


def test_two_people_have_one_dm_and_nobody_joins_it(ann, bob):
    direct = start(ann, "dm", invited=[bob.id])
    untitled = bob.create("conversations", kind="dm", invited=["users0000000003"])
    assert sorted(untitled["title"].split(", ")) == ["Cleo Demo", "bob"]
    with refused(409, direct["id"]):
        start(bob, "dm", invited=[ann.id])
    with refused(400, "exactly one other"):
        start(ann, "dm", invited=[bob.id, "users0000000001"])
    with refused(403):
        ann.create("memberships", conversation=direct["id"], account="users0000000001")


def test_threads_have_one_level(ann):
    channel = start(ann, "public")
    top = say(ann, channel)
    reply = say(ann, channel, parent=top["id"])
    for conversation, parent in ((channel, reply), (start(ann, "public"), top)):
        with refused(400, "top-level"):
            say(ann, conversation, parent=parent["id"])


def test_only_its_author_edits_a_message_and_deletion_is_final(ann, bob):
    message = say(ann, start(ann, "public"), "tapir")
    with refused(403, "Only its author"):
        bob.revise(message, body="y")
    with refused(403, "Only its author"):
        attach(bob, message)
    deleted = ann.revise(message, deleted=True)
    assert deleted["body"] == "" and not bob.search("messages", "tapir")
    with refused(400, "in a deleted message"):
        ann.revise(deleted, deleted=False, body="back")


def test_a_mention_reaches_the_inbox_once_and_every_write_the_feed(ann, bob):
    message = say(ann, start(ann, "public"), mentions=[bob.id])
    ann.revise(message, body="edited")
    [entry] = bob.records("inbox", filter=f"message = '{message['id']}'")
    assert bob.revise(entry, done=True)
    feed = bob.sql("SELECT action FROM changes WHERE record = ? ORDER BY seq", message["id"])
    assert feed == [{"action": "create"}, {"action": "update"}]


@pytest.mark.parametrize(("key", "name"), [("email", "newcomer"), ("Email", "latecomer")])
def test_a_stranger_signs_in_with_a_mailed_code_and_is_a_visitor(served, mail, key, name):
    users, address = "/api/collections/users", f"{name}@example.com"
    asked = served.guest.call("POST", f"{users}/request-otp", json={key: address})
    proof = {"otpId": asked["otpId"], "password": mail.take_code(address)}
    login = served.guest.call("POST", f"{users}/auth-with-otp", json=proof)
    newcomer = Client(served.guest.http, token=login["token"])
    thread = start(newcomer, "support")
    assert newcomer.sql("SELECT id FROM conversations") == [{"id": thread["id"]}]


def test_under_the_lock_staff_sign_in_by_code_and_a_stranger_gets_the_same_answer(served, mail):
    users, address = "/api/collections/users", served.sample["accounts"][0]["email"]
    with locked(served):
        unknown = served.guest.call("POST", f"{users}/request-otp", json={"email": "a@example.com"})
        asked = served.guest.call("POST", f"{users}/request-otp", json={"email": address})
        proof = {"otpId": asked["otpId"], "password": mail.take_code(address)}
        assert served.guest.call("POST", f"{users}/auth-with-otp", json=proof)["token"]
    assert unknown.keys() == asked.keys()
    assert served.superuser.records("users", filter="email = 'a@example.com'") == []


def test_past_the_hourly_cap_a_stranger_gets_the_same_answer_and_no_account(served):
    crowd = [(f"crowd{number:010}",) for number in range(60)]
    path = served.data_dir / "data.db"
    with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as data:
        insert = "INSERT INTO users (id, tokenKey, created) VALUES (?1, ?1, datetime('now'))"
        data.executemany(insert, crowd)
        path, form = "/api/collections/users/request-otp", {"email": "late@example.com"}
        answer = served.guest.call("POST", path, json=form)
        data.executemany("DELETE FROM users WHERE id = ?", crowd)
    assert answer["otpId"]
    assert served.superuser.records("users", filter="email = 'late@example.com'") == []

import sqlite3
from contextlib import closing

import pytest

from pcx_worker.sdk.testing import refused
from support.lock_contract import check_lock
from support.mailbox import body_of, mailbox
from support.skills import run_examples

SALES = "sales@example.com"


@pytest.fixture(scope="module")
def mail():
    with mailbox() as box:
        yield box


@pytest.fixture(scope="module")
def app_env(mail):
    return mail.environment | {"DEALCONTEXT_ENQUIRY_EMAIL": SALES}


@pytest.fixture
def open_deal(ann):
    base = {"title": "x", "stage": "stages000000001", "currency": "EUR"}
    return lambda **values: ann.create("deals", **base | values)


def enquire(app, **values):
    form = {"name": "Stranger", "email": "stranger@example.com", "message": "Hello"} | values
    return app.guest.call("POST", "/api/intake/enquiry", json=form)


def test_every_example_in_the_skill_works(served, tmp_path):
    run_examples(served, tmp_path)


def test_under_the_lock_reads_go_on_and_a_write_waits(served):
    check_lock(served, "organizations", name="x")


@pytest.mark.parametrize(
    ("values", "saying"),
    [
        ({"status": "won"}, "needs closed_at"),
        ({"closed_at": "2026-01-05"}, "needs closed_at"),
        ({"status": "lost", "closed_at": "2026-01-05"}, "needs lost_reason"),
        ({"currency": "EURO"}, "ISO 4217"),
        ({"value_minor": 12.5}, "value_minor"),
        ({"value_minor": "12,000"}, "a number"),
        ({"expected_close": "05/01/2026"}, "a date"),
    ],
)
def test_a_deal_that_contradicts_itself_is_refused(open_deal, values, saying):
    with refused(400, saying):
        open_deal(**values)


def test_a_contact_must_match_the_organization_but_may_move_on(ann, open_deal):
    old, new = (ann.create("organizations", name=name)["id"] for name in ("Old", "New"))
    person = ann.create("people", name="Mover", organization=old)
    with refused(400, "does not work at"):
        open_deal(person=person["id"], organization=new)
    deal = open_deal(person=person["id"], organization=old)
    ann.revise(person, organization=new)
    assert ann.revise(deal, title="Still valid")["owner"] == ann.id


def test_a_revision_is_checked_only_when_it_is_sent(ann, open_deal):
    deal = open_deal()
    ann.update("deals", deal["id"], title="Blind")
    with refused(409):
        ann.revise(deal, title="Stale")


def test_history_needs_a_subject_and_is_stamped_when_done(ann, open_deal):
    with refused(400, "Give a deal"):
        ann.create("notes", body="About nothing")
    call = ann.create("activities", deal=open_deal()["id"], kind="call", subject="x")
    assert not call["completed_at"]
    assert ann.revise(call, done=True)["completed_at"]


def test_an_outreach_link_gets_a_token_of_its_own_and_keeps_its_meaning(ann):
    def share(destination, **values):
        origin = {"person": "people000000001", "campaign": "x"}
        return ann.create("outreach_links", destination=destination, **origin | values)

    first = share("https://example.com/a?b=c%20d#end")
    second = share(first["share_url"])
    assert first["token"] != second["token"]
    for link in (first, second):
        assert link["share_url"] == f"https://example.com/a?b=c%20d&ref={link['token']}#end"
    with refused(400, "set by the server"):
        share("https://example.com", token="mine")
    with refused(400, "https://"):
        share("example.com/a")
    with refused(400, "make a new one"):
        ann.revise(first, person="people000000002")
    assert ann.revise(first, campaign="Corrected")["token"] == first["token"]


def test_only_the_operator_deletes_and_that_is_audited(served, ann, open_deal):
    deal = open_deal(title="Doomed")
    note = ann.create("notes", deal=deal["id"], body="Outlives it")
    with refused(403):
        ann.delete("deals", deal["id"])
    served.superuser.delete("deals", deal["id"])
    query = "SELECT old_values ->> 'title' AS title FROM audit_log WHERE record = ? AND action = ?"
    assert ann.sql(query, deal["id"], "delete") == [{"title": "Doomed"}]
    assert ann.get("notes", note["id"])["deal"] == ""


def test_an_enquiry_is_stored_once_and_announced(served, ann, mail):
    for _ in range(2):
        enquire(served, message="Twice", status="qualified")
    enquire(served, message="Twice", email="robot@example.com", website="https://example.com")
    [stored] = ann.records("enquiries", filter="message = 'Twice'")
    assert stored["status"] == "new"
    assert "Twice" in body_of(mail.take(SALES))
    with refused(400, "cannot be changed"):
        ann.revise(stored, message="Reworded")
    with refused(400, "needs its deal"):
        ann.revise(stored, status="qualified")


@pytest.mark.parametrize(
    ("values", "status"),
    [({"email": "nowhere"}, 400), ({"message": None}, 400), ({"message": "x" * 20_000}, 413)],
)
def test_a_bad_enquiry_is_refused(served, values, status):
    with refused(status):
        enquire(served, **values)


def test_enquiries_are_capped_by_the_hour(served):
    enquire(served, message="Earlier")
    flood = [(f"flood{number:010}",) for number in range(60)]
    path = served.data_dir / "data.db"
    with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as data:
        data.executemany("INSERT INTO enquiries (id, created) VALUES (?, datetime('now'))", flood)
        for message in ("One too many", "Earlier"):
            with refused(429):
                enquire(served, message=message)
        data.executemany("DELETE FROM enquiries WHERE id = ?", flood)


def test_a_bad_form_does_not_tell_whether_its_message_was_sent_before(served):
    enquire(served, message="Known")
    for message in ("Known", "Unknown"):
        with refused(400, "name"):
            enquire(served, message=message, name="")


def test_an_update_cannot_clear_what_a_new_row_needs(served, ann, open_deal):
    deal = open_deal()["id"]
    note = ann.create("notes", deal=deal, body="x")
    with refused(400, "Give a deal"):
        ann.revise(note, deal="")
    enquire(served, message="Promising")
    [enquiry] = ann.records("enquiries", filter="message = 'Promising'")
    qualified = ann.revise(enquiry, status="qualified", deal=deal)
    with refused(400, "needs its deal"):
        ann.revise(qualified, deal="")
    served.superuser.delete("deals", deal)
    assert ann.update("notes", note["id"], body="Still editable")


def test_an_attachment_needs_a_subject_and_takes_its_files_name(ann):
    quote = ("Quote 7.txt", b"1,200")
    with refused(400):
        ann.upload("attachments", file=quote)
    firm = ann.create("organizations", name="Sample Quoted Ltd")
    assert ann.upload("attachments", organization=firm["id"], file=quote)["title"] == "Quote 7.txt"

import hashlib
import secrets

import pytest

from pcx_worker.sdk.testing import refused
from pcx_worker.sdk.visibility import Scene, doors_of
from support.lock_contract import check_lock
from support.skills import run_examples

DAY = "2026-01-05"


@pytest.fixture(scope="module")
def finance(served, ann):
    served.superuser.create("finance_members", account=ann.id, can_approve=True)
    return ann


def upload(account, content=None):
    return account.upload("documents", title="x", file=("r.txt", content or secrets.token_bytes(9)))


def claim(account, **values):
    cost = {"title": "x", "amount_minor": 100, "currency": "EUR", "spent_on": DAY}
    values.setdefault("document", None)
    if values["document"] is None:
        values["document"] = upload(account)["id"]
    return account.create("claims", **cost | values)


def bill(account, **values):
    amounts = {"net_minor": 80, "tax_minor": 20, "gross_minor": 100, "currency": "EUR"}
    origin = {"party": "parties00000001", "number": secrets.token_hex(4), "issued_on": DAY}
    return account.create("bills", **origin | amounts | values)


def payment(account, amount=100, currency="EUR"):
    money = {"amount_minor": amount, "currency": currency, "paid_on": DAY}
    return account.create("payments", reference=secrets.token_hex(4), **money)


def allocate(account, paid, debt, amount, **values):
    table, kind = {
        "bills": ("payment_allocations", "bill"),
        "claims": ("claim_reimbursements", "claim"),
    }[debt["collectionName"]]
    sides = {"payment": paid["id"], kind: debt["id"]}
    return account.create(
        table, **sides, **{"payment_minor": amount, "settled_minor": amount} | values
    )


@pytest.fixture(scope="module")
def scene(served):
    scene = Scene(served, "approver clerk claimant colleague")
    approver, clerk, claimant, colleague = scene.people.values()
    see, finance = scene.expect, "approver clerk"
    served.superuser.create("finance_members", account=approver.id, can_approve=True)
    appointed = served.superuser.create("finance_members", account=clerk.email)
    see(appointed, "clerk", sql="", audit=finance)
    scene.expect_account("claimant", f"{finance} claimant")
    scene.expect_account("approver", finance)

    party = see(clerk.create("parties", name="Scene"), finance)["id"]
    see(clerk.create("billing_accounts", name="x", party=party), finance)
    draft = bill(clerk, party=party, document=see(upload(clerk), finance)["id"])
    see(clerk.create("bill_lines", bill=draft["id"], description="x", net_minor=80), finance)
    reviewed = see(clerk.revise(draft, status="reviewed"), finance)
    paid = see(payment(clerk, 300), finance)
    see(allocate(clerk, paid, reviewed, 100), finance)
    plan = {"name": "x", "party": party, "amount_minor": 1, "currency": "EUR", "period": "year"}
    see(clerk.create("subscriptions", **plan), finance)

    for name, account in (("claimant", claimant), ("colleague", colleague)):
        readers = f"{finance} {name}"
        receipt = see(upload(account), readers)["id"]
        filed = claim(account, title=f"by{name}", document=receipt, status="submitted")
        approved = approver.revise(filed, status="approved")
        see(approved, readers, search=("claims", f"by{name}"))
        see(allocate(clerk, paid, approved, 100), readers)
    return scene


@pytest.mark.parametrize("door", doors_of(files=True))
def test_who_sees_what(scene, door):
    scene.check(door)


def test_every_example_in_the_skill_works(served, tmp_path):
    run_examples(served, tmp_path)


def test_under_the_lock_reads_go_on_and_a_write_waits(served):
    check_lock(served, "parties", name="Locked")


def test_leaving_finance_closes_the_books_at_once(served):
    temp = served.account("temp")
    post = served.superuser.create("finance_members", account=temp.id)
    assert temp.sql("SELECT id FROM bills")
    served.superuser.delete("finance_members", post["id"])
    assert temp.sql("SELECT id FROM bills") == temp.records("bills") == []


def test_the_server_hashes_an_upload_and_never_replaces_it(finance, bob):
    document = upload(bob, b"receipt")
    assert document["sha256"] == hashlib.sha256(b"receipt").hexdigest()
    assert document["size_bytes"] == 7
    with refused(400, "unique"):
        upload(bob, b"receipt")
    assert upload(finance, b"receipt")
    with refused(400, "set by the server"):
        bob.upload("documents", title="x", sha256="0" * 64, file=("r.txt", b"other"))
    with refused(400, "file cannot be changed"):
        path = f"/api/collections/documents/records/{document['id']}"
        form = {"@jsonPayload": '{"expected_revision": 1}'}
        bob.call("PATCH", path, data=form, files={"file": ("r.txt", b"forged")})


def test_only_finance_writes_the_books(bob):
    with refused(400):
        bill(bob)
    with refused(403):
        bob.create("finance_members", account=bob.id)


def test_a_bill_adds_up_and_freezes_on_review(finance):
    with refused(400, "Net plus tax is 100"):
        bill(finance, gross_minor=99)
    draft = bill(finance)
    line = finance.create("bill_lines", bill=draft["id"], description="x", net_minor=70)
    with refused(400, "The lines add up to 70"):
        finance.revise(draft, status="reviewed")
    line = finance.revise(line, net_minor=80)
    reviewed = finance.revise(draft, status="reviewed")
    with refused(400, "after review"):
        finance.revise(reviewed, net_minor=90, tax_minor=10)
    with refused(400, "not a draft"):
        finance.revise(line, net_minor=1)


def test_a_billing_account_stays_with_its_party(finance):
    party = finance.create("parties", name="Two accounts")["id"]
    account = finance.create("billing_accounts", name="Test", party=party, customer_number="7")
    with refused(400, "unique"):
        finance.create("billing_accounts", name="Live", party=party, customer_number="7")
    with refused(400, "another party"):
        bill(finance, billing_account=account["id"])
    draft = bill(finance, party=party, billing_account=account["id"])
    for record, saying in ((draft, "another party"), (account, "cannot be changed")):
        with refused(400, saying):
            finance.revise(record, party="parties00000001")


def test_an_allocation_exceeds_neither_side(finance, bob):
    debt, paid = bill(finance, status="reviewed"), payment(finance, 150)
    with refused(400, "not reviewed"):
        allocate(finance, paid, bill(finance), 10)
    with refused(400, "Only 100 is outstanding"):
        allocate(finance, paid, debt, 101)
    allocation = allocate(finance, paid, debt, 100)
    approved = finance.revise(claim(bob, status="submitted"), status="approved")
    with refused(400, "The payment has 50 left"):
        allocate(finance, paid, approved, 51)
    with refused(400, "allocations first"):
        finance.revise(paid, voided=True)
    with refused(400, "allocations first"):
        finance.revise(debt, status="void")
    finance.revise(allocation, voided=True)
    assert allocate(finance, paid, approved, 100)["owner"] == bob.id


def test_amounts_differ_only_across_currencies_and_with_evidence(finance):
    debt, dollars = bill(finance, status="reviewed"), payment(finance, 110, "USD")
    with refused(400, "must be equal"):
        allocate(finance, payment(finance), debt, 90, settled_minor=100)
    with refused(400, "rate_evidence"):
        allocate(finance, dollars, debt, 110, settled_minor=100)
    assert allocate(finance, dollars, debt, 110, settled_minor=100, rate_evidence="Statement 3")


def test_a_claim_is_ones_own_with_ones_own_receipt(finance, bob):
    with refused(400, "needs its receipt"):
        claim(bob, document="", status="submitted")
    with refused(400, "validation_missing_rel_records"):
        claim(bob, document=upload(finance)["id"])
    with refused(400, "own upload"):
        claim(finance, document=upload(bob)["id"])
    with refused(400, "your own account"):
        claim(finance, owner=bob.id)
    with refused(403, "Only the claimant"):
        finance.revise(claim(bob), amount_minor=1)


def test_a_receipt_is_claimed_once(bob):
    first = claim(bob, status="submitted")
    second = claim(bob, document=first["document"])
    with refused(400, "claim has this receipt"):
        bob.revise(second, status="submitted")
    bob.revise(first, status="withdrawn")
    assert bob.revise(second, status="submitted")["status"] == "submitted"


def test_a_claim_is_decided_by_an_approver_who_is_not_the_claimant(served, finance, bob):
    junior = served.account("junior")
    served.superuser.create("finance_members", account=junior.id)
    with refused(400, "cannot start as approved"):
        claim(bob, status="approved")
    submitted = claim(bob, status="submitted")
    for account in (bob, junior):
        with refused(403, "Only an approver"):
            account.revise(submitted, status="approved")
    with refused(403, "their own"):
        finance.revise(claim(finance, status="submitted"), status="approved")
    assert finance.revise(submitted, status="approved")["decided_by"] == finance.id


def test_a_submitted_claim_is_frozen_until_it_is_rejected_and_redrafted(finance, bob):
    submitted = claim(bob, status="submitted")
    with refused(400, "unless the claim is a draft"):
        bob.revise(submitted, amount_minor=999)
    with refused(400, "Say why"):
        finance.revise(submitted, status="rejected")
    rejected = finance.revise(submitted, status="rejected", decision_note="Wrong amount")
    again = bob.revise(bob.revise(rejected, status="draft"), amount_minor=90, status="submitted")
    assert (again["decided_by"], again["decision_note"]) == ("", "")

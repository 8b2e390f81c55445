import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from pcx_worker.sdk.testing import RequestError, refused
from support.lock_contract import check_lock
from support.skills import run_examples

DAY = "2026-01-05"


@pytest.fixture
def seed(ann):
    return ann.create("rounds", name=secrets.token_hex(4), target_minor=1000, currency="EUR")


@pytest.fixture
def chance(ann, seed):
    return ann.create("opportunities", round=seed["id"], person="people000000001")


@pytest.fixture
def commit(ann, chance):
    base = {"opportunity": chance["id"], "amount_minor": 100, "currency": "EUR"}
    return lambda **values: ann.create("commitments", **base | values)


def receive(account, commitment, amount, currency="EUR"):
    money = {"amount_minor": amount, "currency": currency, "received_at": DAY}
    return account.create("receipts", commitment=commitment["id"], **money)


def test_every_example_in_the_skill_works(served, tmp_path):
    run_examples(served, tmp_path)


def test_under_the_lock_reads_go_on_and_a_write_waits(served):
    check_lock(served, "organizations", name="x")


def test_an_opportunity_names_one_investor_in_an_open_round(ann, seed):
    for investors in ({}, {"person": "people000000001", "organization": "organization001"}):
        with refused(400, "exactly one"):
            ann.create("opportunities", round=seed["id"], **investors)
    ann.revise(seed, status="closed")
    with refused(400, "closed"):
        ann.create("opportunities", round=seed["id"], person="people000000001")


def test_one_currency_runs_from_round_to_receipt(ann, seed, commit):
    with refused(400, "cannot be changed"):
        ann.revise(seed, currency="USD")
    with refused(400, "The round is in EUR"):
        commit(currency="USD")
    with refused(400, "The commitment is in EUR"):
        receive(ann, commit(status="signed", signed_at=DAY), 10, "USD")


def test_signing_opens_a_commitment_to_receipts_and_fixes_it(ann, commit):
    commitment = commit()
    with refused(400, "not signed"):
        receive(ann, commitment, 10)
    with refused(400, "needs signed_at"):
        ann.revise(commitment, status="signed")
    signed = ann.revise(commitment, status="signed", signed_at=DAY)
    with refused(400, "after signing"):
        ann.revise(signed, amount_minor=50)
    with refused(400, "cannot go from signed to indicated"):
        ann.revise(signed, status="indicated")


def test_simultaneous_receipts_never_exceed_the_commitment(ann, commit):
    commitment = commit(status="signed", signed_at=DAY)

    def attempt(_):
        try:
            return receive(ann, commitment, 30)["amount_minor"]
        except RequestError as error:
            assert "Only 10 is outstanding" in str(error)
            return 0

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(attempt, range(8))) == 90


def test_a_receipt_is_corrected_only_by_voiding(ann, commit):
    commitment = commit(status="signed", signed_at=DAY)
    receipt = receive(ann, commitment, 100)
    with refused(400, "void it"):
        ann.revise(receipt, amount_minor=90)
    with refused(400, "Void its receipts first"):
        ann.revise(commitment, status="cancelled")
    with refused(400, "together"):
        ann.revise(receipt, voided=True)
    voided = ann.revise(receipt, voided=True, void_reason="Typo")
    assert receive(ann, commitment, 90)
    with refused(400, "once set"):
        ann.revise(voided, voided=False, void_reason="")


def test_a_draft_freezes_when_it_is_sent(ann, chance):
    draft = ann.revise(ann.create("messages", opportunity=chance["id"], body="a"), body="b")
    with refused(400, "needs sent_at"):
        ann.revise(draft, status="sent")
    sent = ann.revise(draft, status="sent", sent_at=DAY)
    with refused(400, "has been sent"):
        ann.revise(sent, body="c")

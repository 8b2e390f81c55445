import time

import pytest

from pcx_worker.auth import otp
from pcx_worker.auth.decoys import Decoys
from pcx_worker.values import passwords


@pytest.fixture
def decoys():
    return Decoys()


@pytest.fixture
def issue(app, decoys, monkeypatch):
    monkeypatch.setattr(passwords, "hash_password", lambda *_: "hashed")
    users = app.find_collection("users")
    return lambda email: decoys.issue(app, users, email, "12345678")


def test_a_decoy_outlasts_a_flood_of_other_addresses(app, decoys, issue):
    first = issue("ada@example.com")
    for number in range(1100):
        issue(f"{number}@example.com")
    assert not otp.has_expired(decoys.find(app, first), app.find_collection("users"))


def test_the_oldest_decoys_go_when_they_expire_or_are_too_many(app, decoys, issue, monkeypatch):
    monkeypatch.setattr("pcx_worker.auth.decoys.MAX_DECOYS", 2)
    ids = [issue("ada@example.com") for _ in range(3)]
    assert [decoys.find(app, each) is None for each in ids] == [True, False, False]
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    issue("ada@example.com")
    assert decoys.find(app, ids[-1]) is None

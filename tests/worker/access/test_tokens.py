import time

import jwt
import pytest

from pcx_worker.access import tokens
from pcx_worker.access.disabled import set_disabled


@pytest.fixture
def ada(app):
    record = app.new_record("users", {"email": "ada@example.com"})
    record.discard_password()
    app.save(record)
    return record


def test_a_remembered_token_still_expires(app, ada, monkeypatch):
    token = tokens.static_token(ada, 100)
    assert tokens.find_by_token(app, token).id == ada.id
    later = time.time() + 101
    monkeypatch.setattr(time, "time", lambda: later)
    assert tokens.find_by_token(app, token) is None


def test_a_token_needs_the_accounts_key_the_secret_and_hs256(app, ada):
    claims = tokens.unverified_claims(tokens.auth_token(ada))
    own, secret = ada["tokenKey"], ada.collection.auth_token.secret
    assert tokens.find_by_token(app, jwt.encode(claims, own + secret, "HS256"))
    for key, algorithm in (
        (own, "HS256"),
        (secret, "HS256"),
        (own + secret, "HS384"),
        (None, "none"),
    ):
        assert tokens.find_by_token(app, jwt.encode(claims, key, algorithm)) is None


def test_a_token_made_for_a_disabled_account_is_void(app, ada):
    set_disabled(app, ada, True)
    assert tokens.find_by_token(app, tokens.auth_token(ada)) is None


def test_the_memory_of_tokens_is_bounded(app, ada, monkeypatch):
    monkeypatch.setattr(tokens, "MAX_REMEMBERED", 3)
    for seconds in range(100, 110):
        assert tokens.find_by_token(app, tokens.static_token(ada, seconds))
    assert len(tokens._checked) <= 3

"""PocketBase's tokens: HS256, signed with the account's token key and its collection's secret."""

import math
import time
from typing import Any

from pcx_worker.access.caller import (
    AUTH,
    EMAIL_CHANGE,
    FILE,
    PASSWORD_RESET,
    VERIFICATION,
    Caller,
    find_account,
    signing_key,
    token_options,
)
from pcx_worker.access.disabled import is_disabled
from pcx_worker.access.scopes import ScopeError, confined_caller
from pcx_worker.errors import OperationError
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.record import Record

__all__ = ["AUTH", "EMAIL_CHANGE", "FILE", "PASSWORD_RESET", "VERIFICATION"]

GRANT = "grant"
GRANT_FILE = "grantFile"
"""The types of a grant's tokens. `identify` refuses them, as PocketBase does: see grants.py."""
MAX_TOKEN_LENGTH = 4096
MAX_REMEMBERED = 10_000
_KINDS = (AUTH, FILE, VERIFICATION, PASSWORD_RESET, EMAIL_CHANGE)

# Only the fact that a token was signed with a certain key is remembered, and that never changes.
# The account, its present key and the time are read afresh for every request.
_checked: dict[str, Caller] = {}


def auth_token(record: Record) -> str:
    return _issue(record, AUTH, refreshable=True)


def static_token(record: Record, seconds: int = 0) -> str:
    """A token that `auth-refresh` does not renew.

    A duration of 0 means the collection's usual one.
    """
    return _issue(record, AUTH, seconds, refreshable=False)


def identity_token(record: Record, expires: int) -> str:
    """The token of a login by assertion. Only another assertion can renew it."""
    return _issue(record, AUTH, refreshable=False, context_identity=True, exp=expires)


def file_token(record: Record, until: float = math.inf) -> str:
    """A token for protected files, which ends by `until`. A grant's also ends with the grant."""
    caller = confined_caller()
    end = {"exp": int(min(until, time.time() + token_options(record, FILE).duration))}
    if caller and (record.collection.id, record.id) == (
        caller.account.collection.id,
        caller.account.id,
    ):
        claims = _claims(record, FILE, 0) | end | {"type": GRANT_FILE, "grant": caller.grant}
        return _sign(claims, signing_key(record, FILE) + caller.grant)
    return _issue(record, FILE, 0, **end)


def is_file_token_of(token: str, account: Record, grant_id: str) -> bool:
    return _is_signed(token, signing_key(account, FILE) + grant_id)


def verification_token(record: Record) -> str:
    return _issue(record, VERIFICATION, email=record.get("email"))


def password_reset_token(record: Record) -> str:
    return _issue(record, PASSWORD_RESET, email=record.get("email"))


def invitation_token(record: Record, seconds: int) -> str:
    """A password reset token with a duration of its own."""
    return _issue(record, PASSWORD_RESET, seconds, email=record.get("email"))


def email_change_token(record: Record, new_email: str) -> str:
    return _issue(record, EMAIL_CHANGE, email=record.get("email"), newEmail=new_email)


def identify(source: RecordSource, token: str, *kinds: str) -> Caller | None:
    """The caller behind a valid token of one of `kinds`, or of any kind if none is named."""
    known = _checked.get(token) or _check(source, token)
    return known.renewed(source) if known and (not kinds or known.kind in kinds) else None


def find_by_token(source: RecordSource, token: str, *kinds: str) -> Record | None:
    """The account behind a valid token, checked as in `identify`."""
    caller = identify(source, token, *kinds)
    return caller.account if caller else None


def from_header(authorization: str) -> str:
    return authorization[7:] if authorization[:7].lower() == "bearer " else authorization


def unverified_claims(token: str) -> dict[str, Any]:
    """The token's claims, without checking its signature. Empty if it is malformed."""
    if not token or len(token) > MAX_TOKEN_LENGTH:
        return {}
    import jwt

    try:
        unsigned = token.rpartition(".")[0] + "."
        return jwt.decode(unsigned, options={"verify_signature": False})
    except (jwt.PyJWTError, ValueError, RecursionError):
        return {}


def _issue(record: Record, kind: str, seconds: int = 0, **extra: object) -> str:
    # A verification token is the only one that opens nothing.
    if confined_caller() and kind != VERIFICATION:
        raise ScopeError("A grant cannot obtain another token. Use the account's own login")
    return _sign(_claims(record, kind, seconds) | extra, signing_key(record, kind))


def _claims(record: Record, kind: str, seconds: int) -> dict[str, object]:
    if not record.collection.is_auth:
        raise OperationError(f"{record.collection.name} is not an auth collection")
    expires = int(time.time()) + (seconds if seconds > 0 else token_options(record, kind).duration)
    return {"collectionId": record.collection.id, "exp": expires, "id": record.id, "type": kind}


def _sign(claims: dict[str, object], key: str) -> str:
    import jwt

    return jwt.encode(dict(sorted(claims.items())), key, "HS256")


def _check(source: RecordSource, token: str) -> Caller | None:
    match unverified_claims(token):
        case {
            "type": str(kind),
            "collectionId": str(collection_id),
            "id": str(record_id),
            "exp": int(expires) | float(expires),
        } if kind in _KINDS and (collection_id + record_id).isprintable():
            account = find_account(source, collection_id, record_id)
        case _:
            return None
    if not account or not _is_signed(token, key := signing_key(account, kind)):
        return None
    # Disabling an account changes its key, so this need not be asked again of a known token.
    if is_disabled(source, account):
        return None
    if len(_checked) >= MAX_REMEMBERED:
        _checked.clear()
    # Only the account's id is kept: a whole row for each of thousands of tokens would add up.
    _checked[token] = Caller(Record(account.collection, {"id": account.id}), key, kind, expires)
    return _checked[token]


def _is_signed(token: str, key: str) -> bool:
    import jwt

    try:
        jwt.decode(token, key, ["HS256"])
    except (jwt.PyJWTError, ValueError, OverflowError):
        return False
    return True

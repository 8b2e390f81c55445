"""PocketBase's tokens: HS256, signed with the account's token key and its collection's secret."""

import time
from typing import TYPE_CHECKING, Any, NamedTuple

from pcx_worker.auth.disabled import is_disabled, is_flagged
from pcx_worker.errors import OperationError
from pcx_worker.records.auth_options import TokenOptions
from pcx_worker.records.record import Record

if TYPE_CHECKING:
    from pcx_worker.app import App

AUTH = "auth"
FILE = "file"
VERIFICATION = "verification"
PASSWORD_RESET = "passwordReset"
EMAIL_CHANGE = "emailChange"

MAX_TOKEN_LENGTH = 4096
MAX_REMEMBERED = 10_000
_OPTIONS = {
    AUTH: "auth_token",
    FILE: "file_token",
    VERIFICATION: "verification_token",
    PASSWORD_RESET: "password_reset_token",
    EMAIL_CHANGE: "email_change_token",
}


class _Claims(NamedTuple):
    type: str
    collection_id: str
    id: str
    expires: float


# Only the fact that a token was signed with a certain key is remembered, and that never changes.
# The account, its present key and the time are read afresh for every request.
_signed_with: dict[str, tuple[_Claims, str]] = {}


def auth_token(record: Record) -> str:
    return _issue(record, AUTH, refreshable=True)


def static_token(record: Record, seconds: int = 0) -> str:
    """A login that `auth-refresh` does not renew. 0 means the collection's usual duration."""
    return _issue(record, AUTH, seconds, refreshable=False)


def file_token(record: Record) -> str:
    return _issue(record, FILE)


def verification_token(record: Record) -> str:
    return _issue(record, VERIFICATION, email=record.get("email"))


def password_reset_token(record: Record) -> str:
    return _issue(record, PASSWORD_RESET, email=record.get("email"))


def email_change_token(record: Record, new_email: str) -> str:
    return _issue(record, EMAIL_CHANGE, email=record.get("email"), newEmail=new_email)


def find_by_token(app: "App", token: str, *types: str) -> Record | None:
    """The account behind a valid token of one of `types`, or of any type if none is named."""
    claims, known_key = _signed_with.get(token) or (_required_claims(token), None)
    if claims is None or claims.expires <= time.time() or (types and claims.type not in types):
        return None
    collection = app.collections.get(claims.collection_id)
    record = app.get_record(collection, claims.id) if collection and collection.is_auth else None
    if record is None:
        return None
    key = _signing_key(record, claims.type)
    if key != known_key:
        # Disabling an account changes its key, so this check need not be made for a known token.
        if not _is_signed(token, key) or is_disabled(app, record):
            return None
        if len(_signed_with) >= MAX_REMEMBERED:
            _signed_with.clear()
        _signed_with[token] = claims, key
    return None if is_flagged(record) else record


def from_header(authorization: str) -> str:
    return authorization[7:] if authorization[:7].lower() == "bearer " else authorization


def unverified_claims(token: str) -> dict[str, Any]:
    """What the token says of itself; nothing if it is malformed."""
    if not token or len(token) > MAX_TOKEN_LENGTH:
        return {}
    import jwt

    try:
        unsigned = token.rpartition(".")[0] + "."
        return jwt.decode(unsigned, options={"verify_signature": False})
    except (jwt.PyJWTError, ValueError, RecursionError):
        return {}


def _issue(record: Record, kind: str, seconds: int = 0, **extra: object) -> str:
    import jwt

    if not record.collection.is_auth:
        raise OperationError(f"{record.collection.name} is not an auth collection")
    expires = int(time.time()) + (seconds if seconds > 0 else _options(record, kind).duration)
    claims = {"collectionId": record.collection.id, "exp": expires, "id": record.id, "type": kind}
    return jwt.encode(dict(sorted((claims | extra).items())), _signing_key(record, kind), "HS256")


def _options(record: Record, kind: str) -> TokenOptions:
    options: TokenOptions = getattr(record.collection, _OPTIONS[kind])
    return options


def _signing_key(record: Record, kind: str) -> str:
    return f"{record.get('tokenKey')}{_options(record, kind).secret}"


def _required_claims(token: str) -> _Claims | None:
    match unverified_claims(token):
        case {
            "type": str(kind),
            "collectionId": str(collection_id),
            "id": str(record_id),
            "exp": int(expires) | float(expires),
        } if kind in _OPTIONS and (collection_id + record_id).isprintable():
            return _Claims(kind, collection_id, record_id, expires)
    return None


def _is_signed(token: str, key: str) -> bool:
    import jwt

    try:
        jwt.decode(token, key, ["HS256"])
    except (jwt.PyJWTError, ValueError, OverflowError):
        return False
    return True

"""The caller: whom a token stands for, and until when."""

import math
import time
from collections.abc import Callable

from msgspec import Struct, structs

from pcx_worker.access.disabled import is_flagged
from pcx_worker.records import lookup
from pcx_worker.records.auth_options import TokenOptions
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.record import Record

AUTH = "auth"
FILE = "file"
VERIFICATION = "verification"
PASSWORD_RESET = "passwordReset"
EMAIL_CHANGE = "emailChange"

READ = "read"
WRITE = "write"
"""The scope for every write. `write:NAME` is the one for a collection's records."""


class Caller(Struct, frozen=True):
    """An account as a token presents it. `tokens.identify` makes one from a token."""

    account: Record
    signing_key: str
    """The account's key when the token was checked. A revocation changes it."""
    kind: str = AUTH
    expires: float = math.inf
    grant: str = ""
    """The id of the grant that the token belongs to. Empty for the account's own login."""
    scopes: tuple[str, ...] = (READ, WRITE)
    """What the grant allows. Every grant can read."""
    is_revoked: Callable[[], bool] = lambda: False
    """Asks whether the grant has ended since."""

    def may_write(self, collection_name: str) -> bool:
        """Whether the scopes allow writes to the collection. Its rules still judge each one."""
        return WRITE in self.scopes or f"{WRITE}:{collection_name}" in self.scopes

    @property
    def may_write_something(self) -> bool:
        return any(scope != READ for scope in self.scopes)

    def renewed(self, source: RecordSource) -> "Caller | None":
        """The caller with its account as stored now, or None if its access has ended."""
        if self.expires <= time.time() or self.is_revoked():
            return None
        account = find_account(source, self.account.collection.id, self.account.id)
        if (
            not account
            or is_flagged(account)
            or signing_key(account, self.kind) != self.signing_key
        ):
            return None
        return structs.replace(self, account=account)


def caller_for(account: Record | None, present: Caller | None = None) -> Caller | None:
    """The caller after an app's own code has replaced the account of `present` with `account`."""
    if account is None:
        return None
    key = signing_key(account, AUTH) if account.collection.is_auth else ""
    if present is None:
        return Caller(account, key)
    return structs.replace(present, account=account, signing_key=key)


def find_account(source: RecordSource, collection_id: str, record_id: str) -> Record | None:
    collection = source.collections.get(collection_id)
    is_auth = collection is not None and collection.is_auth
    return lookup.by_id(source, collection, record_id) if collection and is_auth else None


def token_options(account: Record, kind: str) -> TokenOptions:
    collection = account.collection
    if kind == AUTH:
        return collection.auth_token
    return {
        FILE: collection.file_token,
        VERIFICATION: collection.verification_token,
        PASSWORD_RESET: collection.password_reset_token,
        EMAIL_CHANGE: collection.email_change_token,
    }[kind]


def signing_key(account: Record, kind: str) -> str:
    return f"{account.get('tokenKey')}{token_options(account, kind).secret}"

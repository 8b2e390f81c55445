"""Grants: making them, recognising their tokens, listing and revoking them."""

import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import apsw
from msgspec import structs

from pcx_worker.access import tokens
from pcx_worker.access.caller import AUTH, FILE, READ, WRITE, Caller, find_account, signing_key
from pcx_worker.access.disabled import is_flagged
from pcx_worker.access.grant_store import Grant, GrantStore, digest
from pcx_worker.errors import BadRequestError, FieldError
from pcx_worker.log import log
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.query.access import can_access
from pcx_worker.records.record import Record
from pcx_worker.records.repository import RowWrite
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.store.transaction import Transaction
from pcx_worker.values.convert import new_id

ACCESS = "access"
DEFAULT_SECONDS = 365 * 24 * 3600
MAX_SECONDS = 100 * DEFAULT_SECONDS
MAX_LABEL_LENGTH = 100
MAX_LIVE_GRANTS = 100
"""Of one account. As many ended ones are kept, so that history can still name them."""
LAST_USE_SECONDS = 60
MAY_NOT_LOG_IN = "The app's rules no longer let this account log in."
_OF_ACCOUNT = "collection = ? AND account = ?"
_LOGIN_CONTEXTS = ("default", "password", "otp", "oauth2")


class Grants:
    """An app's grants."""

    def __init__(self, source: RecordSource, data_dir: Path) -> None:
        self._source = source
        self.store = GrantStore(data_dir)

    def create(
        self, account: Record, label: str, scopes: Iterable[str], seconds: float, **oauth: Any
    ) -> Grant:
        """Make a grant with no token yet. Raises BadRequestError."""
        if account.is_superuser:
            raise BadRequestError("A superuser cannot have grants. Use an account of the app")
        label = label.strip()
        if not (0 < len(label) <= MAX_LABEL_LENGTH and label.isprintable()):
            raise _invalid(
                "label", f"the label must be one line of 1 to {MAX_LABEL_LENGTH} characters"
            )
        now, scope = time.time(), " ".join(self.normalize(scopes))
        owner = account.collection.id, account.id
        grant = Grant(
            new_id(), *owner, _key_hash(account), label, scope, now, now + seconds, **oauth
        )
        with self.store.transaction():
            present = self.of(account)
            ended = [each for each in present if not self.holder(each)]
            if len(present) - len(ended) >= MAX_LIVE_GRANTS:
                raise BadRequestError(f"The account has {MAX_LIVE_GRANTS} grants. Revoke one first")
            kept = [each for each in ended if not each.awaits_code][-MAX_LIVE_GRANTS:]
            for each in set(ended) - set(kept):
                self.store.write("DELETE FROM grants WHERE id = ?", each.id)
            self.store.add(grant)
        log.info("grant made", grant=grant.id, account=account.id, label=label, scope=scope)
        return grant

    def create_with_token(
        self, account: Record, label: str, scopes: Iterable[str], seconds: float
    ) -> dict[str, Any]:
        """Make a grant with one token that lasts as long, and describe both."""
        with self.store.transaction():
            grant = self.create(account, label, scopes, seconds)
            token = self.issue_access_token(grant, grant.expires)
        return self.describe(grant) | {"token": token}

    def normalize(self, scopes: Iterable[str]) -> list[str]:
        """Check scopes, and return them sorted, with `read` and with none that another includes."""
        found = set()
        for scope in scopes:
            kind, _, name = scope.partition(":")
            if scope not in (READ, WRITE):
                if kind != WRITE:
                    problem = "use read, write or write:COLLECTION"
                    raise _invalid("scopes", f"{scope[:100]!r} is not a scope: {problem}")
                collection = self._source.collections.get(name)
                if collection is None or collection.is_view or collection.system:
                    raise _invalid("scopes", f"there is no collection {name[:100]!r} to write to")
                scope = f"{WRITE}:{collection.name}"
            found.add(scope)
        if not found:
            raise _invalid("scopes", "name a scope: read, write or write:COLLECTION")
        return [READ, WRITE] if WRITE in found else sorted(found | {READ})

    def issue_access_token(self, grant: Grant, expires: float, generation: int = 0) -> str:
        """Make a token for requests. Only its stored hash makes it valid.

        It has the shape of a login token, since clients read the account and the expiry from that.
        PocketBase and older workers know neither its type nor its key, which is thrown away.
        """
        import jwt

        claims = {"collectionId": grant.collection, "id": grant.account, "exp": int(expires)}
        claims |= {"type": tokens.GRANT, "grant": grant.id}
        token = jwt.encode(claims, secrets.token_bytes(32), "HS256")
        self.store.insert("tokens", (digest(token), grant.id, ACCESS, generation, expires))
        return token

    def identify(self, token: str) -> Caller | None:
        """The caller behind a valid token of a grant."""
        found = self.store.rows(
            "SELECT generation, tokens.expires, grants.* FROM tokens "
            "JOIN grants ON id = grant_id WHERE hash = ? AND kind = ?",
            digest(token),
            ACCESS,
        )
        for generation, expires, *columns in found:
            grant = Grant(*columns)
            if expires > time.time() and (account := self.holder(grant)):
                self._note_use(grant, generation)
                key = signing_key(account, AUTH)
                return self._limited(Caller(account, key, AUTH, expires), grant)
        return None

    def identify_file_token(self, token: str) -> Caller | None:
        """The caller behind a valid file token, be it a grant's or that of an account's login."""
        if caller := tokens.identify(self._source, token, FILE):
            return caller
        grant_id = tokens.unverified_claims(token).get("grant")
        grant = self.get(grant_id) if isinstance(grant_id, str) else None
        account = self.holder(grant) if grant else None
        if grant and account and tokens.is_file_token_of(token, account, grant.id):
            return self._limited(Caller(account, signing_key(account, FILE), FILE), grant)
        return None

    def holder(self, grant: Grant) -> Record | None:
        """The grant's account, or None if the grant has ended."""
        account = find_account(self._source, grant.collection, grant.account)
        is_valid = account and not is_flagged(account) and _key_hash(account) == grant.key_hash
        return account if is_valid and grant.is_live else None

    def may_log_in(self, account: Record) -> bool:
        """Whether `authRule` allows the account some way to log in.

        An app may suspend accounts by that rule alone, and count on their tokens running out.
        """
        info, rule = RequestInfo(account), account.collection.auth_rule
        return any(
            can_access(self._source, account, rule, replace(info, context=context))
            for context in _LOGIN_CONTEXTS
        )

    def get(self, grant_id: str) -> Grant | None:
        found = self.store.grants("id = ?", grant_id) if grant_id.isalnum() else []
        return found[0] if found else None

    def of(self, account: Record) -> list[Grant]:
        return self.store.grants(_OF_ACCOUNT, account.collection.id, account.id)

    def describe_all(self, account: Record | None, *, ended: bool = False) -> list[dict[str, Any]]:
        """Describe the live grants of one account or of all, oldest first; with `ended`, all."""
        grants = self.of(account) if account else self.store.grants("1")
        described = (self.describe(grant) for grant in grants if not grant.awaits_code)
        return [each for each in described if ended or not each["ended"]]

    def describe(self, grant: Grant) -> dict[str, Any]:
        account = find_account(self._source, grant.collection, grant.account)
        return {
            "id": grant.id,
            "label": grant.label,
            "scopes": grant.scope.split(),
            "created": _timestamp(grant.created),
            "lastUsed": _timestamp(grant.last_used) if grant.last_used else None,
            "expires": _timestamp(grant.expires),
            "ended": self.holder(grant) is None,
            "client": grant.client or None,
            "account": grant.account,
            "email": account["email"] if account else "",
        }

    def revoke(self, grant: Grant, reason: str) -> None:
        """End a grant, with its tokens, file tokens and streams."""
        with self.store.transaction():
            self.store.write("UPDATE grants SET revoked = 1 WHERE id = ?", grant.id)
            self.store.write("DELETE FROM tokens WHERE grant_id = ?", grant.id)
        log.info("grant revoked", grant=grant.id, account=grant.account, reason=reason)

    def revoke_all(self, account: Record, reason: str) -> None:
        """End every grant of an account."""
        for grant in self.of(account):
            if not grant.revoked:
                self.revoke(grant, reason)

    def follow_account(self, transaction: Transaction, write: RowWrite) -> None:
        """Revoke an account's grants when it is deleted or disabled, or its tokens are voided.

        `holder` refuses them already, but would accept them again after a restore.
        """
        record, before = write.record, write.before
        if not (record.collection.is_auth and before):
            return
        has_new_key = "tokenKey" in record.touched and record["tokenKey"] != before["tokenKey"]
        if write.action == "delete" or has_new_key or is_flagged(record):
            transaction.after_commit(partial(self.revoke_all, before, "the account's access ended"))

    def _limited(self, caller: Caller, grant: Grant) -> Caller:
        def is_revoked() -> bool:
            stored = self.get(grant.id)
            return stored is None or not stored.is_live

        scopes = tuple(grant.scope.split())
        return structs.replace(caller, grant=grant.id, scopes=scopes, is_revoked=is_revoked)

    def _note_use(self, grant: Grant, generation: int) -> None:
        now = time.time()
        if generation > grant.received or now - grant.last_used >= LAST_USE_SECONDS:
            with suppress(apsw.Error):  # A full disk must not stop reads.
                self.store.write(
                    "UPDATE grants SET last_used = ?, received = max(received, ?) WHERE id = ?",
                    *(now, generation, grant.id),
                )


def _key_hash(account: Record) -> str:
    return digest(signing_key(account, AUTH))


def _timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _invalid(field: str, problem: str) -> BadRequestError:
    return BadRequestError(problem, {field: FieldError("validation_invalid_value", problem)})

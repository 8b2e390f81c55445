"""Invitations: a link on which a person sets the password of their account.

The link holds a password reset token that lasts longer. Setting the password changes the account's
token key, which ends that link and every other. So that pending links can be listed, a table keeps
when an account's links expire, and a digest of the key that signed them.
"""

import hashlib
import html
from dataclasses import dataclass
from datetime import UTC, datetime

from pcx_worker import mail
from pcx_worker.access import tokens
from pcx_worker.access.caller import find_account, signing_key
from pcx_worker.app import App
from pcx_worker.auth.accounts import AccountError, Accounts, Description
from pcx_worker.errors import OperationError
from pcx_worker.log import log
from pcx_worker.records.record import Record
from pcx_worker.settings.model import Meta

DEFAULT_SECONDS = 7 * 24 * 3600
MAX_SECONDS = 30 * 24 * 3600
_TABLE = "_pcx_invitations_v1"
_TIME = "%Y-%m-%dT%H:%M:%SZ"


@dataclass(frozen=True, slots=True)
class Terms:
    """How invitations are made."""

    seconds: int = DEFAULT_SECONDS
    mail: bool = True
    url: str = ""
    """Where the app is reached, if its settings do not say."""
    url_is_public: bool = False


def invite(app: App, accounts: Accounts, email: str, name: str, terms: Terms) -> Description:
    """Make a link for an address, with an account if it has none, and mail it if mail is set up.

    A mail that fails is reported in the result, since the link still works.
    """
    if not 0 < terms.seconds <= MAX_SECONDS:
        raise AccountError("bad_request", "an invitation lasts from 1 second to 30 days")
    if not accounts.collection.password_auth.enabled:
        raise AccountError(
            "bad_request",
            f"{accounts.collection.name} has no password login; add the account instead",
        )
    existing = accounts.get(email)
    record = existing or accounts.add(email, None, name)
    accounts.require_enabled(record)
    token = tokens.invitation_token(record, terms.seconds)
    expires = datetime.fromtimestamp(tokens.unverified_claims(token)["exp"], UTC)
    _remember(app, record, expires)
    stored_url = app.settings.meta.app_url
    has_url = stored_url != Meta().app_url
    url = (stored_url if has_url else terms.url or stored_url).rstrip("/")
    link = f"{url}/_/#/auth/accept-invitation/{token}"
    log.info("invitation made", account=record.id, collection=accounts.collection.name)
    result = accounts.describe(record) | {
        "created": existing is None,
        "link": link,
        "expires": f"{expires:{_TIME}}",
        "mailed": False,
    }
    if terms.mail and mail.can_send(app):
        try:
            if not (has_url or terms.url_is_public):
                raise OperationError("the link would work only here; set the app's public_url")
            mail.send(app, _message(app, record, url, link, expires))
            result["mailed"] = True
        except OperationError as error:
            result["mailError"] = str(error)
    return result


def pending(app: App, accounts: Accounts) -> list[Description]:
    """The accounts with a link that still works, the first to expire first."""
    with app.db.reading() as connection:
        if not connection.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", (_TABLE,)).get:
            return []
        rows = connection.execute(
            f"SELECT recordRef, keyDigest, expires FROM {_TABLE} "
            "WHERE collectionRef = ? AND expires > ? ORDER BY expires, recordRef",
            (accounts.collection.id, f"{datetime.now(UTC):{_TIME}}"),
        ).fetchall()
    return [
        accounts.describe(record) | {"expires": expires}
        for record_id, digest, expires in rows
        if (record := find_account(app, accounts.collection.id, str(record_id)))
        and _key_digest(record) == digest
    ]


def _remember(app: App, record: Record, expires: datetime) -> None:
    with app.transaction() as transaction:
        execute = transaction.connection.execute
        execute(
            f"CREATE TABLE IF NOT EXISTS {_TABLE} (collectionRef TEXT, recordRef TEXT, "
            "keyDigest TEXT, expires TEXT, PRIMARY KEY (collectionRef, recordRef, keyDigest))"
        )
        execute(f"DELETE FROM {_TABLE} WHERE expires <= ?", (f"{datetime.now(UTC):{_TIME}}",))
        # A new link does not end an earlier one, which may last longer.
        execute(
            f"INSERT INTO {_TABLE} VALUES (?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE SET expires = max(expires, excluded.expires)",
            (record.collection.id, record.id, _key_digest(record), f"{expires:{_TIME}}"),
        )


def _key_digest(record: Record) -> str:
    return hashlib.sha256(signing_key(record, tokens.PASSWORD_RESET).encode()).hexdigest()


def _message(app: App, record: Record, url: str, link: str, expires: datetime) -> mail.Message:
    name = app.settings.meta.app_name
    title = url.partition("://")[2] if name == Meta().app_name else name
    return mail.Message(
        to=[record["email"]],
        subject=f"Your invitation to {title}",
        html=(
            "<!doctype html>\n<html><body>\n"
            f"<p>You have an account in {html.escape(title)}.</p>\n"
            f'<p><a href="{html.escape(link)}">Choose your password</a></p>\n'
            f"<p>The link works once, until {expires:%Y-%m-%d %H:%M} UTC.</p>\n"
            "</body></html>"
        ),
    )

"""Tells a browser whose drafts to remove: those of accounts that are disabled or deleted.

Drafts outlive a session, and a void token does not say why it is void. So each draft carries a
signed mark of its owner. Only a browser in which the account was signed in has that mark, so
nobody else can ask whether the account is disabled.
"""

import hmac

from pcx_worker.access.caller import find_account
from pcx_worker.access.disabled import is_disabled
from pcx_worker.app import App
from pcx_worker.errors import BadRequestError
from pcx_worker.records.collection import Collection
from pcx_worker.routing.event import RequestEvent

MAX_OWNERS = 20
BODY_LIMIT = 16 * 1024


def owner_mark(collection: Collection, account_id: str) -> str:
    owner = f"{collection.id}:{account_id}"
    signature = hmac.new(collection.auth_token.secret.encode(), owner.encode(), "sha256")
    return f"{owner}:{signature.hexdigest()[:32]}"


def send_departed(event: RequestEvent) -> None:
    """`POST /api/context/drafts`: those of the `owners` who can no longer sign in."""
    owners = event.payload.values.get("owners")
    is_list = isinstance(owners, list) and all(isinstance(mark, str) for mark in owners)
    if not (is_list and owners and len(owners) <= MAX_OWNERS):
        raise BadRequestError(f"Give `owners`, a list of 1 to {MAX_OWNERS} marks")
    event.json(200, {"departed": [mark for mark in owners if _has_departed(event.app, mark)]})


def _has_departed(app: App, mark: str) -> bool:
    if not mark.isprintable():
        return False
    collection_id, _, account_id = mark.rpartition(":")[0].partition(":")
    collection = app.collections.get(collection_id)
    if not (collection and collection.is_auth):
        return False
    if not hmac.compare_digest(mark.encode(), owner_mark(collection, account_id).encode()):
        return False
    account = find_account(app, collection.id, account_id)
    return account is None or is_disabled(app, account)

"""`POST /api/context/address`: the account that has an email address, if any does.

The route exists only in an app whose pages.json lets a field take addresses. Such an app already
shows a sender which of them reached an account, and this shows it before the send.
"""

from pcx_worker.errors import BadRequestError
from pcx_worker.pages.display.model import Pages
from pcx_worker.routing.event import RequestEvent
from pcx_worker.sdk.conventions.accounts import verified_account

BODY_LIMIT = 4096


def takes_addresses(pages: Pages) -> bool:
    return any(field.or_email for table in pages.tables.values() for field in table.fields.values())


def send_account(event: RequestEvent) -> None:
    email = event.payload.values.get("email")
    if not isinstance(email, str):
        raise BadRequestError("Give `email`, as a string")
    event.json(200, {"id": verified_account(event.app, email)})

"""The routes by which a superuser invites a person, and lists who is invited."""

from typing import Annotated

import msgspec

from pcx_worker.api.auth.forms import auth_collection, validate
from pcx_worker.auth import invitations
from pcx_worker.auth.accounts import AccountError, Accounts
from pcx_worker.errors import BadRequestError
from pcx_worker.routing.event import RequestEvent
from pcx_worker.settings import checks


class _Wanted(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    email: str = ""
    name: str = ""
    mail: bool = True
    expires_in: Annotated[int, msgspec.Meta(ge=1, le=invitations.MAX_SECONDS)] = (
        invitations.DEFAULT_SECONDS
    )


def invite(event: RequestEvent) -> None:
    app, request = event.app, event.request
    accounts = Accounts(app, auth_collection(event).name)
    try:
        wanted = msgspec.json.decode(request.body.read(), type=_Wanted)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadRequestError(f"Send JSON with email, name, mail and expiresIn: {error}") from None
    validate(email=checks.email(wanted.email))
    host = request.headers.get("host")
    url = request.headers.get("origin") or (f"http://{host}" if host else "")
    terms = invitations.Terms(wanted.expires_in, wanted.mail, url, url_is_public=bool(url))
    try:
        made = invitations.invite(app, accounts, wanted.email, wanted.name, terms)
    except AccountError as error:
        raise BadRequestError(str(error)) from None
    event.response.headers["cache-control"] = "no-store"
    event.json(200, made)


def list_pending(event: RequestEvent) -> None:
    accounts = Accounts(event.app, auth_collection(event).name)
    event.json(200, {"items": invitations.pending(event.app, accounts)})

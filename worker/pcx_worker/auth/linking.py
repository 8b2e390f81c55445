"""Which account a provider's user gets, and the link in `_externalAuths` that remembers it."""

from typing import Any

from pcx_worker.access.oauth2.identity import OAuth2User, download_avatar
from pcx_worker.access.oauth2.providers import Provider
from pcx_worker.app import App
from pcx_worker.errors import FieldError, ForbiddenError, OperationError
from pcx_worker.files.upload import File
from pcx_worker.log import log
from pcx_worker.records import lookup
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import FileField
from pcx_worker.records.record import Record
from pcx_worker.records.schema.indexes import unique_index_on
from pcx_worker.records.validation import check_field

LINKS = "_externalAuths"


def check_workspace(provider: Provider, user: OAuth2User) -> None:
    """Refuse a Google user from outside the Workspace domain.

    A personal Google account can have a work address: only `hd` shows membership.
    """
    domain = provider.workspace_domain
    claimed = user.email.rpartition("@")[2], user.raw_user.get("hd")
    if domain and not ("@" in user.email and all(_same(each, domain) for each in claimed)):
        raise ForbiddenError(f"Log in with a verified Google Workspace account of {domain}.")


def find_link(
    app: App, collection: Collection, provider: Provider, user: OAuth2User
) -> Record | None:
    return app.find_by(
        LINKS, collectionRef=collection.id, provider=provider.name, providerId=user.id
    )


def find_by_address(app: App, collection: Collection, email: str) -> Record | None:
    """Find an account by address, ignoring case: an operator may have typed other capitals."""
    if not email:
        return None
    if exact := app.find_account(collection, email):
        return exact
    similar = find_all_by_address(app, collection, email)
    return similar[0] if len(similar) == 1 else None


def find_all_by_address(app: App, collection: Collection, email: str) -> list[Record]:
    """The accounts with this address in any capitals: two at most."""
    return lookup.where(app, collection, "email = ? COLLATE NOCASE LIMIT 2", (email,))


def is_up_to_date(app: App, record: Record, provider: Provider, user: OAuth2User) -> bool:
    """Whether this login has nothing to write."""
    has_address = record["email"] or not user.proven_email
    is_settled = record["verified"] or user.email != user.proven_email
    return bool(is_settled and has_address and find_link(app, record.collection, provider, user))


def needs_only_a_link(app: App, record: Record, provider: Provider, user: OAuth2User) -> bool:
    """Whether the account's verified address is the user's, and no other user is linked to it."""
    return bool(
        record["verified"]
        and not record.changed("verified", "email", "tokenKey")
        and user.proven_email
        and _same(record["email"], user.proven_email)
        and not app.find_by(LINKS, provider=provider.name, **_owner(record))
    )


def link(app: App, record: Record, provider: Provider, user: OAuth2User) -> None:
    if find_link(app, record.collection, provider, user) is None:
        app.create(LINKS, _owner(record) | {"provider": provider.name, "providerId": user.id})


def take_over(app: App, record: Record, user: OAuth2User, *, by_itself: bool) -> None:
    """Bring an existing account in line with what the provider has verified.

    An unverified account may have been registered by someone who only claimed the address, to wait
    for its owner. So its password, tokens and earlier links all end here, unless the request is
    made `by_itself`, with the account's own token. A hook may also have put a new record here.
    """
    stored = record if record.is_new else app.find_record(record.collection, record.id)
    if stored["tokenKey"] not in (record["tokenKey"], record.original()["tokenKey"]):
        raise OperationError("the account's address or password changed during the login")
    if not (record["verified"] and stored["verified"]):
        if not by_itself:
            record.discard_password()
        for earlier in app.find_all_by(LINKS, **_owner(record)):
            app.delete(earlier)
    if user.proven_email and not record["email"]:
        record["email"] = user.proven_email
    confirm_address(record, user)
    # Not `record.changed`: a record that a hook has just saved still has a blank original.
    if record.is_new or any(
        record[key] != stored[key] for key in ("verified", "email", "tokenKey")
    ):
        app.save(record)


def confirm_address(record: Record, user: OAuth2User) -> bool:
    """Mark the address verified if it is the provider's. Return whether it changed."""
    if is_proof := not record["verified"] and _same(record["email"], user.proven_email):
        record["verified"] = True
    return is_proof


def profile_values(
    app: App, collection: Collection, provider: Provider, user: OAuth2User
) -> dict[str, Any]:
    """Values for the collection's `mappedFields`. One that would fail the sign-up is left out."""
    mapped = collection.oauth2.mapped_fields
    values: dict[str, Any] = {mapped.id: user.id} if mapped.id else {}
    optional: dict[str, Any] = {mapped.name: user.name, mapped.avatar_url: user.avatar_url}
    is_unique = unique_index_on(collection.indexes, mapped.username)
    if not (is_unique and lookup.by_identity(app, collection, mapped.username, user.username)):
        optional[mapped.username] = user.username
    for name, value in optional.items():
        if not value or (field := collection.field(name)) is None:
            continue
        try:
            if isinstance(field, FileField):
                value = File(download_avatar(provider, value), "avatar")
            check_field(app, app.new_record(collection, {name: value}), field)
        except OperationError as error:
            cause = error.code if isinstance(error, FieldError) else str(error)
            log.warning("profile value left out", field=name, error=cause)
        else:
            values[name] = value
    return values


def _owner(record: Record) -> dict[str, str]:
    return {"collectionRef": record.collection.id, "recordRef": record.id}


def _same(first: object, second: str) -> bool:
    """Compare ignoring only ASCII case: a letter like the Kelvin sign must not pass for a `k`."""
    return isinstance(first, str) and first.encode().lower() == second.encode().lower()

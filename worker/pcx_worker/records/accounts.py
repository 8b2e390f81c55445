"""What writing an auth record entails, for it and for the rows that belong to it."""

from typing import TYPE_CHECKING

from pcx_worker.errors import BadRequestError, FieldError, OperationError, ValidationError
from pcx_worker.records import lookup
from pcx_worker.records.fields.base import blank
from pcx_worker.records.record import Record

if TYPE_CHECKING:
    from pcx_worker.app import App

_ACCOUNT_TABLES = ("_otps", "_mfas", "_authOrigins", "_externalAuths")


def check_owner(app: "App", row: Record) -> None:
    """A code, a link or a login's origin must belong to an account. Raises ValidationError."""
    if row.collection.name not in _ACCOUNT_TABLES:
        return
    collection_id, name = row["collectionRef"], "collectionRef"
    collection = app.collections.get(collection_id)
    if not collection_id:
        error = blank()
    elif collection is None or collection.id != collection_id:
        error = FieldError("validation_invalid_collection_id", "Missing or invalid collection.")
    elif not collection.is_auth:
        message = "Invalid collection type - must be auth."
        error = FieldError("validation_invalid_collection_type", message)
    elif not row["recordRef"]:
        name, error = "recordRef", blank()
    elif lookup.by_id(app, collection, row["recordRef"]) is None:
        name = "recordRef"
        error = FieldError("validation_invalid_record", "Missing or invalid record.")
    else:
        return
    raise ValidationError({name: error})


def before_save(app: "App", account: Record) -> None:
    if account.is_superuser:
        account.set("verified", True)
    if account.is_new:
        _require_unique_id(app, account)
        return
    stored = lookup.by_id(app, account.collection, account.stored_id)
    if stored is None:
        return

    def changes(name: str) -> bool:
        return name in account.touched and account.columns[name] != stored.columns[name]

    # Or a password change that began before a revocation would undo it.
    revoked = stored.columns["tokenKey"] != account.original().columns["tokenKey"]
    if changes("password") and revoked and "tokenKey" not in account.touched:
        raise OperationError(f"the tokens of {account!r} were revoked after it was loaded")
    disabled = changes("disabled") and account.get("disabled") is True
    if (changes("password") or changes("email") or disabled) and not changes("tokenKey"):
        account.refresh_token_key()
    if changes("tokenKey"):
        _forget(app, account, "_otps", "_mfas")
    if changes("password"):
        _forget(app, account, "_authOrigins")
    # Whoever linked a provider before the address was proved may not be its owner.
    if changes("verified") and account.get("verified"):
        _forget(app, account, "_externalAuths")


def before_delete(app: "App", account: Record) -> None:
    if account.is_superuser and app.count_records(account.collection) == 1:
        raise BadRequestError("You can't delete the only existing superuser.")
    _forget(app, account, *_ACCOUNT_TABLES)


def forget_collection(app: "App", collection_id: str) -> None:
    for table in _ACCOUNT_TABLES:
        app.sql(f"DELETE FROM {table} WHERE collectionRef = ?", [collection_id])


def _forget(app: "App", account: Record, *tables: str) -> None:
    for table in tables:
        app.sql(
            f"DELETE FROM {table} WHERE collectionRef = ? AND recordRef = ?",
            [account.collection.id, account.stored_id],
        )


def _require_unique_id(app: "App", account: Record) -> None:
    """Rules compare `@request.auth.id` alone, so two auth collections must not share an id."""
    for other in app.collections.all():
        if (
            other.is_auth
            and other.id != account.collection.id
            and app.get_record(other, account.id)
        ):
            error = FieldError(
                "validation_invalid_auth_id", "Invalid or duplicated auth record id."
            )
            raise ValidationError({"id": error})

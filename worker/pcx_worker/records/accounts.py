"""The extra steps of saving or deleting an auth record, and the rows that belong to it."""

from pcx_worker.errors import BadRequestError, FieldError, OperationError, ValidationError
from pcx_worker.records import lookup, raw_sql
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.fields.base import blank
from pcx_worker.records.query import find
from pcx_worker.records.record import Record

ACCOUNT_TABLES = ("_otps", "_mfas", "_authOrigins", "_externalAuths")


def check_owner(source: RecordSource, row: Record) -> None:
    """Raise ValidationError unless a code, link or login origin belongs to an account."""
    if row.collection.name not in ACCOUNT_TABLES:
        return
    collection_id, name = row["collectionRef"], "collectionRef"
    collection = source.collections.get(collection_id)
    if not collection_id:
        error = blank()
    elif collection is None or collection.id != collection_id:
        error = FieldError("validation_invalid_collection_id", "Missing or invalid collection.")
    elif not collection.is_auth:
        message = "Invalid collection type - must be auth."
        error = FieldError("validation_invalid_collection_type", message)
    elif not row["recordRef"]:
        name, error = "recordRef", blank()
    elif lookup.by_id(source, collection, row["recordRef"]) is None:
        name = "recordRef"
        error = FieldError("validation_invalid_record", "Missing or invalid record.")
    else:
        return
    raise ValidationError({name: error})


def before_save(source: RecordSource, account: Record, stored: Record | None) -> None:
    if account.is_superuser:
        account.set("verified", True)
    if account.is_new:
        _require_unique_id(source, account)
        return
    if stored is None:
        return

    def changes(name: str) -> bool:
        return name in account.touched and account.columns[name] != stored.columns[name]

    # A password change that began before a revocation must not undo it.
    revoked = stored.columns["tokenKey"] != account.original().columns["tokenKey"]
    if changes("password") and revoked and "tokenKey" not in account.touched:
        raise OperationError(f"the tokens of {account!r} were revoked after it was loaded")
    disabled = changes("disabled") and account.get("disabled") is True
    if (changes("password") or changes("email") or disabled) and not changes("tokenKey"):
        account.refresh_token_key()
    if changes("tokenKey"):
        _delete_rows(source, account, "_otps", "_mfas")
    if changes("password"):
        _delete_rows(source, account, "_authOrigins")
    # Whoever linked a provider before the address was proved may not be its owner.
    if changes("verified") and account.get("verified"):
        _delete_rows(source, account, "_externalAuths")


def before_delete(source: RecordSource, account: Record) -> None:
    if account.is_superuser and find.count_records(source, account.collection) == 1:
        raise BadRequestError("You can't delete the only existing superuser.")
    forget_logins(source, account)


def forget_logins(source: RecordSource, account: Record) -> None:
    """Delete the account's codes, provider links and known origins."""
    _delete_rows(source, account, *ACCOUNT_TABLES)


def forget_collection(source: RecordSource, collection_id: str) -> None:
    for table in ACCOUNT_TABLES:
        raw_sql.run(source.db, f"DELETE FROM {table} WHERE collectionRef = ?", [collection_id])


def _delete_rows(source: RecordSource, account: Record, *tables: str) -> None:
    for table in tables:
        raw_sql.run(
            source.db,
            f"DELETE FROM {table} WHERE collectionRef = ? AND recordRef = ?",
            [account.collection.id, account.stored_id],
        )


def _require_unique_id(source: RecordSource, account: Record) -> None:
    """Refuse an id used in another auth collection: rules compare `@request.auth.id` alone."""
    for other in source.collections.all():
        if (
            other.is_auth
            and other.id != account.collection.id
            and lookup.by_id(source, other, account.id)
        ):
            error = FieldError(
                "validation_invalid_auth_id", "Invalid or duplicated auth record id."
            )
            raise ValidationError({"id": error})

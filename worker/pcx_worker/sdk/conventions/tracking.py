"""Revisions and attribution."""

from collections.abc import Collection

from pcx_worker.app import App
from pcx_worker.errors import ConflictError, FieldError
from pcx_worker.records.fields import AutodateField, Field, NumberField
from pcx_worker.routing.hooks import RecordRequestEvent
from pcx_worker.sdk.conventions.audit import Scope, audit
from pcx_worker.sdk.conventions.integrity import no_deletes
from pcx_worker.sdk.conventions.requests import accept, server_set, strict
from pcx_worker.sdk.conventions.schema import account_field
from pcx_worker.sdk.conventions.writes import Write, before_save, require, stages

_EXPECTED = "expected_revision"


def attribution_fields() -> list[Field]:
    return [
        account_field("created_by", "Who created the row. Set by the server."),
        account_field("updated_by", "Who wrote the row last. Set by the server."),
        AutodateField("created", on_create=True),
        AutodateField("updated", on_create=True, on_update=True),
    ]


def tracked_fields() -> list[Field]:
    """The fields that `tracked` needs."""
    hint = "Counts the row's writes; send it as expected_revision to update. Set by the server."
    return [NumberField("revision", only_int=True, help=hint), *attribution_fields()]


def tracked(
    app: App, *collections: str, scope: Scope | None = None, omit: Collection[str] = ()
) -> None:
    """Apply `strict`, `revisions`, `attribution`, `audit` and `no_deletes` at once."""
    strict(app, *collections)
    revisions(app, *collections)
    attribution(app, *collections)
    audit(app, *collections, scope=scope, omit=omit)
    no_deletes(app, *collections)


def attribution(app: App, *collections: str) -> None:
    """Fill in `created_by` and `updated_by`."""
    for name in collections:
        server_set(app, name, "created_by", "updated_by")
        stages(app, name).bookkeeping.add("updated_by")

    @before_save(app, *collections)
    def attribute(write: Write) -> None:
        write.record["updated_by"] = write.actor
        if not write.before:
            write.record["created_by"] = write.actor


def revisions(app: App, *collections: str, required: bool = True) -> None:
    """Count writes in `revision`, and answer 409 to an update whose `expected_revision` is old."""

    def check_expectation(e: RecordRequestEvent) -> None:
        """Compares with the loaded row. The write is refused later if the stored row differs."""
        expected = e.payload.values.get(_EXPECTED)
        if e.record.is_new or (expected is None and not required):
            return
        require(
            type(expected) is int,
            _EXPECTED,
            f"An update needs {_EXPECTED}: the record's revision, as a number, when you read it",
        )
        current = e.record.original()["revision"]
        if expected != current:
            message = f"The record is at revision {current}, not {expected}. Read it again"
            error = FieldError("validation_stale_revision", message, {"revision": current})
            raise ConflictError(message, {_EXPECTED: error})

    for name in collections:
        accept(app, name, _EXPECTED)
        stages(app, name).on_request.append(check_expectation)
        server_set(app, name, "revision")
        stages(app, name).bookkeeping.update(("revision", _EXPECTED))

    @before_save(app, *collections)
    def count(write: Write) -> None:
        write.record["revision"] = write.before["revision"] + 1 if write.before else 1

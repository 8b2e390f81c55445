"""Writes the rows of one bulk call, each as an ordinary create or update, and keeps the score."""

import hashlib
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from pcx_worker.access.scopes import ScopeError
from pcx_worker.api.bulk.finder import Finder, folded
from pcx_worker.api.bulk.relations import Relations
from pcx_worker.api.bulk.request import BulkRequest, Row
from pcx_worker.api.guards import rate_limits
from pcx_worker.api.history.visibility import Visibility
from pcx_worker.api.records.strictness import EXPECTED_REVISION, completed_dates, losses_of
from pcx_worker.api.records.writing import write_record
from pcx_worker.errors import ApiError, BadRequestError, FieldError, OperationError, as_sentence
from pcx_worker.history.entries import changed_fields, is_same
from pcx_worker.memory import ShortOfMemory
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import AutodateField, Field, PasswordField
from pcx_worker.records.fields.losses import refuse
from pcx_worker.records.record import Record
from pcx_worker.routing.dispatch import as_api_error
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.payload import Payload
from pcx_worker.values.convert import to_text

MAX_SECONDS = 20
"""Other writes wait meanwhile, and the health probe fails a transaction of 30 seconds."""
_LONGEST_VALUE = 100
_NO_RECORD = "There is no such record that you may update."
_REFUSED = "The collection's rule does not let you create this record."
_IS_NEW = " No record has this row's key, so the row would be a new record."


class BulkWriter:
    """One bulk call. A bad row adds to `errors`, and its caller must then roll everything back."""

    def __init__(
        self,
        event: RequestEvent,
        collection: Collection,
        visibility: Visibility,
        wanted: BulkRequest,
        rows: Sequence[Row],
    ) -> None:
        self.errors: list[dict[str, Any]] = []
        self._event = event
        self._collection = collection
        self._wanted = wanted
        self._finder = Finder(event.app, visibility)
        self._readable = self._finder.readable(collection)
        self._losses = losses_of(event, collection)
        self._key = [self._key_field(name) for name in wanted.key_fields]
        self._key_names = ", ".join(field.name for field in self._key)
        self._matches: dict[tuple[Any, ...], list[str]] = {}
        self._used_keys: set[tuple[Any, ...]] = set()
        self._key_digests: dict[int, str] = {}
        self._stand_ins: dict[str, str] = {}
        """For each new record's id, its key's digest, which is the same in every dry run."""
        self._rows = rows
        self._relations = Relations(self._finder, collection, rows)
        self._counts = Counter(created=0, updated=0, unchanged=0)
        self._differences: list[dict[str, Any]] = []
        self.fingerprints: list[tuple[int, str, str]] = []

    def write(self) -> None:
        deadline = time.monotonic() + MAX_SECONDS
        if self._key:
            self._look_up_keys()
        for position, row in enumerate(self._rows):
            if time.monotonic() > deadline:
                message = f"Nothing was written: {position} rows took over {MAX_SECONDS} seconds"
                slow = FieldError("bulk_too_slow", "Send fewer rows at once")
                raise BadRequestError(message, {"rows": slow})
            matches = None
            if self._key:
                with self._noting_errors(position, row):
                    matches = self._match(position, row)
            if not self._key or matches is not None:
                is_unmatched = self._wanted.existing == "update" and matches == []
                with self._noting_errors(position, row, _IS_NEW if is_unmatched else ""):
                    values = self._checked(self._relations.resolved(row))
                    self._counts[self._write_row(position, values, matches)] += 1

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = dict(self._counts)
        if self._differences:
            summary["differing"] = len({each["row"] for each in self._differences})
            summary["differences"] = self._differences[: self._wanted.max_differences]
        return summary

    def _key_field(self, name: str) -> Field:
        if name not in self._readable:
            table = self._collection.name
            raise BadRequestError(f"The key {name[:100]} is no field of {table} that you can read")
        return self._readable[name]

    def _checked(self, row: Row) -> Row:
        """The row with its dates completed. Raises unless all its values can be stored."""
        row = row | completed_dates(self._collection, row)
        for key in row:
            if isinstance(self._collection.shape.fields.get(key), PasswordField):
                # Hashing takes so long that it would hold up every other write.
                raise _refusal(key, "A bulk call takes no passwords. Use a batch")
        if errors := self._losses.value_errors(row):
            misspelt = [key for key in self._losses.unknown_keys(row) if self._losses.nearest(key)]
            refuse(self._losses.unknown_errors(misspelt) | errors)
        return row

    def _key_of(self, row: Row) -> tuple[Any, ...]:
        given = {field.name: row.get(field.name) for field in self._key}
        if all(value in (None, "") for value in given.values()):
            raise _refusal(self._key_names, "The key cannot be blank")
        given = self._checked(self._relations.resolved(given))
        key = [field.coerce(given[field.name]) for field in self._key]
        return folded(self._collection, self._key, key)

    def _look_up_keys(self) -> None:
        """Finds the records of all the rows' keys in one scan."""
        keys = []
        for row in self._rows:
            with suppress(BadRequestError):  # It is reported in the row's turn.
                keys.append(self._key_of(row))
        found = self._finder.by_keys(self._collection, self._key, keys)
        self._matches = dict(zip(keys, found, strict=True))

    def _match(self, position: int, row: Row) -> list[str]:
        """The ids of the records that have the row's key."""
        key = self._key_of(row)
        if key in self._used_keys:
            raise _refusal(self._key_names, "An earlier row has the same key")
        self._used_keys.add(key)
        if self._wanted.fingerprints:
            stable = repr([self._stand_ins.get(value, value) for value in key])
            self._key_digests[position] = hashlib.sha256(stable.encode()).hexdigest()[:24]
            self.fingerprints.append((position, self._key_names, self._key_digests[position]))
        if key in self._matches:
            return self._matches[key]
        # The key names a record that an earlier row has made or renamed.
        return self._finder.by_keys(self._collection, self._key, [key])[0]

    def _write_row(self, position: int, row: Row, matches: list[str] | None) -> str:
        """Write one row, and return the count that it adds to."""
        record_id = to_text(row.get("id"))
        if matches is not None:
            if len(matches) > 1:
                raise _refusal(self._key_names, f"{len(matches)} records have this key")
            if record_id and matches and record_id != matches[0]:
                raise _refusal("id", "Another record has this row's key")
            record_id = matches[0] if matches else ""
        if not record_id:
            self._save(position, "create", row)
            return "created"
        values = {key: value for key, value in row.items() if key != "id"}
        if stored := self._finder.by_id(self._collection, record_id):
            # The key is equal, or differs in a case that does not count.
            values = {k: v for k, v in values.items() if k not in self._wanted.key_fields}
            differing = self._differing(stored, values)
            if matches and self._wanted.existing == "keep":
                self._keep(position, stored, values, differing)
                return "unchanged"
            if not differing:
                return "unchanged"
            if matches and self._takes_revisions():
                values.setdefault(EXPECTED_REVISION, stored["revision"])
        record = self._save(position, "update", values, record_id)
        # Otherwise the count of a dry run would confirm a guess at a value that is withheld.
        if any(
            field and field.name not in self._readable for field in map(self._losses.field, values)
        ):
            return "updated"
        changes = changed_fields(record.original(), record)
        return "unchanged" if all(isinstance(f, AutodateField) for f in changes) else "updated"

    def _differing(self, stored: Record, values: Row) -> list[str]:
        """The keys that are not known to leave the record as it is."""
        return [
            key
            for key, value in values.items()
            if key != EXPECTED_REVISION
            and not (
                (field := self._readable.get(key))
                and is_same(field, stored.columns[key], field.coerce(value))
            )
        ]

    def _keep(self, position: int, stored: Record, values: Row, differing: list[str]) -> None:
        """Note how a record that is kept differs from its row."""
        if not self._event.app.on.record_create_request.handlers(self._tags()):
            refuse(self._losses.unknown_errors(self._losses.unknown_keys(values)))
        self._differences += [
            {
                "row": position,
                "id": stored.id,
                "field": key,
                "stored": _shortened(stored[key]),
                "given": _shortened(values[key]),
            }
            for key in differing
            if key in self._readable
        ]

    def _takes_revisions(self) -> bool:
        has_hooks = self._event.app.on.record_update_request.handlers(self._tags())
        is_taken = has_hooks or not self._losses.unknown_keys([EXPECTED_REVISION])
        return "revision" in self._readable and bool(is_taken)

    def _tags(self) -> tuple[str, str]:
        return self._collection.name, self._collection.id

    def _save(self, position: int, action: str, values: Row, record_id: str = "") -> Record:
        rate_limits.count_write(self._event, action, self._collection)
        payload = Payload(dict(values))
        record = write_record(
            self._event, action, self._collection, payload, record_id, strict=True
        )
        self._relations.note_saved(record, is_new=action == "create")
        if action == "create" and position in self._key_digests:
            self._stand_ins[record.id] = self._key_digests[position]
        if self._wanted.fingerprints:
            found = self._finder.fingerprints(record, values.keys() & self._readable.keys())
            self.fingerprints += [(position, *each) for each in found]
        return record

    @contextmanager
    def _noting_errors(self, position: int, row: Row, hint: str = "") -> Iterator[None]:
        """Adds the row's errors to `errors`. `hint` follows those of its key or absent fields."""
        try:
            yield
        except (ApiError, OperationError) as error:
            refusal = as_api_error(error)
            # These would be the same for every row.
            if (
                isinstance(error, ScopeError | ShortOfMemory)
                or refusal.status == 429
                or refusal.status >= 500
            ):
                raise
            facts: dict[str, Any] = {"id": _shortened(row["id"])} if row.get("id") else {}
            if refusal.status == 409:
                facts["conflict"] = True
            for name, message in _messages(refusal).items():
                said = self._relations.not_found(name, row) or message
                said += hint if name not in row or name in self._wanted.key_fields else ""
                self.errors.append({"row": position, "field": name, "message": said} | facts)


def _messages(refusal: ApiError) -> dict[str, str]:
    """What is wrong with a row, by field. The row as a whole is the field ""."""
    if refusal.data:
        return {name: each.get("message", refusal.message) for name, each in refusal.data.items()}
    if refusal.status == 404:
        return {"id": _NO_RECORD}
    is_ruled_out = refusal.message == "Failed to create record." and not refusal.__cause__
    return {"": _REFUSED if is_ruled_out else as_sentence(refusal.message)}


def _refusal(name: str, message: str) -> BadRequestError:
    return BadRequestError(message, {name: FieldError("validation_invalid_value", message)})


def _shortened(value: Any) -> Any:
    text = value if isinstance(value, str) else repr(value)
    return value if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"

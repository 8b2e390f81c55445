"""Reverses entries of the history, newest first, by ordinary writes of the caller.

Only what was asked for is put back, and hooks derive the rest again. It runs in one transaction,
and goes on after a conflict so that all of them can be named before that is rolled back.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from pcx_worker.access.scopes import ScopeError, require_write_scope
from pcx_worker.api.history import returning
from pcx_worker.api.history.visibility import Visibility
from pcx_worker.api.records.writing import write_record
from pcx_worker.errors import ApiError, MissingError, OperationError
from pcx_worker.files.store import file_key
from pcx_worker.files.upload import File
from pcx_worker.history import entries
from pcx_worker.history.change import current_change
from pcx_worker.history.entries import Entry, Values
from pcx_worker.memory import ShortOfMemory
from pcx_worker.records import lookup
from pcx_worker.records.actor import acting_as
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import AutodateField, Field, FileField, RelationField
from pcx_worker.records.filters.syntax import FilterError
from pcx_worker.records.origin import HOOK, UNDOING, CausedBy, Intent
from pcx_worker.records.query.access import can_access
from pcx_worker.records.record import Record
from pcx_worker.records.schema.indexes import is_in_unique_key
from pcx_worker.routing.dispatch import as_api_error
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.payload import Payload
from pcx_worker.values.convert import to_text_list

# By a convention that the JavaScript apps share, a client may not send these.
_BOOKKEEPING = frozenset({"revision", "created_by", "updated_by"})
_EXPECTED_REVISION = "expected_revision"
_NOT_ALLOWED = "You may not change this record now."
_UNSEEN = "The change also wrote a record that you cannot see, and that cannot be put back."


class _Conflict(Exception):
    """An entry cannot be reversed."""

    def __init__(self, reason: str, message: str, fields: list[str] | None = None) -> None:
        self.described = {"reason": reason, "message": message, "fields": fields or []}


class Reversal:
    """One undo in progress."""

    def __init__(self, event: RequestEvent, visibility: Visibility) -> None:
        self.steps: list[dict[str, Any]] = []
        """The writes that were made, but for those of records that the caller cannot see."""
        self.conflicts: list[dict[str, Any]] = []
        self._event = event
        self._app = event.app
        self._visibility = visibility
        self._changes: set[str] = set()
        self._created: dict[tuple[str, str], Entry] = {}
        self._returning: set[str] = set()
        self._unlinked: list[Entry] = []
        self._failed: set[tuple[str, str]] = set()

    def run(self, found: list[Entry]) -> None:
        self._changes = {entry.change for entry in found}
        for entry in reversed(found):
            if entry.action == "create":
                self._created[entry.collection, entry.record] = entry
        for group in _groups(found)[::-1]:
            # A delete's records all return first, and only then the relations among them.
            deletes = [entry for entry in group if entry.action == "delete"]
            self._returning = {entry.record for entry in deletes}
            for entry in deletes:
                self._guarded(self._reverse, entry)
            while self._unlinked:
                self._guarded(self._relink, self._unlinked.pop())
            for entry in reversed(group):
                if entry.action != "delete":
                    self._guarded(self._reverse, entry)

    def _guarded(self, step: Callable[[Collection, Entry], None], entry: Entry) -> None:
        key, collection = (
            (entry.collection, entry.record),
            self._app.collections.get(entry.collection),
        )
        # Its earlier entries would only repeat the record's conflict.
        if collection is None or key in self._failed:
            return
        # Asked first, since a step that fails may have made a hidden record visible.
        place = self._place(collection, entry)
        try:
            step(collection, entry)
        except _Conflict as conflict:
            self._failed.add(key)
            found = place | conflict.described
            if found["reason"] == "undone":  # Once for the change, not for each of its records.
                found |= {"collection": "", "record": ""}
            # Its message may quote the record's values, and their number would count such records.
            if not found["record"] and found["reason"] != "undone":
                found |= {"message": _UNSEEN, "fields": []}
            if found["record"] or found not in self.conflicts:
                self.conflicts.append(found)

    def _place(self, collection: Collection, entry: Entry) -> dict[str, Any]:
        """The app's code may have written rows that the caller must not learn of."""
        is_known = entry.origin == "request" or self._may_know(collection, entry.record)
        place = {"collection": collection.name, "record": entry.record}
        return {"change": entry.change} | (place if is_known else dict.fromkeys(place, ""))

    def _sees(self, collection: Collection, record_id: str) -> bool:
        return bool(self._visibility.rows(collection, [record_id]))

    def _may_know(self, collection: Collection, record_id: str) -> bool:
        """Whether the caller can see the record, or could if it existed."""
        sees_all = self._visibility.sees_every_row and self._visibility.fields(collection)
        return bool(sees_all) or self._sees(collection, record_id)

    def _reverse(self, collection: Collection, entry: Entry) -> None:
        if entry.undone_by and entry.undone_by not in self._changes:
            raise _Conflict("undone", f"The change {entry.change} has been undone already.")
        if entry.origin == "erased":
            raise _Conflict("final", "The record has been erased.")
        record = self._app.get_record(collection, entry.record)
        if entry.action == "delete":
            self._recreate(collection, entry, record)
        elif record is not None:
            (self._delete if entry.action == "create" else self._put_back)(record, entry)
        elif (entry.collection, entry.record) not in self._created:
            raise self._hiding(collection, entry, _Conflict("deleted", "The record is gone."))

    def _put_back(self, record: Record, entry: Entry) -> None:
        collection, before, after = record.collection, entry.before, entry.after
        changed = [field for field in collection.fields if field.id in after]
        spare = [field for field in changed if self._is_settable(collection, field)]
        fields = [field for field in spare if field.id in entry.asked.split()]
        if (entry.collection, entry.record) in self._created:
            # It is about to be deleted. Until then, only what other rows can run into matters.
            if not (fields := [each for each in fields if _binds_others(collection, each)]):
                return
        elif any(entries.is_secret(collection, field) for field in changed):
            raise _Conflict("final", "A change of an account's credentials is final.")
        elif not fields:
            if set(entry.asked.split()) or any(map(_is_content, changed)):
                raise _Conflict("final", "The app made this change itself, and it is final.")
            return
        # Whether the undo went through would tell whether a hidden row has changed.
        self._require_visible(record)
        self._require_unchanged(record, entry, fields)
        while True:
            payload = self._payload(collection, entry, fields, before, record)
            if not (errors := self._try(entry, "update", collection, payload, retriable=True)):
                return
            # Putting back `status` can need the `resolution` that a hook cleared with it.
            needed = [each for each in spare if each.name in errors.data and each not in fields]
            if not needed:
                raise _refused(errors)
            self._require_unchanged(record, entry, needed)
            fields = [*fields, *needed]

    def _require_unchanged(self, record: Record, entry: Entry, fields: list[Field]) -> None:
        after, last_was_undo = entry.after, dict[str, int]()
        for later in self._by_others(entry):
            last_was_undo |= dict.fromkeys(later.after, later.is_undo)
        stale = [
            field.name
            for field in fields
            if not entries.is_same(field, record.columns[field.name], after[field.id])
            or not last_was_undo.get(field.id, True)
        ]
        if stale:
            conflict = _Conflict("changed", f"Changed again since: {', '.join(stale)}.", stale)
            raise self._hiding(record.collection, entry, conflict)

    def _recreate(self, collection: Collection, entry: Entry, present: Record | None) -> None:
        if collection.is_auth:
            raise _Conflict("final", "The deletion of an account is final.")
        if present:
            raise _Conflict("changed", "Another record has its id now.", ["id"])
        before = entry.before
        fields = [field for field in collection.fields if self._is_settable(collection, field)]
        waiting: list[Field] = [
            field
            for field in fields
            if isinstance(field, RelationField)
            and not self._returning.isdisjoint(to_text_list(before.get(field.id)))
        ]
        payload = self._payload(
            collection, entry, [f for f in fields if f not in waiting], before, None
        )
        payload.values["id"] = entry.record

        def restore_the_rest(record: Record) -> None:
            for field in collection.fields:
                is_stamp = isinstance(field, AutodateField) and not field.on_update
                if field.id in before and (is_stamp or field.hidden) and field not in fields:
                    record.set_raw(field.name, field.read(before[field.id]))

        self._try(entry, "create", collection, payload, prepare=restore_the_rest)
        self._returning.discard(entry.record)
        self._keep_ownership(collection, entry, waiting)
        self._unlinked += [entry] if waiting else []

    def _keep_ownership(self, collection: Collection, entry: Entry, waiting: list[Field]) -> None:
        """Hooks take a returning record for a new one, and may stamp it as the caller's."""
        if (record := self._app.get_record(collection, entry.record)) is None:
            raise _Conflict("refused", "The app did not take the record back.")
        altered = [each for each in returning.altered_fields(record, entry) if each not in waiting]
        if entry.origin != "request" and not self._visibility.sees_every_row:
            # The record may have been hidden, and any other value could show it to the caller.
            if altered:
                raise _Conflict("final", _UNSEEN)
            returning.withhold_values(self._app, entry)
            return
        try:
            returning.restore_accounts(self._event, record, entry, altered)
        except OperationError as error:
            raise _refused(as_api_error(error)) from error

    def _relink(self, collection: Collection, entry: Entry) -> None:
        """Set the relations that had to wait for another record to return."""
        record = self._app.find_record(collection, entry.record)
        relations: list[Field] = [
            each for each in collection.fields if isinstance(each, RelationField)
        ]
        fields = [each for each in relations if self._is_settable(collection, each)]
        payload = self._payload(collection, entry, fields, entry.before, record)
        self._try(entry, "update", collection, payload)

    def _delete(self, record: Record, entry: Entry) -> None:
        collection = record.collection
        self._require_visible(record)
        dependants = self._dependants(record, entry, set())
        if collection.name not in self._visibility.settings.undo_creates:
            if refusal := self._try(entry, "delete", collection, Payload(), retriable=True):
                is_final = refusal.status == 403
                final = _Conflict("final", f"A new record of {collection.name} is final.")
                raise final if is_final else _refused(refusal)
            return
        require_write_scope(self._event.exchange.caller, collection)
        if not self._could_create(record):
            raise _Conflict("refused", _NOT_ALLOWED)
        lookup.reserve_for(record)
        place = self._place(collection, entry)
        with acting_as(self._event.auth):
            for dependant in dependants:
                with CausedBy(HOOK):
                    self._force_delete(dependant)
            with CausedBy(Intent(collection.id, record.id, frozenset())):
                self._force_delete(record)
        self.steps += [place | {"action": "delete", "values": {}}] if place["record"] else []

    def _require_visible(self, record: Record) -> None:
        """Refuse a row that a filter hides. In a table that nobody reads, rules decide alone."""
        if self._visibility.fields(record.collection) and not self._sees(
            record.collection, record.id
        ):
            raise _Conflict("refused", _NOT_ALLOWED)

    def _could_create(self, record: Record) -> bool:
        """Whoever has lost the right to make a record has lost the right to unmake it."""
        info = replace(self._event.info, body=record.export())
        try:
            return can_access(self._app, record, record.collection.create_rule, info)
        except FilterError:
            return False

    def _dependants(self, record: Record, entry: Entry, seen: set[tuple[str, str]]) -> list[Record]:
        """The records that go with `record`, deepest first. Nobody else's work may hang on it."""
        collection = record.collection
        seen.add((collection.id, record.id))
        if any(not (each.undone_by or each.is_undo) for each in self._by_others(entry)):
            conflict = _Conflict("changed", "The record has been changed since it was made.")
            raise self._hiding(collection, entry, conflict)
        found = []
        for source, _, record_id in list(lookup.referrers(self._app, record)):
            if (source.id, record_id) in seen:
                continue
            if (created := self._own_create(source, record_id)) is None:
                is_known = self._sees(source, record_id)
                who = f"{source.name} {record_id}" if is_known else "Another record"
                raise self._hiding(collection, entry, _Conflict("in use", f"{who} points at it."))
            referrer = self._app.find_record(source, record_id)
            lookup.reserve_for(referrer)
            found += [*self._dependants(referrer, created, seen), referrer]
        return found

    def _own_create(self, collection: Collection, record_id: str) -> Entry | None:
        """The entry that made a record, if a hook did so in a change that is gone or is going."""
        with self._app.db.reading() as connection:
            clause = "record = ? AND collection = ? AND action = 'create' ORDER BY position DESC"
            made = list(entries.select(connection, f"{clause} LIMIT 1", (record_id, collection.id)))
        for entry in made:
            is_going = entry.change in self._changes or entry.undone_by or entry.is_undo
            if entry.origin == "hook" and is_going:
                return entry
        return None

    def _force_delete(self, record: Record) -> None:
        """Delete past the rule and any hook that refuses. The other hooks still run."""
        if self._app.get_record(record.collection, record.id) is None:
            return
        record.custom[UNDOING] = True
        writes = self._writes()
        try:
            try:
                self._app.delete(record)
            except (ApiError, OperationError) as refusal:
                if _ends_the_undo(refusal) or self._writes() != writes:
                    raise
                self._app.delete(record, hooks=False)
        except (ApiError, OperationError) as error:
            if _ends_the_undo(error):
                raise
            raise _Conflict("refused", "The app cannot do without this record.") from error

    def _by_others(self, entry: Entry) -> Iterator[Entry]:
        """The record's later entries that are no part of this undo."""
        change = current_change()
        with self._app.db.reading() as connection:
            clause = "record = ? AND collection = ? AND +position > ? ORDER BY position"
            later = entries.select(
                connection, clause, (entry.record, entry.collection, entry.position)
            )
            own = change.id if change else ""
            yield from (e for e in later if e.change != own and e.change not in self._changes)

    def _is_settable(self, collection: Collection, field: Field) -> bool:
        stages = self._app.stages.get(collection.name)
        return not (
            isinstance(field, AutodateField)
            or field.name in ("id", *_BOOKKEEPING, *(stages.server_set if stages else ()))
            or (field.hidden and not self._event.has_superuser_auth)
        )

    def _payload(
        self,
        collection: Collection,
        entry: Entry,
        fields: list[Field],
        values: Values,
        record: Record | None,
    ) -> Payload:
        payload = Payload()
        for field in fields:
            column = values.get(field.id, collection.shape.blank[field.name])
            payload.values[field.name] = field.read(column)
            if isinstance(field, FileField):
                present = record.get_list(field.name) if record else []
                names = to_text_list(column)
                payload.values[field.name] = [name for name in names if name in present]
                lost = [self._former_file(entry, name) for name in names if name not in present]
                payload.files |= {field.name: lost} if lost else {}
        stages = self._app.stages.get(collection.name)
        is_counted = _EXPECTED_REVISION in stages.extra_keys if stages else True
        if record and is_counted and "revision" in record.columns:
            payload.values[_EXPECTED_REVISION] = record["revision"]
        return payload

    def _former_file(self, entry: Entry, name: str) -> File:
        try:
            file = File(self._app.files.open(file_key(entry.collection, entry.record, name)), name)
        except MissingError:
            raise _Conflict("final", f"The file {name} is no longer kept.") from None
        self._event.exchange.on_complete.append(file.close)
        file.name = name
        return file

    def _try(
        self,
        entry: Entry,
        action: str,
        collection: Collection,
        payload: Payload,
        *,
        retriable: bool = False,
        prepare: Callable[[Record], object] | None = None,
    ) -> ApiError | None:
        """Make a write. With `retriable`, a refusal that wrote nothing is returned, not raised."""
        writes, record_id = self._writes(), "" if action == "create" else entry.record
        values, place = dict(payload.values), self._place(collection, entry)
        try:
            write_record(self._event, action, collection, payload, record_id, prepare)
        except (ApiError, OperationError) as error:
            if _ends_the_undo(error):
                raise
            refusal = as_api_error(error)
            if retriable and self._writes() == writes:
                return refusal
            raise _refused(refusal) from error
        shown = self._visibility.fields(collection) if entry.origin == "request" else []
        place = place if place["record"] else self._place(collection, entry)
        if place["record"]:
            told = {field.name: values[field.name] for field in shown if field.name in values}
            self.steps.append(place | {"action": action, "values": told})
        return None

    def _writes(self) -> int:
        with self._app.db.reading() as connection:
            return connection.total_changes()

    def _hiding(self, collection: Collection, entry: Entry, conflict: _Conflict) -> _Conflict:
        """What has become of a record is told only to those who can see it."""
        is_told = self._may_know(collection, entry.record)
        return conflict if is_told else _Conflict("refused", _NOT_ALLOWED)


def _groups(found: list[Entry]) -> list[list[Entry]]:
    """Each write that was asked for, with what its cascade wrote. Those of hooks are left out."""
    groups: list[list[Entry]] = []
    for entry in found:
        if entry.origin in ("request", "code", "erased"):
            groups.append([entry])
        elif entry.origin == "cascade" and groups and groups[-1][0].action == "delete":
            groups[-1].append(entry)
    return groups


def _ends_the_undo(error: Exception) -> bool:
    """Whether an error is the request's answer, and not one record's conflict."""
    return isinstance(error, ScopeError | ShortOfMemory) or as_api_error(error).status >= 500


def _refused(refusal: ApiError) -> _Conflict:
    if refusal.status == 404:
        return _Conflict("refused", _NOT_ALLOWED)
    causes = [f"{name}: {error.get('message', '')}" for name, error in refusal.data.items()]
    return _Conflict("refused", " ".join(causes) or refusal.message, list(refusal.data))


def _binds_others(collection: Collection, field: Field) -> bool:
    """Whether the field points at another row, or is part of a unique key."""
    return isinstance(field, RelationField) or is_in_unique_key(collection.indexes, field.name)


def _is_content(field: Field) -> bool:
    return not (isinstance(field, AutodateField) or field.name in _BOOKKEEPING)

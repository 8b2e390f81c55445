"""Adds each record write to the history, in its transaction, and drops entries that expire."""

import time
from collections.abc import Callable, Iterable

import apsw

from pcx_worker.access.caller import Caller
from pcx_worker.history import entries
from pcx_worker.history.change import Change, current_change, new_change_id
from pcx_worker.history.entries import Entry
from pcx_worker.records import attachments, lookup
from pcx_worker.records.accounts import ACCOUNT_TABLES
from pcx_worker.records.actor import current_actor
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import Field
from pcx_worker.records.record import Record
from pcx_worker.records.repository import Repository, RowWrite
from pcx_worker.store.transaction import Transaction
from pcx_worker.values.convert import to_text_list
from pcx_worker.values.wire import encode_stored

AUDIT_LOG = "audit_log"
# Each of these only repeats other writes, or keeps the books of logins.
UNRECORDED = frozenset({AUDIT_LOG, *ACCOUNT_TABLES})
# One write in so many drops expired entries, and faster than writes can add them.
PRUNE_EVERY = 200
PRUNE_AT_ONCE = 1000
_MICROSECONDS_A_DAY = 86_400_000_000


class History:
    """An app's history."""

    def __init__(self, repo: Repository) -> None:
        self.keep_days: int | None = None
        """Only a server knows it, so a command drops nothing."""
        self.is_hidden: Callable[[Caller, Record], bool] = lambda caller, record: False
        """Whether the caller is kept from seeing the stored record."""
        self._repo = repo
        self._until_pruning = 0

    def oldest_kept(self) -> int:
        """The position before which entries have expired, dropped or not."""
        days = self.keep_days
        return time.time_ns() // 1000 - days * _MICROSECONDS_A_DAY if days else 0

    def record(self, transaction: Transaction, write: RowWrite) -> None:
        """A write listener."""
        record, before, kind = write.record, write.before, write.origin.kind
        after = None if write.action == "delete" else record
        if record.collection.name in UNRECORDED or not (before or after):
            return
        if not (fields := entries.changed_fields(before, after)):
            return
        change = _joined_change(transaction)
        caller = change.caller()
        # A rule may let a caller delete what it cannot read. History must not show it then.
        if kind == "request" and caller and before and not after and self.is_hidden(caller, before):
            kind = "code"
        is_update = before is not None and after is not None
        asked = (
            [each.id for each in fields if each.name in write.origin.fields] if is_update else []
        )
        # An undo would put back, and so show, a value that the caller could not read.
        if asked and kind == "code" and caller and self._was_hidden(caller, record):
            asked = []
        row = (
            time.time_ns() // 1000,
            change.id,
            caller.account.id if caller else current_actor(),
            caller.grant if caller else "",
            *(record.collection.id, record.stored_id, write.action, kind, " ".join(asked)),
            before and _encode(before, fields, blanks=is_update),
            after and _encode(after, fields, blanks=is_update),
            change.is_undo,
        )
        entries.append(transaction.connection, row)
        self._until_pruning -= 1
        if self._until_pruning < 0 and self.keep_days:
            self._until_pruning = PRUNE_EVERY
            self._prune(transaction.connection)

    def names_file(self, collection_id: str, record_id: str, name: str) -> bool:
        """Whether an undo could put the file back."""
        collection = self._repo.collections.get(collection_id)
        with self._repo.db.reading() as connection:
            clause = 'record = ? AND collection = ? AND instr("before", ?)'
            found = entries.select(connection, clause, (record_id, collection_id, name))
            return collection is not None and name in former_files(collection, found)

    def _was_hidden(self, caller: Caller, record: Record) -> bool:
        """Whether the record was kept from the caller before the open transaction."""
        with self._repo.db.as_committed():
            stored = lookup.by_id(self._repo, record.collection, record.stored_id)
            return stored is not None and self.is_hidden(caller, stored)

    def _prune(self, connection: apsw.Connection) -> None:
        limit = f"position < {self.oldest_kept():d} ORDER BY position LIMIT {PRUNE_AT_ONCE:d}"
        last = 0
        for entry in entries.select(connection, limit):
            last = entry.position
            if collection := self._repo.collections.get(entry.collection):
                names = former_files(collection, [entry])
                attachments.release(self._repo, entry.collection, entry.record, names)
        connection.execute(f"DELETE FROM {entries.TABLE} WHERE position <= ?", (last,))


def former_files(collection: Collection, found: Iterable[Entry]) -> set[str]:
    """The names of the files that a record had before these entries' writes."""
    return {
        name
        for entry in found
        for field in collection.shape.files
        for name in to_text_list(entry.before.get(field.id))
    }


def _joined_change(transaction: Transaction) -> Change:
    """The change that the transaction is part of. Outside a request or job, it is its own."""
    change: Change | None = transaction.state.get(Change)
    if change is None:
        change = transaction.state[Change] = current_change() or Change()
        change_id = change.id = change.id or new_change_id()
        if on_commit := change.on_commit:
            transaction.after_commit(lambda: on_commit(change_id))
    return change


def _encode(record: Record, fields: list[Field], *, blanks: bool) -> str:
    collection, columns = record.collection, record.columns
    blank = collection.shape.blank
    return encode_stored(
        {
            field.id: None if entries.is_secret(collection, field) else columns[field.name]
            for field in fields
            if blanks or (columns[field.name] != blank[field.name] and field.name != "id")
        }
    )

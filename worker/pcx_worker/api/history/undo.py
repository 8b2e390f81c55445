"""`POST /api/context/undo`: which changes are meant, and whether the caller may undo them."""

from typing import Any

import apsw
import msgspec

from pcx_worker import memory
from pcx_worker.access.caller import Caller
from pcx_worker.api.history.feed import read_time
from pcx_worker.api.history.reversal import Reversal
from pcx_worker.api.history.visibility import Visibility
from pcx_worker.api.records.writing import all_or_nothing
from pcx_worker.app import App
from pcx_worker.errors import BadRequestError, NotFoundError, ShapedError
from pcx_worker.history import entries
from pcx_worker.history.change import began, current_change
from pcx_worker.history.entries import Entry
from pcx_worker.routing.event import RequestEvent
from pcx_worker.runtime import Runtime
from pcx_worker.values.wire import encode_stored

MAX_CHANGES = 1000
MAX_WRITES = 10_000
MAX_LISTED = 100
_USAGE = 'Send {"changes": [ids]} or {"grant": id, "since": time}, and "dryRun": true to preview'


class _Wanted(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    changes: list[str] = []
    grant: str = ""
    since: str = ""
    dry_run: bool = False


def undo_route(runtime: Runtime, event: RequestEvent) -> None:
    app, wanted, change = event.app, _read(event), current_change()
    caller = event.exchange.caller
    assert caller and change
    # The search may read much of the history, so it does not hold the write connection.
    positions = _find(app, caller, wanted)
    reversal = Reversal(event, Visibility(runtime, caller.account))
    change.is_undo = True
    with all_or_nothing(app, dry_run=wanted.dry_run), app.transaction() as transaction:
        among = "position IN (SELECT value FROM json_each(?))"
        found = []
        for entry in entries.select(transaction.connection, among, (encode_stored(positions),)):
            memory.reserve(entry.weigh(copies=1))
            found.append(entry)
        chosen = {entry.change for entry in found}
        if wanted.grant:
            found = [each for each in found if not each.undone_by or each.undone_by in chosen]
        reversal.run(found)
        if reversal.conflicts:
            raise _conflict(reversal.conflicts)
        if found and change.id:
            transaction.connection.execute(
                f"UPDATE {entries.TABLE} SET undone_by = ? WHERE undone_by = '' AND {among}",
                (change.id, encode_stored(positions)),
            )
            _reinstate(transaction.connection, found)
    answer: dict[str, Any] = {
        "change": "" if wanted.dry_run else change.id,
        "undone": list(dict.fromkeys(entry.change for entry in found)),
        "writes": len(reversal.steps),
    }
    event.json(200, answer | {"steps": reversal.steps[:MAX_LISTED]} if wanted.dry_run else answer)


def _reinstate(connection: apsw.Connection, found: list[Entry]) -> None:
    """Undoing an undo puts the changes that it undid in force again."""
    if not (undos := {entry.change for entry in found if entry.is_undo}):
        return
    clause = """record IN (SELECT value FROM json_each(:records))
        AND undone_by IN (SELECT value FROM json_each(:undos))"""
    params = {"records": encode_stored([e.record for e in found]), "undos": encode_stored(undos)}
    undone = {entry.change for entry in entries.select(connection, clause, params)}
    for change in undone - {entry.change for entry in found}:
        connection.execute(
            f"UPDATE {entries.TABLE} SET undone_by = '' WHERE position >= ?1 AND change = ?2",
            (began(change), change),
        )


def _read(event: RequestEvent) -> _Wanted:
    try:
        wanted = msgspec.convert(event.payload.values, _Wanted)
    except msgspec.ValidationError as error:
        raise BadRequestError(f"{str(error)[:200]}. {_USAGE}") from None
    is_range = bool(wanted.grant and wanted.since and not wanted.changes)
    if not (is_range or (wanted.changes and not wanted.grant and not wanted.since)):
        raise BadRequestError(_USAGE)
    if len(wanted.changes) > MAX_CHANGES:
        raise BadRequestError(f"One undo takes at most {MAX_CHANGES} changes")
    return wanted


def _find(app: App, caller: Caller, wanted: _Wanted) -> list[int]:
    """The positions of the entries to undo. Another's change looks like one that does not exist."""
    oldest, changes = app.history.oldest_kept(), set(wanted.changes)
    if wanted.grant:
        test = '"grant" = :value AND at >= :since'
        changes = set(_own(app, caller, test, wanted.grant, read_time(wanted.since)).values())
        if not (changes or _is_own_grant(app, caller, wanted.grant)):
            raise NotFoundError(f"There is no grant {wanted.grant[:50]} whose changes you may undo")
    # By whole changes: a time, or the end of the history, may fall in the middle of one.
    starts = {each: start for each in changes if (start := began(each) or 0) > oldest}
    test, since = "change IN (SELECT value FROM json_each(:value))", min(starts.values(), default=0)
    found = _own(app, caller, test, encode_stored(list(starts)), since) if starts else {}
    if missing := set(wanted.changes) - set(found.values()):
        raise NotFoundError(
            f"There is no change {min(missing)[:50]} that you may undo. History is kept for "
            f"{app.history.keep_days} days"
        )
    return list(found)


def _own(app: App, caller: Caller, test: str, value: str, since: int) -> dict[int, str]:
    """The change of each entry that passes `test` and is the caller's to undo, by position."""
    tests = [test]
    if not caller.account.is_superuser:
        tests.append("account = :account")
    if caller.grant:
        tests.append('"grant" = :grant')
    params = {"since": since, "value": value, "account": caller.account.id, "grant": caller.grant}
    clause = f"position >= :since AND {' AND '.join(tests)} LIMIT {MAX_WRITES + 1}"
    with app.db.reading() as connection:
        found = {each.position: each.change for each in entries.select(connection, clause, params)}
    if len(found) > MAX_WRITES:
        raise BadRequestError(
            f"One undo takes at most {MAX_WRITES} writes. Undo the latest changes first"
        )
    return found


def _is_own_grant(app: App, caller: Caller, grant_id: str) -> bool:
    grant, account = app.grants.get(grant_id), caller.account
    if grant is None or caller.grant not in ("", grant_id):
        return False
    return account.is_superuser or grant.account == account.id


def _conflict(conflicts: list[dict[str, Any]]) -> ShapedError:
    message = f"Nothing was undone. {conflicts[0]['message']}"
    if len(conflicts) > 1:
        message += f" `conflicts` lists this and {len(conflicts) - 1} more."
    return ShapedError(409, {"status": 409, "message": message, "conflicts": conflicts})

"""Keeps a restore from giving back access that was taken away after its backup was made.

The later state of each account comes from the data that is being replaced, and from the newer
backups, since that data may be damaged or gone. Grants need nothing here: they are kept outside
the database, and end with their account's token key.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from pcx_worker.access import disabled
from pcx_worker.backups.catalog import Backup, list_backups
from pcx_worker.backups.contents import Table, columns, tables
from pcx_worker.backups.copies import connect
from pcx_worker.errors import CommandError
from pcx_worker.history import entries
from pcx_worker.records.actor import ACCOUNTS, DIRECTORY
from pcx_worker.store import paths
from pcx_worker.store.sql import quote
from pcx_worker.values.convert import random_string

Key = tuple[str, str]
"""The ids of a collection and of an account in it."""
_TOKENS = ("auth", "file", "passwordReset", "emailChange", "verification")
_SECRETS = [f"'$.{kind}Token.secret'" for kind in _TOKENS]


class _Account(NamedTuple):
    token_key: str
    password: str
    is_disabled: bool
    updated: str
    """Empty if the collection has no such field."""


@dataclass
class _Access:
    """What one database says of access."""

    accounts: dict[Key, _Account] = field(default_factory=dict)
    deleted: set[Key] = field(default_factory=set)
    secrets: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    """When each collection was updated, then the secrets that sign its tokens."""
    created: dict[str, str] = field(default_factory=dict)
    """When each was made. A new host's empty database has the same ids, with other secrets."""


def keep_revocations(copy: Path, backup: Backup, data_dir: Path) -> list[str]:
    """Change `copy`, a copy of the backup's database, and describe the changes."""
    later = list(_later_access(backup, data_dir))
    changes: Counter[str] = Counter()
    with connect(copy, writable=True) as connection:
        # An app's trigger must not be able to refuse this.
        connection.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
        with connection:
            restored, collections = _read(connection), tables(connection)
            for key, account in restored.accounts.items():
                table = collections[key[0]]
                if change := _carry(connection, table, key, account, _latest(key, later)):
                    changes[f"{table.name}: {{}} {change}"] += 1
            for collection, own in restored.secrets.items():
                same = (
                    each
                    for each in later
                    if each.created.get(collection) == restored.created[collection]
                )
                known = [each.secrets[collection] for each in same]
                if (newest := max([*known, own], key=lambda each: each[0]))[1:] != own[1:]:
                    _set_secrets(connection, collection, newest)
    return [line.format(count) for line, count in sorted(changes.items())]


def _later_access(backup: Backup, data_dir: Path) -> Iterator[_Access]:
    """Read the present data and the backups after this one, newest first."""
    newer = [
        each.database
        for each in list_backups(backup.folder.parent)
        if each.manifest.created_at > backup.manifest.created_at
    ]
    for database in (data_dir / paths.DATABASE, *reversed(newer)):
        with suppress(apsw.Error, CommandError, ValueError), connect(database) as connection:
            yield _read(connection)


def _read(connection: apsw.Connection) -> _Access:
    access, listed = _Access(), set()
    if connection.table_exists("main", disabled.TABLE):
        listed = set(connection.execute(f"SELECT collectionRef, recordRef FROM {disabled.TABLE}"))
    for collection, table in tables(connection).items():
        if table.type != "auth":
            continue
        flag = disabled.FIELD if _has(table, disabled.FIELD, "bool") else "0"
        updated = "updated" if _has(table, "updated", "autodate") else "''"
        query = f"SELECT id, tokenKey, password, {flag}, {updated} FROM {quote(table.name)}"
        for record, token_key, password, flagged, at in connection.execute(query):
            is_disabled = bool(flagged) or (collection, record) in listed
            access.accounts[collection, record] = _Account(token_key, password, is_disabled, at)
        secrets = ", ".join(f"options ->> {path}" for path in _SECRETS)
        query = f"SELECT created, updated, {secrets} FROM _collections WHERE id = ?"
        row = connection.execute(query, (collection,)).get
        access.created[collection], access.secrets[collection] = row[0], row[1:]
    if access.secrets and connection.table_exists("main", entries.TABLE):
        marks = ", ".join("?" * len(access.secrets))
        query = f"SELECT collection, record FROM {entries.TABLE} WHERE action = 'delete'"
        found = connection.execute(f"{query} AND collection IN ({marks})", list(access.secrets))
        access.deleted = set(found)
    return access


def _latest(key: Key, later: list[_Access]) -> _Account | bool:
    """The account's latest state, or else whether it is known to have been deleted."""
    states = []
    for access in later:
        if key in access.accounts:
            states.append(access.accounts[key])
        elif key in access.deleted and not states:
            return True
    return max(states, key=lambda state: state.updated) if states else False


def _carry(
    connection: apsw.Connection, table: Table, key: Key, own: _Account, latest: _Account | bool
) -> str | None:
    """Give a restored account its latest state, and say how that differs."""
    if isinstance(latest, bool):
        if latest:
            _update(connection, table, key, tokenKey=random_string(50))
            _disable(connection, table, key)
        return "deleted since, and brought back disabled" if latest else None
    # The present data may itself be older than the backup.
    if latest.updated and latest.updated < own.updated:
        return None
    locks_out = latest.is_disabled and not own.is_disabled
    if latest.token_key == own.token_key and not locks_out:
        return None
    if latest.updated and own.updated:
        values = {"tokenKey": latest.token_key, "updated": latest.updated}
    else:
        values = {"tokenKey": random_string(50)}  # Either key may be the revoked one.
    _update(connection, table, key, password=latest.password, **values)
    if locks_out:
        _disable(connection, table, key)
    return "disabled" if locks_out else "with revoked tokens or a new password"


def _update(connection: apsw.Connection, table: Table, key: Key, **values: Any) -> None:
    assignments = ", ".join(f"{name} = ?" for name in values)
    statement = f"UPDATE {quote(table.name)} SET {assignments} WHERE id = ?"
    connection.execute(statement, [*values.values(), key[1]])
    connection.execute("DELETE FROM _otps WHERE collectionRef = ? AND recordRef = ?", key)


def _disable(connection: apsw.Connection, table: Table, key: Key) -> None:
    if not _has(table, disabled.FIELD, "bool"):
        disabled.add_to_list(connection, key)
        return
    _update(connection, table, key, **{disabled.FIELD: True})
    # No hook runs here to do this.
    if table.name == ACCOUNTS and disabled.FIELD in columns(connection, DIRECTORY):
        connection.execute(f"UPDATE {DIRECTORY} SET {disabled.FIELD} = 1 WHERE id = ?", key[1:])


def _set_secrets(connection: apsw.Connection, collection: str, state: tuple[Any, ...]) -> None:
    pairs = ", ".join(f"{path}, ?" for path in _SECRETS)
    statement = f"UPDATE _collections SET updated = ?, options = json_set(options, {pairs})"
    connection.execute(f"{statement} WHERE id = ?", [*state, collection])


def _has(table: Table, name: str, kind: str) -> bool:
    return any(each["name"] == name and each["type"] == kind for each in table.fields)

"""Works out which rows SQL shows to which account, for the operator's commands."""

import time
from collections.abc import Iterator
from typing import Any

import apsw

from pcx_worker.config import ConfigError, ContextConfig
from pcx_worker.errors import CommandError
from pcx_worker.reads.exposure import resolve
from pcx_worker.reads.tables import StoredSchema
from pcx_worker.records.filters.policy import REQUESTER
from pcx_worker.store.sql import quote

COMPARE_SECONDS = 20.0
"""After so long, a comparison takes up no further account."""


class Audience:
    """The accounts of one database, and the rows of each table that a config shows them."""

    def __init__(self, connection: apsw.Connection, config: ContextConfig) -> None:
        self._connection = connection
        exposure = resolve(schema := StoredSchema(connection), config, _refuse)
        self.rows = {table.name: quote(table.name) for table in exposure.rules.tables}
        """For each table, the SQL to read an account's rows from."""
        if policy := exposure.policy:
            for table in filter(None, map(schema.find, self.rows)):
                self.rows[table.name] = policy.tables[table.id].rows(table)
        self.sets = exposure.policy.sets if exposure.policy else {}
        self.accounts: dict[str, str] = dict(
            connection.execute(
                f"SELECT id, iif(email = '', id, email) FROM {quote(config.auth_collection)} "
                "ORDER BY 2"
            )
        )
        """Each account's address, by its id."""

    def ids(self, table: str, account_id: str) -> set[str]:
        if table not in self.rows:
            return set()
        select = f"SELECT id FROM {self.rows[table]}"
        return {each for (each,) in self._connection.execute(select, {REQUESTER: account_id})}

    def counts(self, account_id: str) -> dict[str, int]:
        return {table: self._count(rows, account_id) for table, rows in self.rows.items()}

    def totals(self) -> dict[str, int]:
        return {table: self._count(quote(table), "") for table in self.rows}

    def set_sizes(self, account_id: str) -> dict[str, int]:
        return {name: self._count(f"(\n{sql}\n)", account_id) for name, sql in self.sets.items()}

    def _count(self, source: str, account_id: str) -> int:
        select = f"SELECT count(*) FROM {source}"
        return int(self._connection.execute(select, {REQUESTER: account_id}).get)


def describe_access(audience: Audience, email: str | None) -> dict[str, Any]:
    """How many rows of each table each account sees, or only the one with that address."""
    chosen = {
        account_id: address
        for account_id, address in audience.accounts.items()
        if email is None or address.lower() == email.lower()
    }
    if email is not None and not chosen:
        raise CommandError(f"there is no account {email}", "not_found")
    accounts = [
        {"id": key, "email": address, "rows": audience.counts(key), "sets": audience.set_sizes(key)}
        for key, address in chosen.items()
    ]
    return {"tables": audience.totals(), "accounts": accounts}


def compare_access(before: Audience, after: Audience, *, same_data: bool) -> dict[str, Any]:
    """The rows that each account gains and loses, for as many accounts as there is time for."""
    tables = [
        table
        for table in sorted(before.rows | after.rows)
        if not (same_data and before.rows.get(table) == after.rows.get(table))
    ]
    accounts, deadline = before.accounts | after.accounts, time.monotonic() + COMPARE_SECONDS
    changes: list[dict[str, Any]] = []
    compared = 0
    for account_id, email in accounts.items():
        if time.monotonic() > deadline:
            break
        compared += 1
        changes += [
            {"email": email} | change for change in _changes(before, after, tables, account_id)
        ]
    return {"accounts": len(accounts), "compared": compared, "changes": changes}


def _changes(
    before: Audience, after: Audience, tables: list[str], account_id: str
) -> Iterator[dict[str, Any]]:
    for table in tables:
        old, new = (
            each.ids(table, account_id) if account_id in each.accounts else set()
            for each in (before, after)
        )
        if old != new:
            yield {"table": table, "gained": len(new - old), "lost": len(old - new)}


def _refuse(error: ConfigError) -> None:
    raise CommandError(f"pocketcontext.json does not fit the data: {error}", "failed")

"""Keeps SQLite's planner statistics out of the database.

PocketBase refreshes them daily, and pcx never does, since a plan would then depend on hidden
columns and rows. Left in place they go stale: with those of a table of 3 rows, SQLite builds no
temporary index for a join when it has 50,000.
"""

import apsw

from pcx_worker.store.database import Database
from pcx_worker.store.gate import WriteGate

_TABLES = ("sqlite_stat1", "sqlite_stat4")


def keep_out(db: Database) -> None:
    """Drop the statistics now, and at each later commit that finds some. The lock delays both."""
    db.observe(_Dropper(db.gate))
    with db.reading() as connection:
        are_there = bool(_present(connection))
    if are_there and not db.gate.locked:
        with db.transaction():
            pass


class _Dropper:
    def __init__(self, gate: WriteGate) -> None:
        self._gate = gate

    def began(self, connection: apsw.Connection) -> None:
        return

    def committing(self, connection: apsw.Connection) -> None:
        if (tables := _present(connection)) and not self._gate.locked:
            for table in tables:
                connection.execute(f"DROP TABLE {table}")
            # Other connections reload the schema by themselves. This one would keep the figures.
            connection.execute("PRAGMA writable_schema = RESET")

    def ended(self, connection: apsw.Connection, committed: bool) -> None:
        return


def _present(connection: apsw.Connection) -> list[str]:
    return [table for table in _TABLES if connection.table_exists("main", table)]

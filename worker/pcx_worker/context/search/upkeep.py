"""Keeps shared indexes fit to search: the server's by updating them, an app's by checking them."""

from contextlib import suppress

import apsw

from pcx_worker.config import ConfigMistake
from pcx_worker.context.search import stored
from pcx_worker.context.search.definition import SearchIndex
from pcx_worker.context.search.limits import MAX_ID_BYTES
from pcx_worker.store.database import Database
from pcx_worker.store.gate import ReadOnlyError
from pcx_worker.store.sql import quote


class IndexUpkeep:
    """An observer of the write connection."""

    def __init__(self, db: Database, indexes: dict[str, SearchIndex]) -> None:
        """Raises ConfigMistake. Stored indexes that are no longer configured are dropped."""
        self._db = db
        self._commits = 0
        self._maintained: dict[str, SearchIndex] = {}
        self._verified: dict[str, object] = {}
        with db.reading() as connection:
            self._by_app = {
                alias
                for alias, index in indexes.items()
                if index.config.table and connection.table_exists("main", index.config.table)
            }
            unused = stored.registered(connection).keys() - (indexes.keys() - self._by_app)
        if indexes:
            db.observe(self)
        # Under the maintenance lock this waits for the first search, or for the next start.
        with suppress(ReadOnlyError):
            for alias in unused:
                with db.transaction() as transaction:
                    stored.drop(transaction.connection, alias)
        for index in indexes.values():
            with suppress(ReadOnlyError):
                self.ready(index, starting=True)

    def ready(self, index: SearchIndex, *, starting: bool = False) -> str:
        """The name of the FTS5 table. Raises ConfigMistake if an app's own is broken."""
        by_app = index.alias in self._by_app
        state = index, self._db.epoch, self._commits if by_app else 0
        if self._verified.get(index.alias) != state:
            if by_app:
                self._check_own_table(index)
            else:
                self._bring_up_to_date(index, starting)
            self._verified[index.alias] = state
        return index.config.table if by_app else stored.table_name(index.alias)

    def began(self, connection: apsw.Connection) -> None:
        return

    def committing(self, connection: apsw.Connection) -> None:
        for alias, index in self._maintained.items():
            try:
                if stored.is_behind(connection, alias):
                    with connection:
                        stored.catch_up(connection, index)
            except apsw.SQLError:
                # A broken index must not fail the write. The ids stay noted for its repair.
                self._verified.pop(alias, None)

    def ended(self, connection: apsw.Connection, committed: bool) -> None:
        self._commits += 1

    def _bring_up_to_date(self, index: SearchIndex, starting: bool) -> None:
        def is_sound(connection: apsw.Connection) -> bool:
            present = not starting or connection.table_exists(
                "main", stored.table_name(index.alias)
            )
            return present and stored.is_intact(connection, index)

        with self._db.reading() as connection, connection:
            up_to_date = is_sound(connection) and not (
                stored.is_behind(connection, index.alias) or stored.has_strays(connection, index)
            )
        if up_to_date:
            self._maintained = self._maintained | {index.alias: index}
            return
        with self._db.transaction() as transaction:
            connection = transaction.connection
            if sound := is_sound(connection):
                stored.catch_up(connection, index)
            if not sound or stored.has_strays(connection, index):
                stored.build(connection, index)
            self._maintained = self._maintained | {index.alias: index}

    def _check_own_table(self, index: SearchIndex) -> None:
        table, key = index.config.table, f"{index.key}.table"
        columns = "".join(f'"{column}", ' for column in index.config.columns)
        expected = (
            f'CREATE VIRTUAL TABLE "{table}" USING fts5("record_id" UNINDEXED, {columns}'
            "tokenize='unicode61')"
        )
        with self._db.reading() as connection:
            found = connection.execute("SELECT sql FROM sqlite_schema WHERE name = ?", (table,)).get
            if found != expected:
                raise ConfigMistake(
                    key,
                    "remove this key and the server keeps the index itself, or create the table "
                    f"with exactly: {expected}",
                )
            bad_id = connection.execute(
                f"SELECT 1 FROM {quote(table + '_content')} WHERE typeof(c0) != 'text' "
                f"OR octet_length(c0) NOT BETWEEN 1 AND {MAX_ID_BYTES} LIMIT 1"
            ).get
        if bad_id:
            raise ConfigMistake(
                key, f"a record_id is not text of 1 to {MAX_ID_BYTES} bytes. Rebuild the table."
            )

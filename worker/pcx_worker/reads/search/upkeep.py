"""Updates the shared indexes that the server owns, and checks those that an app owns."""

import sys
import threading
from contextlib import suppress

import apsw

from pcx_worker.access.scopes import unconfined
from pcx_worker.config import ConfigError
from pcx_worker.reads.search import stored
from pcx_worker.reads.search.definition import MAX_ID_BYTES, SearchIndex
from pcx_worker.reads.search.fulltext import FullText
from pcx_worker.reads.tables import schema_version
from pcx_worker.store.database import Database
from pcx_worker.store.errors import ReadOnlyError
from pcx_worker.store.sql import quote


class IndexUpkeep:
    """Observes the write connection, and updates the indexes before each commit.

    If another program has left more text than a short transaction can index, commits leave that
    index alone. The next search then catches up in parts, and other writes go on between them.
    """

    def __init__(self, db: Database, indexes: dict[str, SearchIndex]) -> None:
        """Builds or checks each index, and drops unconfigured ones. Raises ConfigError."""
        self._db = db
        self._commits = 0
        self._relevant_commits = 0
        """Counts the commits that changed an indexed table or the schema."""
        self._relevant = False
        self._schema_version = 0
        self._verifying = threading.Lock()
        self._compared: dict[str, int] = {}
        self._maintained: dict[str, SearchIndex] = {}
        self._verified: dict[str, object] = {}
        self._far_behind: set[str] = set()
        """The indexes that have more than one part to catch up."""
        self._measured_in: int | None = None
        """The database's epoch when they were found, or None if a search has caught up since."""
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
                if index.alias in self._by_app:
                    self._check_own_table(index)
                else:
                    self._bring_up_to_date(index, starting=True)

    def ready(self, index: SearchIndex) -> FullText:
        """The index's FTS5 table. Raises ConfigError if an app's own is broken."""
        alias, by_app = index.alias, index.alias in self._by_app
        state = index, self._db.poll(), self._commits if by_app else self._relevant_commits
        if self._verified.get(alias) != state:
            with self._verifying:
                if self._verified.get(alias) != state:
                    if by_app:
                        self._check_own_table(index)
                    else:
                        self._bring_up_to_date(index)
                    self._verified[alias] = state
        return _own_table(index) if by_app else stored.Layout.of(index).fulltext

    def began(self, connection: apsw.Connection) -> None:
        self._relevant = False
        if self._measured_in != self._db.epoch:
            self._measured_in, self._far_behind = self._db.epoch, set()
            for alias, index in self._maintained.items():
                with suppress(*stored.DAMAGE):
                    if stored.next_part(connection, stored.Layout.of(index)):
                        self._far_behind.add(alias)

    def committing(self, connection: apsw.Connection) -> None:
        for alias, index in self._maintained.items():
            try:
                if stored.is_behind(connection, alias):
                    self._relevant = True
                    # A worker of another version may have rebuilt it in its own format.
                    if alias not in self._far_behind and stored.is_intact(connection, index):
                        with connection:
                            stored.catch_up(connection, stored.Layout.of(index))
            except stored.DAMAGE:
                # A broken index must not fail the write. The ids stay noted for its repair.
                self._verified.pop(alias, None)
        previous, self._schema_version = self._schema_version, schema_version(connection)
        self._relevant |= self._schema_version != previous

    def ended(self, connection: apsw.Connection, committed: bool) -> None:
        self._commits += 1
        self._relevant_commits += self._relevant

    def _bring_up_to_date(self, index: SearchIndex, *, starting: bool = False) -> None:
        self._maintained = self._maintained | {index.alias: index}
        self._catch_up_in_parts(index, starting)
        with self._db.reading() as connection, connection:
            if (
                _is_present(connection, index, starting)
                and not stored.is_behind(connection, index.alias)
                and self._agrees(connection, index, starting)
            ):
                return
        with unconfined(), self._db.transaction() as transaction:
            connection, self._measured_in = transaction.connection, None
            if present := _is_present(connection, index, starting):
                stored.note_strays(connection, stored.Layout.of(index))
                stored.catch_up(connection, stored.Layout.of(index))
            if not (present and self._agrees(connection, index, starting)):
                stored.build(connection, index)

    def _catch_up_in_parts(self, index: SearchIndex, starting: bool) -> None:
        """Index as many records as are noted now, so that it ends even if more keep coming."""
        with self._db.reading() as connection, connection:
            is_present = _is_present(connection, index, starting)
            left = stored.count_noted(connection, index.alias) if is_present else 0
        layout = stored.Layout.of(index)
        while left > 0:
            with unconfined(), self._db.transaction() as transaction:
                connection, self._measured_in = transaction.connection, None
                if not stored.is_intact(connection, index):
                    return
                part = stored.next_part(connection, layout) or sys.maxsize
                stored.catch_up(connection, layout, part)
            left -= part

    def _agrees(self, connection: apsw.Connection, index: SearchIndex, starting: bool) -> bool:
        """Whether the index matches its table.

        The text is compared once for each schema, at the first search so that the start is quick.
        """
        if stored.has_strays(connection, index):
            return False
        version = schema_version(connection)
        if not starting and self._compared.get(index.alias) != version:
            if stored.differs(connection, index):
                return False
            self._compared[index.alias] = version
        return True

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
                raise ConfigError(
                    key,
                    "remove this key and the server keeps the index itself, or create the table "
                    f"with exactly: {expected}",
                )
            bad_id = connection.execute(
                f"SELECT 1 FROM {quote(table + '_content')} WHERE typeof(c0) != 'text' "
                f"OR octet_length(c0) NOT BETWEEN 1 AND {MAX_ID_BYTES} LIMIT 1"
            ).get
        if bad_id:
            raise ConfigError(
                key, f"a record_id is not text of 1 to {MAX_ID_BYTES} bytes. Rebuild the table."
            )


def _own_table(index: SearchIndex) -> FullText:
    config = index.config
    columns = tuple(f"c{number + 1}" for number in range(len(config.columns)))
    content = f"{config.table}_content"
    return FullText("main", config.table, content, "c0", columns, config.language, analyzed=False)


def _is_present(connection: apsw.Connection, index: SearchIndex, starting: bool) -> bool:
    """Whether the index exists. Only a start looks for damage, which fails searches till then."""
    damaged = starting and not stored.is_readable(connection, index)
    return not damaged and stored.is_intact(connection, index)

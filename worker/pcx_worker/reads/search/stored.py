"""The shared indexes that the server keeps in the app's database.

Triggers only note the ids of changed records, and the server then indexes those. So a write by any
program is noticed, and no trigger names a column that a migration might drop.
"""

import sys
from contextlib import closing
from typing import Self

import apsw
import msgspec
from msgspec import Struct

from pcx_worker.reads.search import fulltext
from pcx_worker.reads.search.definition import SearchIndex
from pcx_worker.reads.search.fulltext import FullText, as_blobs
from pcx_worker.store.sql import quote

DAMAGE = (apsw.SQLError, apsw.CorruptError)
"""The errors that an index raises after another program has dropped or altered a part of it."""
# Indexing so much text, or so many records, holds up other writes for about a tenth of a second.
PART_BYTES = 256 * 1024
PART_RECORDS = 1000
_PREFIX = "_pcx_search"
_REGISTRY = f"{_PREFIX}_indexes"
_PENDING = f"{_PREFIX}_pending"
_FORMAT_1_ROWS = f"{_PREFIX}_rows"
_EVENTS = {"insert": ("new",), "update": ("old", "new"), "delete": ("old",)}


class Layout(Struct, frozen=True):
    """What an index was built from, and how. As JSON it is the index's signature."""

    version: str
    alias: str
    language: str
    source: str
    columns: tuple[str, ...]
    field_ids: tuple[str, ...]

    @classmethod
    def of(cls, index: SearchIndex) -> Self:
        language, table = index.config.language, index.table
        columns = tuple(column.name for column in table.columns[1:])
        version = fulltext.version(language)
        return cls(version, index.alias, language, table.name, columns, index.field_ids)

    @property
    def signature(self) -> str:
        return msgspec.json.encode(self).decode()

    @property
    def fulltext(self) -> FullText:
        names = _name(self.alias, "fts"), _name(self.alias, "text")
        columns = tuple(f"c{number}" for number in range(len(self.columns)))
        return FullText("main", *names, "id", columns, self.language)


def registered(connection: apsw.Connection) -> dict[str, str]:
    """The signature of each stored index, by alias."""
    if not connection.table_exists("main", _REGISTRY):
        return {}
    return dict(connection.execute(f"SELECT alias, signature FROM {_REGISTRY}"))


def purge_deleted_text(connection: apsw.Connection) -> None:
    """Leaves no trace of deleted or replaced text in any shared index.

    Call it in a write transaction, after the records have changed, with `secure_delete` on. An
    index that is damaged or of another version is dropped, and the next search builds it again.
    """
    for alias, signature in registered(connection).items():
        try:
            layout = msgspec.json.decode(signature, type=Layout)
            if layout.version == fulltext.version(layout.language):
                note_strays(connection, layout)
                catch_up(connection, layout)
                name = layout.fulltext.name
                connection.execute(f"INSERT INTO {name} ({name}) VALUES ('optimize')")
                continue
        except (msgspec.DecodeError, *DAMAGE):
            pass
        drop(connection, alias)


def is_intact(connection: apsw.Connection, index: SearchIndex) -> bool:
    """Whether the index was built from these fields, and still has all its triggers."""
    if registered(connection).get(index.alias) != Layout.of(index).signature:
        return False
    triggers = connection.execute(
        "SELECT count(*) FROM sqlite_schema WHERE type = 'trigger' AND name IN (?, ?, ?) "
        "AND tbl_name = ? COLLATE NOCASE",
        (*(_name(index.alias, event) for event in _EVENTS), index.table.name),
    ).get
    return bool(triggers == len(_EVENTS))


def is_readable(connection: apsw.Connection, index: SearchIndex) -> bool:
    table = Layout.of(index).fulltext
    try:
        connection.execute(
            f"SELECT 1 FROM {_PENDING}, {table.text}, {table.terms} LIMIT 1;"
            f"SELECT 1 FROM {table.table}('a') LIMIT 1"
        ).fetchall()
    except DAMAGE:
        return False
    return True


def is_behind(connection: apsw.Connection, alias: str) -> bool:
    return bool(
        connection.execute(f"SELECT 1 FROM {_PENDING} WHERE alias = ? LIMIT 1", (alias,)).get
    )


def count_noted(connection: apsw.Connection, alias: str) -> int:
    return int(connection.execute(f"SELECT count(*) FROM {_PENDING} WHERE alias = ?", (alias,)).get)


def has_strays(connection: apsw.Connection, index: SearchIndex) -> bool:
    """Whether entries and records differ in number. REPLACE deletes without firing a trigger."""
    entries = f"SELECT count(*) FROM {_name(index.alias, 'text')}"
    records = f"SELECT count(*) FROM {quote(index.table.name)}"
    return bool(connection.execute(f"SELECT ({entries}) != ({records})").get)


def note_strays(connection: apsw.Connection, layout: Layout) -> None:
    connection.execute(
        f"INSERT OR IGNORE INTO {_PENDING} SELECT ?, id FROM {layout.fulltext.text} "
        f"WHERE id NOT IN (SELECT id FROM {quote(layout.source)})",
        (layout.alias,),
    )


def differs(connection: apsw.Connection, index: SearchIndex) -> bool:
    """Whether any indexed text is out of date. This reads all of the text.

    A change of schema can rewrite a column without firing a trigger.
    """
    same = _same_text(Layout.of(index))
    unmatched = f"SELECT 1 FROM {quote(index.table.name)} p WHERE NOT EXISTS ({same}) LIMIT 1"
    return bool(connection.execute(unmatched).get)


def build(connection: apsw.Connection, index: SearchIndex) -> None:
    layout = Layout.of(index)
    alias, source, table = layout.alias, quote(layout.source), layout.fulltext
    drop(connection, alias)
    table.create(connection)
    connection.execute(
        f"""
        CREATE TABLE IF NOT EXISTS {_REGISTRY} (alias TEXT PRIMARY KEY, signature TEXT NOT NULL);
        CREATE TABLE IF NOT EXISTS {_PENDING} (alias TEXT, id TEXT, PRIMARY KEY (alias, id))
            WITHOUT ROWID;
        CREATE TABLE {table.text} (
            entry INTEGER PRIMARY KEY, id TEXT UNIQUE, {", ".join(table.text_columns)});
        INSERT INTO {_REGISTRY} VALUES (:alias, :signature);
        INSERT INTO {_PENDING} SELECT :alias, id FROM {source};
        """,
        {"alias": alias, "signature": layout.signature},
    )
    for event, rows in _EVENTS.items():
        notes = "".join(
            f"INSERT INTO {_PENDING} VALUES ('{alias}', {row}.id) ON CONFLICT DO NOTHING;"
            for row in rows
        )
        connection.execute(
            f"CREATE TRIGGER {_name(alias, event)} AFTER {event} ON {source} BEGIN {notes} END"
        )
    catch_up(connection, layout)


def next_part(connection: apsw.Connection, layout: Layout) -> int | None:
    """How many of the noted records a short transaction can index, or None if it can index all."""
    table = layout.fulltext
    old = (f"t.{name}" for name in table.text_columns)
    new = (f"s.{quote(name)}" for name in layout.columns)
    size = " + ".join(f"ifnull(octet_length({column}), 0)" for column in (*old, *new))
    select = (
        f"SELECT {size} FROM {_PENDING} p LEFT JOIN {table.text} t ON t.id = p.id "
        f"LEFT JOIN {quote(layout.source)} s ON s.id = p.id WHERE p.alias = ? ORDER BY p.id"
    )
    total = 0
    with closing(connection.execute(select, (layout.alias,))) as rows:
        for count, (row_bytes,) in enumerate(rows):
            if total >= PART_BYTES or count >= PART_RECORDS:
                return count
            total += row_bytes
    return None


def catch_up(connection: apsw.Connection, layout: Layout, limit: int = sys.maxsize) -> None:
    """Index the first `limit` noted records. One whose text is the same is left alone."""
    table, bindings = layout.fulltext, {"alias": layout.alias, "limit": limit}
    noted = f"id IN (SELECT id FROM {_PENDING} WHERE alias = :alias ORDER BY id LIMIT :limit)"
    entries = (
        f"SELECT entry, {as_blobs(table.text_columns)} FROM {table.text} "
        f"WHERE entry IN (SELECT entry FROM {table.text} WHERE {noted}) ORDER BY entry"
    )
    forget = f"DELETE FROM {_PENDING} AS p WHERE alias = :alias AND {noted}"
    connection.execute(f"{forget} AND EXISTS ({_same_text(layout)})", bindings)
    bindings["limit"] = limit - connection.changes()
    with closing(connection.execute(entries, bindings)) as rows:
        table.remove(connection, rows)
    connection.execute(
        f"DELETE FROM {table.text} WHERE {noted};"
        f"INSERT INTO {table.text} SELECT NULL, id, {', '.join(map(quote, layout.columns))} "
        f"FROM {quote(layout.source)} WHERE {noted}",
        bindings,
    )
    with closing(connection.execute(entries, bindings)) as rows:
        table.add(connection, rows)
    connection.execute(forget, bindings)


def drop(connection: apsw.Connection, alias: str) -> None:
    for event in _EVENTS:
        connection.execute(f"DROP TRIGGER IF EXISTS {quote(_name(alias, event))}")
    for part in ("fts_terms", "fts", "text"):
        connection.execute(f"DROP TABLE IF EXISTS {quote(_name(alias, part))}")
    for table in (_REGISTRY, _PENDING, _FORMAT_1_ROWS):
        if connection.table_exists("main", table):
            connection.execute(f"DELETE FROM {table} WHERE alias = ?", (alias,))


def _same_text(layout: Layout) -> str:
    """Selects a row if the record `p.id` is indexed as it now reads."""
    stored = ", ".join(f"t.{name}" for name in layout.fulltext.text_columns)
    current = ", ".join(f"s.{quote(name)}" for name in layout.columns)
    return (
        f"SELECT 1 FROM {layout.fulltext.text} t CROSS JOIN {quote(layout.source)} s "
        f"WHERE t.id = p.id AND s.id = p.id AND ({stored}) IS ({current})"
    )


def _name(alias: str, part: str) -> str:
    # The suffix keeps one alias from naming a shadow table of another.
    return f"{_PREFIX}_{alias}_{part}"

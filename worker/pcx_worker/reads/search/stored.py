"""The shared indexes that the server keeps in the app's database.

Triggers only note the ids of changed records, and the server then indexes those. So a write by any
program is noticed, and no trigger names a column that a migration might drop.
"""

import apsw

from pcx_worker.reads.search.definition import SearchIndex
from pcx_worker.store.sql import quote

FORMAT_VERSION = 1
DAMAGE = (apsw.SQLError, apsw.CorruptError)
"""The errors that an index raises after another program has dropped or altered a part of it."""
_PREFIX = "_pcx_search"
_REGISTRY = f"{_PREFIX}_indexes"
_PENDING = f"{_PREFIX}_pending"
_ROWS = f"{_PREFIX}_rows"
_EVENTS = {"insert": ("new",), "update": ("old", "new"), "delete": ("old",)}


def table_name(alias: str) -> str:
    # The suffix keeps one alias from naming a shadow table of another.
    return f"{_PREFIX}_{alias}_fts"


def registered(connection: apsw.Connection) -> dict[str, str]:
    """The signature of each stored index, by alias."""
    if not connection.table_exists("main", _REGISTRY):
        return {}
    return dict(connection.execute(f"SELECT alias, signature FROM {_REGISTRY}"))


def signature(index: SearchIndex) -> str:
    return " ".join((f"v{FORMAT_VERSION}", *index.field_ids))


def is_intact(connection: apsw.Connection, index: SearchIndex) -> bool:
    """Whether the index was built from these fields, and still has all its triggers."""
    if registered(connection).get(index.alias) != signature(index):
        return False
    triggers = connection.execute(
        "SELECT count(*) FROM sqlite_schema WHERE type = 'trigger' AND name IN (?, ?, ?) "
        "AND tbl_name = ? COLLATE NOCASE",
        (*(_trigger_name(index.alias, event) for event in _EVENTS), index.table.name),
    ).get
    return bool(triggers == len(_EVENTS))


def is_readable(connection: apsw.Connection, alias: str) -> bool:
    fts = table_name(alias)
    try:
        connection.execute(
            f"SELECT 1 FROM {_PENDING}, {_ROWS} LIMIT 1; SELECT 1 FROM {fts}('a') LIMIT 1"
        ).fetchall()
    except DAMAGE:
        return False
    return True


def is_behind(connection: apsw.Connection, alias: str) -> bool:
    return bool(
        connection.execute(f"SELECT 1 FROM {_PENDING} WHERE alias = ? LIMIT 1", (alias,)).get
    )


def has_strays(connection: apsw.Connection, index: SearchIndex) -> bool:
    """Whether entries and records differ in number. REPLACE deletes without firing a trigger."""
    entries = f"SELECT count(*) FROM {_ROWS} WHERE alias = ?"
    records = f"SELECT count(*) FROM {quote(index.table.name)}"
    return bool(connection.execute(f"SELECT ({entries}) != ({records})", (index.alias,)).get)


def note_strays(connection: apsw.Connection, index: SearchIndex) -> None:
    connection.execute(
        f"INSERT OR IGNORE INTO {_PENDING} SELECT alias, id FROM {_ROWS} "
        f"WHERE alias = ? AND id NOT IN (SELECT id FROM {quote(index.table.name)})",
        (index.alias,),
    )


def differs(connection: apsw.Connection, index: SearchIndex) -> bool:
    """Whether any indexed text is out of date. This reads all of the text.

    A change of schema can rewrite a column without firing a trigger.
    """
    unmatched = (
        f"SELECT 1 FROM {quote(index.table.name)} p WHERE NOT EXISTS ({_same_text(index)}) LIMIT 1"
    )
    return bool(connection.execute(unmatched, {"alias": index.alias}).get)


def build(connection: apsw.Connection, index: SearchIndex) -> None:
    alias, source = index.alias, quote(index.table.name)
    drop(connection, alias)
    connection.execute(
        f"""
        CREATE TABLE IF NOT EXISTS {_REGISTRY} (alias TEXT PRIMARY KEY, signature TEXT NOT NULL);
        CREATE TABLE IF NOT EXISTS {_PENDING} (alias TEXT, id TEXT, PRIMARY KEY (alias, id))
            WITHOUT ROWID;
        CREATE TABLE IF NOT EXISTS {_ROWS} (
            entry INTEGER PRIMARY KEY, alias TEXT, id TEXT, UNIQUE (alias, id));
        CREATE VIRTUAL TABLE {table_name(alias)} USING {index.fts_module()};
        INSERT INTO {_REGISTRY} VALUES (:alias, :signature);
        INSERT INTO {_PENDING} SELECT :alias, id FROM {source};
        """,
        {"alias": alias, "signature": signature(index)},
    )
    for event, rows in _EVENTS.items():
        notes = "".join(
            f"INSERT INTO {_PENDING} VALUES ('{alias}', {row}.id) ON CONFLICT DO NOTHING;"
            for row in rows
        )
        connection.execute(
            f"CREATE TRIGGER {_trigger_name(alias, event)} AFTER {event} ON {source} "
            f"BEGIN {notes} END"
        )
    catch_up(connection, index)


def catch_up(connection: apsw.Connection, index: SearchIndex) -> None:
    """Index the noted records. One whose text is the same is left alone."""
    fts, source = table_name(index.alias), quote(index.table.name)
    noted = f"SELECT id FROM {_PENDING} WHERE alias = :alias"
    entries = f"SELECT entry FROM {_ROWS} WHERE alias = :alias AND id IN ({noted})"
    connection.execute(
        f"""
        DELETE FROM {_PENDING} AS p WHERE alias = :alias AND EXISTS ({_same_text(index)});
        DELETE FROM {fts} WHERE rowid IN ({entries});
        DELETE FROM {_ROWS} WHERE entry IN ({entries});
        INSERT INTO {_ROWS} (alias, id) SELECT :alias, id FROM {source} WHERE id IN ({noted});
        INSERT INTO {fts} (rowid, {index.fts_columns()}) SELECT entry, {index.text_of("s")}
            FROM {_ROWS} r CROSS JOIN {source} s ON s.id = r.id WHERE entry IN ({entries});
        DELETE FROM {_PENDING} WHERE alias = :alias;
        """,
        {"alias": index.alias},
    )


def drop(connection: apsw.Connection, alias: str) -> None:
    for event in _EVENTS:
        connection.execute(f"DROP TRIGGER IF EXISTS {quote(_trigger_name(alias, event))}")
    connection.execute(f"DROP TABLE IF EXISTS {quote(table_name(alias))}")
    for table in (_REGISTRY, _PENDING, _ROWS):
        if connection.table_exists("main", table):
            connection.execute(f"DELETE FROM {table} WHERE alias = ?", (alias,))


def _same_text(index: SearchIndex) -> str:
    """Selects a row if the record `p.id` is indexed as it now reads."""
    stored = ", ".join(f"f.{name}" for name in index.fts_columns().split(", "))
    return (
        f"SELECT 1 FROM {_ROWS} r CROSS JOIN {table_name(index.alias)} f "
        f"CROSS JOIN {quote(index.table.name)} s WHERE r.alias = :alias AND r.id = p.id "
        f"AND f.rowid = r.entry AND s.id = p.id AND ({stored}) IS ({index.text_of('s')})"
    )


def _trigger_name(alias: str, event: str) -> str:
    return f"{_PREFIX}_{alias}_{event}"

"""The words around a match."""

import re
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from weakref import WeakSet

import apsw

from pcx_worker.store.sql import quote

EXCERPT_WORDS = 32
# FTS5's `snippet` weighs each match against every other and cannot be interrupted: one record with
# 16,000 matches takes it seconds. Past this many, the excerpt simply starts at the first.
MAX_WEIGHED_MATCHES = 300
_ELLIPSIS = " … "
# Near enough to FTS5's words: letters and digits, with their accents.
_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f])++")

_prepared: WeakSet[apsw.Connection] = WeakSet()


def excerpts(
    connection: apsw.Connection, schema: str, table: str, column: int, match: str, rowids: list[int]
) -> Generator[tuple[int, str], None, None]:
    """One at a time: a few words can span megabytes."""
    if connection not in _prepared:
        connection.register_fts5_function("crowded_excerpt", _crowded_excerpt)
        _prepared.add(connection)
    name = quote(table)
    rows = connection.execute(
        f"SELECT rowid, CAST(coalesce(crowded_excerpt({name}, {column}), "
        f"snippet({name}, {column}, '', '', ?, {EXCERPT_WORDS}), '') AS BLOB) "
        f"FROM {schema}.{name} WHERE {name} MATCH ? AND +rowid IN (SELECT value FROM json_each(?))",
        (_ELLIPSIS, match, str(rowids)),
    )
    with closing(rows):
        for rowid, text in rows:
            yield rowid, text.decode(errors="replace")


def _crowded_excerpt(row: apsw.FTS5ExtensionApi, *arguments: object) -> str | None:
    """None for a record that `snippet` can cope with."""
    if row.inst_count <= MAX_WEIGHED_MATCHES:
        return None
    (column,) = arguments
    assert isinstance(column, int)
    offsets = (row.phrase_column_offsets(phrase, column) for phrase in range(row.phrase_count))
    first = min((each[0] for each in offsets if each), default=0)
    text = row.column_text(column).decode(errors="replace")
    words = list(islice(_WORD.finditer(text), first, first + EXCERPT_WORDS + 1))
    if not words:
        return ""
    shown = text[words[0].start() : words[:EXCERPT_WORDS][-1].end()]
    return (_ELLIPSIS if first else "") + shown + (_ELLIPSIS if words[EXCERPT_WORDS:] else "")

"""The words around a match."""

import re
from weakref import WeakSet

import apsw

from pcx_worker.store.sql import quote

EXCERPT_WORDS = 32
# FTS5's `snippet` weighs each match against every other and cannot be interrupted: one record with
# 16,000 matches takes it seconds. Past this many, the excerpt simply starts at the first.
MAX_WEIGHED_MATCHES = 300
_ELLIPSIS = " … "
_MARK = b"\xff"  # In no valid UTF-8.
_OPENING_WORDS = re.compile(rf"(?:[\W_]*+[^\W_]++){{0,{EXCERPT_WORDS}}}")

_prepared: WeakSet[apsw.Connection] = WeakSet()


def excerpts(
    connection: apsw.Connection, schema: str, table: str, column: int, match: str, rowids: list[int]
) -> dict[int, str]:
    if connection not in _prepared:
        connection.register_fts5_function("has_many_matches", _has_many_matches)
        _prepared.add(connection)
    name = quote(table)
    rows = connection.execute(
        f"SELECT rowid, has_many_matches({name}), CAST(iif(has_many_matches({name}), "
        f"highlight({name}, {column}, ?, ''), "
        f"snippet({name}, {column}, '', '', ?, {EXCERPT_WORDS})) AS BLOB) "
        f"FROM {schema}.{name} WHERE {name} MATCH ? AND +rowid IN (SELECT value FROM json_each(?))",
        (_MARK, _ELLIPSIS, match, str(rowids)),
    )
    return {
        rowid: _from_first_mark(text or b"") if marked else (text or b"").decode(errors="replace")
        for rowid, marked, text in rows
    }


def _has_many_matches(row: apsw.FTS5ExtensionApi, *_: object) -> bool:
    return row.inst_count > MAX_WEIGHED_MATCHES


def _from_first_mark(marked: bytes) -> str:
    start = max(marked.find(_MARK), 0)
    rest = marked[start:].replace(_MARK, b"").decode(errors="replace")
    opening = _OPENING_WORDS.match(rest)
    assert opening
    return (_ELLIPSIS if start else "") + opening[0] + (_ELLIPSIS if opening[0] != rest else "")

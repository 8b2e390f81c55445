"""Cuts the words around a hit's best match out of its text, as that was written."""

import re
from bisect import bisect_left
from collections.abc import Generator
from contextlib import closing
from functools import cache
from typing import Any
from weakref import WeakSet

import apsw

from pcx_worker.reads.search import words
from pcx_worker.reads.search.fulltext import FullText, as_blobs, text_of
from pcx_worker.store.sql import quote

EXCERPT_WORDS = 32
# Past this many matches of one word in a record, the later ones are not considered.
MAX_WEIGHED_MATCHES = 50
_WORDS_BEFORE_MATCH = 8
_ELLIPSIS = " … "

_prepared: WeakSet[apsw.Connection] = WeakSet()


def excerpts(
    connection: apsw.Connection, index: FullText, column: int, match: str, rowids: list[int]
) -> Generator[tuple[int, str], None, None]:
    """Yields each rowid with its excerpt, one by one, since a few words can span megabytes."""
    if connection not in _prepared:
        connection.register_fts5_function("excerpt_start", _excerpt_start)
        _prepared.add(connection)
    name = quote(index.name)
    columns = (column, column + len(index.text_columns)) if index.analyzed else (column + 1,)
    rows = connection.execute(
        f"SELECT rowid, excerpt_start({name}, {', '.join(map(str, columns))}), "
        f"(SELECT {as_blobs([index.text_columns[column]])} FROM {index.text} "
        f"WHERE _rowid_ = {name}.rowid) FROM {index.table} "
        f"WHERE {name} MATCH ? AND +rowid IN (SELECT value FROM json_each(?)) LIMIT ?",
        (match, str(rowids), len(rowids)),
    )
    with closing(rows):
        for rowid, start, stored in rows:
            text = text_of(stored)
            first = start if index.analyzed else _in_our_words(connection, text, start)
            yield rowid, _cut(text, first)


def _excerpt_start(row: apsw.FTS5ExtensionApi, *columns: Any) -> int:
    """The number of the first word of the stretch in which most of the query's words match."""
    matches = [
        offsets[:MAX_WEIGHED_MATCHES]
        for phrase in range(row.phrase_count)
        for column in columns
        if (offsets := row.phrase_column_offsets(phrase, column))
    ]
    if not matches:
        return 0
    # The word with the fewest matches tells most, and leaves the fewest stretches to weigh.
    rarest = min(matches, key=len)
    start, most = rarest[0] - _WORDS_BEFORE_MATCH, 0
    if matches.count(rarest) < len(matches):
        for first in (offset - _WORDS_BEFORE_MATCH for offset in rarest):
            end = first + EXCERPT_WORDS
            within = sum(bisect_left(each, first) < bisect_left(each, end) for each in matches)
            if within > most:
                start, most = first, within
            if within == len(matches):
                break
    return 0 if start <= 0 else max(min(start, row.column_size(columns[0]) - EXCERPT_WORDS), 0)


def _in_our_words(connection: apsw.Connection, text: str, start: int) -> int:
    """Converts the number of a word, as the tokenizer of an app's own table counts."""
    encoded = text.encode()
    found: Any = connection.fts5_tokenizer("unicode61")(encoded, apsw.FTS5_TOKENIZE_AUX, None)
    return len(words.split(encoded[: found[start][0]].decode())) if start < len(found) else 0


def _cut(text: str, start: int) -> str:
    step = words.gap_pattern(text), words.word_pattern(text)
    position = 0
    # Steps in powers of two need few compiled patterns.
    for bit in range(start.bit_length()):
        if start >> bit & 1:
            position = _stretch(text, position, 1 << bit, step)[1]
    first, end = _stretch(text, position, EXCERPT_WORDS, step)
    more = _stretch(text, end, 1, step)[1] > end
    shown = text[first if start else 0 : end if more else None]
    return _ELLIPSIS * bool(start) + shown + _ELLIPSIS * more


def _stretch(text: str, position: int, count: int, step: tuple[str, str]) -> tuple[int, int]:
    """Where the next so many words begin and end, or as many as are left."""
    found = _pattern(count, *step).match(text, position)
    return found.span(1) if found else (position, position)


@cache
def _pattern(count: int, gap: str, word: str) -> re.Pattern[str]:
    return re.compile(f"{gap}((?:{gap}{word}){{1,{count}}}+)")

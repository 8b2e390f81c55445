"""Checks a search request, ranks the matches and cuts their excerpts, for any kind of index."""

import re
from collections.abc import Container, Generator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from typing import Any
from weakref import WeakSet

import apsw
import msgspec

from pcx_worker.config import ContextConfig, suggest
from pcx_worker.reads import errors
from pcx_worker.reads.requests import Answer, BadBody, SearchRequest
from pcx_worker.reads.search import definition
from pcx_worker.reads.search.definition import SearchIndex
from pcx_worker.store.sql import quote

EXCERPT_WORDS = 32
# FTS5's `snippet` weighs each match against every other and cannot be interrupted: one record with
# 16,000 matches takes it seconds. Past this many, the excerpt simply starts at the first.
MAX_WEIGHED_MATCHES = 300
_ELLIPSIS = " … "
# Near enough to FTS5's words: letters and digits, with their accents.
_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f])++")

_prepared: WeakSet[apsw.Connection] = WeakSet()


@dataclass(slots=True)
class Search:
    """A request that passed its checks."""

    index: SearchIndex
    request: SearchRequest
    terms: list[str]
    limit: int
    max_bytes: int

    def check_generation(self, generation: str) -> None:
        if self.request.expected_generation not in ("", generation):
            raise errors.plain(409, "Search generation changed; restart results")

    def hits(
        self,
        connection: apsw.Connection,
        schema: str,
        table: str,
        members: Container[str] | None = None,
    ) -> list[dict[str, Any]]:
        """The hits of the requested page, plus one more if another page follows."""
        config, name, content = self.index.config, quote(table), quote(f"{table}_content")
        weights = ", ".join(map(repr, [0, *(config.weights or [1] * len(config.columns))]))
        match = _match_expression(connection, self.terms)
        # Reading a row's id loads its whole text, so that waits until the rows are in order.
        # OFFSET keeps SQLite from merging the two steps.
        best_first = (
            f"SELECT score, (SELECT c0 FROM {schema}.{content} WHERE id = entry), entry "
            f"FROM (SELECT bm25({name}, {weights}) AS score, rowid AS entry "
            f"FROM {schema}.{name} WHERE {name} MATCH ? ORDER BY 1 LIMIT -1 OFFSET 0)"
        )
        ranked: list[Any] = []
        end = self.request.offset + self.limit + 1
        with closing(connection.execute(best_first, (match,))) as rows:
            for _, tied in groupby(rows, itemgetter(0)):
                ranked += sorted(row for row in tied if members is None or row[1] in members)
                if len(ranked) >= end:
                    break
        page = ranked[self.request.offset : end]
        column = config.columns.index(config.snippet_column) + 1
        rowids = [rowid for *_, rowid in page[: self.limit]]
        texts: dict[int, str] = {}
        if rowids:
            with closing(_excerpts(connection, schema, table, column, match, rowids)) as found:
                room = self.max_bytes
                for rowid, text in found:
                    if (room := room - len(text)) < 0:
                        raise errors.result_too_large()
                    texts[rowid] = text
        return [
            {"id": key, "score": score, "excerpt": texts.get(rowid, "")}
            for score, key, rowid in page
        ]

    def answer(
        self,
        hits: list[dict[str, Any]],
        generation: str,
        headers: dict[str, str],
        snapshot: dict[str, Any] | None = None,
    ) -> Answer:
        more, hits = len(hits) > self.limit, hits[: self.limit]
        optional = {"scope": self.request.scope, "generation": generation, "snapshot": snapshot}
        body = msgspec.json.encode(
            {"index": self.index.alias, "hits": hits, "hasMore": more, "truncated": more}
            | {key: value for key, value in optional.items() if value}
        )
        if len(body) > self.max_bytes:
            raise errors.result_too_large()
        return Answer(body, headers, rows=len(hits), truncated=more)


def checked(
    request: SearchRequest, indexes: dict[str, SearchIndex], config: ContextConfig
) -> Search:
    index = indexes.get(request.index)
    if index is None:
        guess = suggest(request.index, indexes)
        hint = f"did you mean {guess}?" if guess else f"use one of: {', '.join(sorted(indexes))}"
        raise BadBody(f"there is no such index; {hint}")
    terms = request.query.split()
    if len(request.query.encode()) > definition.MAX_QUERY_BYTES or "\0" in request.query:
        raise BadBody(f"query must be at most {definition.MAX_QUERY_BYTES} bytes, with no NUL")
    if not 1 <= len(terms) <= definition.MAX_TERMS:
        raise BadBody(f"query must have from 1 to {definition.MAX_TERMS} words")
    most = min(definition.MAX_LIMIT, config.max_rows)
    if not 0 <= request.limit <= most:
        raise BadBody(f"limit must be from 1 to {most}")
    if bool(request.scope) != bool(index.scope):
        raise BadBody("this index needs a scope" if index.scope else "this index takes no scope")
    if len(request.scope.encode()) > definition.MAX_ID_BYTES:
        raise BadBody("scope must be a record's id")
    if not 0 <= request.offset <= definition.MAX_OFFSET:
        raise BadBody(f"offset must be from 0 to {definition.MAX_OFFSET}")
    if not (config.snapshot or index.scope) and (request.offset or request.expected_generation):
        raise BadBody("a shared index with no scope has no generations, and so no paging")
    if request.offset and not request.expected_generation:
        raise BadBody("offset needs expectedGeneration, from the first page")
    background = config.snapshot and config.snapshot.background
    if not background and (request.consistency or request.at_least or request.snapshot_generation):
        raise BadBody("consistency and snapshot generations apply only to background snapshots")
    limit = request.limit or min(definition.DEFAULT_LIMIT, most)
    return Search(index, request, terms, limit, config.max_bytes)


def _match_expression(connection: apsw.Connection, terms: list[str]) -> str:
    """The FTS5 query for the terms, each quoted so that none is read as syntax.

    No AND is written, because FTS5 then skips a phrase that is only punctuation.
    """
    phrases = (_shortened(connection, term).replace('"', '""') for term in terms)
    return " ".join(f'"{phrase}"' for phrase in phrases)


def _shortened(connection: apsw.Connection, term: str) -> str:
    """Cuts a term to MAX_WORDS_IN_TERM words, since FTS5 reads the index once for each."""
    if len(term) <= definition.MAX_WORDS_IN_TERM:
        return term
    encoded = term.encode()
    words: Any = connection.fts5_tokenizer("unicode61")(encoded, apsw.FTS5_TOKENIZE_QUERY, None)
    if len(words) <= definition.MAX_WORDS_IN_TERM:
        return term
    return encoded[: words[definition.MAX_WORDS_IN_TERM][0]].decode()


def _excerpts(
    connection: apsw.Connection, schema: str, table: str, column: int, match: str, rowids: list[int]
) -> Generator[tuple[int, str], None, None]:
    """Yields the words around each match, row by row, since a few words can span megabytes."""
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
    """The excerpt of a record with too many matches for `snippet`, and None for any other."""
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

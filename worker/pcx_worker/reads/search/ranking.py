"""Checks a search request, ranks the matches and builds the answer, for any kind of index."""

from collections.abc import Container
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any

import apsw
import msgspec

from pcx_worker.config import ContextConfig, suggest
from pcx_worker.reads import errors
from pcx_worker.reads.requests import Answer, BadBody, SearchRequest
from pcx_worker.reads.search import definition
from pcx_worker.reads.search.definition import SearchIndex
from pcx_worker.reads.search.excerpts import excerpts
from pcx_worker.reads.search.fulltext import FullText
from pcx_worker.reads.search.query import all_words, any_words
from pcx_worker.store.sql import quote


@dataclass(slots=True)
class Results:
    hits: list[dict[str, Any]] = field(default_factory=list)
    has_more: bool = False
    corrections: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Search:
    """A request that passed its checks."""

    index: SearchIndex
    request: SearchRequest
    limit: int
    max_bytes: int

    def check_generation(self, generation: str) -> None:
        if self.request.expected_generation not in ("", generation):
            raise errors.plain(409, "Search generation changed; restart results")

    def run(
        self, connection: apsw.Connection, table: FullText, members: Container[str] | None = None
    ) -> Results:
        """Finds the requested page of hits. With `members`, only those ids can be hits."""
        parse = any_words if self.request.match == "best" else all_words
        query = parse(connection, table, self.request.query)
        match = query.expression
        ranked = self._ranked(connection, table, match, members) if match else []
        if not ranked:
            return Results(notices=[self._advice(connection, table)])
        end = self.request.offset + self.limit
        page = ranked[self.request.offset : end]
        texts = self._excerpts(connection, table, match, [rowid for *_, rowid in page])
        hits = [{"id": key, "score": score, "excerpt": texts[rowid]} for score, key, rowid in page]
        return Results(hits, len(ranked) > end, query.corrections)

    def answer(
        self,
        results: Results,
        generation: str,
        headers: dict[str, str],
        snapshot: dict[str, Any] | None = None,
    ) -> Answer:
        hits, more = results.hits, results.has_more
        optional = {
            "corrections": results.corrections,
            "notice": " ".join(results.notices),
            "scope": self.request.scope,
            "generation": generation,
            "snapshot": snapshot,
        }
        body = msgspec.json.encode(
            {"index": self.index.alias, "hits": hits, "hasMore": more, "truncated": more}
            | {key: value for key, value in optional.items() if value}
        )
        if len(body) > self.max_bytes:
            raise errors.result_too_large(self.max_bytes)
        return Answer(body, headers, rows=len(hits), truncated=more)

    def _ranked(
        self,
        connection: apsw.Connection,
        table: FullText,
        match: str,
        members: Container[str] | None,
    ) -> list[Any]:
        """Score, id and rowid of the best matches, to past the page's end if there are so many."""
        config = self.index.config
        score = table.bm25(config.weights or [1] * len(config.columns))
        # Reading a row's id loads its whole text, so that waits until the rows are in order.
        # OFFSET keeps SQLite from merging the two steps.
        best_first = (
            f"SELECT score, (SELECT {quote(table.id_column)} FROM {table.text} "
            f"WHERE _rowid_ = `ranked row`), `ranked row` "
            f"FROM (SELECT {score} AS score, rowid AS `ranked row` FROM {table.table} "
            f"WHERE {quote(table.name)} MATCH ? ORDER BY 1 LIMIT -1 OFFSET 0) AS ranked"
        )
        ranked: list[Any] = []
        with closing(connection.execute(best_first, (match,))) as rows:
            for _, tied in groupby(rows, itemgetter(0)):
                ranked += sorted(row for row in tied if members is None or row[1] in members)
                if len(ranked) > self.request.offset + self.limit:
                    break
        return ranked

    def _excerpts(
        self, connection: apsw.Connection, table: FullText, match: str, rowids: list[int]
    ) -> dict[int, str]:
        config, room = self.index.config, self.max_bytes
        column = config.columns.index(config.snippet_column)
        texts = {}
        with closing(excerpts(connection, table, column, match, rowids)) as found:
            for rowid, text in found:
                if (room := room - len(text)) < 0:
                    raise errors.result_too_large(self.max_bytes)
                texts[rowid] = text
        return texts

    def _advice(self, connection: apsw.Connection, table: FullText) -> str:
        """What to try after a search with no hit."""
        if self.request.match == "best":
            columns = ", ".join(self.index.config.columns)
            return (
                f"Nothing matches in {self.index.table.name} ({columns}). Try synonyms, the "
                "language of the text, another index, or SQL with LIKE for a part of a word."
            )
        meant = any_words(connection, table, self.request.query).corrections.values()
        guess = f" Did you mean {', '.join(meant)}?" if meant else ""
        return (
            f'Nothing has all of these words.{guess} Try fewer words, or "match": "best", which '
            "takes any of them and forgives endings and typos."
        )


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
    if not terms or (len(terms) > definition.MAX_TERMS and request.match != "best"):
        raise BadBody(
            f'query must have from 1 to {definition.MAX_TERMS} words; "match": "best" takes more'
        )
    most = min(definition.MAX_LIMIT, config.max_rows)
    if not 0 <= request.limit <= most:
        raise BadBody(f"limit must be from 1 to {most}")
    if request.scope and not index.scope:
        raise BadBody("this index takes no scope")
    if index.scope and not (request.scope or index.unscoped_where):
        raise BadBody(f"this index needs a scope: the id of a row of {index.scope.name}")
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
    return Search(index, request, limit, config.max_bytes)

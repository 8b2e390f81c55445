"""Turns the text of a search into an FTS5 query. Every term is quoted, so none is syntax."""

import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import apsw

from pcx_worker.reads.search import words
from pcx_worker.reads.search.definition import MAX_BEST_WORDS, MAX_WORDS_IN_TERM
from pcx_worker.reads.search.fulltext import FullText
from pcx_worker.reads.search.stopwords import STOPWORDS
from pcx_worker.store.sql import quote

# A word that fewer records hold may be the start of the one that is meant.
RARE_BELOW = 20
MIN_PREFIX_LENGTH = 3
TYPO_LENGTHS = range(4, 25)
MAX_CORRECTIONS = 4


@dataclass(slots=True)
class Query:
    phrases: list[str]
    operator: str
    corrections: dict[str, str] = field(default_factory=dict)
    """The word that was searched for in place of each that the index lacks."""

    @property
    def expression(self) -> str:
        return self.operator.join(self.phrases)


def all_words(connection: apsw.Connection, index: FullText, text: str) -> Query:
    """Every term must match, with its words whole and in a row."""
    terms = (_words(connection, index, term)[:MAX_WORDS_IN_TERM] for term in text.split())
    return Query([_phrase(index, *term) for term in terms if term], " ")


def any_words(connection: apsw.Connection, index: FullText, text: str) -> Query:
    """Any word may match, by its stem, as a prefix or with one typo."""
    query, analyzer = Query([], " OR "), words.Analyzer(index.language)
    attempts = 0
    for unit in _units(connection, index, text):
        if len(unit) > 1 or not index.analyzed:
            query.phrases.append(_phrase(index, *unit) + "*" * _may_be_prefix(unit))
            continue
        [word] = unit
        folded = words.fold(word)
        exact, stem = _phrase(index, word), f'"{analyzer.stem(word)}"'
        holders = _count(connection, index, f"{exact} OR {stem}", RARE_BELOW)
        rare = holders < RARE_BELOW and _may_be_prefix(unit)
        if rare and _count(connection, index, f"{exact}* NOT ({exact} OR {stem})", 1):
            query.phrases.append(f"{exact}*")
            holders += 1
        if not holders and _may_be_typo(folded) and (attempts := attempts + 1) <= MAX_CORRECTIONS:
            meant = _correction(connection, index, analyzer, folded)
            if meant:
                query.corrections[word] = meant
                exact, stem = _phrase(index, meant), f'"{analyzer.stem(meant)}"'
        query.phrases += exact, stem
    query.phrases = list(dict.fromkeys(query.phrases))
    return query


def _words(connection: apsw.Connection, index: FullText, text: str) -> list[str]:
    if index.analyzed:
        return words.split(text)
    encoded = text.encode()
    found: Any = connection.fts5_tokenizer("unicode61")(encoded, apsw.FTS5_TOKENIZE_QUERY, None)
    return [encoded[start:end].decode() for start, end, *_ in found]


def _phrase(index: FullText, *phrase: str) -> str:
    # An app's own table has a tokenizer that does the folding.
    return f'"{" ".join(map(words.fold, phrase) if index.analyzed else phrase)}"'


def _units(connection: apsw.Connection, index: FullText, text: str) -> list[tuple[str, ...]]:
    """The words that count. In unspaced scripts, these are overlapping runs of characters."""
    units: list[tuple[str, ...]] = []
    for term in text.split():
        for length, run in words.runs(_words(connection, index, term)):
            starts = range(max(len(run) - length, 0) + 1)
            units += (tuple(run[start : start + length]) for start in starts)
    stopwords = STOPWORDS.get(index.language, frozenset())
    telling = [unit for unit in units if words.fold(unit[0]) not in stopwords]
    return list(islice(dict.fromkeys(telling or units), MAX_BEST_WORDS))


def _may_be_prefix(unit: tuple[str, ...]) -> bool:
    return len(unit) == 1 and len(words.fold(unit[0])) >= MIN_PREFIX_LENGTH


def _may_be_typo(folded: str) -> bool:
    """A number or a code that is off by one character names something else."""
    return len(folded) in TYPO_LENGTHS and not any(each.isdigit() for each in folded)


def _count(connection: apsw.Connection, index: FullText, expression: str, most: int = -1) -> int:
    found: int = connection.execute(
        f"SELECT count(*) FROM (SELECT 1 FROM {index.table} "
        f"WHERE {quote(index.name)} MATCH ? LIMIT ?)",
        (expression, most),
    ).get
    return found


def _correction(
    connection: apsw.Connection, index: FullText, analyzer: words.Analyzer, folded: str
) -> str | None:
    """The word at one edit's distance that most records hold, or else whose stem most do."""
    edits = sorted(_edits(folded), key=lambda edit: (len(edit), edit), reverse=True)
    for terms in (edits, map(analyzer.stem, edits)):
        # Of the edits with one stem, the shortest is the likeliest to be a word.
        meant = dict(zip(terms, edits, strict=True))
        # The list of terms only narrows the search. What the records hold now decides.
        counts = {
            term: _count(connection, index, f'"{term}"')
            for term in _listed(connection, index, sorted(meant))
        }
        if any(counts.values()):
            return meant[max(counts, key=counts.__getitem__)]
    return None


def _edits(word: str) -> set[str]:
    """All that one letter more, one less, one other or two swapped make of a word."""
    block = ord(word[0]) & ~0x7F
    nearby = (chr(code) for code in range(block, block + 0x80))
    letters = {words.fold(each) for each in nearby if unicodedata.category(each)[0] in "LM"}
    edits = set()
    for position in range(len(word) + 1):
        head, tail = word[:position], word[position:]
        edits |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
        edits |= {head + letter + rest for letter in letters for rest in (tail, tail[1:])}
    return edits - {word}


def _listed(connection: apsw.Connection, index: FullText, terms: list[str]) -> Iterator[str]:
    """Those of the sorted terms that the index lists. Each look skips all up to its next term."""
    position = 0
    with closing(connection.cursor()) as cursor:
        while position < len(terms):
            following = cursor.execute(
                f"SELECT term FROM {index.terms} WHERE term >= ? LIMIT 1", (terms[position],)
            ).get
            if following is None:
                return
            position = bisect_left(terms, following, position)
            if terms[position : position + 1] == [following]:
                yield following
                position += 1

"""Search beside a raw FTS5 query: python -m benchmarks.search [--quick]

The engine's time runs from the request's bytes to the answer's, without HTTP and the log line.
"""

import itertools
import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import apsw

from benchmarks.report import figure, heading
from pcx_worker.log import log
from support.in_process_app import InProcessApp

PAGES = 3000
INDEX = {
    "collection": "pages",
    "columns": ["title", "body"],
    "weights": [8, 1],
    "snippetColumn": "body",
}
MODES = {
    "Shared": {"search": {"indexes": {"pages": INDEX}}},
    "Private": {
        "snapshot": {"filters": {"pages": "owner = :requester"}},
        "search": {"indexes": {"pages": INDEX | {"isolation": "private"}}},
    },
}
# The ranks of the words in each query.
QUERIES = {"rare word": [4000], "middling word": [150], "common word": [2], "two words": [9, 40]}
RAW = """
    SELECT record_id, rank, snippet({0}, 2, '', '', ' … ', 32) FROM {0}
    WHERE {0} MATCH ? AND rank MATCH 'bm25(0, 8, 1)' ORDER BY rank LIMIT 21
"""
# For each kind of match: the raw table, its tokenizer and the operator between words.
RAW_TABLES = {"all": ("exact", "unicode61", " "), "best": ("stemmed", "porter unicode61", " OR ")}


def vocabulary() -> list[str]:
    chance = random.Random(1)
    syllables = [first + second for first in "bcdfghklmnprstvz" for second in "aeiou"]
    made = ("".join(chance.choices(syllables, k=chance.randint(2, 3))) + "k" for _ in range(9000))
    return list(dict.fromkeys(made))[:5000]


WORDS = vocabulary()


def pages(count: int) -> list[tuple[str, str, str]]:
    """Words are as frequent as Zipf's law has it. Every other page is not pure ASCII."""
    chance = random.Random(0)
    weights = list(itertools.accumulate(1 / rank for rank in range(1, 5001)))

    def text(length: int) -> str:
        return " ".join(chance.choices(WORDS, cum_weights=weights, k=length))

    return [
        (f"p{number:014}", text(6), text(chance.randint(150, 450)) + ".…"[number % 2])
        for number in range(count)
    ]


def milliseconds(action: Callable[..., object], *arguments: object) -> float:
    """A search runs wholly on the calling thread, so its CPU time is its time."""
    started = time.thread_time()
    action(*arguments)
    return (time.thread_time() - started) * 1000


def compare(mode: str, space: InProcessApp, raw: apsw.Connection, rounds: int) -> None:
    account = space.account("alice")

    def ours(text: str, match: str) -> float:
        body = json.dumps({"index": "pages", "query": text, "match": match}).encode()
        return milliseconds(space.service.search, account, body)

    for (match, (table, _, operator)), name in itertools.product(RAW_TABLES.items(), QUERIES):
        words = [WORDS[rank - 1] for rank in QUERIES[name]]
        text, query = " ".join(words), (RAW.format(table), (operator.join(words),))
        scores = [hit["score"] for hit in space.search(text, match=match)["hits"]]
        expected = [score for _, score, _ in raw.execute(*query)][:20]
        assert scores == expected if match == "all" else len(scores) == len(expected)
        times = [
            (ours(text, match), milliseconds(lambda query: raw.execute(*query).fetchall(), query))
            for _ in range(rounds)
        ]
        engine, bare = map(statistics.median, zip(*times, strict=True))
        detail = f"{engine:.2f} / {bare:.2f} ms"
        figure(f"{mode} index, {match}, {name}", engine / bare, at_most=2, detail=detail)
    typo = WORDS[149][:3] + "x" + WORDS[149][3:]
    assert space.search(typo, match="best")["corrections"] == {typo: WORDS[149]}
    corrected = statistics.median(ours(typo, "best") for _ in range(rounds))
    figure(f"{mode} index, best, middling word with a typo", corrected, "ms")


def main() -> None:
    heading(f"Search of {PAGES:,} pages, beside raw FTS5")
    rounds, rows = 20 if "--quick" in sys.argv else 150, pages(PAGES)
    with (
        tempfile.TemporaryDirectory(prefix="pcx-bench-") as folder,
        closing(InProcessApp(Path(folder))) as space,
        closing(apsw.Connection(f"{folder}/raw.db")) as raw,
        patch.object(log, "info", lambda *_, **__: None),
    ):
        for table, tokenizer, _ in RAW_TABLES.values():
            raw.execute(
                f"CREATE VIRTUAL TABLE {table} "
                f"USING fts5(record_id UNINDEXED, title, body, tokenize='{tokenizer}')"
            )
            with raw:
                fill = milliseconds(raw.executemany, f"INSERT INTO {table} VALUES (?, ?, ?)", rows)
        space.collection("pages", "owner, title, body")
        space.insert("pages", "owner, id, title, body", [("alice", *row) for row in rows])
        for mode, settings in MODES.items():
            started = time.thread_time()
            space.start({"pages": ["id", "owner", "title", "body"]}, **settings).search("a")
            build = (time.thread_time() - started) * 1000
            figure(f"{mode} index, build", build / fill, detail=f"{build:.0f} / {fill:.0f} ms")
            compare(mode, space, raw, rounds)


if __name__ == "__main__":
    main()

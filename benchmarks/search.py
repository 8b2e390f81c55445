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
QUERIES = {
    "rare word": "w4000",
    "middling word": "w150",
    "common word": "w2",
    "two words": "w9 w40",
}
RAW = """
    SELECT record_id, rank, snippet(pages, 2, '', '', ' … ', 32) FROM pages
    WHERE pages MATCH ? AND rank MATCH 'bm25(0, 8, 1)' ORDER BY rank LIMIT 21
"""


def pages() -> list[tuple[str, str, str]]:
    """Words are as frequent as Zipf's law has it."""
    chance, words = random.Random(0), [f"w{rank}" for rank in range(1, 5001)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, 5001)))

    def text(length: int) -> str:
        return " ".join(chance.choices(words, cum_weights=weights, k=length))

    return [(f"p{number:014}", text(6), text(chance.randint(150, 450))) for number in range(PAGES)]


def milliseconds(action: Callable[..., object], *arguments: object) -> float:
    """A search runs wholly on the calling thread, so its CPU time is its time."""
    started = time.thread_time()
    action(*arguments)
    return (time.thread_time() - started) * 1000


def compare(mode: str, space: InProcessApp, raw: apsw.Connection, rounds: int) -> None:
    account = space.account("alice")
    for name, text in QUERIES.items():
        body = json.dumps({"index": "pages", "query": text}).encode()
        scores = [hit["score"] for hit in space.search(text)["hits"]]
        assert scores == [score for _, score, _ in raw.execute(RAW, (text,))][:20]
        times = [
            (
                milliseconds(space.service.search, account, body),
                milliseconds(lambda text: raw.execute(RAW, (text,)).fetchall(), text),
            )
            for _ in range(rounds)
        ]
        ours, bare = map(statistics.median, zip(*times, strict=True))
        figure(
            f"{mode} index, {name}",
            ours / bare,
            at_most=round(max(1.5, (bare + 0.5) / bare), 2),
            detail=f"{ours:.2f} / {bare:.2f} ms",
        )


def main() -> None:
    heading(f"Search of {PAGES:,} pages: at most 1.5 times raw FTS5, or 0.5 ms more")
    rounds, rows = 20 if "--quick" in sys.argv else 150, pages()
    with (
        tempfile.TemporaryDirectory(prefix="pcx-bench-") as folder,
        closing(InProcessApp(Path(folder))) as space,
        closing(apsw.Connection(f"{folder}/raw.db")) as raw,
        patch.object(log, "info", lambda *_, **__: None),
    ):
        raw.execute("CREATE VIRTUAL TABLE pages USING fts5(record_id UNINDEXED, title, body)")
        with raw:
            raw.executemany("INSERT INTO pages VALUES (?, ?, ?)", rows)
        space.collection("pages", "owner, title, body")
        space.insert("pages", "owner, id, title, body", [("alice", *row) for row in rows])
        for mode, settings in MODES.items():
            space.start({"pages": ["id", "owner", "title", "body"]}, **settings)
            compare(mode, space, raw, rounds)


if __name__ == "__main__":
    main()

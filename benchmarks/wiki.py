"""The bundled wiki as it grows: python -m benchmarks.wiki [--quick]

Processor time in this process, without HTTP. The pages and old publications are stored directly,
and each measured publish goes through the app's hooks.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from benchmarks.report import figure, heading
from benchmarks.search import WORDS, milliseconds, pages
from pcx_worker.log import log
from pcx_worker.options import Options
from pcx_worker.runtime import Runtime, open_runtime
from support.worker import ROOT

MEMBERS = 10

QUERIES = {
    "First query of publications": "SELECT count(*) FROM publications",
    "The newest manifest": "SELECT * FROM publications ORDER BY created DESC LIMIT 1",
    "Its revisions, by a join": (
        "SELECT count(*) FROM pages g, "
        "(SELECT * FROM publications ORDER BY sequence DESC LIMIT 1) p "
        "WHERE p.manifest ->> g.id = g.published_revision"
    ),
    "The size of 1,000 manifests": (
        "SELECT sum(octet_length(manifest)) FROM "
        "(SELECT manifest FROM publications ORDER BY sequence DESC LIMIT 1000)"
    ),
    "The newest one's titles": (
        "SELECT count(title) FROM page_revisions WHERE id IN (SELECT value FROM json_each(("
        "SELECT manifest FROM publications ORDER BY sequence DESC LIMIT 1)))"
    ),
}


def fill(runtime: Runtime, name: str, size: int, publications: int) -> str:
    """Makes a space of that many pages, of which every account is a member."""
    space = runtime.app.create("spaces", {"name": name}).id
    rows = [(f"{name[0]}{key[1:]}", title, body) for key, title, body in pages(size)]
    changes = [{key: key for key, *_ in rows}, *({key: key} for key, *_ in rows)]
    with runtime.app.db.transaction() as transaction:
        store = transaction.connection.executemany
        store(
            "INSERT INTO space_members (space, account, role, active) VALUES (?, ?, 'reader', 1)",
            [(space, f"member{number}") for number in range(MEMBERS)],
        )
        store(
            "INSERT INTO pages (id, slug, published_revision, space) VALUES (?1, ?1, ?1, ?2)",
            [(key, space) for key, *_ in rows],
        )
        store(
            "INSERT INTO page_revisions (id, page, title, body, space) VALUES (?1, ?1, ?2, ?3, ?4)",
            [(*row, space) for row in rows],
        )
        store(
            "INSERT INTO publications (space, sequence, changes) VALUES (?, ?, ?)",
            [
                (space, number + 1, json.dumps(changes[number and 1 + number % size]))
                for number in range(publications)
            ],
        )
    return space


def publish(runtime: Runtime, space: str) -> None:
    app = runtime.app
    [page] = app.sql("SELECT id, published_revision FROM pages WHERE space = ? LIMIT 1", [space])
    with app.transaction():
        run = app.create("ingestion_runs", {"space": space, "summary": "Edit"})
        place = {"run": run.id, "page": page["id"], "base_revision": page["published_revision"]}
        app.create("page_revisions", {"title": "Edited", "body": "New words", **place})
        run = app.find_record("ingestion_runs", run.id)
        run["status"] = "published"
        app.save(run)


def measure(runtime: Runtime, size: int, publications: int) -> None:
    app = runtime.app
    small, large = fill(runtime, "small", 200, 1), fill(runtime, "large", size, publications)
    few, many = (
        statistics.median(milliseconds(publish, runtime, space) for _ in range(9))
        for space in (small, large)
    )
    figure("A publish, beside one at 200 pages", many / few, detail=f"{many:.1f} / {few:.1f} ms")
    newest = "SELECT * FROM publications WHERE space = ? ORDER BY sequence DESC LIMIT 1"
    [row] = app.sql(newest, [large])
    figure("Stored by a publish", len(row["changes"]) + len(row["manifest"] or ""), "bytes")

    def search(member: int, scoped: bool) -> float:
        body = {"index": "pages", "query": WORDS[150], "match": "best"}
        if scoped:
            body["scope"] = app.sql(newest, [large])[0]["id"]
        account = app.new_record("users", {"id": f"member{member}"})
        return milliseconds(runtime.reads.search, account, json.dumps(body).encode())

    for name, scoped in (("All spaces", False), ("One publication", True)):
        build = search(0, scoped)
        cases = {"a colleague's first": max(search(each, scoped) for each in range(1, MEMBERS))}
        publish(runtime, large)
        cases["first after a publish"] = max(search(each, scoped) for each in range(MEMBERS))
        for case, taken in cases.items():
            detail = f"{taken:.0f} / {build:.0f} ms"
            figure(f"{name}, {case}", 100 * taken / build, "%", at_most=10, detail=detail)
    account = app.new_record("users", {"id": "member0"})
    for name, sql in QUERIES.items():
        # By the clock, since a runner process does most of this work.
        started = time.perf_counter()
        runtime.reads.query(account, json.dumps({"sql": sql}).encode())
        figure(name, 1000 * (time.perf_counter() - started), "ms")


def main() -> None:
    size, publications = (1000, 1000) if "--quick" in sys.argv else (5000, 12_000)
    heading(f"A wiki of {size:,} pages and {publications:,} publications; searches beside a build")
    parts = ("pb_migrations", "pb_hooks", "pb_public", "pocketcontext.json")
    with (
        tempfile.TemporaryDirectory(prefix="pcx-bench-") as folder,
        patch.object(log, "info", lambda *_, **__: None),
    ):
        options = Options(Path(folder), *(ROOT / "apps" / "wikicontext" / each for each in parts))
        with (runtime := open_runtime(options)).closing:
            measure(runtime, size, publications)


if __name__ == "__main__":
    main()

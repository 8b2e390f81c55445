"""What history costs a create, and that `keepDays` bounds it: python -m benchmarks.history

Two real workers, one with history taken out, get the same creates in alternating rounds. The size
is measured in this process, on a clock that runs a day for every 500 creates.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import psutil

from benchmarks.report import figure, heading
from pcx_worker.history.entries import TABLE
from pcx_worker.options import Options
from pcx_worker.runtime import open_app
from pcx_worker.sdk import Collection, TextField
from support.worker import Worker, write_app

MIGRATION = """
    from pcx_worker.sdk import *

    def up(app):
        fields = [TextField("title"), TextField("body"), NumberField("size"), BoolField("done")]
        app.save(Collection("notes", [*fields, AutodateField("created", on_create=True)],
                            create_rule="@request.auth.id != ''"))
"""
WITHOUT = "def setup(app): app.write_listeners.remove(app.history.record)"
NOTE = {"title": "A note", "body": "Some words about it. " * 10, "size": 3}
KEEP_DAYS = 5
CREATES_A_DAY = 500


def cost(folder: Path, rounds: int) -> None:
    files = {"pb_migrations/1_notes.py": MIGRATION}
    plain = write_app(folder / "plain", files | {"pb_hooks/without.py": WITHOUT})
    with Worker(write_app(folder / "kept", files)) as kept, Worker(plain) as bare:
        sides = [(psutil.Process(w.process.pid), w.user("ann@example.com")) for w in (kept, bare)]
        times: list[list[float]] = [[], []]
        for _ in range(rounds + 1):
            for (process, client), spent in zip(sides, times, strict=True):
                before = sum(process.cpu_times()[:2])
                for _ in range(500):
                    client.post("/api/collections/notes/records", json=NOTE).raise_for_status()
                spent.append((sum(process.cpu_times()[:2]) - before) * 2)
    ratio = statistics.median(a / b for a, b in zip(times[0][1:], times[1][1:], strict=True))
    detail = " and ".join(f"{statistics.median(each[1:]):.2f} ms" for each in times)
    figure("A create's processor time, with history / without", ratio, at_most=1.15, detail=detail)


def size(folder: Path) -> None:
    parts = (folder / name for name in ("pb_data", "pb_migrations", "pb_hooks", "pb_public"))
    now, sizes = time.time_ns(), []
    with open_app(Options(*parts, context_config=None)) as app:
        app.history.keep_days = KEEP_DAYS
        app.save(Collection("notes", [TextField("body")]))
        with patch("time.time_ns", lambda: now):
            for _ in range(4 * KEEP_DAYS):
                with app.transaction():
                    for _ in range(CREATES_A_DAY):
                        now += 86_400 * 10**9 // CREATES_A_DAY
                        app.create("notes", {"body": NOTE["body"]})
                [row] = app.sql(f"SELECT sum(pgsize) AS n FROM dbstat WHERE name LIKE '{TABLE}%'")
                sizes.append(row["n"])
    full = sizes[KEEP_DAYS - 1]
    detail = f"{full / (KEEP_DAYS * CREATES_A_DAY):.0f} bytes an entry"
    figure(
        "Its size after 4 times keepDays / after once", sizes[-1] / full, at_most=1.2, detail=detail
    )


def main() -> None:
    heading("History")
    with tempfile.TemporaryDirectory() as name:
        cost(Path(name), 3 if "--quick" in sys.argv else 9)
        size(Path(name, "size"))


if __name__ == "__main__":
    main()

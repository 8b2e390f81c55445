"""What a private copy costs, as a client sees it: python -m benchmarks.snapshots [--quick]"""

import http.client
import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import apsw
import psutil

from benchmarks.report import figure, heading
from support.worker import Worker, write_app

MIB = 1024 * 1024
BUILDS = 5
CACHE_BYTES = 32 * MIB
MIGRATION = """
    from pcx_worker.sdk import Collection, NumberField, TextField

    def up(app):
        for name in ("notes", "settings", "visits"):
            fields = TextField("owner"), TextField("title"), TextField("body"), NumberField("rank")
            collection = Collection(name, list(fields), create_rule="", update_rule="")
            collection.add_index(f"{name}_owner", "owner")
            collection.add_index(f"{name}_title", "title")
            app.save(collection)
        grants = Collection("grants", [TextField("account"), TextField("owner")])
        grants.add_index("grants_account", "account, owner")
        app.save(grants)
"""
COLUMNS = ["id", "owner", "title", "body", "rank"]
# The last term keeps accounts from sharing a snapshot, so that each one's first query is a build.
VISIBLE = """(owner = :requester OR owner IN (SELECT owner FROM grants WHERE account = :requester))
    AND id != :requester"""
CONFIG = {
    "authCollection": "users",
    "tables": dict.fromkeys(("notes", "settings", "visits"), COLUMNS),
    "snapshot": {
        "filters": dict.fromkeys(("notes", "settings", "visits"), VISIBLE),
        "policyTables": {"grants": ["account", "owner"]},
        "cacheBytes": CACHE_BYTES,
    },
}
LOOKUP = "SELECT id, rank FROM notes WHERE title = 'Note 77'"
SMALL = "SELECT count(*) FROM settings"


class Caller:
    """A thinner client than httpx, whose own time would flatter every ratio."""

    def __init__(self, worker: Worker, token: str) -> None:
        self.token = token
        self._connection = http.client.HTTPConnection("127.0.0.1", worker.port)
        self._used = time.monotonic()

    def send(self, method: str, path: str, body: dict) -> dict:
        headers = {"Authorization": self.token, "Content-Type": "application/json"}
        # The server closes a connection that has been idle for a while.
        if time.monotonic() - self._used > 2:
            self._connection.close()
        self._connection.request(method, path, json.dumps(body).encode(), headers)
        response = self._connection.getresponse()
        answer = json.loads(response.read())
        self._used = time.monotonic()
        assert response.status == 200, answer
        return answer

    def query(self, sql: str) -> tuple[float, list]:
        """Milliseconds, and the rows."""
        started = time.perf_counter()
        rows = self.send("POST", "/api/context/query", {"sql": sql})["rows"]
        return (time.perf_counter() - started) * 1000, rows


@contextmanager
def serving(accounts: int, fill: str, rows: int) -> Iterator[tuple[Worker, list[str]]]:
    """A worker whose tables were filled by `fill`, and a token for each account."""
    with tempfile.TemporaryDirectory(prefix="pcx-bench-") as folder:
        files = {"pb_migrations/1_app.py": MIGRATION, "pocketcontext.json": CONFIG}
        worker = Worker(write_app(Path(folder), files), env={"TMPDIR": folder})
        worker.run("migrate", "up")
        numbers = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT {})".format
        with closing(apsw.Connection(str(worker.data_dir / "data.db"))) as db:
            db.execute(
                f"""
                PRAGMA cache_size = -200000;
                {numbers(accounts)} INSERT INTO users (id, email, tokenKey)
                    SELECT 'u' || i, i || '@example.com', hex(randomblob(25)) FROM n;
                {numbers(40)} INSERT INTO grants (account, owner)
                    SELECT id, 'team' || i FROM users, n;
                {numbers(10)} INSERT INTO settings (owner) SELECT 'team0' FROM n;
                {numbers(rows)} INSERT INTO notes (id, owner, title, body)
                    SELECT substr(lower(hex(randomblob(8))), 2), {fill}, 'Note ' || i,
                        hex(randomblob(40)) FROM n;
                """
            )
        with worker:
            admin, path = worker.superuser(), "/api/collections/users/impersonate/u{}".format
            yield worker, [admin.post(path(n), json={}).json()["token"] for n in range(accounts)]


class Trial:
    """Times lookups on one worker."""

    def __init__(self, worker: Worker, tokens: list[str]) -> None:
        self._times: dict[str, list[float]] = defaultdict(list)
        self._tokens = tokens
        self._caller = Caller(worker, tokens.pop())
        self._record = ""
        self._caller.query(SMALL)

    def build(self) -> None:
        """As an account that has no copy yet."""
        self._caller.token = self._tokens.pop()
        self._timed("small", SMALL)
        ((self._record, _),) = self._timed("cold", LOOKUP)

    def write_and_read(self, rank: int) -> None:
        caller = self._caller
        caller.send("PATCH", f"/api/collections/notes/records/{self._record}", {"rank": rank})
        assert self._timed("written", LOOKUP) == [[self._record, rank]]
        caller.query(LOOKUP)
        self._timed("warm", LOOKUP)
        caller.send("POST", "/api/collections/visits/records", {"owner": "team0"})
        self._timed("unrelated", LOOKUP)

    def medians(self) -> dict[str, float]:
        return {name: statistics.median(values) for name, values in self._times.items()}

    def _timed(self, name: str, sql: str) -> list:
        elapsed, rows = self._caller.query(sql)
        self._times[name].append(elapsed)
        return rows


def measure(sizes: list[int], rounds: int) -> list[dict[str, float]]:
    """Median milliseconds for each number of visible rows.

    Rows are dealt out to 50 teams, and every account sees 40 of them. The workers take turns, so
    that a change in the machine's load falls on all alike.
    """
    with ExitStack() as stack:
        trials = [
            Trial(*stack.enter_context(serving(BUILDS + 1, "'team' || (i % 50)", size * 5 // 4)))
            for size in sizes
        ]
        for trial in trials * BUILDS:
            trial.build()
        for rank, trial in enumerate(trials * rounds, 1):
            trial.write_and_read(rank)
        return [trial.medians() for trial in trials]


def memory_growth(accounts: int) -> float:
    """MiB that the worker and its runners grow by. Half of the copies would fit in memory."""
    # Even accounts have 2,000 rows of their own, and odd ones 6,000.
    fill = "'u' || (i / 8000 * 2 + (i % 4 > 0))"
    with serving(accounts, fill, accounts * 4000) as (worker, tokens):
        process, caller = psutil.Process(worker.process.pid), Caller(worker, tokens[0])

        def resident() -> int:
            return sum(each.memory_info().rss for each in (process, *process.children()))

        caller.query(SMALL)
        before = peak = resident()
        for number, caller.token in enumerate(tokens * 2):
            assert caller.query("SELECT count(*) FROM notes")[1] == [[(2000, 6000)[number % 2]]]
            peak = max(peak, resident())
        return (peak - before) / MIB


def main() -> None:
    quick = "--quick" in sys.argv
    rows, rounds, accounts = (10_000, 50, 40) if quick else (100_000, 300, 200)
    heading(f"Filtered snapshots, {rows:,} visible rows, over HTTP")
    base, tenfold = measure([rows, rows * 10], rounds)

    def ratio(name: str, value: float, against: float, at_most: float | None) -> None:
        figure(name, value / against, at_most=at_most, detail=f"{value:.2f} / {against:.2f} ms")

    ratio("Lookup after a write to its table, to warm", base["written"], base["warm"], 2)
    ratio("Lookup after an unrelated write, to warm", base["unrelated"], base["warm"], 1.2)
    ratio("First query on a small table, to the large one", base["small"], base["cold"], 0.1)
    ratio("Ten times the rows: cold build", tenfold["cold"], base["cold"], 12)
    ratio("Ten times the rows: lookup after a write", tenfold["written"], base["written"], 1.25)
    figure(
        f"Memory for {accounts} accounts in turn",
        memory_growth(accounts),
        "MiB",
        at_most=CACHE_BYTES / MIB,
        detail="growth of the worker and its runners; the bound is snapshot.cacheBytes",
    )


if __name__ == "__main__":
    main()

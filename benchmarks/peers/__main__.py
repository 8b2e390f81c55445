"""The comparison: `python -m benchmarks.peers [--quick]`."""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import apsw
import psutil

from benchmarks.peers import dataset
from benchmarks.peers.load import Call, paired_ratio, take_turns
from benchmarks.peers.servers import COMMANDS, Server, copy_app, serving
from benchmarks.report import figure, heading

QUERY = "/api/context/query"
DEALS = "/api/collections/deals/records"
PAGE = f"SELECT {', '.join(dataset.COLUMNS)} FROM deals WHERE region = 'region7' ORDER BY id LIMIT "
AGGREGATE = "SELECT stage, count(*), sum(amount) FROM deals GROUP BY stage ORDER BY stage"
DEAL = {
    "title": "A new deal",
    "company": "Company 1",
    "region": "new",
    "stage": "lead",
    "amount": 5,
}

Work = dict[str, dict[str, Call]]
"""Calls by the name of the work, and then by server."""


def plan(servers: dict[str, Server], token: str) -> Work:
    def both(path: str, body: object = None) -> dict[str, Call]:
        return {name: Call(servers[name], path, token, body) for name in ("pcx", "PocketBase")}

    def sql(rows: int) -> dict[str, Call]:
        statement = f"{PAGE}{rows}"
        return {
            "pcx": Call(servers["pcx"], QUERY, token, {"sql": statement}),
            "Datasette": Call(servers["Datasette"], f"/data.json?{urlencode({'sql': statement})}"),
        }

    listing = {"filter": "region = 'region7'", "sort": "id", "perPage": 500, "skipTotal": 1}
    lists = both(f"{DEALS}?{urlencode(listing)}")
    create = {"method": "POST", "url": DEALS, "body": DEAL}
    return {
        "empty": both("/api/health") | {"bare Quart": Call(servers["bare Quart"], "/api/health")},
        "SQL, 50 rows": sql(50),
        "SQL, 500 rows": sql(500) | {"PocketBase's list": lists["PocketBase"]},
        "list, 500 rows": lists,
        "one record": both(f"{DEALS}/{7:015}"),
        "create": both(DEALS, DEAL),
        "batch of 50": both("/api/batch", {"requests": [create] * 50}),
    }


def check_agreement(work: Work) -> None:
    def comparable(answer: object) -> object:
        match answer:
            case {"rows": rows}:
                return rows
            case {"items": items}:
                return [[item[column] for column in dataset.COLUMNS] for item in items]
            case {"title": "A new deal"}:
                return {key: answer[key] for key in DEAL}
            case {"message": message}:
                return message
            case [*results]:
                return [comparable(result["body"]) for result in results]
        return answer

    for name, calls in work.items():
        first, *others = (comparable(call.answer()) for call in calls.values())
        if not first or any(other != first for other in others):
            raise SystemExit(f"the servers disagree on {name}")


def throughput(source: Path, token: str, rounds: int, seconds: int) -> None:
    heading(f"Requests a second: 16 connections, one core, median of {rounds} x {seconds} s")
    with ExitStack() as running:
        servers = {
            name: running.enter_context(serving(name, copy_app(source, name))) for name in COMMANDS
        }
        work = plan(servers, token)
        check_agreement(work)
        runs = {}
        for name, calls in work.items():
            runs[name] = take_turns(calls, rounds, seconds)
            rates = {who: median(run[who] for run in runs[name]) for who in calls}
            print(f"{name:<16}", *(f"{who} {rate:,.0f}  " for who, rate in rates.items()))
        # A few per cent show only over many rounds.
        small = {"sql": f"{PAGE}50"}
        twins = {name: Call(servers[name], QUERY, token, small) for name in ("pcx", "pcx, traced")}
        tracing = take_turns(twins, 6 * rounds, 1)

    def ratio(name: str, peer: str, at_least: float | None) -> None:
        figure(f"{name}: pcx / {peer}", paired_ratio(runs[name], "pcx", peer), at_least=at_least)

    print()
    ratio("empty", "bare Quart", None)
    ratio("SQL, 50 rows", "Datasette", 2)
    ratio("SQL, 500 rows", "Datasette", 3)
    ratio("SQL, 500 rows", "PocketBase's list", 4)
    ratio("list, 500 rows", "PocketBase", 1.5)
    ratio("one record", "PocketBase", 1.1)
    ratio("create", "PocketBase", 0.75)
    ratio("batch of 50", "PocketBase", 1.0)
    cost = 100 * (1 - paired_ratio(tracing, "pcx, traced", "pcx"))
    figure("cost of tracing", cost, "%", at_most=7)


def aggregate(source: Path, token: str, rounds: int, seconds: int) -> None:
    heading("An aggregate over 100,000 rows, with every core")
    folder = copy_app(source, "pcx")
    with serving("pcx", folder, core=None) as server:
        call = Call(server, QUERY, token, {"sql": AGGREGATE})
        bare = apsw.Connection(str(folder / "pb_data/data.db"), flags=apsw.SQLITE_OPEN_READONLY)
        if [list(row) for row in bare.execute(AGGREGATE)] != call.answer()["rows"]:
            raise SystemExit("pcx and SQLite disagree on the aggregate")
        runs = [
            (_bare_rate(bare, seconds), call.rate(seconds, 1, None), call.rate(seconds, 2, None))
            for _ in range(rounds)
        ]
        bare.close()
    raw, one, two = map(median, zip(*runs, strict=True))
    detail = f"{1000 / one:.1f} ms, {1000 / raw:.1f} ms"
    figure("time: pcx / bare SQLite", raw / one, at_most=1.15, detail=detail)
    figure("rate: two at once / one", two / one, at_least=1.5)


def _bare_rate(connection: apsw.Connection, seconds: int) -> float:
    began, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        connection.execute(AGGREGATE).fetchall()
        count += 1
    return count / elapsed


def start_and_size(source: Path, token: str, rounds: int) -> None:
    heading("Start and size")
    folder, starts, sizes = copy_app(source, "pcx"), [], []
    for _ in range(3 * rounds):
        with serving("pcx", folder) as worker:
            Call(worker, QUERY, token, {"sql": f"{PAGE}50"}).answer()
            process = psutil.Process(worker.pid)
            sizes.append([each.memory_info().rss / 1e6 for each in (process, *process.children())])
        with serving("bare Quart", folder) as bare:
            starts.append((worker.ready_seconds, bare.ready_seconds))
    own, ceiling = map(median, zip(*starts, strict=True))
    detail = f"{own * 1000:.0f} ms, {ceiling * 1000:.0f} ms"
    ratio = median(ours / theirs for ours, theirs in starts)
    figure("time to the first answer: pcx / bare Quart", ratio, at_most=1.4, detail=detail)
    resident, runner = map(median, zip(*sizes, strict=True))
    detail = f"and {runner:.0f} MB for its SQL runner, which ends after an idle minute"
    figure("idle worker after one query, resident", resident, "MB", at_most=75, detail=detail)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one short round")
    rounds, seconds = (1, 1) if parser.parse_args().quick else (5, 2)
    with tempfile.TemporaryDirectory(prefix="pcx-bench-") as scratch:
        source = Path(scratch) / "source"
        token = dataset.build(source)
        throughput(source, token, rounds, seconds)
        aggregate(source, token, rounds, seconds)
        start_and_size(source, token, rounds)


if __name__ == "__main__":
    main()

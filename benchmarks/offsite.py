"""What continuous replication costs, and what the loss of a host loses, on a loopback S3 server."""

import argparse
import http.client
import json
import os
import shutil
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil

from benchmarks.report import figure, heading
from benchmarks.upgrade import fill
from support.deployment import BIN, Deployment, eventually
from support.lifecycle_app import ADA, NOTES, LifecycleApp, query
from support.s3 import Bucket, serving_s3

WRITERS = 4
FILTERED_ROWS = 100_000
HEADERS = {"Content-Type": "application/json"}
WITH_LITESTREAM = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}


def add_notes(site: Deployment, name: str, bucket: Bucket | None) -> LifecycleApp:
    app = LifecycleApp(site.source(name))
    keys = {}
    if bucket:
        lines = (f"{key}={value}\n" for key, value in bucket.environment.items())
        site.config.with_name("offsite.env").write_text("".join(lines))
        where = {"url": f"s3://{bucket.name}", "env_file": "offsite.env"}
        keys["offsite"] = where | {"continuous": True, "drill_every": "off"}
    site.add(name, health={"interval": "2s"}, **keys)
    return app


def repeat(
    port: int, path: str, body: dict[str, str], seconds: float, token: str = ""
) -> list[tuple[float, float]]:
    """Repeats a request. Returns when each answer came, and how long it took."""
    answers, end = [], time.time() + seconds
    headers, content = HEADERS | {"Authorization": token}, json.dumps(body)
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection, suppress(OSError):
        while (began := time.time()) < end:
            connection.request("POST", path, content, headers)
            answer = connection.getresponse()
            answer.read()
            assert answer.status == 200, answer.status
            answers.append((time.time(), time.time() - began))
    return answers


def await_sent(site: Deployment, name: str) -> None:
    began = time.time()
    eventually(lambda: time.time() - began > site.status(name)["offsite"]["lag_seconds"] + 0.1)


def processor_seconds(site: Deployment, name: str) -> float:
    """Of the app's worker, and for the replicated app also of Litestream and the supervisor."""
    supervisor = psutil.Process(site.process.pid)
    processes = [psutil.Process(site.status(name)["pid"])]
    if name == "replicated":
        processes += [supervisor, *(c for c in supervisor.children() if c.name() == "litestream")]
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure_costs(root: Path, bucket: Bucket, rounds: int) -> None:
    names = ("plain", "replicated")
    with Deployment(root) as site:
        for name in names:
            app = add_notes(site, name, bucket if name == "replicated" else None)
            app.config["snapshot"] = {"filters": {"notes": "id <> :requester AND id < '1'"}}
            app.save_config()
            app.run("--dir", site.data(name), "migrate", "up").check_returncode()
            query(
                site.data(name),
                f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT "
                f"{FILTERED_ROWS}) INSERT INTO notes (id, title) "
                "SELECT printf('%015d', i), i FROM n",
            )
        site.launch(WITH_LITESTREAM)
        tokens, login = {}, "/api/collections/users/auth-with-password"
        for name in names:
            site.wait_for(name, "ready")
            tokens[name] = site.http(name, login, ADA)[1]["token"]
        await_sent(site, "replicated")

        def write(name: str) -> tuple[float, float]:
            used = processor_seconds(site, name)
            with ThreadPoolExecutor(WRITERS) as pool:
                arguments = site.port(name), NOTES, {"title": "a note"}, 3
                runs = [pool.submit(repeat, *arguments) for _ in range(WRITERS)]
            count = sum(len(run.result()) for run in runs)
            return count / 3, (processor_seconds(site, name) - used) / count

        def read(name: str) -> list[float]:
            sql = {"sql": "SELECT count(*), max(title) FROM notes"}
            site.sql(name, tokens[name], sql["sql"])
            # These writes make Litestream checkpoint, and so write to the database itself.
            writer = threading.Thread(target=repeat, args=(site.port(name), NOTES, {}, 3))
            writer.start()
            answers = repeat(site.port(name), "/api/context/query", sql, 3, tokens[name])
            writer.join()
            return [seconds for _, seconds in answers]

        writes = [[write(name) for name in names] for _ in range(rounds)]
        reads = [[read(name) for name in names] for _ in range(rounds)]
    rate = statistics.median(1 - after[0] / before[0] for before, after in writes)
    work = statistics.median(after[1] / before[1] - 1 for before, after in writes)
    detail = f"{statistics.median(before[0] for before, _ in writes):.0f} a second without"
    figure("Writes lost to replication", 100 * rate, "%", at_most=15, detail=detail)
    figure("Processor time added to a write", 100 * work, "%")
    ratio = statistics.median(statistics.mean(on) / statistics.mean(off) for off, on in reads)
    longest = [max(max(each[side]) for each in reads) for side in (0, 1)]
    detail = f"longest {longest[1]:.2f} s, and {longest[0]:.2f} s without"
    figure("Filtered read under writes, to one without", ratio, at_most=1.1, detail=detail)


def measure_loss(root: Path, bucket: Bucket, megabytes: int) -> None:
    with Deployment(root / "old") as old:
        fill(add_notes(old, "notes", bucket), old.data("notes"), megabytes)
        old.launch(WITH_LITESTREAM).wait_for("notes", "ready")
        await_sent(old, "notes")
        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(repeat, old.port("notes"), NOTES, {"title": "late"}, 60)
            time.sleep(6.9)  # Just before a sync is the worst moment.
            supervisor = psutil.Process(old.process.pid)
            for process in [supervisor, *supervisor.children(recursive=True)]:
                process.kill()
        answers = writing.result()
        old.process.wait()
        shutil.rmtree(old.state)
    with Deployment(root / "new") as new:
        add_notes(new, "notes", bucket)
        new.launch(WITH_LITESTREAM).wait_for("notes", "backoff")
        keys = bucket.keys("notes/replicas")
        began = time.monotonic()
        new.do("recover", "notes", "--yes")
        recovery = time.monotonic() - began
    data = new.data("notes")
    [(kept,)] = query(data, "SELECT count(*) FROM notes WHERE title = 'late'")
    lost = answers[-1][0] - answers[kept - 1][0] if kept < len(answers) else 0
    figure(f"Writes lost with the host, {megabytes} MB", lost, "s", at_most=5)
    began = time.monotonic()
    for key in keys:
        (root / "download").write_bytes(bucket.read(key))
    download = time.monotonic() - began
    query(data, "PRAGMA integrity_check")
    check = time.monotonic() - began - download
    detail = f"{recovery:.1f} s until it serves; download {download:.1f} s, check {check:.1f} s"
    ratio = recovery / (download + check)
    figure(f"Recovery to download and check, {megabytes} MB", ratio, at_most=2, detail=detail)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer rounds, a smaller database")
    quick = parser.parse_args().quick
    heading("Offsite")
    # Not /tmp, which may be in memory, where fsync costs nothing.
    with tempfile.TemporaryDirectory(prefix="pcx-bench-", dir="/var/tmp") as folder:
        root = Path(folder)
        (root / "s3").mkdir()
        with serving_s3(root / "s3") as server:
            measure_costs(root / "costs", server.new_bucket(), 3 if quick else 5)
            measure_loss(root, server.new_bucket(), 100 if quick else 500)


if __name__ == "__main__":
    main()

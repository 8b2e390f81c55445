"""How long a client's writes wait during an upgrade, beside a plain copy of the database."""

import argparse
import http.client
import os
import shutil
import statistics
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

from benchmarks.report import figure, heading
from support.deployment import Deployment
from support.lifecycle_app import NOTES, LifecycleApp, query

MEGABYTES = (10, 100, 1000)
ROW_BYTES = 1000
PACE_SECONDS = 0.01
COPIES = 3


class Client(threading.Thread):
    """Repeats one request on a kept-alive connection, and notes its longest wait."""

    def __init__(self, port: int, method: str, path: str, body: str | None = None) -> None:
        super().__init__()
        self.longest = 0.0
        self.failures = 0
        self._connection = http.client.HTTPConnection("127.0.0.1", port)
        self._request = method, path, body, {"Content-Type": "application/json"}
        self._ending = threading.Event()

    def run(self) -> None:
        with closing(self._connection):
            while not self._ending.wait(PACE_SECONDS):
                began = time.monotonic()
                self.failures += not self._succeeds()
                self.longest = max(self.longest, time.monotonic() - began)

    def __enter__(self) -> "Client":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        self.join()

    def _succeeds(self) -> bool:
        try:
            self._connection.request(*self._request)
            answer = self._connection.getresponse()
            answer.read()
        except (OSError, http.client.HTTPException):
            self._connection.close()
            return False
        return answer.status == 200


def fill(app: LifecycleApp, data_dir: Path, megabytes: int) -> None:
    app.run("--dir", data_dir, "migrate", "up").check_returncode()
    query(
        data_dir,
        f"""
        PRAGMA journal_mode = OFF;
        WITH RECURSIVE n(i) AS (
            SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {megabytes * 10**6 // ROW_BYTES}
        )
        INSERT INTO notes (id, title) SELECT printf('%015d', i), hex(randomblob(480)) FROM n
        """,
    )


def copy_seconds(database: Path) -> float:
    copy = database.with_name("plain-copy")
    began = time.monotonic()
    shutil.copyfile(database, copy)
    with copy.open("r+b") as file:
        os.fsync(file.fileno())
    seconds = time.monotonic() - began
    copy.unlink()
    return seconds


def measure(root: Path, megabytes: int) -> None:
    site = Deployment(root)
    app, data_dir = LifecycleApp(site.source("notes")), site.data("notes")
    fill(app, data_dir, megabytes)
    copy = statistics.median(copy_seconds(data_dir / "data.db") for _ in range(COPIES))
    site.add("notes")
    site.launch()
    try:
        site.wait_for("notes", "ready")
        app.add_migration(
            "2_colour",
            "began = time.monotonic()",
            'notes = app.find_collection("notes")',
            'notes.fields.append(TextField(name="colour"))',
            "app.save(notes)",
            '(app.data_dir / "seconds").write_text(str(time.monotonic() - began))',
        )
        with (
            Client(site.port("notes"), "POST", NOTES, '{"title": "during"}') as writer,
            Client(site.port("notes"), "GET", f"{NOTES}/{1:015}") as reader,
        ):
            site.do("upgrade", "notes")
    finally:
        site.shut_down()
    migration = float((data_dir / "seconds").read_text())
    figure(
        f"Longest wait of a write, {megabytes} MB",
        writer.longest,
        "s",
        at_most=round(2 * copy + migration + 1, 2),
        detail=f"copy {copy:.2f} s, migration {migration:.2f} s",
    )
    figure(f"Longest wait of a read, {megabytes} MB", reader.longest, "s")
    figure(f"Failed requests, {megabytes} MB", writer.failures + reader.failures, "", at_most=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the smallest database only")
    sizes = MEGABYTES[:1] if parser.parse_args().quick else MEGABYTES
    heading("Upgrade (target: 2 x a copy with fsync + the migration + 1 s)")
    for megabytes in sizes:
        # Not /tmp, which may be in memory, where fsync costs nothing.
        with tempfile.TemporaryDirectory(prefix="pcx-bench-", dir="/var/tmp") as root:
            measure(Path(root), megabytes)


if __name__ == "__main__":
    main()

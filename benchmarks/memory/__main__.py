"""The worker's peak memory at each of its limits: python -m benchmarks.memory [WORD ...]

Each case gets a new worker with the limit that `init` writes. Another account reads and writes
throughout, each time on a new connection. The peak counts the worker's SQL runners too, as the
supervisor does. It needs Linux.
"""

import argparse
import re
import resource
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from benchmarks.memory import records, services, traffic
from benchmarks.memory.cases import Case
from benchmarks.memory.site import APPS, MIGRATION, Send, Site
from benchmarks.report import figure, heading
from pcx_supervisor.config.environment import FEW_ARENAS
from pcx_worker.memory import LIMIT_VARIABLE, MIB
from support.worker import Worker, write_app

LIMIT = 512 * MIB
GROUPS = [*traffic.GROUPS, *records.GROUPS, *services.GROUPS]


@contextmanager
def watching(pid: int) -> Iterator[list[int]]:
    """Notes the memory of the worker and its runners. At twice the limit it kills the worker."""
    readings, done, worker = [0], threading.Event(), psutil.Process(pid)
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # This resets the kernel's own peak.

    def read() -> None:
        status = Path(f"/proc/{pid}/status").read_text()
        readings.extend(int(each) * 1024 for each in re.findall(r"VmHWM:\s*(\d+)", status))
        readings.append(sum(each.memory_info().rss for each in (worker, *worker.children())))

    def watch() -> None:
        while not done.wait(0.02):
            with suppress(psutil.Error, OSError):
                read()
                if max(readings[-2:]) > 2 * LIMIT:
                    worker.kill()

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield readings
    finally:
        time.sleep(0.05)
        done.set()
        thread.join()


def outcome(send: Send) -> object:
    try:
        return send()
    except httpx.TransportError:
        return "cut off"


def run(name: str, app: str, case: Case) -> None:
    env = {LIMIT_VARIABLE: str(LIMIT), "MALLOC_MMAP_THRESHOLD_": str(MIB)} | FEW_ARENAS
    with ExitStack() as stack:
        place = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder = write_app(place, {"pb_migrations/1_notes.py": MIGRATION} | APPS[app])
        worker = stack.enter_context(Worker(folder, env=env))
        other, sends = worker.user("other@example.com"), case(Site(worker, stack))
        other.headers["connection"] = "close"
        pings, others, slowest = "/api/collections/pings/records", Counter[object](), 0.0
        with watching(worker.process.pid) as readings, ThreadPoolExecutor(len(sends)) as pool:
            sent = [pool.submit(outcome, send) for send in sends]
            while not others or not all(each.done() for each in sent):
                began = time.monotonic()
                others[outcome(lambda: other.post(pings, json={"text": "a"}).status_code)] += 1
                others[outcome(lambda: other.get(pings).status_code)] += 1
                slowest = max(slowest, time.monotonic() - began)
                time.sleep(0.1)
    peak, answers = max(readings), Counter(each.result() for each in sent)
    detail = f"{peak // MIB} MiB; answers {dict(answers)}; the other account waited {slowest:.1f} s"
    failed = "" if others.keys() == {200} else f" and FAILED: {dict(others)}"
    figure(name, peak / LIMIT, at_most=1, detail=detail + failed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="a group, or a part of some cases' names")
    parser.add_argument("--quick", action="store_true", help="only the first group")
    arguments = parser.parse_args()
    words = arguments.words or ([GROUPS[0].name] if arguments.quick else [])
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000), most))
    heading("Peak memory / memory_limit")
    for group, app, cases in GROUPS:
        for name, case in cases.items():
            if not words or any(word in name or word == group for word in words):
                run(name, app, case)


if __name__ == "__main__":
    main()

"""What supervision costs: the gap after `kill -9`, and a supervisor with 100 sleeping apps."""

import argparse
import os
import signal
import socket
import statistics
import subprocess
import tempfile
import time

import psutil

from benchmarks.report import figure, heading
from support.deployment import BIN, REPOSITORY, Deployment, is_gone
from support.ports import free_ports

SLEEPING_APPS = 100
TASKS = REPOSITORY / "apps" / "taskcontext"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer rounds, a shorter watch")
    quick = parser.parse_args().quick
    heading("Supervision")
    with tempfile.TemporaryDirectory() as folder, Deployment(folder) as site:
        measure_recovery(site, rounds=3 if quick else 15)
    with tempfile.TemporaryDirectory() as folder, Deployment(folder) as site:
        measure_sleeping_apps(site, seconds=5 if quick else 65)


def measure_recovery(site, rounds):
    # Each kill counts as a first crash. Repeated ones are delayed on purpose.
    site.defaults = {"backoff": {"reset_after": "1ms"}}
    site.add("tasks", TASKS)
    site.launch()
    time_bare_start(site)  # Creates its database.
    recoveries, starts = [], []
    for _ in range(rounds):
        recoveries.append(time_recovery(site))
        starts.append(time_bare_start(site))
    recovery, start = statistics.median(recoveries), statistics.median(starts)
    detail = f"{recovery * 1000:.0f} ms against {start * 1000:.0f} ms"
    figure(
        "kill -9 to next answer / bare worker start", recovery / start, at_most=1.3, detail=detail
    )


def time_recovery(site):
    pid = site.wait_for("tasks", "ready")["pid"]
    began = time.perf_counter()
    os.kill(pid, signal.SIGKILL)
    while not is_gone(pid):
        time.sleep(0.001)
    site.get("tasks", "/api/health")
    return time.perf_counter() - began


def time_bare_start(site):
    """From the launch to the first answer, on a port that queues the request as ours do."""
    with socket.create_server(("127.0.0.1", 0)) as port:
        serve = ["--dir", site.root / "bare", "serve", "--listenFd", str(port.fileno())]
        began = time.perf_counter()
        with subprocess.Popen(
            [BIN / "pcx-worker", *serve],
            cwd=site.source("tasks"),
            pass_fds=[port.fileno()],
            stderr=subprocess.DEVNULL,
        ) as worker:
            try:
                with socket.create_connection(port.getsockname(), timeout=60) as client:
                    client.sendall(b"GET /api/health HTTP/1.1\r\nHost: bare\r\n\r\n")
                    assert client.recv(12) == b"HTTP/1.1 200"
                    return time.perf_counter() - began
            finally:
                worker.terminate()


def measure_sleeping_apps(site, seconds):
    site.defaults = {"start": "on-demand", "memory_limit": "512MiB", "backups": {"every": "1d"}}
    first = free_ports(SLEEPING_APPS)
    for number in range(SLEEPING_APPS):
        site.apps[f"app{number}"] = {"path": TASKS, "listen": f"127.0.0.1:{first + number}"}
    site.save()
    site.launch()
    for name in site.apps:
        site.wait_for(name, "idle")
    supervisor = psutil.Process(site.process.pid)
    supervisor.cpu_percent()
    time.sleep(seconds)
    assert not supervisor.children()
    busy, resident = supervisor.cpu_percent(), supervisor.memory_info().rss / 1e6
    figure(f"Supervisor memory, {SLEEPING_APPS} on-demand apps", resident, "MB", at_most=60)
    figure("Its idle CPU", busy, "%", at_most=1, detail=f"over {seconds} s")


if __name__ == "__main__":
    main()

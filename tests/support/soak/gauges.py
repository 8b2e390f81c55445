"""Memory, descriptors, threads and the WAL, read between faults."""

from collections import defaultdict
from typing import NamedTuple

import psutil

MIB = 1024 * 1024
# Room for caches and thread pools to fill, and for the connections that happen to be open.
# A leak of one descriptor or thread for each request or fault outgrows it in a full soak.
ALLOWED_GROWTH = {"MiB": 16, "descriptors": 12, "threads": 6}
# The documented limit. Under Litestream the log passes the size at which a worker checkpoints.
MAX_WAL_BYTES = 64 * MIB


class Growth(NamedTuple):
    process: str
    unit: str
    first: float
    last: float
    allowed: float


class Gauges:
    def __init__(self, site):
        self.largest_wal = 0
        self._site = site
        self._readings = defaultdict(list)
        self._pids = defaultdict(set)

    def read_supervisor(self):
        self._read("supervisor", self._site.process.pid)
        for name in self._site.apps:
            size = self._site.status(name)["probe"].get("walBytes", 0)
            self.largest_wal = max(self.largest_wal, size)

    def read_all(self):
        self.read_supervisor()
        for name in self._site.apps:
            self._read(name, self._site.wait_for(name, "ready")["pid"])

    def growth(self):
        """From the lowest of the first third of the readings to that of the last third.

        A leak raises the floor, and an upload that happens to be under way does not.
        """
        found = []
        for (process, unit), readings in self._readings.items():
            third = max(len(readings) // 3, 1)
            first, last = min(readings[:third]), min(readings[-third:])
            found.append(Growth(process, unit, first, last, ALLOWED_GROWTH[unit]))
        return found

    def problems(self):
        if self.largest_wal > MAX_WAL_BYTES:
            yield f"a WAL grew to {self.largest_wal} bytes"
        for name, pids in self._pids.items():
            if len(pids) > 1:
                yield f"{name}: replaced when no fault called for it"

    def _read(self, name, pid):
        process = psutil.Process(pid)
        self._pids[name].add(pid)
        self._readings[name, "MiB"].append(process.memory_info().rss / MIB)
        self._readings[name, "descriptors"].append(process.num_fds())
        self._readings[name, "threads"].append(process.num_threads())

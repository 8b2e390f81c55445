"""Counts the traces that were given up, and reports them without flooding the log."""

import threading
import time

from pcx_worker.log import log

REPORT_INTERVAL_SECONDS = 60


class DropCounter:
    def __init__(self) -> None:
        self.total = 0
        self._lock = threading.Lock()
        self._reported = 0
        self._next_report = 0.0
        self._cause = ""

    def add(self, count: int, cause: str) -> None:
        with self._lock:
            self.total += count
            self._cause = cause

    def report(self, *, now: bool = False) -> None:
        """Log new drops, at most once a minute unless `now`."""
        if self.total > self._reported and (now or time.monotonic() >= self._next_report):
            self._reported = self.total
            self._next_report = time.monotonic() + REPORT_INTERVAL_SECONDS
            log.warning("traces dropped", total=self._reported, cause=self._cause)

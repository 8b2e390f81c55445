"""Buffer delivery: recent traces wait in memory for the account that asked for them."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from pcx_worker.tracing.trace import DropCounter, Trace

RETENTION_SECONDS = 120
MAX_TRACES = 1024
MAX_TRACES_PER_ACCOUNT = 64
MAX_BYTES_PER_ACCOUNT = 1 << 20
MAX_TRACE_BYTES = 64 << 10


@dataclass(slots=True)
class _Entry:
    trace: Trace
    token_key: str
    size: int
    expires: float


@dataclass(slots=True)
class _Account:
    entries: deque[_Entry] = field(default_factory=deque)
    size: int = 0


class TraceBuffer:
    def __init__(self, max_bytes: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.drops = DropCounter()
        self._max_bytes = max_bytes
        self._clock = clock
        self._lock = threading.Lock()
        self._entries: dict[str, _Entry] = {}  # oldest first
        self._accounts: dict[str, _Account] = {}
        self._size = 0

    def add(self, trace: Trace, token_key: str) -> None:
        size = trace.approximate_bytes
        if size > MAX_TRACE_BYTES:
            self.drops.add(1, "the trace is too large")
            self.drops.report()
            return
        with self._lock:
            entry = _Entry(trace, token_key, size, self._clock() + RETENTION_SECONDS)
            account = self._accounts.setdefault(trace.user_id, _Account())
            self._entries[trace.request_id] = entry
            account.entries.append(entry)
            account.size += size
            self._size += size
            while (
                len(account.entries) > MAX_TRACES_PER_ACCOUNT
                or account.size > MAX_BYTES_PER_ACCOUNT
            ):
                self._evict_oldest_of(trace.user_id)
            self._trim()

    def get(self, request_id: str, user_id: str, token_key: str) -> Trace | None:
        """Find a trace that this account made since its token key last changed."""
        with self._lock:
            self._trim()
            entry = self._entries.get(request_id)
        if entry is None or (entry.trace.user_id, entry.token_key) != (user_id, token_key):
            return None
        return entry.trace

    def _trim(self) -> None:
        now = self._clock()
        while self._entries:
            oldest = next(iter(self._entries.values()))
            full = len(self._entries) > MAX_TRACES or self._size > self._max_bytes
            if not full and oldest.expires > now:
                return
            self._evict_oldest_of(oldest.trace.user_id)

    def _evict_oldest_of(self, user_id: str) -> None:
        account = self._accounts[user_id]
        entry = account.entries.popleft()
        del self._entries[entry.trace.request_id]
        account.size -= entry.size
        self._size -= entry.size
        if not account.entries:
            del self._accounts[user_id]

"""Chooses where the tests keep their files."""

import os
from pathlib import Path

import psutil

MEMORY = Path("/dev/shm")
NEEDED_BYTES = 6 * 1024**3


def prefer_memory():
    """The tests sync thousands of times, which is free in memory. TMPDIR chooses another place."""
    if "TMPDIR" not in os.environ and _memory_will_do():
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", str(MEMORY))


def _memory_will_do():
    if not os.access(MEMORY, os.W_OK):
        return False
    room = min(psutil.disk_usage(str(MEMORY)).free, psutil.virtual_memory().available)
    # Some tests write programs, and run them.
    return room >= NEEDED_BYTES and not os.statvfs(MEMORY).f_flag & os.ST_NOEXEC

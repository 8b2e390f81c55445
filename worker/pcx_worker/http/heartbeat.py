"""Lets another thread tell a busy event loop from a stuck one.

With a thousand clients and threads that compete for the interpreter, one turn of the loop can take
longer than a health probe may. So a probe does not wait for its turn: any progress will do.
"""

import time

import trio

POLL_SECONDS = 0.002

_beats = 0


def beat() -> None:
    """Record progress. Call it from each kind of step that a turn can have thousands of."""
    global _beats
    _beats += 1


def await_beat(loop: trio.lowlevel.TrioToken) -> None:
    """Block until the loop makes progress. Raises RunFinishedError if the loop has ended."""
    before = _beats
    loop.run_sync_soon(beat)
    while _beats == before:
        time.sleep(POLL_SECONDS)

"""Telling, from another thread, an event loop that is busy from one that is stuck.

With a thousand clients and threads that compete for the interpreter, one turn of the loop can take
longer than a health probe may. So a probe does not wait for its turn: any progress will do.
"""

import time

import trio

POLL_SECONDS = 0.002

_beats = 0


def beat() -> None:
    """Call on the event loop, from each kind of step that a turn can have thousands of."""
    global _beats
    _beats += 1


def await_beat(loop: trio.lowlevel.TrioToken) -> None:
    """Never returns while the loop is stuck. Raises RunFinishedError if it has ended."""
    before = _beats
    loop.run_sync_soon(beat)
    while _beats == before:
        time.sleep(POLL_SECONDS)

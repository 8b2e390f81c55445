"""Imports the server's code without the garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """Imports make no garbage. Collecting during them, and over them ever after, is wasted time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

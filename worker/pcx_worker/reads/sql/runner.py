"""The child process. It answers jobs on its standard input, a socket, until that closes."""

import resource
import signal
import socket
from contextlib import suppress

import apsw
import msgspec

from pcx_worker.reads.sql import messages
from pcx_worker.reads.sql.engine import Engine
from pcx_worker.reads.sql.messages import Job, Rules

FRUGAL_DIVISOR = 4
INTERPRETER_BYTES = 24 * 1024 * 1024
COPIES_OF_AN_ANSWER = 6
MAX_TEMPORARY_FILE_BYTES = 1024 * 1024 * 1024
GRACE_SECONDS = 0.25


def main() -> None:
    # A signal to the worker's process group must not fail the requests that it is draining.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    _lower_limit(resource.RLIMIT_FSIZE, MAX_TEMPORARY_FILE_BYTES)
    with socket.socket(fileno=0) as channel, suppress(EOFError, ConnectionError):
        channel.setblocking(True)
        _serve(channel)


def _serve(channel: socket.socket) -> None:
    decode, encode = msgspec.msgpack.Decoder(Job).decode, msgspec.msgpack.Encoder().encode
    engine, heap = None, 0

    def arm() -> None:
        # The alarm ends this process when SQLite is stuck where it looks at no clock.
        signal.setitimer(signal.ITIMER_REAL, job.seconds + GRACE_SECONDS)

    while True:
        job = decode(messages.receive(channel))
        if job.rules:
            if engine:
                engine.close_target()
            heap = _limit_memory(job.rules)
            engine = Engine(job.rules)
        assert engine, "the first job carries the rules"
        apsw.hard_heap_limit(heap // FRUGAL_DIVISOR if job.is_frugal else heap)
        if job.location:
            engine.move_to(job.location)
        reply = engine.answer(job, arm)
        signal.setitimer(signal.ITIMER_REAL, 0)
        # Cached statements must not eat into the memory of the next account's query, and what a
        # greedy one took goes back to the system only when the process ends.
        reply.retiring |= apsw.memory_used() > heap // 4 or apsw.memory_high_water() > heap // 2
        messages.send(channel, encode(reply))


def _limit_memory(rules: Rules) -> int:
    """Limits the process's memory, and returns SQLite's share. The rest is for Python's rows."""
    heap = rules.heap_bytes
    apsw.hard_heap_limit(heap)
    total = heap + INTERPRETER_BYTES + COPIES_OF_AN_ANSWER * rules.max_bytes
    _lower_limit(resource.RLIMIT_DATA, total)
    return heap


def _lower_limit(kind: int, value: int) -> None:
    # A limit that is already lower stays, and macOS refuses some.
    with suppress(ValueError, OSError):
        resource.setrlimit(kind, (value, value))


if __name__ == "__main__":
    main()

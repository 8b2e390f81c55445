"""The worker's runner processes: started on demand, reused, and ended when idle."""

import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from math import ceil

import msgspec

from pcx_worker import memory
from pcx_worker.reads.sql import messages
from pcx_worker.reads.sql.messages import Job, Location, Reply, Rules

IDLE_SECONDS = 60.0
# A runner keeps its own deadline. This is for one that is slow to start, or frozen.
SILENCE_SECONDS = 20.0
TRANSLATION_SECONDS = 3.0
MAX_TRANSLATED_LENGTH = 4000
_INHERITED = ("TMPDIR", "SQLITE_TMPDIR", "TZ", "PYTHONHOME", "LD_LIBRARY_PATH", "LANG", "LC_ALL")

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Reply).decode


class _Runner:
    def __init__(self, timeout: float) -> None:
        self.rules: Rules | None = None
        self.location_key = ""
        self.idle_since = 0.0
        # None of the app's secrets, and exactly the code that this worker runs.
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment["PYTHONPATH"] = os.pathsep.join(_import_roots())
        self._channel, theirs = socket.socketpair()
        # The kernel's timeouts: Python's cost a system call more, and the GIL, at each use.
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self._channel.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", ceil(timeout), 0))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-SP", "-m", "pcx_worker.reads.sql.runner"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=environment,
            )

    def ask(self, job: Job, rules: Rules, location: Location | None) -> Reply:
        job.rules = job.location = None
        if rules is not self.rules:
            job.rules, self.rules, self.location_key = rules, rules, ""
        if location and location.key != self.location_key:
            job.location, self.location_key = location, location.key
        messages.send(self._channel, _encode(job))
        return _decode(messages.receive(self._channel))

    def end(self) -> int:
        self._process.kill()
        self._channel.close()
        return self._process.wait()


class RunnerPool:
    """Starts as many runners as there are callers at once; `FairSlots` bounds those."""

    def __init__(self, longest_job_seconds: float) -> None:
        self._timeout = longest_job_seconds + SILENCE_SECONDS
        self._changed = threading.Condition()
        self._idle: list[_Runner] = []
        self._busy: set[_Runner] = set()
        self._retiring: set[_Runner] = set()
        self._reaping = False

    def run(self, job: Job, rules: Rules, location: Location | None = None) -> Reply:
        # The worker's limit counts its runners, and few statements need the whole heap.
        job.is_frugal, began = memory.BUDGET.is_limited, time.monotonic()
        reply = self._attempt(job, rules, location)
        # An idle runner may have been killed since its last job, and reading twice is harmless.
        if reply.outcome == "failed":
            reply = self._attempt(job, rules, location)
        if job.is_frugal and reply.message == messages.OUT_OF_MEMORY:
            with memory.temporarily():
                memory.reserve(rules.heap_bytes)
                job.is_frugal, job.seconds = False, max(began + job.seconds - time.monotonic(), 0)
                reply = self._attempt(job, rules, location)
        if reply.foreign and len(job.sql) <= MAX_TRANSLATED_LENGTH:
            # A job with its own time, so that a short `timeoutMs` cannot turn the 400 into a 408.
            advice = self._attempt(
                Job(job.sql, job.params, TRANSLATION_SECONDS, translate=True), rules, None
            )
            if advice.outcome == "rejected" and not advice.retiring:
                reply.message = advice.message
        return reply

    def retire_all(self) -> None:
        """Return once every present runner has ended. Running queries finish first."""
        with self._changed:
            self._retiring |= self._busy
            while self._idle:
                self._idle.pop().end()
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._retiring)

    def _attempt(self, job: Job, rules: Rules, location: Location | None) -> Reply:
        try:
            runner = self._take(location)
        except OSError as error:
            return Reply("failed", f"cannot start a SQL runner: {error}")
        reusable = False
        try:
            reply = runner.ask(job, rules, location)
            reusable = not reply.retiring
        except BlockingIOError:
            return Reply("timeout")
        except (EOFError, OSError):
            status = runner.end()
            if status == -signal.SIGALRM:
                return Reply("timeout")
            return Reply("failed", f"the SQL runner ended with status {status}")
        finally:
            self._give_back(runner, reusable)
        return reply

    def _take(self, location: Location | None) -> _Runner:
        with self._changed:
            if self._idle:
                key = location.key if location else None
                warm = (runner for runner in reversed(self._idle) if runner.location_key == key)
                runner = next(warm, self._idle[-1])
                self._idle.remove(runner)
            else:
                runner = _Runner(self._timeout)
            self._busy.add(runner)
            return runner

    def _give_back(self, runner: _Runner, reusable: bool) -> None:
        with self._changed:
            self._busy.remove(runner)
            if not reusable or runner in self._retiring:
                runner.end()
                self._retiring.discard(runner)
                self._changed.notify_all()
                return
            runner.idle_since = time.monotonic()
            self._idle.append(runner)
            if not self._reaping:
                self._reaping = True
                threading.Thread(target=self._reap, name="sql-reaper", daemon=True).start()

    def _reap(self) -> None:
        with self._changed:
            while self._idle:
                remaining = self._idle[0].idle_since + IDLE_SECONDS - time.monotonic()
                if remaining > 0:
                    self._changed.wait(remaining)
                else:
                    self._idle.pop(0).end()
            self._reaping = False


def _import_roots() -> list[str]:
    """The folders that hold our packages. The rest of `sys.path` may hold an app's hooks."""
    packages = (sys.modules[name] for name in ("pcx_worker", "apsw", "msgspec"))
    return list(dict.fromkeys(os.path.split(package.__path__[0])[0] for package in packages))

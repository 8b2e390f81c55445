"""Worker commands that run once and print a result."""

import contextlib
import dataclasses
import json
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import trio

from pcx_supervisor import protocol
from pcx_supervisor.errors import WorkerError, explain_exit
from pcx_supervisor.logs.output import OutputReader
from pcx_supervisor.processes.limits import Watcher
from pcx_supervisor.processes.spawn import Launch, kill_group, running

_MAX_RESULT_BYTES = 16 * 1024 * 1024
_LAST_OUTPUT_WAIT = 2


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str
    last_error: str
    limit_exceeded: str | None
    """Why it was killed, if a watcher did that."""

    @property
    def printed(self) -> Any:
        """The JSON value that ends the output, or None. Hooks may have printed before it."""
        for candidate in (self.stdout.rstrip().rpartition("\n")[2], self.stdout):
            with contextlib.suppress(ValueError, RecursionError):
                return json.loads(candidate)
        return None

    def failure(self) -> WorkerError:
        if self.limit_exceeded:
            return WorkerError(f"the worker {self.limit_exceeded}", "died")
        with contextlib.suppress(WorkerError):
            if error := protocol.read(protocol.Reply, self.printed).error:
                return WorkerError(error.message, error.code)
        if self.status > 0 and self.last_error:
            return WorkerError(self.last_error)
        return WorkerError(f"the worker {explain_exit(self.status)} and gave no result", "died")

    def result(self) -> Any:
        if self.status or (printed := self.printed) is None:
            raise self.failure()
        return printed


async def run_once(
    launch: Launch,
    *,
    stdin: str | None = None,
    sink: Callable[[bytes], None] = lambda _: None,
    watchers: Sequence[Watcher] = (),
) -> Outcome:
    """Runs a command to its end. Without `stdin`, it exits if the supervisor dies."""
    if stdin is None:
        launch = dataclasses.replace(launch, env={**launch.env, "PCX_EXIT_ON_STDIN_EOF": "1"})
    errors, stdout = OutputReader(sink), bytearray()
    limit_exceeded: str | None = None

    async def collect(stream: trio.abc.ReceiveStream) -> None:
        async for chunk in stream:
            stdout.extend(chunk)
            del stdout[:-_MAX_RESULT_BYTES]

    async def enforce(watcher: Watcher) -> None:
        nonlocal limit_exceeded
        limit_exceeded = await watcher(process.pid)
        kill_group(process)

    pipe = subprocess.PIPE
    async with (
        running(launch, stdin=pipe, stdout=pipe, stderr=pipe) as process,
        trio.open_nursery() as nursery,
    ):
        assert process.stdin and process.stdout and process.stderr
        nursery.start_soon(collect, process.stdout)
        nursery.start_soon(errors.drain, process.stderr)
        async with trio.open_nursery() as watching:
            for watcher in watchers:
                watching.start_soon(enforce, watcher)
            if stdin is not None:
                with contextlib.suppress(trio.BrokenResourceError):
                    await process.stdin.send_all(stdin.encode(errors="surrogateescape"))
                await process.stdin.aclose()
            status = await process.wait()
            watching.cancel_scope.cancel()
        kill_group(process)
        nursery.cancel_scope.relative_deadline = _LAST_OUTPUT_WAIT
    output = stdout.decode(errors="replace")
    return Outcome(status, output, errors.last_error(), limit_exceeded if status else None)

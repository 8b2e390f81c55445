"""One serving worker process, and the supervisor's end of its control socket."""

import contextlib
import dataclasses
import itertools
import socket
import subprocess
from collections.abc import Callable
from typing import Any

import trio

from pcx_supervisor import protocol
from pcx_supervisor.errors import WorkerError, explain_exit
from pcx_supervisor.logs.output import OutputReader
from pcx_supervisor.processes import limits
from pcx_supervisor.processes.json_lines import JsonLines
from pcx_supervisor.processes.spawn import Launch, kill_group, running

# The time to stop for a worker that hangs or is over its memory limit, in place of `stop_timeout`.
GRACE_SECONDS = 2
# A process that left the worker's group may keep its output open for ever.
_LAST_OUTPUT_WAIT = 0.2


class Worker:
    _process: trio.Process
    _channel: JsonLines

    def __init__(
        self,
        release_id: str,
        launch: Launch,
        sink: Callable[[bytes], None],
        watcher: limits.Watcher,
    ) -> None:
        """Prepares a worker, which `run` starts. `watcher` limits it from its start to its end."""
        self.release_id = release_id
        self.launch = launch
        self.version: str | None = None
        self.maintenance = protocol.Maintenance()
        self.started_at = trio.current_time()
        self.last_probe: dict[str, Any] = {}  # As it was sent, since `status` shows every key.
        self.lock_changes = 0
        self.cpu_percent = 0.0
        self.serving = False  # Whether it has had requests, which it may finish before it ends.
        self.stopping_idle = False  # Whether it has been told to leave because it is idle.
        self.limit_exceeded: str | None = None
        self.on_backup_wanted: Callable[[], object] = lambda: None
        self._watcher = watcher
        self._cpu_sample = (self.started_at, 0.0)
        self._output = OutputReader(sink)
        self._ids = itertools.count(1)
        self._waiting: dict[int, trio.MemorySendChannel[dict[str, Any]]] = {}
        self._first_event: dict[str, Any] = {}
        self._has_failed = False  # Whether its last word was a failure.
        self._started = trio.Event()
        self._ended = trio.Event()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return not self._ended.is_set()

    @property
    def locked(self) -> bool:
        """The operator's lock, as the history last recorded it."""
        return self.maintenance.locked

    @locked.setter
    def locked(self, locked: bool) -> None:
        self.maintenance.locked = self.last_probe["locked"] = locked
        self.lock_changes += 1

    def is_crash(self, status: int) -> bool:
        """Says whether it died at work. One that is killed after a failed start did not."""
        return bool(status) if self.serving else status < 0 and not self._has_failed

    async def run(self, listener: socket.socket, *, task_status: trio.TaskStatus[None]) -> None:
        """Owns the process from its start to its end. Cancelling it kills the process."""
        ours, theirs = socket.socketpair()
        fds = (listener.fileno(), theirs.fileno())
        argv = [*self.launch.argv, "--listenFd", str(fds[0]), "--controlFd", str(fds[1])]
        try:
            with theirs, trio.socket.from_stdlib_socket(ours) as control:
                self._channel = JsonLines(trio.SocketStream(control))
                async with running(
                    dataclasses.replace(self.launch, argv=argv),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    pass_fds=fds,
                ) as self._process:
                    theirs.close()
                    task_status.started()
                    await self._run_until_exit()
        finally:
            self._ended.set()
            self._started.set()
            for reply in self._waiting.values():
                reply.close()

    async def wait_until_started(self) -> None:
        """Waits for the worker's first event, and raises unless it is a good one."""
        await self._started.wait()
        if not self._first_event:
            raise WorkerError(self.explain_end(), "died")
        # Checked first, since another version's message may have any shape.
        if (spoken := self._first_event.get("protocol")) not in protocol.VERSIONS:
            raise WorkerError(
                f"{self.launch.argv[0]} speaks protocol {spoken}, which this"
                " supervisor does not; run a supervisor at least as new as the worker"
            )
        start = protocol.read(protocol.StartEvent, self._first_event)
        if start.event == "failed":
            self._has_failed = True
            failure = protocol.read(protocol.Failure, self._first_event)
            raise WorkerError(failure.message, failure.code)
        if start.release != self.release_id:
            raise WorkerError(f"the worker runs release {start.release} and not {self.release_id}")
        self.version, self.maintenance = start.version, start

    async def call(self, op: str, **arguments: object) -> dict[str, Any]:
        """Sends a request and returns its result, for `protocol.read`. Raises WorkerError."""
        request_id, self._has_failed = next(self._ids), False
        self._waiting[request_id], replies = trio.open_memory_channel[dict[str, Any]](1)
        try:
            if not self.alive:
                raise trio.EndOfChannel
            await self._channel.send({"id": request_id, "op": op, **arguments})
            reply = protocol.read(protocol.Reply, await replies.receive())
        except (trio.EndOfChannel, trio.BrokenResourceError, trio.ClosedResourceError):
            await self._ended.wait()
            raise WorkerError(self.explain_end(), "died") from None
        finally:
            del self._waiting[request_id]
        if reply.result is not None:
            return reply.result
        if reply.error:
            self._has_failed = True
            raise WorkerError(reply.error.message, reply.error.code)
        raise WorkerError(f"the worker's answer to `{op}` makes no sense")

    async def wait(self) -> int:
        await self._ended.wait()
        return self._process.returncode or 0

    async def kill(self) -> None:
        """Kills the worker and waits for its end, even in a task that has been cancelled."""
        if self.alive:
            kill_group(self._process)
        with trio.CancelScope(shield=True):
            await self._ended.wait()

    async def stop(self, timeout: float, linger_ms: int = 0) -> None:
        """Lets the worker finish its requests, and kills it if that outlasts `timeout`."""
        try:
            with trio.move_on_after(timeout):
                try:
                    await self.call("stop", lingerMs=linger_ms)
                except WorkerError:
                    self._process.terminate()
                await self._ended.wait()
        finally:
            await self.kill()

    def explain_end(self) -> str:
        if self.limit_exceeded:
            return f"the worker {self.limit_exceeded}"
        status = self._process.returncode or 0
        # Whatever was printed before a SIGKILL from outside did not cause it.
        words = self._output.last_error() if status != -9 else ""
        return f"the worker {explain_exit(status)}" + (f": {words}" if words else "")

    def memory(self) -> int:
        return limits.resident_bytes(self.pid)

    def sample_cpu(self) -> float:
        """Returns the CPU seconds so far, and updates `cpu_percent` at most once a second."""
        then, used_then = self._cpu_sample
        if (used := limits.cpu_seconds(self.pid)) is None:
            return used_then
        if (elapsed := trio.current_time() - then) >= 1:
            self.cpu_percent = 100 * (used - used_then) / elapsed
            self._cpu_sample = (then + elapsed, used)
        return used

    async def _run_until_exit(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._output.drain, self._process.stdout)  # type: ignore[arg-type]
            nursery.start_soon(self._receive)
            async with trio.open_nursery() as watching:
                watching.start_soon(self._enforce_limit)
                await self._process.wait()
                watching.cancel_scope.cancel()
            kill_group(self._process)
            nursery.cancel_scope.relative_deadline = _LAST_OUTPUT_WAIT

    async def _enforce_limit(self) -> None:
        self.limit_exceeded = await self._watcher(self.pid)
        if self.serving:
            self._process.terminate()
            await trio.sleep(GRACE_SECONDS)
        kill_group(self._process)

    async def _receive(self) -> None:
        while (message := await self._channel.receive()) is not None:
            request_id = message.get("id")
            if isinstance(request_id, int) and request_id in self._waiting:
                with contextlib.suppress(trio.WouldBlock):
                    self._waiting[request_id].send_nowait(message)
            elif message.get("event") == "backup_wanted":
                self.on_backup_wanted()
            elif "event" in message and not self._first_event:
                self._first_event = message
                self._started.set()

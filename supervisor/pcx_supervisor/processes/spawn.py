"""Child processes that leave nothing behind, even when the supervisor is killed.

Each child leads a session of its own, and its whole process group is killed when it ends.
A worker exits by itself when its control socket closes, but not if it is stopped or stuck, and
its own children would stay. So a guard, a few lines of `sh`, waits beside each child on a pipe
from the supervisor. The guard holds a shared lock, which tells the next supervisor to wait.
"""

import contextlib
import fcntl
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import trio

from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.processes.unix_user import UnixUser

# The protocol gives a worker 3 seconds to leave by itself; the guard waits 3.5.
_GUARD = """
read _
kill -s CONT -- "-$1"
n=0
while kill -s 0 -- "-$1" && [ $((n += 1)) -le 35 ]; do sleep 0.1; done
[ $n -le 35 ] || { kill -s KILL -- "-$1"; sleep 0.1; }
"""
_ORPHANS_POLL = 0.05
_ORPHANS_TIMEOUT = 10


@dataclass(frozen=True, kw_only=True)
class Launch:
    """The command line, folder, environment and user of one of an app's processes."""

    argv: Sequence[str | Path]
    cwd: Path
    env: Mapping[str, str]
    user: UnixUser | None = None
    lock_file: Path | None = None
    on_start: Callable[[trio.Process], None] = lambda _: None


@contextlib.asynccontextmanager
async def running(launch: Launch, **streams: Any) -> AsyncIterator[trio.Process]:
    async with contextlib.AsyncExitStack() as stack:
        children: list[trio.Process] = []
        stack.push_async_callback(_end, children)
        children.append(await _open(launch, streams))
        launch.on_start(children[0])
        with _locked(launch.lock_file, fcntl.LOCK_SH) as lock:
            children.append(
                await trio.lowlevel.open_process(
                    ["/bin/sh", "-c", _GUARD, "pcx-guard", str(children[0].pid)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
                    pass_fds=lock,
                    start_new_session=True,
                )
            )
        yield children[0]


def kill_group(process: trio.Process) -> None:
    # macOS answers EPERM for a group in which only zombies are left.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


async def wait_for_orphans(lock_file: Path) -> None:
    """Waits until the processes that a killed supervisor left have gone."""
    with trio.move_on_after(_ORPHANS_TIMEOUT):
        while True:
            with contextlib.suppress(BlockingIOError), _locked(lock_file, fcntl.LOCK_EX):
                return
            await trio.sleep(_ORPHANS_POLL)


async def _open(launch: Launch, streams: dict[str, Any]) -> trio.Process:
    options, user = dict(streams), launch.user
    if user:
        options |= {"user": user.uid, "group": user.gid, "extra_groups": user.groups}
    home = {"HOME": user.home if user else os.environ.get("HOME", "/")}
    try:
        process: trio.Process = await trio.lowlevel.open_process(
            [str(part) for part in launch.argv],
            cwd=launch.cwd,
            env=home | dict(launch.env),
            umask=0o077,
            start_new_session=True,
            **options,
        )
    except OSError as error:
        as_whom = f" as {user.name}" if user else ""
        where = f" ({error.filename})" if error.filename == launch.cwd else ""
        raise SupervisorError(
            f"cannot run {launch.argv[0]}{as_whom}: {error.strerror}{where}"
        ) from None
    return process


async def _end(children: list[trio.Process]) -> None:
    with trio.CancelScope(shield=True):
        for child in children:
            kill_group(child)
            await child.wait()
            for stream in (child.stdin, child.stdout, child.stderr):
                if stream:
                    await stream.aclose()


@contextlib.contextmanager
def _locked(file: Path | None, mode: int) -> Iterator[tuple[int, ...]]:
    """Yields the descriptor that holds the lock; a child that inherits it keeps the lock."""
    if file is None:
        yield ()
        return
    fd = os.open(file, os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        fcntl.flock(fd, mode | fcntl.LOCK_NB)
        yield (fd,)
    finally:
        os.close(fd)

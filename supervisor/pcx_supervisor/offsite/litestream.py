"""Runs Litestream as the app's user, between the database and a local folder."""

import contextlib
import json
import os
import re
import shutil
import stat
import subprocess
from collections.abc import AsyncIterator
from pathlib import Path

import trio

from pcx_supervisor.config.environment import base_environment
from pcx_supervisor.config.paths import short_path
from pcx_supervisor.errors import SupervisorError, explain_exit
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.logs.output import OutputReader
from pcx_supervisor.offsite.archive import Segment
from pcx_supervisor.offsite.bucket import Damaged
from pcx_supervisor.processes import limits
from pcx_supervisor.processes.oneshot import run_once
from pcx_supervisor.processes.spawn import Launch, running
from pcx_supervisor.processes.timeouts import stall_timeout
from pcx_supervisor.processes.unix_user import find_user

# 0.5.10 made replicas that could not be restored.
MIN_VERSION = (0, 5, 17)
SOCKET = "control.sock"
REPLICA = "replica"
_LTX = re.compile(r"([0-9a-f]{16})-([0-9a-f]{16})\.ltx")
_MAX_ANSWER_BYTES = 64 * 1024
_VERSION_TIMEOUT = 30
_NEVER = "87600h"


async def find_program() -> Path:
    wanted = ".".join(map(str, MIN_VERSION))
    remedy = f"offsite.continuous needs Litestream {wanted} or later, from litestream.io"
    if not (found := shutil.which("litestream")):
        raise SupervisorError(f"there is no `litestream` on PATH; {remedy}")
    launch = Launch(argv=[found, "version"], cwd=Path("/"), env=base_environment())
    outcome = await run_once(launch, stdin="", watchers=[limits.deadline(_VERSION_TIMEOUT)])
    version = re.search(r"(\d+)\.(\d+)\.(\d+)", outcome.stdout)
    if not version or tuple(map(int, version.groups())) < MIN_VERSION:
        raise SupervisorError(f"{found} is version {version[0] if version else '?'}; {remedy}")
    return Path(found).absolute()


class Litestream:
    """A running `litestream replicate`."""

    def __init__(
        self, process: trio.Process, output: OutputReader, folder: Path, database: Path
    ) -> None:
        self._process = process
        self._output = output
        self._socket = folder / SOCKET
        # With a timeout, Litestream's read lock ends with the request that took it, and the app's
        # checkpoints can make it skip writes. 0 means 30 seconds; only a negative number is none.
        self._request = json.dumps({"path": str(database), "wait": True, "timeout": -1}).encode()

    async def sync(self) -> int:
        """Brings the local replica up to date, and returns its last transaction's number."""
        answer = b""
        async with await self._connect() as stream:
            head = b"POST /sync HTTP/1.0\r\nContent-Length: %d\r\n\r\n" % len(self._request)
            with contextlib.suppress(trio.BrokenResourceError):
                await stream.send_all(head + self._request)
                while len(answer) < _MAX_ANSWER_BYTES and (chunk := await stream.receive_some()):
                    answer += chunk
        body = answer.partition(b"\r\n\r\n")[2].decode(errors="replace").strip()
        try:
            return int(json.loads(body)["replicated_txid"])
        except (ValueError, KeyError, TypeError):
            raise SupervisorError(f"Litestream failed: {body[:300] or 'no answer'}") from None

    async def stop(self, seconds: float) -> bool:
        """Asks for a last sync and an exit, and says whether both came in time."""
        self._process.terminate()
        with trio.move_on_after(seconds):
            return await self._process.wait() == 0
        return False

    async def _connect(self) -> trio.SocketStream:
        while (status := self._process.poll()) is None:
            # The socket's file appears a moment before it takes connections.
            with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
                if stat.S_ISSOCK(self._socket.lstat().st_mode):
                    with short_path(self._socket) as path:
                        return await trio.open_unix_socket(path)
            await trio.sleep(0.01)
        raise SupervisorError(f"Litestream {explain_exit(status)}: {self._output.last_error()}")


@contextlib.asynccontextmanager
async def replicating(app: App, program: Path, folder: Path) -> AsyncIterator[Litestream]:
    """Runs Litestream in `folder`, which is the app's, inside one that is the supervisor's."""
    database = app.config.data_dir / "data.db"
    settings = {
        "socket": {"enabled": True, "path": SOCKET},
        "logging": {"level": "warn", "type": "json", "stderr": True},
        "levels": [{"interval": "5m"}],
        "l0-retention": "1m",
        # A new replica takes the place of a new snapshot.
        "snapshot": {"interval": _NEVER, "retention": _NEVER},
        "dbs": [
            {
                "path": str(database),
                "meta-path": str(folder / "meta"),
                # `sync` sets the pace, and so hears of every failure.
                "monitor-interval": _NEVER,
                "checkpoint-interval": "0s",  # By the log's size alone.
                # A forced checkpoint can skip a commit, and holds writes for a whole copy.
                "truncate-page-n": 2**31 - 1,
                "replica": {"type": "file", "path": str(folder / REPLICA)},
            }
        ],
    }
    config = _write_config(folder, settings)
    (folder / SOCKET).unlink(missing_ok=True)
    launch = _launch(app, folder, program, "replicate", "-no-expand-env", "-config", config)
    output = OutputReader(app.log.write)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    async with running(launch, **streams) as process, trio.open_nursery() as nursery:
        assert process.stderr
        nursery.start_soon(output.drain, process.stderr)
        yield Litestream(process, output, folder, database)
        nursery.cancel_scope.cancel()


async def restore(app: App, folder: Path) -> None:
    """Builds `folder/data.db` from the replica in that folder."""
    settings = {"dbs": [{"path": "data.db", "replica": {"type": "file", "path": REPLICA}}]}
    arguments = ("restore", "-no-expand-env", "-config", _write_config(folder, settings), "data.db")
    launch = _launch(app, folder, await find_program(), *arguments)
    watcher = limits.stall(stall_timeout(app.config))
    outcome = await run_once(launch, stdin="", watchers=[watcher])
    if outcome.status:
        cause = outcome.limit_exceeded or outcome.last_error or outcome.stdout.strip()[-300:]
        raise Damaged(f"Litestream cannot restore it: {cause}")


def local_segments(folder: Path) -> list[Segment]:
    """Lists the LTX files of levels 0 and 1. Litestream dates each by its last transaction."""
    found = []
    for level in (0, 1):
        with contextlib.suppress(FileNotFoundError), os.scandir(folder / f"ltx/{level}") as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    if match := _LTX.fullmatch(entry.name):
                        status, first, last = entry.stat(), int(match[1], 16), int(match[2], 16)
                        millis = status.st_mtime_ns // 1_000_000
                        found.append(Segment(level, first, last, millis, status.st_size))
    return sorted(found)


def _write_config(folder: Path, settings: object) -> Path:
    """Writes a configuration beside `folder`, where the app cannot change it. JSON is YAML."""
    config = folder.with_name("litestream.yml")
    config.write_text(json.dumps(settings, ensure_ascii=False), encoding="utf-8")
    config.chmod(0o644)
    return config


def _launch(app: App, folder: Path, *argv: str | Path) -> Launch:
    return Launch(
        argv=argv,
        cwd=folder,
        env=base_environment(),
        user=find_user(app.config.user),
        lock_file=app.paths.processes_lock,
    )

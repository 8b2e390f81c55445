"""The `pcx-worker` program of an app: where it is, which version, and how it is called."""

import os
import re
import shutil
import sys
import sysconfig
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import trio

from pcx_supervisor.config.environment import base_environment, worker_environment
from pcx_supervisor.config.model import AppConfig
from pcx_supervisor.config.textfile import read_text
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.processes.oneshot import run_once
from pcx_supervisor.processes.spawn import Launch
from pcx_supervisor.processes.unix_user import UnixUser, find_user

PIN_FILE = "POCKETCONTEXT_VERSION"
_NAME = "pcx-worker"
_VERSION = re.compile(r"\d+\.\d+[\w.+-]*")
_COMMIT = re.compile(r"commit ([0-9a-f]{7,40})")


class Program(NamedTuple):
    path: Path
    version: str
    commit: str = ""


def find_worker(app: AppConfig) -> Path:
    """Returns the configured worker, or the one beside the supervisor, with links resolved."""
    found = app.worker or _own_worker()
    if not found.is_file() or not os.access(found, os.X_OK):
        raise SupervisorError(
            f"{found} is not a program; name the {_NAME} in a virtual environment's bin folder"
        )
    return found.resolve()


def _own_worker() -> Path:
    for folder in (Path(sys.argv[0]).resolve().parent, Path(sysconfig.get_path("scripts"))):
        if (folder / _NAME).is_file():
            return folder / _NAME
    return Path(shutil.which(_NAME) or _NAME)


class Programs:
    """Asks each worker program for its version once, however many apps use it."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], Program] = {}
        self._asking: dict[Path, trio.Lock] = defaultdict(trio.Lock)

    async def describe(self, path: Path, app: AppConfig) -> Program:
        status = path.stat()
        key = (path, status.st_ino, status.st_mtime_ns)
        async with self._asking[path]:
            if key not in self._known:
                self._known[key] = await _ask(path, find_user(app.user), app.start_timeout)
        return self._known[key]


async def _ask(path: Path, user: UnixUser | None, timeout: float) -> Program:
    launch = Launch(argv=[path, "--version"], cwd=Path("/"), env=base_environment(), user=user)
    with trio.move_on_after(timeout):
        outcome = await run_once(launch, stdin="")
        if outcome.status or not (version := _VERSION.search(outcome.stdout)):
            raise SupervisorError(f"`{path} --version` failed: {outcome.failure()}")
        commit = _COMMIT.search(outcome.stdout)
        return Program(path, version[0], commit[1] if commit else "")
    raise SupervisorError(f"`{path} --version` did not answer")


def read_pin(folder: Path) -> str | None:
    file = folder / PIN_FILE
    return (read_text(file).strip() or None) if file.exists() else None


def pin_mismatch(pin: str | None, program: Program) -> str | None:
    """Says how the worker differs from the app's pinned version, or returns None."""
    if pin is None or pin.removeprefix("v") == program.version:
        return None
    shared = min(len(pin), len(program.commit))
    if shared >= 7 and pin[:shared].lower() == program.commit[:shared]:
        return None
    return f"{PIN_FILE} is {pin[:60]!r} but the worker is {program.version}"


def enforce_pin(pin: str | None, program: Program) -> None:
    problem = pin_mismatch(pin, program) if pin else f"the app has no {PIN_FILE}"
    if problem:
        raise SupervisorError(
            f'{problem}, and version_pin is "enforce"; verify the app with this worker and write'
            f" {program.version} in the file, or set `worker` to the pinned version"
        )


def worker_launch(
    app: AppConfig, worker: Path, folder: Path, *arguments: str | Path, data_dir: Path | None = None
) -> Launch:
    """Builds the launch of `pcx-worker ARGUMENTS` for the app's code in `folder`."""
    # fmt: off
    argv: list[str | Path] = [
        worker,
        "--dir", data_dir or app.data_dir,
        "--migrationsDir", folder / "pb_migrations",
        "--hooksDir", folder / "pb_hooks",
        "--contextConfig", folder / "pocketcontext.json",
        "--publicDir", folder / "pb_public",
        *arguments,
    ]
    # fmt: on
    return Launch(argv=argv, cwd=folder, env=worker_environment(app), user=find_user(app.user))

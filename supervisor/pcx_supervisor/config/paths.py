"""The paths of the files and folders under the state directory."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

# The shortest limit on a Unix socket's path, which is macOS's.
_MAX_PATH_BYTES = 103


class StatePaths:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.run = root / "run"
        self.control_socket = self.run / "control.sock"
        self.lock_file = self.run / "supervisor.lock"
        self.alerts = root / "alerts.json"

    def create(self) -> None:
        make_traversable(self.root / "apps")
        self.run.mkdir(mode=0o700, exist_ok=True)
        self.run.chmod(0o700)

    def apps(self) -> list["AppPaths"]:
        """Lists every app that has ever run here."""
        folder = self.root / "apps"
        return [AppPaths(root) for root in sorted(folder.iterdir())] if folder.exists() else []

    def app(self, name: str) -> "AppPaths":
        return AppPaths(self.root / "apps" / name)


class AppPaths:
    """One app's paths. Its Unix user may pass through `root`, read `releases` and own `backups`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.releases = root / "releases"
        self.state_file = root / "state.json"
        self.history = root / "history.jsonl"
        self.processes_lock = root / "processes.lock"
        self.backups = root / "backups"
        self.offsite = root / "offsite"
        self.logs = root / "logs"
        self.worker_log = self.logs / "worker.log"

    def create(self) -> None:
        for folder in (self.root, self.logs):
            folder.mkdir(mode=0o700, exist_ok=True)
        make_traversable(self.releases)


def make_traversable(folder: Path) -> None:
    """Creates missing folders so that any user can pass through them, whatever the umask."""
    if not folder.is_dir():
        make_traversable(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o711)


@contextlib.contextmanager
def short_path(socket_file: Path) -> Iterator[str]:
    """Yields a path to the socket that is short enough, however deep the state folder lies."""
    if len(os.fsencode(socket_file)) <= _MAX_PATH_BYTES:
        yield str(socket_file)
        return
    with tempfile.TemporaryDirectory(prefix="pcx-", dir="/tmp") as shortcut:
        link = Path(shortcut) / "run"
        link.symlink_to(socket_file.parent)
        yield str(link / socket_file.name)

"""Where things are under the state directory, and who may reach them."""

import os
import pwd
from dataclasses import dataclass
from pathlib import Path

from pcx_supervisor.errors import SupervisorError


@dataclass(frozen=True)
class Account:
    """The Unix account that an app's processes run as."""

    name: str
    uid: int
    gid: int
    home: str

    @property
    def groups(self) -> list[int]:
        return os.getgrouplist(self.name, self.gid)


def find_account(user: str | None) -> Account | None:
    """None when there is no account to switch to."""
    if user is None:
        return None
    try:
        entry = pwd.getpwnam(user)
    except KeyError:
        raise SupervisorError(
            f'there is no account "{user}"; create it with `useradd --system --user-group {user}`'
        ) from None
    if entry.pw_uid == os.geteuid():
        return None
    return Account(user, entry.pw_uid, entry.pw_gid, entry.pw_dir)


class StateLayout:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.run = root / "run"
        self.control_socket = self.run / "control.sock"
        self.lock_file = self.run / "supervisor.lock"

    def create(self) -> None:
        _make_passage(self.root / "apps")
        self.run.mkdir(mode=0o700, exist_ok=True)
        self.run.chmod(0o700)

    def apps(self) -> list["AppLayout"]:
        """Every app that has ever run here."""
        folder = self.root / "apps"
        return [AppLayout(root) for root in sorted(folder.iterdir())] if folder.exists() else []

    def app(self, name: str) -> "AppLayout":
        return AppLayout(self.root / "apps" / name)


class AppLayout:
    """An app's account may pass through `root`, read `releases` and own `backups`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.releases = root / "releases"
        self.record = root / "state.json"
        self.history = root / "history.jsonl"
        self.processes_lock = root / "processes.lock"
        self.backups = root / "backups"
        self.logs = root / "logs"
        self.worker_log = self.logs / "worker.log"

    def create(self) -> None:
        for folder in (self.root, self.logs):
            folder.mkdir(mode=0o700, exist_ok=True)
        _make_passage(self.releases)

    def admit(self, account: Account | None) -> None:
        if account:
            os.chown(self.root, -1, account.gid)
        self.root.chmod(0o710 if account else 0o700)


def make_private_folder(folder: Path, account: Account | None) -> None:
    """Creates a folder of mode 0700, or takes over an existing one, for the app's account."""
    _make_passage(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    if account and folder.stat().st_uid != account.uid:
        # Bottom up, so that an interrupted change is taken up again, and so that the account
        # cannot enter and plant links while it runs.
        for _, folders, files, parent_fd in os.fwalk(folder.resolve(), topdown=False):
            for name in folders + files:
                os.chown(name, account.uid, account.gid, dir_fd=parent_fd, follow_symlinks=False)
        os.chown(folder, account.uid, account.gid)
    folder.chmod(0o700)


def _make_passage(folder: Path) -> None:
    """Creates missing folders so that any account can pass through them, whatever the umask."""
    if not folder.is_dir():
        _make_passage(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o711)

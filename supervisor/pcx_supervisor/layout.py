"""Where things are under the state directory, and who may reach them."""

import os
import pwd
from pathlib import Path

from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.reach import Account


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
    if account and (exposed := account.can_replace(folder)):
        if not _close_own_folder(folder, account):
            raise SupervisorError(
                f"{account.name} can replace {exposed} with a link, so the supervisor will not"
                f" hand {folder} over; make that folder yourself, owned by {account.name}"
            )
        return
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


def _close_own_folder(folder: Path, account: Account) -> bool:
    """Whether it is the account's. One descriptor, so the name cannot change after the check."""
    try:
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return False
    try:
        if owned := os.fstat(fd).st_uid == account.uid:
            os.fchmod(fd, 0o700)
        return owned
    finally:
        os.close(fd)


def _make_passage(folder: Path) -> None:
    """Creates missing folders so that any account can pass through them, whatever the umask."""
    if not folder.is_dir():
        _make_passage(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o711)

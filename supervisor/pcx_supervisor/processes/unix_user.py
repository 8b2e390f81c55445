"""The Unix user that an app runs as: its permissions, and its private folders.

A supervisor that runs as root must not do for an app what the app could not do itself, so it trusts
no name that the app's user could have turned into a link.
"""

import os
import pwd
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pcx_supervisor.config.paths import make_traversable
from pcx_supervisor.errors import SupervisorError

_MAX_LINKS = 40


@dataclass(frozen=True)
class UnixUser:
    """The Unix user that an app's processes run as."""

    name: str
    uid: int
    gid: int
    home: str

    @property
    def groups(self) -> list[int]:
        return os.getgrouplist(self.name, self.gid)

    def can_read(self, file: Path) -> bool:
        """Says whether the user can read `file`, whose links must be resolved."""
        passes = all(self._may(os.X_OK, folder.stat()) for folder in file.parents)
        return passes and self._may(os.R_OK, file.stat())

    def can_replace(self, path: Path) -> Path | None:
        """Returns the first name on the way to `path` that the user could swap for a link."""
        for step in _steps(path, _MAX_LINKS):
            if not step.parent.is_dir():
                continue
            folder = step.parent.stat()
            # In a sticky folder such as /tmp, a name that exists is its owner's alone.
            taken = folder.st_mode & stat.S_ISVTX and os.path.lexists(step)
            guarded = taken and step.lstat().st_uid != self.uid
            if folder.st_uid == self.uid or (self._may(os.W_OK, folder) and not guarded):
                return step
        return None

    def _may(self, permission: int, status: os.stat_result) -> bool:
        shift = 6 if status.st_uid == self.uid else 3 if status.st_gid in self.groups else 0
        return bool(status.st_mode >> shift & permission)


def find_user(name: str | None) -> UnixUser | None:
    """Looks up a Unix user. Returns None if none is named, or it is the supervisor's own."""
    if name is None:
        return None
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        raise SupervisorError(
            f'there is no account "{name}"; create it with `useradd --system --user-group {name}`'
        ) from None
    if entry.pw_uid == os.geteuid():
        return None
    return UnixUser(name, entry.pw_uid, entry.pw_gid, entry.pw_dir)


def allow_traversal(folder: Path, user: UnixUser | None) -> None:
    """Lets the user pass through a folder that is otherwise the supervisor's alone."""
    if user:
        os.chown(folder, -1, user.gid)
    folder.chmod(0o710 if user else 0o700)


def make_private_folder(folder: Path, user: UnixUser | None) -> None:
    """Creates a folder of mode 0700, or takes over an existing one, for the app's user."""
    if user and (exposed := user.can_replace(folder)):
        if not _restrict_own_folder(folder, user):
            raise SupervisorError(
                f"{user.name} can replace {exposed} with a link, so the supervisor will not"
                f" hand {folder} over; make that folder yourself, owned by {user.name}"
            )
        return
    make_traversable(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    if user and folder.stat().st_uid != user.uid:
        # Bottom up, so that an interrupted change is taken up again, and so that the user
        # cannot enter and plant links while it runs.
        for _, folders, files, parent_fd in os.fwalk(folder.resolve(), topdown=False):
            for name in folders + files:
                os.chown(name, user.uid, user.gid, dir_fd=parent_fd, follow_symlinks=False)
        os.chown(folder, user.uid, user.gid)
    folder.chmod(0o700)


def _restrict_own_folder(folder: Path, user: UnixUser) -> bool:
    """Sets mode 0700 if the user owns the folder, and says whether it does.

    It uses one descriptor, so the name cannot change after the check.
    """
    try:
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return False
    try:
        if owned := os.fstat(fd).st_uid == user.uid:
            os.fchmod(fd, 0o700)
        return owned
    finally:
        os.close(fd)


def read_untrusted(file: Path, limit: int, *, offset: int = 0) -> bytes:
    """Reads a part of a file that an app controls. It follows no link and waits on no pipe."""
    fd = os.open(file, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        return os.pread(fd, limit, offset)
    finally:
        os.close(fd)


def _steps(path: Path, links_left: int) -> Iterator[Path]:
    """Yields every name that the kernel looks up to reach `path`, those inside links too."""
    for step in [*reversed(path.parents), path][1:]:
        if step.name != "..":
            yield step
        if links_left and step.is_symlink():
            yield from _steps(step.parent / step.readlink(), links_left - 1)

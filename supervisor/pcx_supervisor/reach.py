"""What an app's account can do to a path.

A supervisor that runs as root must not do for an app what the app could not do itself, so it
trusts no name that the app's account could have turned into a link.
"""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_MAX_LINKS = 40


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

    def can_read(self, file: Path) -> bool:
        """`file` has its links resolved."""
        passes = all(self._may(os.X_OK, folder.stat()) for folder in file.parents)
        return passes and self._may(os.R_OK, file.stat())

    def can_replace(self, path: Path) -> Path | None:
        """The first name on the way to `path` that the account could swap for a link."""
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


def read_untrusted(file: Path, limit: int) -> bytes:
    """The start of a file in an app's own folder. It may be anything, a pipe or a link included."""
    fd = os.open(file, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        return os.read(fd, limit)
    finally:
        os.close(fd)


def _steps(path: Path, links_left: int) -> Iterator[Path]:
    """Every name that the kernel looks up to reach `path`, those inside links too."""
    for step in [*reversed(path.parents), path][1:]:
        if step.name != "..":
            yield step
        if links_left and step.is_symlink():
            yield from _steps(step.parent / step.readlink(), links_left - 1)

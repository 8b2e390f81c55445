"""Telling a full disk and a damaged database from other errors."""

import errno

import apsw

DAMAGE = (apsw.CorruptError, apsw.NotADBError)
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
"""The disk, the user's quota, or the process's limit on the size of a file."""


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, apsw.IOError):
        # The `-shm` file could not grow.
        return getattr(error, "extendedresult", 0) == apsw.SQLITE_IOERR_SHMSIZE
    return isinstance(error, apsw.FullError) or (
        isinstance(error, OSError) and error.errno in NO_ROOM
    )

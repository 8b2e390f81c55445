"""What can go wrong between Python and JavaScript."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from pcx_worker.errors import MissingError, OperationError


class ScriptError(OperationError):
    """JavaScript threw something that is not one of the server's own errors."""


class ArgumentError(OperationError):
    """A value of the wrong kind. JavaScript sees a TypeError."""


class UnsupportedError(OperationError):
    """A name that PocketBase has and pcx does not."""

    def __init__(self, name: str, where: str = "") -> None:
        super().__init__(name)
        self.name = name
        self.where = where

    def __str__(self) -> str:
        return f"{self.where}: {self.name} is not supported by pcx"


class RunawayError(Exception):
    """A script was stopped for the time or the memory that it took."""


class NoSuchFileError(MissingError):
    """As on PocketBase, a request that fails with it answers 404."""


def note_place(error: BaseException, where: str) -> None:
    """Kept apart from the error's text, which scripts read and compare."""
    vars(error).setdefault("javascript_place", where)


@contextmanager
def placing_errors() -> Iterator[None]:
    """Adds to a failed call's error the line of the script that made it."""
    try:
        yield
    except OperationError as error:
        where = vars(error).get("javascript_place")
        if not where or isinstance(error, UnsupportedError):
            raise
        raise ScriptError(f"{error} at {where}") from error


def as_operation_error(error: Exception) -> Exception:
    """A failed call of a script's, worded as Go words it."""
    if not isinstance(error, OSError) or not error.strerror:
        return OperationError(str(error))
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return OSError(*error.args)
    kind = NoSuchFileError if error.errno == errno.ENOENT else OperationError
    return kind((f"open {error.filename}: " if error.filename else "") + error.strerror.lower())

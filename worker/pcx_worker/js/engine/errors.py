"""The errors that pass between Python and JavaScript."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from pcx_worker.errors import MissingError, OperationError


class ScriptError(OperationError):
    """JavaScript threw something that is not one of the server's own errors."""


class ArgumentError(OperationError):
    """A script passed a value of the wrong type. JavaScript sees a TypeError."""


class UnsupportedError(OperationError):
    """A script used a name that PocketBase has and pcx does not."""

    def __init__(self, name: str, where: str = "") -> None:
        super().__init__(name)
        self.name = name
        self.where = where

    def __str__(self) -> str:
        return f"{self.where}: {self.name} is not supported by pcx"


class RunawayError(Exception):
    """A script was stopped for the time or the memory that it took."""


class NoSuchFileError(MissingError):
    """A script opened a missing file. As on PocketBase, the request then answers 404."""


def record_location(error: BaseException, where: str) -> None:
    """Records the script's file and line on an error, outside the text that scripts compare."""
    vars(error).setdefault("javascript_location", where)


@contextmanager
def adding_script_location() -> Iterator[None]:
    """Adds to a failed call's error the line of the script that made it."""
    try:
        yield
    except OperationError as error:
        where = vars(error).get("javascript_location")
        if not where or isinstance(error, UnsupportedError):
            raise
        raise ScriptError(f"{error} at {where}") from error


def as_operation_error(error: Exception) -> Exception:
    """Converts the exception of a script's call to an error with Go's wording."""
    if not isinstance(error, OSError) or not error.strerror:
        return OperationError(str(error))
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return OSError(*error.args)
    kind = NoSuchFileError if error.errno == errno.ENOENT else OperationError
    return kind((f"open {error.filename}: " if error.filename else "") + error.strerror.lower())

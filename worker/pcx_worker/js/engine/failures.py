"""What can go wrong between Python and JavaScript."""

from pcx_worker.errors import OperationError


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

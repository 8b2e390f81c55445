"""The failure of an operation, in the form that the supervisor expects."""

from pcx_worker.errors import StartupError


class OpsError(StartupError):
    """`code` is one of the protocol's; the text is for the operator."""

    def __init__(self, message: str, code: str = "failed") -> None:
        super().__init__(message)
        self.code = code

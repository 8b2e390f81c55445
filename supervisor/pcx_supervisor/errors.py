"""Failures that the operator can act on. They are printed as they are, with no traceback."""

import signal

EXIT_FAILED = 1
EXIT_NOT_RUNNING = 3


class SupervisorError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""


class ConfigError(SupervisorError):
    """Every mistake found in one configuration file."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class Declined(SupervisorError):
    """The operator was asked, and did not say yes."""


class NotRunning(SupervisorError):
    """No supervisor listens on the control socket."""


class WorkerError(SupervisorError):
    """A worker refused, failed or died. `code` is the protocol's, or `died` or `timeout`."""

    def __init__(self, message: str, code: str = "failed") -> None:
        super().__init__(message)
        self.code = code


def explain(error: BaseException) -> str:
    """Describes an error in one line for the operator, without `[Errno 13]` and the like."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(explain(inner) for inner in error.exceptions)
    if isinstance(error, SupervisorError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"


def explain_exit(returncode: int) -> str:
    """Describes an exit status, in words that follow "the worker"."""
    if returncode >= 0:
        return f"exited with status {returncode}"
    try:
        return f"was killed by {signal.Signals(-returncode).name}"
    except ValueError:
        return f"was killed by signal {-returncode}"

"""Reporters, through which a long operation shows its progress and asks questions."""

from typing import Protocol

from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.logs.logger import log


class Reporter(Protocol):
    def say(self, text: str) -> None:
        """Reports progress. Never blocks, so it is safe while writes are held."""

    async def confirm(self, question: str) -> None:
        """Returns on a yes, and raises SupervisorError otherwise."""


class Unattended:
    """The reporter of operations that no operator started. It logs, and declines questions."""

    def __init__(self, **context: str) -> None:
        self._context = context

    def say(self, text: str) -> None:
        log.info(text, **self._context)

    async def confirm(self, question: str) -> None:
        raise SupervisorError(f"{question} This needs an operator's answer.")

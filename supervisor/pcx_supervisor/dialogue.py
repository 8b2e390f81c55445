"""How a long operation talks to whoever asked for it."""

from typing import Protocol

from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.log import log


class Dialogue(Protocol):
    def say(self, text: str) -> None:
        """Reports progress. Never blocks, so it is safe while writes are held."""

    async def confirm(self, question: str) -> None:
        """Returns on a yes, and raises SupervisorError otherwise."""


class Unattended:
    """For what the supervisor does by itself: progress goes to its log, and nobody says yes."""

    def __init__(self, **context: str) -> None:
        self._context = context

    def say(self, text: str) -> None:
        log.info(text, **self._context)

    async def confirm(self, question: str) -> None:
        raise SupervisorError(f"{question} This needs an operator's answer.")

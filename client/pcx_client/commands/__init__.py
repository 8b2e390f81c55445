"""The commands. Each module's `register` adds its own to the parser."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from typing import Protocol

from pcx_client.errors import Exit

Handler = Callable[[Namespace], Exit | None]


class Commands(Protocol):
    def add(self, name: str, handler: Handler, aliases: Sequence[str] = ()) -> ArgumentParser:
        """Add a command. The handler's docstring is its help."""

    def group(self, name: str, summary: str) -> "Commands":
        """Add a command that has commands of its own."""

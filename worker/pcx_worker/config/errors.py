"""The error for a bad config, and spelling suggestions for it."""

from collections.abc import Iterable

from pcx_worker.errors import StartupError


class ConfigError(Exception):
    """An error at one key of pocketcontext.json. The text ends with the remedy."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}" if key else problem)

    def in_file(self, source: str) -> StartupError:
        # A JSON escape can make a lone surrogate, which no terminal or log accepts.
        return StartupError(f"{source}: {self}".encode(errors="backslashreplace").decode())


def suggest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    import difflib

    by_folded = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name[:100].lower(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None

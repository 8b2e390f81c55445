"""Calls the bulk route, and words what it found wrong."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from pcx_client.errors import CommandError, Exit, HttpError
from pcx_client.server import Server

BULK_PATH = "/api/context/bulk"
MAX_ROWS = 1000
COUNTS = ("created", "updated", "unchanged")


class Problem(NamedTuple):
    """What is wrong with one row, which a file's line or a position in a list numbers."""

    row: int
    field: str
    message: str
    is_conflict: bool = False


class BadRows(CommandError):
    """Some rows are bad. Those with one fault share a line of the message."""

    def __init__(self, headline: str, problems: Iterable[Problem], unit: str) -> None:
        grouped: dict[tuple[str, str], list[int]] = {}
        problems = sorted(set(problems))
        for problem in problems:
            grouped.setdefault((problem.field, problem.message), []).append(problem.row)
        lines = [f"{headline}: {counted(len({each.row for each in problems}), 'bad row')}"]
        for (field, message), rows in grouped.items():
            place = f"{unit}{'s' if len(rows) > 1 else ''} {ranges(rows)}"
            lines.append(f"  {place}: {field}{field and ': '}{message}")
        super().__init__("\n".join(lines))
        if all(problem.is_conflict for problem in problems):
            self.exit_status = Exit.CONFLICT


def call_bulk(server: Server, body: Mapping[str, Any]) -> dict[str, Any]:
    """The answer, which has `errors` if any row is bad. Raises for any other failure."""
    try:
        answer: dict[str, Any] = server.call("POST", BULK_PATH, body, keys=COUNTS)
    except HttpError as error:
        if error.status != 400 or not isinstance(error.body.get("errors"), list):
            raise
        return error.body
    return answer


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def ranges(numbers: Iterable[int]) -> str:
    """Rising numbers as `2-5, 9`."""
    runs = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in spans)

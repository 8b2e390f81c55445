"""Tables and JSON for the commands. Nothing is wrapped or cut, so `grep` and `awk` work."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

_COLOURS = {
    **dict.fromkeys(("ready", "ok"), 32),
    **dict.fromkeys(("starting", "upgrading", "warning"), 33),
    **dict.fromkeys(("unhealthy", "backoff", "error", "critical", "failed"), 31),
}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: object) -> str:
    """What an app or its users wrote, with nothing that a terminal would act on."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def coloured(word: str) -> str:
    """States and log levels stand out on a terminal."""
    colour = _COLOURS.get(word.strip())
    if colour and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        return f"\x1b[{colour}m{word}\x1b[0m"
    return word


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = [list(headings), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = (coloured(cell.ljust(width)) for cell, width in zip(row, widths, strict=True))
        print("  ".join(cells).rstrip())


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def local_time(stamp: object) -> str:
    try:
        return datetime.fromisoformat(str(stamp)).astimezone().strftime("%Y-%m-%d %H:%M:%S")
    except (ValueError, OverflowError):
        return printable(stamp)


def _cell(value: object) -> str:
    return "-" if value in (None, "") else printable(value).replace("\n", " ")

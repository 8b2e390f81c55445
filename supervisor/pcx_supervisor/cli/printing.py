"""Formats tables, JSON and command lines. Nothing is wrapped or cut, so `grep` and `awk` work."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

from pcx_supervisor.config.loader import LOCAL_CONFIG

_COLOURS = {
    **dict.fromkeys(("ready", "ok"), 32),
    **dict.fromkeys(("starting", "upgrading", "warning"), 33),
    **dict.fromkeys(("unhealthy", "backoff", "error", "critical", "failed"), 31),
}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# What a shell acts on between double quotes. Its history leaves `!=` alone.
_LIVE_IN_DOUBLE_QUOTES = re.compile(r'["$`\\]|!(?!=)')


def printable(text: object) -> str:
    """Escapes the control characters in text that an app or its users wrote."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def coloured(word: str) -> str:
    """Colours a state or a log level, on a terminal."""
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


def command_line(program: str, *words: str) -> str:
    """Formats a command to paste. The program gets its full path if it is not on PATH."""
    sibling = Path(sys.executable).with_name(program)
    by_name = shutil.which(program) == str(sibling) or not sibling.exists()
    return " ".join(map(_quoted, (program if by_name else str(sibling), *words)))


def supervisor_line(config_file: Path, *words: str) -> str:
    """Formats a `pcx-supervisor` command, with `--config` only if that is needed."""
    default = Path(os.environ.get("PCX_CONFIG") or LOCAL_CONFIG)
    found = default.exists() and default.samefile(config_file)
    return command_line(
        "pcx-supervisor", *([] if found else ["--config", str(config_file)]), *words
    )


def _quoted(word: str) -> str:
    """Quotes a word for the shell, in double quotes where that keeps SQL readable."""
    readable = "'" in word and not _LIVE_IN_DOUBLE_QUOTES.search(word)
    return f'"{word}"' if readable else shlex.quote(word)

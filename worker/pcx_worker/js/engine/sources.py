"""Reads script files, and maps the lines of a stack trace back to them.

The binding compiles every text under one file name. So each file gets its own range of line
numbers, by blank lines put before it, and a line number alone tells the file.
"""

import json
import re
import threading
from bisect import bisect_right
from dataclasses import dataclass
from pathlib import Path

# The lines below this belong to the prelude and to code that an app passes to `eval`.
FIRST_APP_LINE = 2000

_FRAME = re.compile(r"<input>:(\d+)")


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    text: str
    first_line: int


_lock = threading.Lock()
_sources: list[Source] = []
_known: dict[tuple[Path, str], Source] = {}


def read_text(path: Path) -> str:
    """Returns a script's text. Bad bytes are replaced, since PocketBase tolerates them."""
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data), errors="replace")


def read_source(path: Path) -> Source:
    text = read_text(path).replace("\0", "\\u0000")
    with _lock:
        if (path, text) not in _known:
            last = _sources[-1] if _sources else None
            line = last.first_line + last.text.count("\n") + 2 if last else FIRST_APP_LINE
            _known[path, text] = Source(path, text, line)
            _sources.append(_known[path, text])
        return _known[path, text]


def starting_at_line(text: str, line: int) -> str:
    """`text`, moved down so that it starts on `line`."""
    return "\n" * (line - 1) + text


def describe_line(line: int) -> str:
    """`file:line`, or nothing for a line outside the app's files."""
    source = _source_at(line)
    return f"{source.path.name}:{line - source.first_line + 1}" if source else ""


def text_of_line(line: int) -> str:
    source = _source_at(line)
    return "".join(source.text.split("\n")[line - source.first_line :][:1]) if source else ""


def _source_at(line: int) -> Source | None:
    position = bisect_right(_sources, line, key=lambda source: source.first_line)
    return _sources[position - 1] if position else None


def innermost_line(stack: str) -> int:
    """The line of the first frame that is in one of the app's files, or 0."""
    lines = (int(number) for number in _FRAME.findall(stack))
    return next((line for line in lines if line >= FIRST_APP_LINE), 0)

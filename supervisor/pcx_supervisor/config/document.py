"""A parsed TOML file that can say on which line a key stands."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from pcx_supervisor.config.textfile import read_text
from pcx_supervisor.errors import ConfigError

KeyPath = tuple[str, ...]

_HEADER = re.compile(r"\s*\[+([^\]]+)\]")
_ASSIGNMENT = re.compile(r"""\s*([\w."' -]+?)\s*=""")
_KEY_PART = re.compile(r"""([\w-]+)|"([^"]*)"|'([^']*)'""")


class Document:
    def __init__(self, file: Path) -> None:
        self.file = file
        text = read_text(file)
        self._lines = text.split("\n")
        try:
            self.tables: dict[str, Any] = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise ConfigError(self._explain_syntax(str(error))) from None
        except (RecursionError, ValueError):
            raise ConfigError(f"{file}: a value is too long or nested too deeply") from None

    def locate(self, key: KeyPath) -> str:
        """Returns `file:line: key`, with the line of the key or of the nearest table around it."""
        table: KeyPath = ()
        best_line, best_depth = "", 0
        for number, line in enumerate(self._lines, 1):
            if header := _HEADER.match(line):
                here = table = _split_key(header[1])
            elif assignment := _ASSIGNMENT.match(line):
                here = table + _split_key(assignment[1])
            else:
                continue
            depth = min(len(here), len(key))
            if here[:depth] == key[:depth] and depth > best_depth:
                best_line, best_depth = f":{number}", depth
        return f"{self.file}{best_line}: {'.'.join(key)}"

    def _explain_syntax(self, message: str) -> str:
        reason, _, place = message.rpartition(" (at ")
        position = re.match(r"line (\d+), column (\d+)", place)
        number = int(position[1]) if position else len("\n".join(self._lines).rstrip().split("\n"))
        line = self._lines[number - 1]
        key = _ASSIGNMENT.match(line)
        subject = f" {key[1]}:" if key else ""
        column = int(position[2]) if position else len(line)
        remedy = _remedy(reason, line, line[column - 1 : column])
        return f"{self.file}:{number}:{subject} not valid TOML ({reason}); {remedy}"


def _split_key(dotted: str) -> KeyPath:
    return tuple("".join(groups) for groups in _KEY_PART.findall(dotted))


def _remedy(reason: str, line: str, character: str) -> str:
    if any(quote in line for quote in "“”„‘’"):
        return 'replace the typographic quotes with plain ones (")'
    if character and not character.isalnum() and not " " <= character <= "~":
        name = unicodedata.name(character, "control character").lower()
        return f"remove the {name} (U+{ord(character):04X}) on this line"
    if "twice" in reason or "overwrite" in reason:
        return "this key or table is already set further up; keep one of the two"
    if "\\" in line:
        return "write paths with forward slashes, or in 'single quotes'"
    if line.count('"') % 2:
        return "close the double quote"
    if line.lstrip().startswith("["):
        return "a table header looks like [apps.tasks]"
    if "=" not in line:
        return 'write key = "value", and begin comments with #'
    return 'text, sizes and durations go in double quotes, as in key = "value"'

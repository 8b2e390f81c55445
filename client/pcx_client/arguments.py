"""Reads the text and JSON that commands take: inline, from `@FILE`, or from `-` (stdin)."""

import json
import math
import re
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from pcx_client.errors import UsageError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def text_argument(argument: str) -> str:
    if (source := _source_of(argument)) is None:
        return argument
    try:
        content = sys.stdin.buffer.read() if argument == "-" else Path(source).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {source}: {error.strerror}") from None
    text = _decode(content, source)
    if not text.strip():
        raise UsageError(f"{source} is empty")
    # SQLite ends a `--` comment only at a line feed, so it would swallow the lines that follow.
    return text if "\n" in text else text.replace("\r", "\n")


def input_line() -> str:
    """One line of standard input, without its ending."""
    return _decode(sys.stdin.buffer.readline(), "standard input").rstrip("\r\n")


def parse_json(text: str) -> Any:
    """Like `json.loads`, without NaN, half a character, or a key that silently replaces another."""
    value = json.loads(text, parse_constant=_finite, parse_float=_finite, object_pairs_hook=_object)
    if "\\u" in text and _SURROGATE.search(json.dumps(value, ensure_ascii=False)):
        raise ValueError("a \\u escape gives only half of a character")
    return value


def json_argument(argument: str) -> Any:
    try:
        return parse_json(text_argument(argument))
    except (ValueError, RecursionError) as error:
        source = _source_of(argument) or "the argument"
        raise UsageError(f"invalid JSON in {source}: {error}") from None


def fields_argument(argument: str) -> dict[str, Any]:
    fields = json_argument(argument)
    if not isinstance(fields, dict):
        raise UsageError('the fields must be a JSON object, such as {"title": "Hello"}')
    return fields


def moment_ago(age: str) -> datetime | None:
    """The moment that an age such as `12h` means, or None if the text is no age."""
    match = re.fullmatch(r"([0-9]{1,5})([smhd])", age)
    return match and datetime.now(UTC) - timedelta(seconds=int(match[1]) * _SECONDS[match[2]])


def _decode(data: bytes, source: str) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise UsageError(f"{source} is not UTF-8 text") from None


def _source_of(argument: str) -> str | None:
    """The name of what holds the text, or None if the argument itself does."""
    if argument == "-":
        return "standard input"
    return argument[1:] if argument.startswith("@") else None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f'"{key}" is given twice')
        found[key] = value
    return found


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number

"""Reads the text and JSON that commands take: inline, from `@FILE`, or from `-` (stdin)."""

import codecs
import json
import math
import sys
from pathlib import Path
from typing import Any

from pcx_client.errors import UsageError


def text_argument(argument: str) -> str:
    if argument == "-":
        source, content = "standard input", sys.stdin.buffer.read()
    elif argument.startswith("@"):
        source = argument[1:]
        try:
            content = Path(source).read_bytes()
        except OSError as error:
            raise UsageError(f"cannot read {source}: {error.strerror}") from None
    else:
        return argument
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{source} is not UTF-8 text") from None


def parse_json(text: str) -> Any:
    """Like `json.loads`, without the NaN and Infinity that JSON does not have."""
    return json.loads(text, parse_constant=_finite, parse_float=_finite)


def json_argument(argument: str) -> Any:
    try:
        return parse_json(text_argument(argument))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"invalid JSON: {error}") from None


def fields_argument(argument: str) -> dict[str, Any]:
    fields = json_argument(argument)
    if not isinstance(fields, dict):
        raise UsageError('the fields must be a JSON object, such as {"title": "Hello"}')
    return fields


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number

"""Reads and checks pocketcontext.json, in UTF-8 or UTF-16."""

import json
from pathlib import Path

from pcx_worker.config.errors import ConfigError
from pcx_worker.config.model import ContextConfig
from pcx_worker.config.rules import check_rules
from pcx_worker.config.shapes import convert
from pcx_worker.errors import StartupError


def load_config(path: Path | str) -> ContextConfig:
    """Reads the file. Raises StartupError, naming the file, the key and the remedy."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise StartupError(
            f"{path}: cannot read the file ({error.strerror}). Check the path in --contextConfig."
        ) from None
    return parse_config(content, str(path))


def parse_config(content: bytes, source: str = "pocketcontext.json") -> ContextConfig:
    try:
        document = parse_document(content, least="authCollection and tables")
        config: ContextConfig = convert(document, ContextConfig, "")
        check_rules(config)
    except ConfigError as error:
        raise error.in_file(source) from None
    vars(config)["file"] = source
    return config


def _decode(content: bytes) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(
            f"line {line}", f"this is not valid {error.encoding.upper()}. Save the file as UTF-8."
        ) from None


def parse_document(content: bytes, *, least: str) -> object:
    """Parses a JSON file that a person wrote. `least` says what an empty one lacks."""
    text = _decode(content)
    if not text.strip():
        raise ConfigError("", f"the file is empty. Give at least {least}.")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ConfigError(place, f"invalid JSON. {_syntax_remedy(error)}") from None
    except (RecursionError, ValueError):
        raise ConfigError("", "a value is too long or too deeply nested. Remove it.") from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    entries: dict[str, object] = {}
    for name, value in pairs:
        if name in entries:
            raise ConfigError(name, "this key appears twice in one object. Remove one.")
        entries[name] = value
    return entries


def _syntax_remedy(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments: remove this one."
    if rest.startswith("```"):
        return "Remove the Markdown fence around the JSON."
    if error.msg == "Extra data":
        return "Remove what follows the closing brace."
    if "trailing comma" in error.msg or (before.endswith(",") and rest.startswith(("}", "]"))):
        return "Remove the comma before the closing bracket."
    if rest.startswith(("'", "\u2018", "\u201c", "\u201d")):
        return 'Use straight double quotes (").'
    if rest[:1].isspace() and not rest[:1].isascii():
        return "Replace this non-breaking space with a plain one."
    if "control character" in error.msg:
        return "Close the quotes on the same line, and write a line break as \\n."
    return f"{error.msg}: correct the text there."

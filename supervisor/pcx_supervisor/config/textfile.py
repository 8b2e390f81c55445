"""Reads and extends text files in UTF-8 or UTF-16, with any line ends."""

import json
from pathlib import Path

from pcx_supervisor.errors import ConfigError

_MAX_BYTES = 4 * 1024 * 1024


def read_text(path: Path) -> str:
    """Returns the file's text with `\\n` line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > _MAX_BYTES:
        raise ConfigError(f"{path} is larger than 4 MiB; is it the right file?")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(
            f"{path}:{line}: byte 0x{error.object[error.start]:02X} is not valid"
            f" {error.encoding.upper()}; save the file as UTF-8"
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def append_text(path: Path, text: str) -> None:
    """Adds lines at the end, in the encoding and with the line ends that the file has."""
    data = path.read_bytes()
    encoding = json.detect_encoding(data)
    before = data.decode(encoding)
    if before and not before.endswith(("\n", "\r")):
        text = "\n" + text
    text = text.replace("\n", "\r\n" if "\r\n" in before else "\n")
    # The text is encoded whole, so it gets one byte order mark, and written without truncating.
    with path.open("r+b") as file:
        file.write((before + text).encode(encoding))

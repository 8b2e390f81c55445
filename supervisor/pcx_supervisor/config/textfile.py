"""Reads a text file the way editors really save it: with a BOM, CRLF or in UTF-16."""

import codecs
from pathlib import Path

from pcx_supervisor.errors import ConfigError

_MAX_BYTES = 4 * 1024 * 1024
# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def read_text(path: Path) -> str:
    """The file's text with `\\n` line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > _MAX_BYTES:
        raise ConfigError(f"{path} is larger than 4 MiB; is it the right file?")
    encoding = _encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(
            f"{path}:{line}: byte 0x{data[error.start]:02X} is not valid {encoding.upper()};"
            " save the file as UTF-8"
        ) from None
    # Ctrl-Z is the end-of-file mark that `copy a+b` appends on Windows.
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def append_text(path: Path, text: str) -> None:
    """Adds lines at the end, in the encoding and with the line ends that the file has."""
    data = path.read_bytes()
    encoding = _encoding_of(data)
    before = data.decode(encoding)
    if before and not before.endswith(("\n", "\r")):
        text = "\n" + text
    with path.open("ab") as file:
        file.write(text.replace("\n", "\r\n" if "\r\n" in before else "\n").encode(encoding))


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if data[1:2] == b"\0":
        return "utf-16-le"
    return "utf-16-be" if data[:1] == b"\0" else "utf-8"

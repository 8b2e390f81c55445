"""Detects a file's media type from its content, never from what the client declares."""

import re
from typing import TypeVar

from pcx_worker.files import signatures
from pcx_worker.values.wire import decode_json

T = TypeVar("T")

HEAD_BYTES = 8192
_BINARY = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")
_HTML = re.compile(
    rb"<(!doctype html|html|head|title|style|body|script|iframe|h1|div|font|table|a|b|p|br)[\s>]"
)
_JSON_START = re.compile(rb'\{\s*"[^"]*"\s*:|\[\s*[\[{"0-9-]')
_ALIASES = {
    "image/jpg": "image/jpeg",
    "image/apng": "image/png",
    "audio/x-wav": "audio/wav",
    "audio/wave": "audio/wav",
    "audio/mp3": "audio/mpeg",
    "audio/x-flac": "audio/flac",
    "audio/x-m4a": "audio/mp4",
    "audio/x-aiff": "audio/aiff",
    "audio/3gpp": "video/3gpp",
    "video/avi": "video/x-msvideo",
    "video/x-matroska": "video/matroska",
    "video/x-ms-wmv": "video/x-ms-asf",
    "image/vnd.ms-photo": "image/jxr",
    "application/font-sfnt": "font/ttf",
    "application/x-msdownload": "application/vnd.microsoft.portable-executable",
    "application/x-rar-compressed": "application/vnd.rar",
    "application/x-rar": "application/vnd.rar",
    "application/x-sqlite3": "application/vnd.sqlite3",
    "application/x-pdf": "application/pdf",
    "application/x-gzip": "application/gzip",
    "application/x-zip-compressed": "application/zip",
    "application/xml": "text/xml",
    "application/rtf": "text/rtf",
}


def canonical(media_type: str) -> str:
    bare = media_type.partition(";")[0].strip().lower()
    return _ALIASES.get(bare, bare)


def sniff(head: bytes) -> tuple[str, str]:
    """The media type and the usual extension, from the first `HEAD_BYTES` of a file."""
    import filetype

    binary = _BINARY.search(head) and not head.startswith((b"\xff\xfe", b"\xfe\xff"))
    if binary and (named := signatures.first_match(signatures.BINARY, head)):
        return named
    # Some signatures are two letters, which plain text can begin with too.
    if (binary or head.startswith((b"%PDF-", b"{\\rtf", b"GIF8"))) and (
        kind := filetype.guess(head)
    ):
        return canonical(kind.mime), f".{kind.extension}"
    if binary:
        return "application/octet-stream", ""
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if _HTML.match(text):
        return "text/html; charset=utf-8", ".html"
    if text.startswith(b"<") and b"<svg" in text:
        return "image/svg+xml", ".svg"
    lines = _complete_parts(head.splitlines(), head)
    if len(lines) > 1 and all(map(_is_json, lines)):
        return "application/x-ndjson", ".ndjson"
    if named := signatures.first_match(signatures.TEXT, text):
        return named
    if _is_json(head):
        return "application/json", ".json"
    if _is_table(head, ","):
        return "text/csv", ".csv"
    if _is_table(head, "\t"):
        return "text/tab-separated-values", ".tsv"
    return "text/plain; charset=utf-8", ".txt"


def _is_json(head: bytes) -> bool:
    if len(head) >= HEAD_BYTES:
        return _JSON_START.match(head.lstrip()) is not None
    try:
        return isinstance(decode_json(head), dict | list)
    except ValueError:
        return False


def _complete_parts(parts: list[T], head: bytes) -> list[T]:
    """Drop the last part if the file is longer than `head`, as that part may be cut off."""
    return parts[:-1] if len(head) >= HEAD_BYTES else parts


def _is_table(head: bytes, delimiter: str) -> bool:
    import csv

    rows = csv.reader(head.decode(errors="replace").splitlines(), delimiter=delimiter)
    try:
        widths = _complete_parts([len(row) for row in rows if row], head)
    except csv.Error:
        return False
    return len(widths) > 1 and widths[0] > 1 and len(set(widths)) == 1

"""A file's media type, from its content. The client's word for it is never used."""

import re

from pcx_worker.records.wire import decode_json

HEAD_BYTES = 8192
_BINARY = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")
_HTML = re.compile(rb"<(!doctype html|html|head|body|script|iframe|h1|div|table|a|p|br)[\s>]")
_JSON_START = re.compile(rb'\{\s*"[^"]*"\s*:|\[\s*[\[{"0-9-]')
_ALIASES = {
    "image/jpg": "image/jpeg",
    "image/apng": "image/png",
    "audio/x-wav": "audio/wav",
    "audio/wave": "audio/wav",
    "audio/mp3": "audio/mpeg",
    "audio/x-flac": "audio/flac",
    "audio/x-m4a": "audio/mp4",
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
    if text.startswith(b"<?xml"):
        return "text/xml; charset=utf-8", ".xml"
    if _is_json(head):
        return "application/json", ".json"
    if _is_csv(head):
        return "text/csv", ".csv"
    return "text/plain; charset=utf-8", ".txt"


def _is_json(head: bytes) -> bool:
    if len(head) >= HEAD_BYTES:
        return _JSON_START.match(head.lstrip()) is not None
    try:
        return isinstance(decode_json(head), dict | list)
    except ValueError:
        return False


def _is_csv(head: bytes) -> bool:
    import csv

    lines = head.decode(errors="replace").splitlines()
    try:
        rows = [row for row in csv.reader(lines) if row]
    except csv.Error:
        return False
    widths = [len(row) for row in (rows[:-1] if len(head) >= HEAD_BYTES else rows)]
    return len(widths) > 1 and widths[0] > 1 and len(set(widths)) == 1

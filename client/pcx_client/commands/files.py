"""The commands upload and download."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPResponse, IncompleteRead
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import urlencode

from pcx_client import session
from pcx_client.arguments import fields_argument
from pcx_client.commands import Commands
from pcx_client.commands.records import read_record, records_path
from pcx_client.errors import CommandError, HttpError, UsageError
from pcx_client.output import print_bytes, print_record
from pcx_client.private_files import replacing
from pcx_client.server import Upload, api_path

_CHUNK_BYTES = 1 << 16
# What browsers do to a name inside a multipart header.
_HEADER_ESCAPES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A", "\\": "%5C"})


def register(commands: Commands) -> None:
    parser = commands.add("upload", upload)
    parser.add_argument("collection")
    parser.add_argument("field", help="FIELD replaces its files, FIELD+ adds to them")
    parser.add_argument("files", nargs="+", type=Path, metavar="file")
    parser.add_argument("--id", help="the record to change (default: create one)")
    parser.add_argument("--data", metavar="JSON", default="{}", help="other fields to set")

    parser = commands.add("download", download)
    parser.add_argument("collection")
    parser.add_argument("id")
    parser.add_argument("field")
    parser.add_argument("--name", help="which file, when the field holds several")
    parser.add_argument("-o", "--output", help="a file, a folder, or - for standard output")
    parser.add_argument("--force", action="store_true", help="replace an existing file")


def upload(args: Namespace) -> None:
    """Store files in a new record, or in the record given by --id."""
    for path in args.files:
        if not (path.is_file() and os.access(path, os.R_OK)):
            raise UsageError(f"{path} is not a file that can be read")
    body = _multipart(fields_argument(args.data), args.field, args.files)
    server = session.connect(args)
    if args.id is None:
        record = server.call("POST", records_path(args.collection), body)
    else:
        record = server.call("PATCH", records_path(args.collection, args.id), body)
    print_record(record or {}, args.format)


def download(args: Namespace) -> None:
    """Save the file that a record's field holds."""
    server = session.connect(args)
    name = args.name or _only_file(read_record(server, args.collection, args.id), args.field)
    target = Path(args.output or ".")
    if target.is_dir():
        target /= Path(name).name  # the server's name never chooses the folder
    if not target.parent.is_dir():
        raise UsageError(f"there is no folder {target.parent}")
    if args.output != "-" and target.exists() and not (args.force and target.is_file()):
        raise UsageError(f"{target} exists; use --force to replace a file, or choose another -o")
    token = server.call("POST", "/api/files/token", keys=["token"])["token"]
    path = f"{api_path('files', args.collection, args.id, name)}?{urlencode({'token': token})}"
    with _naming_missing_file(name), server.stream("GET", path) as response:
        if args.output == "-" and sys.stdout.isatty():
            print_bytes(response.read())
            return
        if args.output == "-":
            _copy(response, sys.stdout.buffer)
            return
        with replacing(target) as file:
            _copy(response, file)
    print_record({"path": str(target), "bytes": target.stat().st_size}, args.format)


@contextmanager
def _naming_missing_file(name: str) -> Iterator[None]:
    try:
        yield
    except HttpError as error:
        if error.status != 404:
            raise
        raise CommandError(
            f"HTTP 404: the app gives no file {name} for that record. Your account may lack the"
            " right to it, or the file is missing from the app's storage"
        ) from None


def _only_file(record: dict[str, Any], field: str) -> str:
    if field not in record:
        raise UsageError(f"the record has no field {field}; it has {', '.join(record)}")
    value = record[field]
    if isinstance(value, str) and value.startswith("["):  # SQL gives a list as JSON text
        with suppress(ValueError):
            value = json.loads(value)
    if not value:
        raise CommandError(f"{field} holds no file")
    names = [str(name) for name in (value if isinstance(value, list) else [value])]
    if len(names) > 1:
        raise UsageError(f"{field} holds several files; choose with --name: {', '.join(names)}")
    return names[0]


def _copy(response: HTTPResponse, target: BinaryIO) -> None:
    while chunk := response.read(_CHUNK_BYTES):
        target.write(chunk)
    if response.length:  # reading in pieces does not notice a connection that closed early
        raise IncompleteRead(b"", response.length)


def _multipart(fields: dict[str, Any], field: str, files: list[Path]) -> Upload:
    boundary = os.urandom(16).hex()
    head = f"--{boundary}\r\nContent-Disposition: form-data; name="
    parts: list[bytes | Path] = [f'{head}"@jsonPayload"\r\n\r\n{json.dumps(fields)}\r\n'.encode()]
    for path in files:
        name, filename = field.translate(_HEADER_ESCAPES), path.name.translate(_HEADER_ESCAPES)
        header = f'{head}"{name}"; filename="{filename}"\r\nContent-Type: application/octet-stream'
        parts += [f"{header}\r\n\r\n".encode(errors="replace"), path, b"\r\n"]
    parts.append(f"--{boundary}--\r\n".encode())
    length = sum(len(part) if isinstance(part, bytes) else part.stat().st_size for part in parts)
    return Upload(f"multipart/form-data; boundary={boundary}", length, _chunks(parts))


def _chunks(parts: list[bytes | Path]) -> Iterator[bytes]:
    for part in parts:
        if isinstance(part, bytes):
            yield part
            continue
        with part.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk

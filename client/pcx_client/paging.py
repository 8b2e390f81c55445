"""`pcx sql --all`: reads an answer page by page, and prints it once it is whole.

The pages wait in a temporary file, so a failure prints no rows and a new attempt is possible.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import IO, Any

from pcx_client.errors import CommandError, HttpError
from pcx_client.output import print_bytes, print_rows, printable, say
from pcx_client.server import QUERY_PATH, RESULT_KEYS, Reply, Server

ATTEMPTS = 3
_CSV_HEADER = re.compile(rb'(?:"[^"]*"|[^"\n])*\n')
_CHUNK_BYTES = 1 << 20


def notice_of(reply: Reply, result: Mapping[str, Any]) -> str:
    """The server's advice on the statement. With CSV it comes as a header."""
    return str(result.get("notice") or reply.headers.get("X-Context-Notice", ""))


def print_whole_answer(server: Server, body: Mapping[str, Any], output_format: str) -> None:
    from tempfile import TemporaryFile

    write = _write_csv if output_format == "csv" else _write_json
    for attempt in range(1, ATTEMPTS + 1):
        with TemporaryFile() as spool:
            try:
                notice = write(_pages(server, body), spool)
            except HttpError as error:
                if error.status == 409 and attempt < ATTEMPTS:
                    continue
                raise
            spool.seek(0)
            _print(spool, output_format)
        if notice:
            say(f"pcx: {notice}")
        return


def _pages(server: Server, body: Mapping[str, Any]) -> Iterator[Reply]:
    cursor: str | None = ""
    while cursor is not None:
        reply = server.read(QUERY_PATH, {**body, "cursor": cursor})
        cursor = reply.headers.get("X-Context-Cursor")
        if cursor is None and reply.headers.get("X-Context-Truncated") == "true":
            raise CommandError("one row is larger than an answer may be; select less of it")
        yield reply


def _write_csv(pages: Iterator[Reply], spool: IO[bytes]) -> str:
    for number, reply in enumerate(pages):
        header = _CSV_HEADER.match(reply.content)
        spool.write(reply.content[header.end() if header and number else 0 :])
    return notice_of(reply, {})


def _write_json(pages: Iterator[Reply], spool: IO[bytes]) -> str:
    def encoded(value: Any) -> bytes:
        return printable(json.dumps(value, ensure_ascii=False)).encode()

    for number, reply in enumerate(pages):
        result = reply.json(*RESULT_KEYS)
        if not number:
            spool.write(b'{"columns": %b, "rows": [' % encoded(result["columns"]))
        if result["rows"]:
            spool.write(b",\n" * bool(number) + encoded(result["rows"])[1:-1])
    spool.write(b'], "truncated": false}\n')
    return notice_of(reply, result)


def _print(spool: IO[bytes], output_format: str) -> None:
    if output_format == "table":
        result = json.load(spool)
        print_rows(result["columns"], result["rows"], "table")
        say(f"{len(result['rows'])} row{'' if len(result['rows']) == 1 else 's'}")
        return
    while lines := spool.readlines(_CHUNK_BYTES):
        print_bytes(b"".join(lines))

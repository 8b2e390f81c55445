"""Servers that are busy, broken or not a pcx app."""

import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

ROWS = b'{"columns": ["a"], "rows": [[1]], "truncated": false}'


def answer(status, body=b"", *headers, length=None):
    head = [f"HTTP/1.0 {status} Reason", f"Content-Length: {length or len(body)}", *headers]
    return "\r\n".join([*head, "", ""]).encode() + body


BUSY = answer(503, b'{"message": "Busy"}', "Retry-After: 1")


@pytest.fixture
def script(home, monkeypatch):
    """The answers that a server of the test's own has yet to give."""
    answers = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.wfile.write(answers.pop(0))

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("PCX_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("PCX_TOKEN", "token")
        monkeypatch.setattr(time, "sleep", lambda _: None)
        yield answers
        server.shutdown()


def test_a_busy_server_is_asked_again_for_a_read_but_never_for_a_write(pcx, script):
    script += [BUSY, BUSY, answer(200, ROWS), BUSY, answer(200, b"{}")]
    assert pcx("sql", "SELECT 1").json["rows"] == [[1]]
    assert "HTTP 503: Busy" in pcx("create", "notes", {}, status=1).err
    assert len(script) == 1


def test_a_write_without_an_answer_warns_that_it_may_have_been_made(pcx, script):
    script += [b""]
    assert "check whether the change was made" in pcx("create", "notes", {}, status=1).err


def test_a_redirect_is_not_followed(pcx, script):
    script += [answer(302, b"", "Location: /elsewhere"), answer(200, b"{}")]
    assert "redirects to /elsewhere" in pcx("schema", status=1).err
    assert len(script) == 1


@pytest.mark.parametrize("body", [b"<html>", b"", b"[]", b'{"hello": 1}'])
@pytest.mark.parametrize("words", [["schema", "--csv"], ["sql", "SELECT 1"], ["search", "a", "b"]])
def test_another_kind_of_server_is_named_as_such(pcx, script, words, body):
    script += [answer(200, body)]
    assert "pcx app" in pcx(*words, status=1).err


def test_a_proxys_error_page_is_reduced_to_its_status(pcx, script):
    script += [answer(502, b"<html>")]
    assert pcx("schema", status=1).err == "pcx: HTTP 502: Reason\n"


def test_a_download_that_breaks_off_leaves_no_file(pcx, script, home):
    script += [answer(200, b'{"token": "t"}'), answer(200, b"half", length=8)]
    pcx("download", "notes", "id", "files", "--name", "a.txt", status=1)
    assert list(home.iterdir()) == []


def test_a_missing_file_is_not_blamed_on_the_id(pcx, script):
    script += [answer(200, b'{"token": "t"}'), answer(404, b"{}")]
    said = pcx("download", "notes", "id", "files", "--name", "a.txt", status=1).err
    assert "gives no file a.txt" in said


def test_a_message_that_its_one_detail_repeats_is_said_once(pcx, script):
    script += [answer(409, b'{"message": "Stale.", "data": {"revision": {"message": "Stale."}}}')]
    assert pcx("create", "notes", {}, status=4).err == "pcx: HTTP 409: revision: Stale.\n"


def test_a_closed_port_is_named(pcx, monkeypatch):
    monkeypatch.setenv("PCX_TOKEN", "token")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        assert f"cannot reach {url}" in pcx("--url", url, "schema", status=1).err


def test_request_leaves_an_answer_that_is_not_json_as_it_is(pcx, script):
    script += [answer(200, b"raw", "Content-Type: application/octet-stream")]
    assert pcx("request", "GET", "/export").out == "raw"


def test_a_file_shown_on_a_terminal_cannot_drive_it(pcx, script, monkeypatch):
    script += [answer(200, b'{"token": "t"}'), answer(200, b"\x1b]0;hello\x07\ta\r\nb\rc")]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = pcx("download", "notes", "id", "files", "--name", "a.txt", "-o", "-").out
    assert shown == "\\u001b]0;hello\\u0007\ta\nb\\u000dc\n"

"""Cases of large bodies, and of clients that stall."""

import selectors
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, cast

import httpx

from benchmarks.memory.cases import Case, Group, creates, posts, stalled, text, with_notes
from benchmarks.memory.site import NOTES, Send, Site
from pcx_worker.memory import MIB

UNFINISHED = f"POST {NOTES} HTTP\nContent-Length: 200000\r\n"


def forms(count: int, parts: Callable[[], list[Any]]) -> Case:
    def case(site: Site) -> list[Send]:
        form = httpx.Request("POST", site.worker.url, files=parts())
        headers = {"content-type": form.headers["content-type"]}
        return creates(count, form.read, headers=headers)(site)

    return case


def escaped_forms(size: int) -> Case:
    headers = {"content-type": "application/x-www-form-urlencoded"}
    return creates(4, lambda: b"body=" + b"%61%61a" * (size // 7), headers=headers)


def slow_readers(site: Site) -> list[Send]:
    def read(number: int) -> object:
        time.sleep(number / 2)
        with site.http.stream("GET", NOTES) as response:
            for _ in islice(response.iter_bytes(MIB), 24 - number):
                time.sleep(0.5)
        return response.status_code

    return [partial(read, number) for number in range(20)]


def trickles(count: int, seconds: float = 15) -> Case:
    """Clients that send a byte of a body every second, and come back when they are closed."""

    def connect(site: Site, clients: selectors.BaseSelector) -> None:
        client = socket.socket()
        client.setblocking(False)
        client.connect_ex(("127.0.0.1", site.worker.port))
        clients.register(client, selectors.EVENT_WRITE)

    def send(site: Site) -> str:
        head, closed = site.raw(UNFINISHED + "\r\n"), 0
        with selectors.DefaultSelector() as clients:
            for _ in range(count):
                connect(site, clients)
            end = time.monotonic() + seconds
            while (next_byte := time.monotonic() + 1) < end:
                while (left := next_byte - time.monotonic()) > 0:
                    for key, event in clients.select(left):
                        if event == selectors.EVENT_WRITE:
                            _send(key, head)
                            clients.modify(key.fd, selectors.EVENT_READ)
                        else:
                            _close(clients, key)
                            connect(site, clients)
                            closed += 1
                for key in clients.get_map().values():
                    if key.events == selectors.EVENT_READ:
                        _send(key, b"a")
            for key in list(clients.get_map().values()):
                _close(clients, key)
        return f"{closed} closed"

    return lambda site: [partial(send, site)]


def _send(key: selectors.SelectorKey, data: bytes) -> None:
    with suppress(OSError):
        cast(socket.socket, key.fileobj).send(data)


def _close(clients: selectors.BaseSelector, key: selectors.SelectorKey) -> None:
    cast(socket.socket, clients.unregister(key.fd).fileobj).close()


GROUPS = [
    Group(
        "Bodies",
        "plain",
        {
            "A 120 MiB batch with an emoji": posts(1, "/api/batch", lambda: text(120 * MIB, "😀")),
            "12 creates of 3 MB of {}": creates(
                12, lambda: b'{"data":[' + b"{}," * 999_000 + b"{}]}"
            ),
            "8 creates of 30 MiB": creates(8, lambda: text(30 * MIB)),
            "8 creates of 22 MiB": creates(8, lambda: text(22 * MIB)),
            "8 creates of 11 MiB with an emoji": creates(8, lambda: text(11 * MIB, "😀")),
            "4 URL-encoded forms of 31 MiB": escaped_forms(31 * MIB),
            "8 forms with 14 MiB of text": forms(8, lambda: [("body", (None, b"a" * 14 * MIB))]),
            "16 forms of 2,000 files": forms(16, lambda: [("photo", ("a", bytes(50_000)))] * 2000),
            "16 uploads of 50 MiB": forms(16, lambda: [("photo", ("a", bytes(50 * MIB)))]),
        },
    ),
    Group(
        "Connections",
        "plain",
        {
            "4,000 unfinished heads of 63 KiB": stalled(4000, "GET / HTTP\nA: " + "a" * 63_000),
            "4,000 requests with heads of 63 KiB": stalled(
                4000, f"{UNFINISHED}A: {'a' * 63_000}\r\n\r\n"
            ),
            "300 requests with 12,000 headers": stalled(
                300, UNFINISHED + "a:b\r\n" * 12_000 + "\r\n"
            ),
            "4,000 unfinished bodies of 127 KiB": stalled(4000, f"{UNFINISHED}\r\n{'a' * 130_000}"),
            "4,096 trickling bodies that reconnect": trickles(4096),
            "6,000 trickling bodies that reconnect": trickles(6000),
            "100 unread lists of 50 MiB": with_notes(
                10, 5 * MIB, stalled(100, f"GET {NOTES} HTTP\n\r\n", 6)
            ),
            "20 lists of 50 MiB, read slowly": with_notes(10, 5 * MIB, slow_readers),
            "1,000 clients that read no answer": with_notes(
                1, 300_000, stalled(1000, f"GET {NOTES} HTTP\n\r\n" * 20, 10)
            ),
            "4,000 clients that read no answer": with_notes(
                1, 300_000, stalled(4000, f"GET {NOTES} HTTP\n\r\n" * 20, 10)
            ),
        },
    ),
]

"""The worker's peak memory at each of its limits: python -m benchmarks.memory [WORD ...]

Each case gets a new worker with the limit that `init` writes. Another account reads and writes
throughout. The peak counts the worker's SQL runners too, as the supervisor does. It needs Linux.
"""

import argparse
import io
import json
import re
import resource
import socket
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import apsw
import httpx
import psutil
from PIL import Image

from benchmarks.report import figure, heading
from pcx_worker.memory import LIMIT_VARIABLE, MIB
from support.streams import Stream
from support.worker import Worker, write_app

LIMIT = 512 * MIB
NOTES, CARDS = "/api/collections/notes/records", "/api/collections/cards/records"
FOLDER = f"/api/collections/folders/records/{0:015}"
BULK, QUERY = "/api/context/bulk", "/api/context/query"
JSON = {"content-type": "application/json"}
MIGRATION = """
    from pcx_worker.sdk import *

    def up(app):
        rules = {f"{each}_rule": "" for each in ("list", "view", "create", "update", "delete")}
        app.save(Collection("folders", [EditorField("name")], **rules))
        folder = dict(collection_id="folders", max_select=1, cascade_delete=True)
        fields = [EditorField("body", max_size=40 << 20), JSONField("data", max_size=8 << 20),
                  FileField("photo", max_size=50 << 20), RelationField("folder", **folder),
                  NumberField("stars")]
        app.save(Collection("notes", fields, **rules))
        fields = [TextField(name) for name in "abcde"] + [RelationField("folder", **folder)]
        app.save(Collection("cards", fields, **rules))
        app.save(Collection("pings", [TextField("text")], **rules))
        settings = app.settings.copy()
        settings.batch.enabled, settings.batch.timeout = True, 60
        app.save(settings)
        users = app.find_collection("users")
        users.field("password").cost = 4
        app.save(users)
"""
SCRIPTS = """
    routerAdd("GET", "/heap", () => {
      for (const all = []; ; ) all.push("a".repeat(999) + all.length)
    })
    routerAdd("GET", "/rows", () => {
      for (const all = []; ; ) all.push($app.findAllRecords("cards"))
    })
    routerAdd("GET", "/fetch", (e) => {
      e.json(200, $http.send({ url: e.request.url.query().get("url") }).raw.length)
    })
"""
TABLES = {"notes": ["id", "body", "photo", "stars"], "cards": ["id", "a"], "pings": ["id", "text"]}
INDEX = {"collection": "cards", "columns": ["a"], "snippetColumn": "a"}
SHARED = {"authCollection": "users", "tables": TABLES, "timeoutMs": 20_000}
FILTERED = SHARED | {
    "snapshot": {"filters": dict.fromkeys(TABLES, "id > :requester OR id < :requester")},
    "search": {"indexes": {"cards": INDEX | {"isolation": "private"}}},
}
APPS = {
    "shared": {"pocketcontext.json": SHARED | {"search": {"indexes": {"cards": INDEX}}}},
    "filtered": {"pocketcontext.json": FILTERED},
    "plain": {"pocketcontext.json": SHARED},
    "scripted": {"pocketcontext.json": SHARED, "pb_hooks/main.pb.js": SCRIPTS},
}
Send = Callable[[], object]
"""Makes one request, and returns its status."""


class Site:
    """A worker, with the means to fill its database and to make requests of it."""

    def __init__(self, worker: Worker, closing: ExitStack) -> None:
        self.worker = worker
        self.closing = closing
        self.accounts = [worker.user(f"user{number}@example.com") for number in range(4)]
        self.http = self.accounts[0]

    def fill(self, table: str, count: int, **values: str) -> None:
        """Adds rows 0 to `count` as another program would. `values` are SQL of the number `n`."""
        with closing(apsw.Connection(str(self.worker.data_dir / "data.db"))) as db:
            db.set_busy_timeout(30_000)
            db.execute(
                f"WITH RECURSIVE each(n) AS (SELECT 0 UNION SELECT n + 1 FROM each LIMIT {count}) "
                f"INSERT INTO {table} ({', '.join(['id', *values])}) "
                f"SELECT {', '.join([row_id('n'), *values.values()])} FROM each"
            )

    def sender(
        self, method: str, path: str, body: object = None, who: int = 0, **options: Any
    ) -> Send:
        if body is not None:
            encoded = body if isinstance(body, bytes) else json.dumps(body).encode()
            options = {"content": encoded, "headers": JSON} | options

        def send() -> object:
            with self.accounts[who % 4].stream(method, path, **options) as response:
                start = [chunk[:300] for chunk in response.iter_bytes()][:1]
            is_tool_error = path == "/mcp" and b'"message' in b"".join(start)
            return "tool error" if is_tool_error else response.status_code

        return send

    def tool(self, name: str, **arguments: object) -> Send:
        params = {"name": name, "arguments": arguments}
        return self.sender(
            "POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        )

    def upload(self, name: str, content: bytes) -> dict[str, Any]:
        return self.http.post(NOTES, files={"photo": (name, content)}).raise_for_status().json()

    def stalled(self, count: int, request: bytes, seconds: float = 3) -> Send:
        """Connections that send `request`, and then neither send nor read."""

        def send() -> str:
            for _ in range(count):
                client = self.closing.enter_context(socket.socket())
                client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
                with suppress(ConnectionError):
                    client.connect(("127.0.0.1", self.worker.port))
                    client.sendall(request)
            time.sleep(seconds)
            return "stalled"

        return send


Case = Callable[[Site], list[Send]]


def row_id(number: str) -> str:
    return f"printf('%015d', {number})"


def long_text(size: int, end: str = "") -> str:
    return f"printf('%.{size}c', 'a') || '{end}'"


def text(size: int, end: str = "") -> bytes:
    return b'{"body":"' + b"a" * size + end.encode() + b'"}'


def posts(count: int, path: str, body: Callable[[], object], **options: Any) -> Case:
    return lambda site: [site.sender("POST", path, body(), **options)] * count


def creates(count: int, body: Callable[[], object], **options: Any) -> Case:
    return posts(count, f"{NOTES}?fields=id", body, **options)


def forms(count: int, parts: Callable[[], list[Any]]) -> Case:
    def case(site: Site) -> list[Send]:
        form = httpx.Request("POST", site.worker.url, files=parts())
        headers = {"content-type": form.headers["content-type"]}
        return creates(count, form.read, headers=headers)(site)

    return case


def escaped_forms(size: int) -> Case:
    headers = {"content-type": "application/x-www-form-urlencoded"}
    return creates(4, lambda: b"body=" + b"%61%61a" * (size // 7), headers=headers)


def picture(kind: str, mode: str, size: tuple[int, int] = (8000, 6000), **options: Any) -> bytes:
    Image.new(mode, size, "teal").save(photo := io.BytesIO(), kind, **options)
    return photo.getvalue()


def thumbnails(kind: str, mode: str, **options: Any) -> Case:
    def case(site: Site) -> list[Send]:
        note = site.upload(f"a.{kind}", picture(kind, mode, **options))
        path = f"/api/files/notes/{note['id']}/{note['photo']}?thumb=100x100"
        return [site.sender("GET", path)] * 2

    return case


def with_notes(count: int, size: int, case: Case, end: str = "") -> Case:
    """A case that finds so many long notes, all in folder 0."""

    def filled(site: Site) -> list[Send]:
        site.fill("folders", 1)
        site.fill("notes", count, body=long_text(size, end), folder=row_id("0"))
        return case(site)

    return filled


def with_cards(count: int, case: Case, **values: str) -> Case:
    """A case that finds so many cards, a thousand to a folder."""

    def filled(site: Site) -> list[Send]:
        site.fill("folders", count // 1000)
        site.fill("cards", count, folder=row_id("n / 1000"), **values)
        return case(site)

    return filled


def gets(count: int, path: str) -> Case:
    return lambda site: [site.sender("GET", path)] * count


def updates(site: Site) -> list[Send]:
    return [site.sender("PATCH", f"{NOTES}/{n:015}", {"stars": 1}) for n in range(16)]


def batch_of_updates() -> object:
    each = {"method": "PATCH", "body": {"stars": 1}}
    return {"requests": [each | {"url": f"{NOTES}/{n:015}"} for n in range(50)]}


def with_history(case: Callable[[Site, list[str]], list[Send]]) -> Case:
    """A case that finds 60 changes, each of which replaced 5 MiB of text."""

    def filled(site: Site) -> list[Send]:
        site.fill("notes", 1, body=long_text(5 * MIB))
        path, options = f"{NOTES}/{0:015}?fields=id", {"headers": JSON}
        written = (
            site.http.patch(path, content=text(5 * MIB, str(n)), **options) for n in range(60)
        )
        return case(site, [each.headers["x-context-change"] for each in written])

    return filled


def long_undo(site: Site) -> list[Send]:
    body = {"collection": "cards", "rows": [{"a": "a" * 5000}] * 1000}
    changes = [site.http.post(BULK, json=body).json()["change"] for _ in range(10)]
    return [site.sender("POST", "/api/context/undo", {"changes": changes, "dryRun": True})]


def file_reads(name: str, content: Callable[[], bytes]) -> Case:
    def case(site: Site) -> list[Send]:
        note = site.upload(name, content())
        return [site.tool("read_file", collection="notes", id=note["id"])] * 8

    return case


def markdown(source: str) -> Case:
    return posts(8, "/api/context/markdown", lambda: {"texts": [source[:250_000]]})


def from_accounts(count: int, path: str, body: object) -> Case:
    return lambda site: [site.sender("POST", path, body, who) for who in range(count)]


def topics(options: str, long: int, short: int) -> Case:
    """1,990 streams. The first `long` ask for 1,000 topics, and the others for `short`."""

    def subscribe(site: Site, number: int) -> object:
        wanted = [f"notes/{number}.{n}{options}" for n in range(1000 if number < long else short)]
        stream = Stream(site.worker.client(), *wanted)
        site.closing.callback(stream.__exit__)
        try:
            stream.__enter__()
        except httpx.HTTPStatusError as error:
            return error.response.status_code
        return 204

    return lambda site: [lambda: "/".join(sorted({str(subscribe(site, n)) for n in range(1990)}))]


def events(topic: str, write: Callable[[Site], Send]) -> Case:
    """300 streams that do not read, each with options of its own, and then one write."""

    def case(site: Site) -> list[Send]:
        for number in range(300):
            query = {"fields": "body,id" if number % 2 else "*", "expand": "cards_via_folder"}
            options = json.dumps({"query": query | {"n": number}})
            site.closing.enter_context(Stream(site.worker.client(), f"{topic}?options={options}"))
        send = write(site)
        return [lambda: (send(), time.sleep(3))[0]]

    return case


def stalled(count: int, request: str, seconds: float = 3) -> Case:
    def case(site: Site) -> list[Send]:
        head = f"HTTP/1.1\r\nHost: a\r\nAuthorization: {site.http.token}\r\n"
        return [site.stalled(count, request.replace("HTTP\n", head).encode(), seconds)]

    return case


def slow_readers(site: Site) -> list[Send]:
    def read(number: int) -> object:
        time.sleep(number / 2)
        with site.http.stream("GET", NOTES) as response:
            for _ in islice(response.iter_bytes(MIB), 24 - number):
                time.sleep(0.5)
        return response.status_code

    return [partial(read, number) for number in range(20)]


def repeated_expands(site: Site) -> list[Send]:
    site.fill("folders", 1, name=long_text(60_000))
    site.fill("cards", 1000, folder=row_id("0"))
    return gets(8, f"{CARDS}?perPage=1000&expand=folder")(site)


def many_dependants(site: Site) -> list[Send]:
    site.fill("folders", 1)
    site.fill("cards", 300_000, folder=row_id("0"))
    return [site.sender("DELETE", FOLDER)]


def fetches(site: Site) -> list[Send]:
    note = site.upload("a.bin", bytes(50 * MIB))
    url = f"{site.worker.url}/api/files/notes/{note['id']}/{note['photo']}"
    return [site.sender("GET", f"/fetch?url={url}")] * 4


def together(*cases: Case) -> Case:
    return lambda site: [send for case in cases for send in case(site)]


WIDE = dict.fromkeys("abcde", long_text(4999, "😀"))
WORDS = "replace(hex(randomblob(2400)), 'A', ' ')"
EXPAND = "/api/collections/folders/records?perPage=100&expand=cards_via_folder"
UNFINISHED = f"POST {NOTES} HTTP\nContent-Length: 200000\r\n"
GREEDY_SQL = {
    "sql": "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t LIMIT 1500) "
    "SELECT max(length(s)) FROM (SELECT "
    + " + ".join(f"length(group_concat(zeroblob(600) || n, '{k}'))" for k in range(90))
    + " AS s FROM t)"
}
OPTIONS = json.dumps({"query": {f"{key:x}": 10 for key in range(290)}}, separators=(",", ":"))
LONG_ANSWER = {"sql": "SELECT substr(body, 1, 100000) FROM notes"}
SEARCH = {"index": "cards", "query": "1 2 3 4 5 6 7 8 9 B C D E F", "match": "best", "limit": 100}
# Each group names the app that its cases run on.
CASES: list[tuple[str, str, dict[str, Case]]] = [
    (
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
    (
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
            "100 unread lists of 50 MiB": with_notes(
                10, 5 * MIB, stalled(100, f"GET {NOTES} HTTP\n\r\n", 6)
            ),
            "20 lists of 50 MiB, read slowly": with_notes(10, 5 * MIB, slow_readers),
            "1,000 clients that read no answer": with_notes(
                1, 300_000, stalled(1000, f"GET {NOTES} HTTP\n\r\n" * 20, 10)
            ),
            # These overflow the queue for a thread, so the other account may get its 503 too.
            "4,000 clients that read no answer": with_notes(
                1, 300_000, stalled(4000, f"GET {NOTES} HTTP\n\r\n" * 20, 10)
            ),
        },
    ),
    (
        "Reading records",
        "plain",
        {
            "8 lists of 50 MiB": with_notes(10, 5 * MIB, gets(8, NOTES)),
            "8 lists of 1,000 rows of full text fields": with_cards(
                1000, gets(8, f"{CARDS}?perPage=1000"), **WIDE
            ),
            "8 expands to 100,000 short records": with_cards(100_000, gets(8, EXPAND), a="'a'"),
            "8 expands to 30,000 long records": with_cards(30_000, gets(8, EXPAND), a=WIDE["a"]),
            "8 expands that repeat a record to 60 MB": repeated_expands,
            "8 updates that expand to 200 MiB": with_notes(
                40,
                5 * MIB,
                lambda site: (
                    [
                        site.sender(
                            "PATCH",
                            f"{FOLDER}?expand=notes_via_folder",
                            {},
                        )
                    ]
                    * 8
                ),
            ),
            "A thumbnail of a 48-megapixel JPEG": thumbnails("JPEG", "RGB"),
            "A thumbnail of a 48-megapixel PNG": thumbnails("PNG", "RGBA", compress_level=1),
            "8 Markdown texts of emphasis": markdown("*a* " * 70_000),
            "8 Markdown tables": markdown("|a|a|a|a|\n|-|-|-|-|\n" + "|||||\n" * 50_000),
        },
    ),
    (
        "Writing stored records",
        "plain",
        {
            "16 updates of 5 MiB rows with an emoji": with_notes(16, 5 * MIB, updates, "😀"),
            "4 batches that update 50 rows of 5 MiB": with_notes(
                50, 5 * MIB, posts(4, "/api/batch", batch_of_updates)
            ),
            "A delete that cascades to 600 MiB": with_notes(
                600,
                MIB,
                lambda site: [site.sender("DELETE", FOLDER)],
            ),
            "A delete that cascades to 300,000 rows": many_dependants,
            "8 bulk calls of 1,000 rows, 20 MB": posts(
                8, BULK, lambda: {"collection": "notes", "rows": [{"body": "a" * 20_000}] * 1000}
            ),
            "A bulk update of 600 rows of 1 MiB": with_notes(
                600,
                MIB,
                posts(
                    1,
                    BULK,
                    lambda: {"collection": "notes", "sql": "SELECT id, 1 AS stars FROM notes"},
                ),
            ),
            "4 bulk calls whose SQL gives 200 MB": with_cards(
                1000,
                posts(
                    4,
                    BULK,
                    lambda: {
                        "collection": "notes",
                        "sql": f"SELECT {long_text(200_000, '😀')} AS body FROM cards",
                    },
                ),
            ),
            "8 history pages of 10 MiB entries": with_history(
                lambda site, _: gets(8, "/api/context/changes")(site)
            ),
            "An undo of 60 changes of 10 MiB": with_history(
                lambda site, changes: [
                    site.sender("POST", "/api/context/undo", {"changes": changes})
                ]
            ),
            "An undo of one change, with 59 after it": with_history(
                lambda site, changes: [
                    site.sender("POST", "/api/context/undo", {"changes": changes[:1]})
                ]
            ),
            "An undo of 10,000 writes": long_undo,
        },
    ),
    (
        "MCP",
        "plain",
        {
            "16 upload_file of 3 MB": lambda site: (
                [
                    site.tool(
                        "upload_file", collection="notes", filename="a", base64="AAAA" * 1_000_000
                    )
                ]
                * 16
            ),
            "8 read_file of 32 MiB of text": file_reads(
                "a.txt", lambda: b"a" * (32 * MIB - 4) + "😀".encode()
            ),
            "8 read_file of a 48-megapixel PNG": file_reads(
                "a.png", lambda: picture("PNG", "RGBA", compress_level=1)
            ),
            "8 get_record that expand to 200 MiB": with_notes(
                40,
                5 * MIB,
                lambda site: (
                    [
                        site.tool(
                            "get_record",
                            collection="folders",
                            id=f"{0:015}",
                            expand="notes_via_folder",
                        )
                    ]
                    * 8
                ),
            ),
        },
    ),
    (
        "Realtime",
        "plain",
        {
            "1,990 streams with all the short topics that fit": topics("", 80, 37),
            "1,990 streams with topics of 290 options": topics(f"?options={OPTIONS}", 8, 3),
            "A 5 MiB event for 300 streams": events(
                "notes/*", lambda site: creates(1, lambda: text(5 * MIB))(site)[0]
            ),
            "An event that expands to 100 MB": with_cards(
                1000,
                events(
                    "folders/*",
                    lambda site: site.sender("PATCH", FOLDER, {}),
                ),
                **WIDE,
            ),
        },
    ),
    (
        "SQL and search",
        "shared",
        {
            "200 SQL answers of 1 MiB": with_notes(
                20, 200_000, from_accounts(200, QUERY, LONG_ANSWER)
            ),
            "16 statements that fill their heap": from_accounts(16, QUERY, GREEDY_SQL),
            "16 searches of 20 MB of text": with_cards(
                4000, from_accounts(16, "/api/context/search", SEARCH), a=WORDS
            ),
            "Full heaps, creates and unread lists together": together(
                from_accounts(60, QUERY, GREEDY_SQL),
                creates(4, lambda: b'{"data":[' + b"{}," * 999_000 + b"{}]}"),
                with_notes(10, 5 * MIB, stalled(20, f"GET {NOTES} HTTP\n\r\n", 6)),
            ),
        },
    ),
    (
        "Snapshots",
        "filtered",
        {
            "4 snapshots of 2 million rows": with_cards(
                2_000_000, from_accounts(4, QUERY, {"sql": "SELECT count(a) FROM cards"}), a="'a'"
            ),
            "4 snapshots of 22 MiB rows": with_notes(
                8, 22 * MIB, from_accounts(4, QUERY, {"sql": "SELECT count(body) FROM notes"}), "😀"
            ),
            "4 private indexes of 60 MB": with_cards(
                12_000,
                from_accounts(4, "/api/context/search", SEARCH),
                a="replace(printf('%.1000c', 'a'), 'a', n % 999 || 'B ')",
            ),
        },
    ),
    (
        "JavaScript",
        "scripted",
        {
            "A script that fills its heap": gets(1, "/heap"),
            "8 scripts that fill their heaps": gets(8, "/heap"),
            "4 scripts that hoard records": with_cards(1000, gets(4, "/rows"), a=WIDE["a"]),
            "4 scripts that fetch 50 MiB": fetches,
        },
    ),
]


@contextmanager
def watching(pid: int) -> Iterator[list[int]]:
    """Notes the memory of the worker and its runners. At twice the limit it kills the worker."""
    readings, done, worker = [0], threading.Event(), psutil.Process(pid)
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # This resets the kernel's own peak.

    def read() -> None:
        status = Path(f"/proc/{pid}/status").read_text()
        readings.extend(int(each) * 1024 for each in re.findall(r"VmHWM:\s*(\d+)", status))
        readings.append(sum(each.memory_info().rss for each in (worker, *worker.children())))

    def watch() -> None:
        while not done.wait(0.02):
            with suppress(psutil.Error, OSError):
                read()
                if max(readings[-2:]) > 2 * LIMIT:
                    worker.kill()

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield readings
    finally:
        time.sleep(0.05)
        done.set()
        thread.join()


def outcome(send: Send) -> object:
    try:
        return send()
    except httpx.TransportError:
        return "cut off"


def run(name: str, app: str, case: Case) -> None:
    env = {LIMIT_VARIABLE: str(LIMIT), "MALLOC_MMAP_THRESHOLD_": str(MIB)}
    with ExitStack() as stack:
        place = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder = write_app(place, {"pb_migrations/1_notes.py": MIGRATION} | APPS[app])
        worker = stack.enter_context(Worker(folder, env=env))
        other, sends = worker.user("other@example.com"), case(Site(worker, stack))
        pings, others, slowest = "/api/collections/pings/records", Counter[object](), 0.0
        with watching(worker.process.pid) as readings, ThreadPoolExecutor(len(sends)) as pool:
            sent = [pool.submit(outcome, send) for send in sends]
            while not others or not all(each.done() for each in sent):
                began = time.monotonic()
                others[outcome(lambda: other.post(pings, json={"text": "a"}).status_code)] += 1
                others[outcome(lambda: other.get(pings).status_code)] += 1
                slowest = max(slowest, time.monotonic() - began)
                time.sleep(0.1)
    peak, answers = max(readings), Counter(each.result() for each in sent)
    detail = f"{peak // MIB} MiB; answers {dict(answers)}; the other account waited {slowest:.1f} s"
    failed = "" if others.keys() == {200} else f" and FAILED: {dict(others)}"
    figure(name, peak / LIMIT, at_most=1, detail=detail + failed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="a group, or a part of some cases' names")
    parser.add_argument("--quick", action="store_true", help="only the first group")
    arguments = parser.parse_args()
    words = arguments.words or ([CASES[0][0]] if arguments.quick else [])
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000), most))
    heading("Peak memory / memory_limit")
    for group, app, cases in CASES:
        for name, case in cases.items():
            if not words or any(word in name or word == group for word in words):
                run(name, app, case)


if __name__ == "__main__":
    main()

"""The apps that the cases run on, and a worker that serves one of them."""

import json
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any

import apsw

from support.worker import Worker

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

    def raw(self, request: str) -> bytes:
        """Completes each request line that ends in `HTTP\\n`, and signs the request."""
        head = f"HTTP/1.1\r\nHost: a\r\nAuthorization: {self.http.token}\r\n"
        return request.replace("HTTP\n", head).encode()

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


def row_id(number: str) -> str:
    return f"printf('%015d', {number})"

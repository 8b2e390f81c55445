"""Hooks, rules and streams, beside PocketBase: python -m benchmarks.real_work [--quick]

Both servers get one folder. The Python hook file, which PocketBase ignores, applies `tracked`.
"""

import selectors
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import httpx

from benchmarks.peers.load import Call, paired_ratio, take_turns
from benchmarks.peers.servers import Server, copy_app, serving
from benchmarks.report import figure, heading, processor_ms
from pcx_worker.access import tokens
from pcx_worker.options import Options
from pcx_worker.runtime import open_app
from pcx_worker.sdk import App, JSONField, RelationField, TextField
from pcx_worker.sdk import conventions as c
from support.worker import write_app

STAFF = 300
POSTS = 20_000
ROOMS = 50
RECORDS = "/api/collections/{}/records".format
MEMBER = "room.seats_via_room.account ?= @request.auth.id"
GUEST_STREAMS, GUEST_TOPICS = 70, 1000
HOOKS = {
    "pb_hooks/audit.pb.js": """
        onRecordCreateRequest((e) => e.app.runInTransaction((app) => {
          e.app = app;
          e.record.set("author", e.auth.id);
          e.next();
          const row = new Record(app.findCollectionByNameOrId("trail"));
          row.set("text", `${e.record.collection().name} ${e.record.id}`);
          row.set("data", JSON.parse(JSON.stringify(e.record)));
          app.save(row);
        }), "notes");
    """,
    "pb_hooks/audit.py": """
        from pcx_worker.sdk import conventions

        def setup(app):
            conventions.tracked(app, "memos")
    """,
}


def build(folder: Path) -> list[str]:
    """Returns each account's token. All of them sit in the first room, and in one other."""
    folders = (folder / name for name in ("pb_data", "pb_migrations", "pb_hooks", "pb_public"))
    with open_app(Options(*folders, context_config=None)) as app, app.transaction():
        _create_collections(app)
        rooms = [app.create("rooms", {"id": f"{n:015}"}).id for n in range(ROOMS)]
        accounts = []
        for number in range(STAFF):
            account = app.new_record("users", {"email": f"{number}@example.com", "name": "Ann"})
            account.discard_password()
            app.save(account)
            app.create("user_directory", {"id": account.id, "name": "Ann"})
            accounts.append(account)
            for room in (rooms[0], rooms[1 + number % (ROOMS - 1)]):
                app.create("seats", {"room": room, "account": account.id})
        for number in range(POSTS):
            post = {"id": f"{number:015}", "room": rooms[number % ROOMS], "text": f"Post {number}"}
            app.sql("INSERT INTO posts (id, room, text) VALUES (:id, :room, :text)", post)
        made = [tokens.auth_token(account) for account in accounts]
    write_app(folder, HOOKS)
    return made


def _create_collections(app: App) -> None:
    def link(name: str, target: str) -> RelationField:
        return RelationField(name, collection_id=app.find_collection(target).id)

    c.create_accounts(app)
    c.create_audit_log(app)
    c.create_collection(app, "notes", TextField("text"), TextField("author"))
    c.create_collection(app, "trail", TextField("text"), JSONField("data"))
    c.create_collection(app, "memos", TextField("text"), *c.tracked_fields())
    c.create_collection(app, "rooms", TextField("name"))
    c.create_collection(
        app, "seats", link("room", "rooms"), link("account", "users"), unique=["account, room"]
    )
    c.create_collection(app, "posts", link("room", "rooms"), TextField("text"))
    c.allow(app, "notes", "memos", read=c.SIGNED_IN, create=c.SIGNED_IN)
    c.allow(app, "seats", "rooms", read=c.SIGNED_IN)
    c.allow(app, "posts", read=MEMBER, create=MEMBER)


def rates(servers: dict[str, Server], token: str, rounds: int, seconds: int) -> None:
    heading(f"Requests a second: 16 connections, one core, median of {rounds} x {seconds} s")

    def both(path: str, body: object = None) -> dict[str, Call]:
        return {name: Call(server, path, token, body) for name, server in servers.items()}

    note = {"text": "What was agreed"}
    hooked = both(RECORDS("notes"), note)
    tracked = hooked | {"pcx": both(RECORDS("memos"), note)["pcx"]}
    page = urlencode({"filter": f"room = '{1:015}'", "perPage": 50})
    for name, calls, target in (
        ("A create with a JavaScript hook", hooked, 0.7),
        ("A create with `tracked`, to that hook", tracked, 1),
        ("A list under a membership rule", both(f"{RECORDS('posts')}?{page}"), 1.8),
        ("One record under that rule", both(f"{RECORDS('posts')}/{1:015}"), 1.1),
    ):
        runs = take_turns(calls, rounds, seconds)
        detail = ", ".join(f"{who} {median(run[who] for run in runs):,.0f}" for who in calls)
        figure(name, paired_ratio(runs, *calls), at_least=target, detail=detail)


@contextmanager
def streams(
    server: Server, subscribers: list[tuple[str, list[str]]]
) -> Iterator[list[socket.socket]]:
    """An open stream for each token and list of topics that the server accepts."""
    with ExitStack() as stack:
        client = stack.enter_context(httpx.Client(base_url=server.url, trust_env=False))
        opened = []
        for token, topics in subscribers:
            address = client.base_url.host, client.base_url.port
            stream = stack.enter_context(socket.create_connection(address))
            stream.sendall(b"GET /api/realtime HTTP/1.1\r\nHost: bench\r\n\r\n")
            greeting = b""
            while b"}" not in greeting:
                greeting += stream.recv(4096)
            body = {"clientId": greeting.split(b'"')[-2].decode(), "subscriptions": topics}
            if client.post("/api/realtime", json=body, headers={"Authorization": token}).is_success:
                opened.append(stream)
        yield opened


def write_cost(server: Server, token: str, listeners: list[socket.socket], writes: int) -> float:
    """Milliseconds of processor time for a post, until each listener has it."""
    with (
        httpx.Client(
            base_url=server.url, headers={"Authorization": token}, trust_env=False
        ) as client,
        selectors.DefaultSelector() as selector,
    ):

        def post() -> None:
            for _ in range(writes):
                client.post(RECORDS("posts"), json={"room": f"{0:015}"}).raise_for_status()
                for stream in listeners:
                    selector.register(stream, selectors.EVENT_READ)
                while selector.get_map():
                    if not (ready := selector.select(30)):
                        raise SystemExit("an event did not arrive")
                    for key, _ in ready:
                        if b'"action"' in key.fileobj.recv(65536):
                            selector.unregister(key.fileobj)
            time.sleep(0.2)  # Work that follows the answer counts too.

        return processor_ms(server.pid, post) / writes


def realtime(servers: dict[str, Server], staff: list[str], rounds: int) -> None:
    heading("Realtime: processor time of a write")
    own, runs = servers["pcx"], []
    with ExitStack() as stack:
        members = [(token, ["posts/*"]) for token in staff]
        listeners = {name: stack.enter_context(streams(servers[name], members)) for name in servers}
        for _ in range(rounds):
            runs.append({n: write_cost(servers[n], staff[0], listeners[n], 20) for n in servers})
    detail = ", ".join(f"{who} {median(run[who] for run in runs):.0f} ms" for who in servers)
    ratio = paired_ratio(runs, "PocketBase", "pcx")
    figure(f"To {STAFF} members: PocketBase / pcx", ratio, at_least=2, detail=detail)
    alone = write_cost(own, staff[0], [], 200)
    topics = [f"posts/*?x={number}" for number in range(GUEST_TOPICS)]
    for name, subscribers in (
        (f"With {STAFF} idle streams, to none", [(token, ["notes/*"]) for token in staff]),
        (f"With {GUEST_STREAMS} guests of {GUEST_TOPICS} topics", [("", topics)] * GUEST_STREAMS),
    ):
        with streams(own, subscribers):
            cost = write_cost(own, staff[0], [], 200)
        figure(name, cost / alone, at_most=5, detail=f"{cost:.2f} / {alone:.2f} ms")


def main() -> None:
    rounds, seconds = (1, 1) if "--quick" in sys.argv else (5, 2)
    with tempfile.TemporaryDirectory(prefix="pcx-bench-") as scratch, ExitStack() as running:
        source = Path(scratch) / "source"
        staff = build(source)
        servers = {
            name: running.enter_context(serving(name, copy_app(source, name, {"rooms": ["id"]})))
            for name in ("pcx", "PocketBase")
        }
        rates(servers, staff[0], rounds, seconds)
        realtime(servers, staff, rounds)


if __name__ == "__main__":
    main()

"""The bundled chat with 300 staff: python -m benchmarks.company [--quick] [--costs | --load]

Of the messages, 70 % are public. The rest are in 1,500 direct conversations, ten for each account.
Costs are the processor time of the worker and its runners, under a real supervisor.
"""

import json
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

from benchmarks.report import figure, heading, processor_ms
from support.deployment import REPOSITORY, Deployment

APP = "chat"
STAFF = 300
POLL_SECONDS = 4
FEED = """
    SELECT max(ch.seq) AS seq, c.title, u.name, m.id, m.body FROM changes ch
    JOIN messages m ON m.id = ch.record AND ch.collection = 'messages'
    JOIN conversations c ON c.id = m.conversation JOIN user_directory u ON u.id = m.author
    WHERE ch.seq > ? AND NOT m.deleted GROUP BY m.id ORDER BY 1
"""
# The subquery rules an extract out, so this runs on a whole snapshot, by the same plan.
WHOLE_FEED = FEED.replace("?", "(SELECT ?)")
NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT {})".format
KEY = "printf('{}%014d', {})".format
WHEN = "strftime('%Y-%m-%d %H:%M:%fZ', 1700000000 + i * 30, 'unixepoch')"


def fill(database: Path, messages: int) -> None:
    """Account number `STAFF` is a visitor."""
    direct = "100 + abs(random()) % 1500"
    with closing(apsw.Connection(str(database))) as db:
        db.execute(
            f"""
            PRAGMA cache_size = -400000; BEGIN;
            {NUMBERS(STAFF + 1)} INSERT INTO users (id, email, name, verified, tokenKey) SELECT
                {KEY("u", "i")}, i || '@example.com', 'Person ' || i, 1, hex(randomblob(25)) FROM n;
            INSERT INTO user_directory (id, name) SELECT id, name FROM users;
            {NUMBERS(STAFF)} INSERT INTO team_members (account, is_admin)
                SELECT {KEY("u", "i")}, i = 0 FROM n;
            {NUMBERS(1600)} INSERT INTO conversations (id, title, kind, status, revision)
                SELECT {KEY("c", "i")}, 'Topic ' || i, iif(i < 100, 'public', 'private'), 'open', 1
                FROM n;
            {NUMBERS(3000)} INSERT INTO memberships (conversation, account, active, revision)
                SELECT {KEY("c", "100 + i / 2")},
                    {KEY("u", f"(i / 2 + i % 2 * (1 + i / 600)) % {STAFF}")}, 1, 1 FROM n;
            {NUMBERS(messages)} INSERT INTO messages
                (id, conversation, author, body, revision, created_by, created, updated)
                SELECT 'm' || lower(hex(randomblob(7))),
                    {KEY("c", f"iif(i % 10 < 7, i / 10 % 100, {direct})")},
                    {KEY("u", f"i % {STAFF}")},
                    'Message ' || i || ' about the release, and what is left to do before it', 1,
                    {KEY("u", f"i % {STAFF}")}, {WHEN}, {WHEN} FROM n;
            INSERT INTO changes (seq, conversation, collection, record, action)
                SELECT rowid, conversation, 'messages', id, 'create' FROM messages;
            COMMIT;
            """
        )


class Chat:
    def __init__(self, host: Deployment, messages: int) -> None:
        self.host, self.messages = host, messages
        made = json.loads(
            host.do("account", APP, "add", "root@example.com", "--superuser", "--json")
        )
        login = {"identity": "root@example.com", "password": made["password"]}
        root = host.http(APP, "/api/collections/_superusers/auth-with-password", login)[1]["token"]
        path = "/api/collections/users/impersonate/u{:014}".format
        self.tokens = [
            host.http(APP, path(n), {}, token=root)[1]["token"] for n in range(STAFF + 1)
        ]

    def send(self, who: int, path: str, body: dict) -> dict:
        status, answer = self.host.http(APP, path, body, token=self.tokens[who])
        if status != 200:
            raise RuntimeError(f"{status} {answer.get('message')}")
        return answer

    def feed(self, who: int, sql: str = WHOLE_FEED) -> None:
        body = {"sql": sql, "params": [self.messages - 50]}
        assert self.send(who, "/api/context/query", body)["rows"]

    def create(self, who: int, collection: str, **fields: object) -> str:
        return self.send(who, f"/api/collections/{collection}/records", fields)["id"]

    def cost(self, action: Callable[[], object], times: int = 1) -> float:
        """Milliseconds of processor time for each call."""
        worker = self.host.status(APP)["pid"]
        return processor_ms(worker, lambda: [action() for _ in range(times)]) / times

    def disk_ratio(self) -> float:
        files = (self.host.root / "tmp").glob("*/*.db")
        database = self.host.data(APP) / "data.db"
        return sum(each.stat().st_size for each in files) / database.stat().st_size


@contextmanager
def serving(messages: int) -> Iterator[Chat]:
    with tempfile.TemporaryDirectory(prefix="pcx-bench-") as root, Deployment(root) as host:
        (host.root / "tmp").mkdir()
        host.defaults = {"env": {"PCX_RATE_LIMITS": "false"}}
        host.add(APP, REPOSITORY / "apps" / "chatcontext")
        host.launch({"TMPDIR": str(host.root / "tmp")}).wait_for(APP, "ready")
        fill(host.data(APP) / "data.db", messages)
        yield Chat(host, messages)
        log = (host.data(APP).parent / "logs" / "worker.log").read_text()
        print(*(line[-600:] for line in log.splitlines() if '"exception"' in line), sep="\n")


def costs(chat: Chat) -> None:
    def start_runner() -> None:
        chat.send(0, "/api/context/query", {"sql": "SELECT 1"})

    def first_query(who: int) -> float:
        return chat.cost(lambda: chat.feed(who))

    def after(change: Callable[[int], object], who: int) -> float:
        chat.feed(who)
        return statistics.median((change(n), first_query(who))[1] for n in range(5))

    def ratio(name: str, value: float, against: float, at_most: float) -> None:
        figure(name, value / against, at_most=at_most, detail=f"{value:.1f} / {against:.1f} ms")

    start_runner()
    extracts = chat.cost(lambda: [chat.feed(who, FEED) for who in range(STAFF)]) / STAFF
    figure("The feed on extracts, from cold, all staff in turn", extracts, "ms")
    figure("The same, repeated by one account", chat.cost(lambda: chat.feed(0, FEED), 50), "ms")
    build = first_query(0)
    warm = chat.cost(lambda: chat.feed(0), 50)
    figure("The first account's first query", build, "ms")
    figure("A warm feed query", warm, "ms")
    colleague = statistics.median(map(first_query, range(1, 10)))
    ratio("A colleague's first query, to a build", colleague, build, 0.05)
    opened = after(
        lambda n: chat.create(STAFF, "conversations", kind="support", title=f"Help {n}"), 9
    )
    ratio("After a visitor opens a thread, to warm", opened, warm, 5)

    def grant(_: int) -> None:
        chat.create(20, "conversations", kind="private", title="Plans", invited=[f"u{9:014}"])

    ratio("After a grant, to warm", after(grant, 9), warm, 5)
    added = after(lambda n: chat.host.do("account", APP, "add", f"new{n}@example.com"), 9)
    ratio("After `account add`, to a build", added, build, 0.02)
    chat.host.do("restart", APP)
    ratio("After `restart`, to a build", first_query(9), build, 0.15)
    chat.host.do("stop", APP)
    chat.host.do("start", APP)
    ratio("After `stop` and `start`, to a build", first_query(9), build, 0.15)
    with ThreadPoolExecutor(8) as threads:
        each = chat.cost(lambda: list(threads.map(chat.feed, range(STAFF)))) / STAFF
    figure("The feed on snapshots, all staff in turn", each, "ms")
    figure(f"Disk for {STAFF} accounts, to the database", chat.disk_ratio(), at_most=6)


def load(chat: Chat, seconds: float) -> None:
    """Each client keeps to its schedule, but has one request open at a time."""
    failures: Counter[str] = Counter()
    waits: list[float] = []
    started = time.monotonic()

    def repeat(offset: float, every: float, action: Callable[[], object]) -> None:
        due = started + offset
        while (due := max(due, time.monotonic())) < started + seconds:
            time.sleep(max(due - time.monotonic(), 0))
            try:
                action()
            except (RuntimeError, OSError, AssertionError) as error:
                failures[str(error)] += 1
            waits.append(time.monotonic() - due)
            due += every

    clients = [
        (n * POLL_SECONDS / STAFF, POLL_SECONDS, lambda n=n: chat.feed(n, FEED))
        for n in range(STAFF)
    ]
    clients += [
        (0, 1, lambda: chat.create(1, "messages", conversation=f"c{0:014}", body="Any news?")),
        (0, 10, lambda: chat.create(2, "conversations", kind="public", title=f"New {len(waits)}")),
        (seconds / 2, seconds, lambda: chat.host.do("restart", APP)),
    ]
    threads = [threading.Thread(target=repeat, args=client) for client in clients]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    figure(
        "Failed requests",
        failures.total(),
        "",
        at_most=0,
        detail=f"of {len(waits)} {dict(failures)}",
    )
    figure("Requests answered each second", len(waits) / (time.monotonic() - started), "/s")
    figure("Median wait", statistics.median(waits), "s", detail=f"longest {max(waits):.1f} s")
    figure("Disk, to the database", chat.disk_ratio(), at_most=6)


def main() -> None:
    quick = "--quick" in sys.argv
    if "--load" not in sys.argv:
        messages = 20_000 if quick else 200_000
        heading(f"Chat, {STAFF} staff, {messages:,} messages: processor time")
        with serving(messages) as chat:
            costs(chat)
    if "--costs" not in sys.argv:
        messages, seconds = (50_000, 16) if quick else (500_000, 60)
        heading(f"Chat, {messages:,} messages: all poll for {seconds} s, from cold, with a restart")
        with serving(messages) as chat:
            load(chat, seconds)


if __name__ == "__main__":
    main()

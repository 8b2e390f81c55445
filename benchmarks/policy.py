"""The bundled chat's record API under its policy, against the rules that it had before."""

import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.report import figure, heading
from pcx_worker.app import App
from pcx_worker.options import Options
from pcx_worker.records.query.access import find_visible, view_rule
from pcx_worker.records.query.listing import list_records
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.runtime import open_runtime

CHAT = Path(__file__).parents[1] / "apps" / "chatcontext"
STAFF, CHANNELS, PRIVATE, THREADS = 300, 30, 600, 2000
MESSAGES = 20_000 if "--quick" in sys.argv else 200_000
ONE_CHANNEL = {"filter": "conversation = 'c0'", "sort": "-created"}
# Who lists what, and with which query.
LISTS = {
    "A channel's latest messages": ("u1", "messages", ONE_CHANNEL),
    "A support thread's messages": ("u1", "messages", {"filter": "conversation = 'c1000'"}),
    "All messages": ("u1", "messages", {}),
    "All messages, without a total": ("u1", "messages", {"skipTotal": "1"}),
    "All messages, newest first": ("u1", "messages", {"sort": "-created", "skipTotal": "1"}),
    "A visitor's messages": ("u400", "messages", {}),
    "Conversations": ("u1", "conversations", {}),
}


def fill(app: App) -> None:
    chance, closed = random.Random(1), range(CHANNELS, CHANNELS + PRIVATE)
    total = closed.stop + THREADS

    def place() -> str:
        return f"c{chance.randrange(CHANNELS if chance.random() < 0.7 else total)}"

    rows = {
        "users (id, tokenKey)": [(f"u{n}",) * 2 for n in range(STAFF + THREADS)],
        "team_members (account)": [(f"u{n}",) for n in range(STAFF)],
        "conversations (id, title, kind, visitor)": [
            *((f"c{n}", f"c{n}", "public", "") for n in range(CHANNELS)),
            *((f"c{n}", "", "private", "") for n in closed),
            *((f"c{closed.stop + n}", "", "support", f"u{STAFF + n}") for n in range(THREADS)),
        ],
        "memberships (conversation, account, active)": [
            (f"c{n}", f"u{member}", 1) for n in closed for member in chance.sample(range(STAFF), 5)
        ],
        "messages (id, conversation, body, created)": [
            (f"m{n}", place() if n else "c0", "x" * 100, f"{n:09}") for n in range(MESSAGES)
        ],
    }
    with app.transaction() as transaction:
        for table, values in rows.items():
            marks = ", ".join("?" * len(values[0]))
            transaction.connection.executemany(f"INSERT INTO {table} VALUES ({marks})", values)


def least_time(action: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        began = time.thread_time()
        action()
        times.append(time.thread_time() - began)
    return min(times) * 1000


def measure(folder: Path, *, enforced: bool) -> dict[str, float]:
    migrations = shutil.copytree(CHAT / "pb_migrations", folder / "pb_migrations")
    for path in () if enforced else migrations.glob("[4-9]_*.py"):
        path.unlink()
    config = CHAT / "pocketcontext.json" if enforced else None
    options = Options(folder / "data", migrations, folder / "hooks", folder / "public", config)
    with (runtime := open_runtime(options)).closing:
        fill(app := runtime.app)

        def listing(account: str, table: str, query: dict[str, str]) -> float:
            info = RequestInfo(app.find_record("users", account), query=query)
            return least_time(lambda: list_records(app, app.collections.require(table), info))

        info, table = (
            RequestInfo(app.find_record("users", "u1")),
            app.collections.require("messages"),
        )
        one = least_time(lambda: find_visible(app, table, "m0", view_rule(app, table, info), info))
        return {name: listing(*case) for name, case in LISTS.items()} | {"One message": one}


def main() -> None:
    heading(f"Processor time under the policy, over that under rules: {MESSAGES:,} messages")
    with tempfile.TemporaryDirectory() as folder:
        rules = measure(Path(folder, "rules"), enforced=False)
        policy = measure(Path(folder, "policy"), enforced=True)
    for name, was in rules.items():
        detail = f"{policy[name]:.2f} ms; {was:.2f} ms"
        figure(name, policy[name] / was, at_most=1.5, detail=detail)


if __name__ == "__main__":
    main()

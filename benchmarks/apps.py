"""Each bundled app's common reads and writes: python -m benchmarks.apps [--quick] [APP ...]

The app's busiest table is grown from its sample data to 5,000 rows, and then to 10 and 100 times
that. A figure is the processor time of one request, in the worker and its runners.
"""

import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import apsw
import psutil

from benchmarks.company import NUMBERS, WHEN
from benchmarks.report import heading, processor_ms
from pcx_worker.sdk.testing import Client, RequestError, RunningApp
from support.worker import ROOT

ROUNDS = 3


class Busiest(NamedTuple):
    table: str
    text: str
    """A column to write."""
    copied: tuple[str, ...] = ()
    """What a new row takes from a sample row."""
    edited: bool = True


APPS = {
    "account": Busiest("claims", "title", ("amount_minor", "currency", "spent_on"), edited=False),
    "chat": Busiest("messages", "body", ("conversation",)),
    "deal": Busiest("notes", "body", ("deal",)),
    "link": Busiest("companies", "universal_name", ("name",), edited=False),
    "notify": Busiest("comments", "body", ("notification",), edited=False),
    "observe": Busiest("operations", "client_key", ("source",), edited=False),
    "people": Busiest("hr_notes", "body", ("employee",), edited=False),
    "raise": Busiest("organizations", "name"),
    "task": Busiest("issues", "title", ("project",)),
    "wiki": Busiest("passages", "locator", ("source", "rendition", "text"), edited=False),
}


def grow(database: Path, table: str, sample_id: str, rows: int) -> None:
    """Repeats one row. Each unique index gets a new value in its last plain column."""
    with closing(apsw.Connection(str(database))) as db:
        db.set_busy_timeout(10_000)
        kinds = dict(db.execute("SELECT name, type FROM pragma_table_info(?)", (table,)))
        values = {name: f"t.`{name}`" for name in kinds}
        start = db.execute(f"SELECT count(*) FROM {table}").get
        for (name,) in db.execute(
            "SELECT c.name FROM pragma_index_list(?) i, pragma_index_info(i.name) c "
            "WHERE i.`unique` AND c.name NOTNULL "
            "AND c.seqno = (SELECT max(seqno) FROM pragma_index_info(i.name))",
            (table,),
        ).fetchall():
            number = f"{start + 1000} + i"
            values[name] = f"t.`{name}` || '-' || ({number})" if kinds[name] == "TEXT" else number
        values["id"] = "'x' || lower(hex(randomblob(7)))"
        values |= dict.fromkeys(kinds.keys() & {"created", "updated"}, WHEN)
        db.execute(
            f"PRAGMA cache_size = -400000; {NUMBERS(rows - start)} "
            f"INSERT INTO {table} ({', '.join(f'`{name}`' for name in values)}) "
            f"SELECT {', '.join(values.values())} FROM {table} t, n WHERE t.id = ?",
            (sample_id,),
        )


def requests(app: RunningApp, ada: Client, busiest: Busiest, row: dict) -> dict[str, Callable]:
    table, numbers = busiest.table, iter(range(10**9))
    config = json.loads((app.folder / "pocketcontext.json").read_text())
    listing = partial(ada.call, "GET", f"/api/collections/{table}/records")
    made = []

    def create() -> None:
        fields = {name: row[name] for name in busiest.copied}
        made.append(ada.create(table, **fields, **{busiest.text: f"new-{next(numbers)}"}))

    found = {
        "SQL: one row": lambda: ada.sql(f"SELECT * FROM {table} WHERE id = ?", row["id"]),
        "SQL: newest 50": lambda: ada.sql(f"SELECT * FROM {table} ORDER BY created DESC LIMIT 50"),
        "REST: one row": lambda: ada.get(table, row["id"]),
        "REST: first page": listing,
        "REST: newest page": lambda: listing(params={"sort": "-created", "skipTotal": 1}),
        "REST: user_directory": lambda: ada.records("user_directory"),
        "Create": create,
    }
    if busiest.edited:
        found["Update"] = lambda: ada.revise(made.pop(), **{busiest.text: f"Edit {next(numbers)}"})
    found["Create, then SQL"] = lambda: (create(), found["SQL: one row"]())
    for alias, index in config.get("search", {}).get("indexes", {}).items():
        if index["collection"] == table:
            found["Search: a rare word"] = partial(ada.search, alias, "new")
    if table == "messages":
        visitor = sign_in(app, "vic")
        found["REST: a visitor's user_directory"] = lambda: visitor.records("user_directory")
        found["SQL: a visitor's user_directory"] = lambda: (
            create(),
            visitor.sql("SELECT * FROM user_directory"),
        )
    if table == "issues":
        found["SQL: open issues, by key"] = lambda: ada.sql(
            "SELECT key, title FROM issues WHERE status != 'done' ORDER BY key LIMIT 50"
        )
    return found


def sign_in(app: RunningApp, name: str) -> Client:
    (account,) = app.superuser.records("users", filter=f"email = '{name}@example.com'")
    password = "a long enough password"
    app.superuser.update("users", account["id"], password=password, passwordConfirm=password)
    return app.login(account["email"], password)


def measure(name: str, sizes: list[int]) -> None:
    busiest, figures = APPS[name], dict[str, list[str]]()
    with tempfile.TemporaryDirectory(prefix="pcx-bench-") as folder:
        data, env = Path(folder) / "pb_data", {"TMPDIR": folder, "PCX_RATE_LIMITS": "false"}
        app = RunningApp(ROOT / "apps" / f"{name}context", data, sample=True, env=env)
        try:
            (worker,) = psutil.Process().children()
            ada = sign_in(app, "ada")
            row = ada.sql(f"SELECT * FROM {busiest.table} LIMIT 1")[0]
            actions = requests(app, ada, busiest, row)
            for size in sizes:
                grow(data / "data.db", busiest.table, row["id"], size)
                for label, action in actions.items():
                    try:
                        action()
                        times = [processor_ms(worker.pid, action) for _ in range(ROUNDS)]
                        result = f"{statistics.median(times):.1f}"
                    except RequestError as error:
                        result = f"HTTP {error.response.status_code}"
                    figures.setdefault(label, []).append(result)
        finally:
            app.stop()
    heading(f"{name}context: ms at {', '.join(f'{size:,}' for size in sizes)} {busiest.table}")
    for label, results in figures.items():
        print(f"{label:<36}{''.join(f'{each:>10}' for each in results)}", flush=True)


def main() -> None:
    sizes = [5000, 50_000] if "--quick" in sys.argv else [5000, 50_000, 500_000]
    for name in [word for word in sys.argv[1:] if word in APPS] or APPS:
        measure(name, sizes)


if __name__ == "__main__":
    main()

"""Many accounts over fewer snapshots: every answer equals that of a snapshot built from scratch."""

import os
import random
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from pcx_worker.reads.slots import Deadline
from pcx_worker.reads.snapshots import choice
from pcx_worker.reads.snapshots.snapshot import Snapshot
from pcx_worker.store.database import Database
from pcx_worker.store.outside import CommandNotes
from support.in_process_app import InProcessApp, failure
from support.random_sql import WORDS

ACCOUNTS = ["ann", "bob", "cy", "dee", "eve", "flo", "gus", "7"]
ROOMS = [f"r{number}" for number in range(9)] + ["R1", "", "1.0"]
COLUMNS = {name: ["id", "owner", "room", "label"] for name in ("rooms", "posts", "pins", "logs")}
POLICY = {"seats": ["id", "owner", "room", "label"], "staff": ["id", "owner", "room", "label"]}
SEATS = "(SELECT room FROM seats WHERE owner = :requester)"
STAFF = "EXISTS (SELECT 1 FROM staff WHERE owner = :requester)"
TERMS = [
    f"room IN {SEATS}",
    f"room NOT IN {SEATS}",
    f"room COLLATE NOCASE IN {SEATS}",
    "room IN (SELECT room COLLATE NOCASE FROM seats WHERE owner = :requester)",
    "room IN (SELECT nullif(room, 'r2') FROM seats WHERE owner = :requester)",
    "room IN (SELECT CAST(room AS INTEGER) FROM seats WHERE owner = :requester)",
    "room IN (SELECT room FROM seats WHERE owner = :requester ORDER BY id LIMIT 1)",
    f"room IN (SELECT room FROM rooms WHERE label < 'd' OR room IN {SEATS})",
    "room IN (SELECT room FROM seats WHERE owner = :requester AND id < {table}.id)",
    "owner IN (SELECT owner FROM posts WHERE label = 'ant')",
    "owner = :requester",
    ":requester = {table}.owner",
    "owner > :requester",
    STAFF,
    "(SELECT max(room) FROM staff WHERE owner = :requester) > 'r3'",
    "label BETWEEN 'b' AND 'e'",
    f"CASE WHEN label < 'c' AND {STAFF} AND 1 THEN 1 ELSE owner = :requester END",
    "room < 'r3'",
]
# Most filters are made of the terms that let a snapshot move.
TERMS += 6 * [f"room IN {SEATS}", f"room NOT IN {SEATS}", "owner = :requester", "room < 'r3'"]
FILTERS = {
    "rooms": f"owner = :requester OR {STAFF} AND (label < 'd' OR room IN {SEATS})",
    "posts": f"room < 'r3' OR room IN {SEATS} OR owner = :requester",
    "pins": f"NOT (room IN {SEATS} AND owner != 'ann') AND (label > 'b' OR {STAFF})",
    "logs": "EXISTS (SELECT 1 FROM seats s WHERE s.owner = :requester AND s.room = logs.room)",
}
INDEX = {"collection": "posts", "columns": ["label"], "snippetColumn": "label"}
SEARCH = {"indexes": {"pages": INDEX | {"isolation": "private"}}}


def random_filter(pick, table, depth=2):
    if not depth or pick.random() < 0.2:
        return pick.choice(["", "", "", "NOT "]) + pick.choice(TERMS).format(table=table)
    parts = (random_filter(pick, table, depth - 1) for _ in range(2))
    return pick.choice(["({})", "({})", "NOT ({})", "{}"]).format(
        pick.choice([" AND ", " OR ", " OR "]).join(parts)
    )


class Company:
    """An app that is written to in every way, and stopped in every way."""

    def __init__(self, folder, seed):
        self.folder, self.random, self.filters = folder, random.Random(seed), FILTERS
        self.space = InProcessApp(folder)
        for table in COLUMNS | POLICY:
            self.space.collection(table, "owner, room, label", ["room", "label, owner"])
        self.space.write(";".join(self.change(inserting=True) for _ in range(250)))
        self.back_up()
        self.start()

    def start(self):
        snapshot = {"filters": self.filters, "policyTables": POLICY}
        self.space.start(COLUMNS, snapshot=snapshot, search=SEARCH)

    def change(self, inserting=False):
        pick = self.random.choice
        table = pick([*COLUMNS, "posts", "posts", "seats", "seats", "staff"])
        values = {
            "id": f"k{self.random.randrange(4 if table == 'staff' else 60)}",
            "owner": pick(ACCOUNTS),
            "room": pick(ROOMS),
            "label": " ".join(self.random.choices(WORDS, k=pick([1, 1, 3]))),
        }
        column, where = pick(["owner", "room", "label"]), f"WHERE id = '{values['id']}'"
        changes = [
            f"INSERT OR REPLACE INTO {table} ({', '.join(values)}) VALUES {tuple(values.values())}",
            f"UPDATE {table} SET {column} = '{values[column]}' {where}",
            f"DELETE FROM {table} {where}",
        ]
        return changes[0] if inserting else self.random.choices(changes, [3, 3, 1])[0]

    def from_outside(self):
        with closing(apsw.Connection(str(self.folder / "data.db"))) as connection:
            connection.execute(";".join(self.change() for _ in range(4)))

    def command(self):
        with closing(Database(self.folder / "data.db")) as db:
            db.observe(CommandNotes())
            with db.transaction() as transaction:
                transaction.connection.execute(f"{self.change()}; {self.change()}")

    def litestream(self):
        self.space.write_from_outside(
            "CREATE TABLE IF NOT EXISTS _litestream_seq (id INTEGER PRIMARY KEY, seq INTEGER);"
            "INSERT INTO _litestream_seq VALUES (1, 1) ON CONFLICT DO UPDATE SET seq = seq + 1;"
            "PRAGMA wal_checkpoint(TRUNCATE)"
        )

    def back_up(self):
        (self.folder / "backup.db").unlink(missing_ok=True)
        self.space.write_from_outside("VACUUM INTO ?", (str(self.folder / "backup.db"),))

    def restore(self):
        shutil.copy2(self.folder / "backup.db", self.folder / "data.db")

    def reconfigure(self):
        table = self.random.choice(list(COLUMNS))
        self.filters = self.filters | {table: random_filter(self.random, table)}

    def restart(self, meanwhile=None):
        self.space.service.leave_snapshots()
        self.kill(meanwhile)

    def kill(self, meanwhile=None):
        self.space.close()
        if meanwhile:
            meanwhile()
        self.space = InProcessApp(self.folder)
        self.start()

    def hand_over(self):
        old = self.space
        old.db.step_aside(None)
        self.space = InProcessApp(self.folder)
        self.start()
        old.service.announce_leaving()
        self.space.write(self.change())
        old.rows("SELECT count(*) FROM posts", self.random.choice(ACCOUNTS))
        old.service.leave_snapshots()
        old.close()

    def step(self):
        while_down = [None, None, self.from_outside, self.command, self.restore, self.reconfigure]
        steps = {
            lambda: self.space.write(self.change()): 40,
            lambda: None: 20,
            self.command: 6,
            self.from_outside: 4,
            self.litestream: 6,
            self.back_up: 1,
            lambda: self.restart(self.random.choice(while_down)): 3,
            self.hand_over: 1,
            self.kill: 0.3,
        }
        for step in self.random.choices(list(steps), list(steps.values()), k=2):
            step()

    def from_scratch(self, who):
        """Plain SQLite's idea of the account's rows, which shares no code with the server."""
        copy = apsw.Connection(":memory:")
        with self.space.db.reading() as source:
            for table, predicate in self.filters.items():
                rows = source.execute(
                    f"SELECT id, owner, room, label FROM {table} WHERE {predicate} ORDER BY rowid",
                    {"requester": who},
                )
                copy.execute(
                    f"CREATE TABLE {table} (id, owner, room, label);"
                    f"CREATE INDEX {table}_room ON {table} (room)"
                )
                copy.executemany(f"INSERT INTO {table} VALUES (?, ?, ?, ?)", list(rows))
        return closing(copy)

    def check(self, who, tables):
        with self.from_scratch(who) as copy:
            for table in tables:
                for sql in (f"SELECT * FROM {table}", f"SELECT * FROM {table} WHERE room > 'r'"):
                    expected = [list(row) for row in copy.execute(sql)]
                    sql = sql.replace("*", "id, owner, room, label")
                    assert self.space.rows(sql, who) == expected, (who, self.filters[table])

    def check_search(self, who):
        word = self.random.choice(WORDS)
        with self.from_scratch(who) as copy:
            expected = copy.execute(
                "CREATE VIRTUAL TABLE f USING fts5(id UNINDEXED, label);"
                "INSERT INTO f SELECT id, label FROM posts;"
                "SELECT id, bm25(f) FROM f(?) ORDER BY 2, 1 LIMIT 20",
                (word,),
            ).fetchall()
        hits = self.space.search(word, who)["hits"]
        assert [(hit["id"], hit["score"]) for hit in hits] == expected, who


@pytest.fixture
def company(tmp_path, spill_dir, monkeypatch):
    """Every snapshot is a file, and moves however much differs."""
    for module in ("snapshot", "storage"):
        monkeypatch.setattr(f"pcx_worker.reads.snapshots.{module}.SPILL_BYTES", 4096)
    monkeypatch.setattr(choice, "MOVE_COST", 0)
    monkeypatch.setattr(choice, "_pays", lambda *_: True)
    monkeypatch.setattr("pcx_worker.reads.snapshots.cache.MAX_CLONES", 1)
    made = []
    yield lambda seed: made.append(Company(tmp_path / "data", seed)) or made[0]
    made[0].space.close()


@pytest.fixture
def work(monkeypatch):
    """Counts what refreshes do to tables, and checks that no table keeps another account's rows."""
    counts, apply = Counter(), Snapshot._apply

    def counting(self, connection, steps, wanted, sequence):
        result = apply(self, connection, steps, wanted, sequence)
        moved = not self.serves(wanted.holder)
        for step in steps:
            kind = "compared" if step.rowids is None else "moved" if moved else "updated"
            counts[kind if step.before else "built"] += 1
        for name in result[0] if moved else ():
            selection = wanted.known()[name]
            expected = selection.measure(connection, wanted.bindings)
            assert expected[:2] == result[0][name].amount[:2]
            assert selection.measure_built(connection, expected) == result[0][name].amount
        return result

    monkeypatch.setattr(Snapshot, "_apply", counting)
    return counts


def test_any_history_gives_the_answers_of_a_new_snapshot(company, work):
    firm = company("history")
    for _ in range(130):
        firm.step()
        who = firm.random.choice(ACCOUNTS)
        firm.check(who, firm.random.sample(list(COLUMNS), 2))
        firm.check_search(who)
        tables = ", ".join(firm.random.sample(list(COLUMNS), 2))
        firm.space.rows(f"SELECT count(*) FROM {tables}", who)
    assert min(work[kind] for kind in ("built", "moved", "compared")) > 20, work


def test_any_filter_moves_exactly(company, work):
    firm = company("filters")
    for number in range(10):
        if number > 2:
            # A key that looks like a number makes a move compare every row.
            firm.space.write("UPDATE seats SET room = 'r1' WHERE room = '1.0'")
        firm.filters = {table: random_filter(firm.random, table) for table in COLUMNS}
        firm.restart()
        for who in firm.random.choices(ACCOUNTS, k=10):
            firm.space.write(f"{firm.change()}; {firm.change()}")
            firm.check(who, COLUMNS)
    assert work["moved"] > 60, work


def test_audit_entries_follow_their_records_through_any_history(company, work):
    firm = company("audit")
    pick, tables = firm.random.choice, ["rooms", "posts", "pins"]
    fields = "owner, action, collection, record, old_values:json, new_values:json"
    firm.space.collection("audit_log", fields, ["record"])
    filters = {name: FILTERS[name] for name in tables} | {"audit_log": "NOT owner = :requester"}
    listed = {name: COLUMNS[name] for name in tables} | {"audit_log": ["id", "owner"]}
    snapshot = {"filters": filters, "policyTables": POLICY, "enforce": "everywhere"}
    firm.start = lambda: firm.space.start(listed, snapshot=snapshot)
    firm.start()

    def log(count):
        rows = [(pick(ACCOUNTS), pick(tables), f"k{pick(range(60))}") for _ in range(count)]
        firm.space.insert("audit_log", "owner, collection, record", rows)

    def rename():
        table, old, new = pick(tables), pick(range(60)), pick(range(60))
        firm.space.write(f"UPDATE OR IGNORE {table} SET id = 'k{new}' WHERE id = 'k{old}'")

    log(400)

    def write():
        """With few removals, staff and numeric keys, each of which makes it compare every row."""
        change = firm.change().replace("OR REPLACE", "OR IGNORE").replace("1.0", "r1")
        firm.space.write(f"{change}; DELETE FROM staff; DELETE FROM seats WHERE room = '1.0'")

    for _ in range(90):
        for step in firm.random.choices([write, rename, firm.command], [40, 3, 1], k=3):
            step()
        pick([*25 * [lambda: log(1)], firm.restart])()
        who = pick(ACCOUNTS[:-1])
        with firm.from_scratch(who) as copy, firm.space.db.reading() as source:
            seen = {(t, key) for t in tables for (key,) in copy.execute(f"SELECT id FROM {t}")}
            entries = source.execute("SELECT id, owner, collection, record FROM audit_log")
            expected = [[key] for key, owner, *at in entries if owner != who and (*at,) in seen]
        assert firm.space.rows("SELECT id FROM audit_log ORDER BY id", who) == sorted(expected)
    assert work["moved"] > 20, work
    work.clear()
    firm.space.write("UPDATE posts SET room = 'r8' WHERE rowid % 2")
    firm.space.rows("SELECT id FROM audit_log", who)
    assert work == {"updated": 1}


@pytest.mark.parametrize("restarts", [False, True])
def test_audit_entries_show_only_from_their_records_latest_creation(company, restarts):
    firm = company("creations")
    fields = "action, collection, record, old_values:json, new_values:json"
    firm.space.collection("audit_log", fields, ["record"])
    filters = {"rooms": "owner = :requester", "audit_log": "TRUE"}
    listed = {"rooms": COLUMNS["rooms"], "audit_log": ["id", "collection"]}
    snapshot = {"filters": filters, "enforce": "everywhere"}
    firm.space.collection("bundles", "members:json")
    listed["bundles"], filters["bundles"] = ["id", "members"], "TRUE"
    firm.space.insert("bundles", "id, members", [("all", '{"1": "a", "2": "b", "3": "c"}')])
    index = {"collection": "audit_log", "columns": ["collection"], "snippetColumn": "collection"}
    index |= {"isolation": "private", "members": "visible", "unscopedWhere": "id > ''"}
    index["scope"] = {"collection": "bundles", "field": "members"}
    firm.start = lambda: firm.space.start(
        listed, snapshot=snapshot, search={"indexes": {"pages": index}}
    )
    firm.start()
    firm.space.insert("rooms", "id, owner", [("room", "ann")])
    add = "INSERT INTO audit_log (id, action, collection, record) VALUES ({}, 'rooms', 'room')"
    for change, expected in [
        (add.format("'a', 'update'"), "a"),
        (add.format("'b', 'create'"), "b"),
        ("UPDATE audit_log SET action = 'update' WHERE id = 'b'", "ab"),
        ("UPDATE audit_log SET action = 'create' WHERE id = 'b'", "b"),
        ("UPDATE audit_log SET record = 'other' WHERE id = 'b'", "a"),
        (add.format("'c', 'create'"), "c"),
        ("DELETE FROM audit_log WHERE id = 'c'", "a"),
    ]:
        firm.space.write(change)
        if restarts:
            firm.restart()
        assert firm.space.rows("SELECT id FROM audit_log", "ann") == [*map(list, expected)], change
        for scope in ({}, {"scope": "all"}):
            assert firm.space.found("rooms", "ann", **scope) == [*expected], change


@pytest.mark.parametrize("event", ["command", "litestream", "restart", "hand_over"])
def test_what_pcx_can_account_for_costs_no_comparison(company, work, event):
    firm = company(event)
    firm.space.write("DELETE FROM seats WHERE room = '1.0'")
    firm.litestream()
    firm.check("ann", ["posts"])
    firm.change = lambda: "UPDATE posts SET label = label || 'x' WHERE rowid % 2"
    firm.space.write(firm.change())
    if event == "hand_over":
        # The old worker's last read would have to compare, after a write that it did not see.
        firm.space.rows = lambda *_: None
    work.clear()
    getattr(firm, event)()
    firm.check("bob", ["posts"])
    assert work == {"moved": 1}
    firm.litestream()
    firm.from_outside()
    firm.check("bob", ["posts"])
    assert work == {"moved": 1, "compared": 1}


def test_the_time_of_a_snapshot_is_the_accounts_own(company):
    firm = company("times")

    def captured(who):
        return firm.space.ask("SELECT count(*) FROM posts", who).headers["x-context-snapshot-at"]

    first = {who: captured(who) for who in ACCOUNTS}
    firm.space.insert("posts", "owner, room", [("bob", "secret")])
    second = {who: captured(who) for who in ACCOUNTS}
    assert [who for who in ACCOUNTS if first[who] != second[who]] == ["bob"]


def test_a_move_that_is_interrupted_discards_the_snapshot(company, spill_dir, monkeypatch):
    firm = company("interrupted")
    firm.space.write("DELETE FROM seats WHERE room = '1.0'")
    firm.check("ann", ["posts"])

    def interrupted(self, connection, *_):
        connection.execute("DELETE FROM copy.posts WHERE _rowid_ % 2")
        raise apsw.InterruptError

    with monkeypatch.context() as patch:
        patch.setattr("pcx_worker.reads.snapshots.selection.Selection.catch_up", interrupted)
        assert failure(firm.space.ask, "SELECT * FROM posts", "bob").status == 408
    assert not list(spill_dir.glob("*/*"))
    firm.check("ann", ["posts"])


def test_accounts_wait_their_turn_for_longer_than_the_timeout(company, monkeypatch):
    firm, apply = company("line"), Snapshot._apply
    monkeypatch.setattr("pcx_worker.reads.snapshots.cache.MAX_CLONES", 0)
    firm.space.write("DELETE FROM seats WHERE room = '1.0'")
    snapshot = {"filters": FILTERS, "policyTables": POLICY, "timeoutMs": 2000}
    firm.space.start(COLUMNS, snapshot=snapshot)
    firm.check("ann", ["posts"])

    def slowly(*arguments):
        time.sleep(0.1)
        return apply(*arguments)

    monkeypatch.setattr(Snapshot, "_apply", slowly)
    accounts = [*ACCOUNTS[:-1], *(f"new{number}" for number in range(23))]

    def poll(who):
        with firm.from_scratch(who) as copy:
            expected = [list(row) for row in copy.execute("SELECT id FROM posts ORDER BY id")]
        return firm.space.rows("SELECT id FROM posts ORDER BY id", who) == expected

    with ThreadPoolExecutor(len(accounts)) as threads:
        assert all(threads.map(poll, accounts))


def test_a_read_that_outlasts_the_hand_over_keeps_its_file(company):
    firm = company("late")
    firm.check("ann", ["posts"])
    old = firm.space
    manager, firm.space = old.service._snapshots, InProcessApp(firm.folder)
    firm.start()
    with manager.reading(
        old.service.exposure, "ann", ["posts"], Deadline(time.monotonic() + 60)
    ) as info:
        old.service.announce_leaving()
        old.service.leave_snapshots()
        firm.check("bob", ["posts"])
        assert Path(os.fsdecode(info.location.path)).stat().st_size
    old.close()


def test_discarding_also_removes_what_an_earlier_worker_left(company, spill_dir):
    firm = company("discard")
    firm.check("ann", ["posts"])
    firm.restart()
    assert list(spill_dir.glob("*/*.kept"))
    firm.space.service.discard_snapshots()
    assert not list(spill_dir.glob("*/*"))
    firm.check("ann", ["posts"])


def test_a_full_temporary_folder_evicts_idle_snapshots_and_is_then_named(
    company, spill_dir, monkeypatch
):
    firm, room, apply = company("full"), 2, Snapshot._apply

    def on_a_small_disk(*arguments):
        if len(list(spill_dir.glob("*/*.db"))) > room:
            raise apsw.FullError("database or disk is full")
        return apply(*arguments)

    monkeypatch.setattr(Snapshot, "_apply", on_a_small_disk)
    for who in ACCOUNTS:
        firm.check(who, ["logs"])
    room = 0
    error = failure(firm.space.ask, "SELECT * FROM logs", "ann")
    assert (error.status, "TMPDIR" in error.export()["message"]) == (503, True)
    room = 1
    firm.check("ann", ["logs"])

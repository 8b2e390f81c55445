"""After any history of writes, a kept copy answers as one built from scratch does."""

import random
from contextlib import closing, suppress

import apsw
import pytest

from support.random_sql import WORDS

ACCOUNTS = ("alice", "bob", "carol")
COLUMNS = {
    "folders": ["id", "owner", "parent", "label"],
    "docs": ["id", "owner", "folder", "label"],
    "comments": ["id", "owner", "doc", "label"],
    "people": ["id", "owner", "team", "label"],
    "boards": ["id", "owner", "team", "label"],
    "drafts": ["id", "owner", "doc", "label"],
}
POLICY = {"grants": ["id", "owner", "folder", "label"], "members": ["id", "owner", "team"]}
FILTERS = {
    "folders": """id IN (
        WITH RECURSIVE reach(id) AS (
            SELECT folder FROM grants WHERE owner = :requester
            UNION SELECT child.id FROM folders child JOIN reach ON child.parent = reach.id)
        SELECT id FROM reach)""",
    "docs": """owner = :requester OR EXISTS (
        SELECT 1 FROM grants g JOIN folders f ON f.id = g.folder
        WHERE g.owner = :requester AND f.id = docs.folder AND g.label != 'ant')""",
    "comments": "doc IN (SELECT docs.id FROM docs JOIN grants USING (folder, label))",
    "people": "team IN (SELECT team FROM people WHERE owner = :requester)",
    "boards": """EXISTS (SELECT 1 FROM members
        NATURAL JOIN (SELECT :requester AS owner, boards.team AS team))""",
    "drafts": "owner = :requester AND label != 'eel'",
}
INDEX = {"collection": "docs", "columns": ["label"], "snippetColumn": "label"}
SEARCH = {"indexes": {"pages": INDEX | {"isolation": "private"}}}
TRIGGERS = """
    CREATE TRIGGER cascade AFTER DELETE ON folders BEGIN
        DELETE FROM docs WHERE folder = old.id; DELETE FROM grants WHERE folder = old.id; END;
    CREATE TRIGGER joining AFTER UPDATE OF team ON people BEGIN
        UPDATE members SET team = new.team WHERE owner = new.owner; END;
    CREATE UNIQUE INDEX one_draft ON drafts (owner, doc);
"""


class Undone(Exception):
    pass


class History:
    def __init__(self, space, seed):
        self.space, self.random = space, random.Random(seed)

    def value(self, column):
        pick = self.random.choice
        if column == "label":
            return " ".join(self.random.choices(WORDS, k=pick([1, 1, 3])))
        return pick(ACCOUNTS) if column == "owner" else f"k{self.random.randrange(7)}"

    def change(self):
        table, columns = self.random.choice(list((COLUMNS | POLICY).items()))
        row = ", ".join(f"'{self.value(column)}'" for column in columns)
        target, key = self.random.choice(columns), self.random.choice(columns[:3])
        where = f"WHERE {key} = '{self.value(key)}'"
        changes = {
            f"INSERT OR REPLACE INTO {table} ({', '.join(columns)}) VALUES ({row})": 12,
            f"UPDATE OR REPLACE {table} SET {target} = '{self.value(target)}' {where}": 10,
            f"UPDATE OR REPLACE {table} SET rowid = {self.random.randrange(30)} {where}": 1,
            f"DELETE FROM {table} {where}": 2,
            f"DELETE FROM {table}": 0.2,
        }
        return self.random.choices(list(changes), list(changes.values()))[0]

    def step(self):
        space, changes = self.space, [self.change() for _ in range(self.random.randint(1, 3))]
        kind = self.random.random()
        if kind < 0.7:
            space.write(";".join(changes))
        elif kind < 0.8:
            with suppress(Undone), space.db.transaction():
                space.write(";".join(changes))
                raise Undone
        elif kind < 0.9:
            space.write(f"SAVEPOINT s; {self.change()}; ROLLBACK TO s; {changes[0]}")
        elif kind < 0.98:
            space.write_from_outside(";".join(changes))
        elif kind < 0.99:
            space.write_from_outside("VACUUM")
        else:
            space.write("CREATE TABLE passing (a); DROP TABLE passing")


def from_scratch(space, who, filters):
    """Plain SQLite's idea of the account's rows, which shares no code with the server."""
    copy = apsw.Connection(":memory:")
    with space.db.reading() as source:
        for table, predicate in filters.items():
            columns = ", ".join(COLUMNS[table])
            rows = source.execute(
                f"SELECT {columns} FROM {table} WHERE {predicate} ORDER BY rowid",
                {"requester": who},
            )
            copy.execute(f"CREATE TABLE {table} ({columns})")
            copy.executemany(f"INSERT INTO {table} VALUES (?, ?, ?, ?)", list(rows))
    return closing(copy)


def expected_hits(copy, word):
    rows = copy.execute(
        "CREATE VIRTUAL TABLE f USING fts5(id UNINDEXED, label);"
        "INSERT INTO f SELECT id, label FROM docs;"
        "SELECT id, bm25(f), label FROM f(?) ORDER BY 2, 1",
        (word,),
    )
    return [{"id": key, "score": score, "excerpt": text} for key, score, text in rows]


@pytest.fixture
def history(space, spill_dir):
    def begin(seed):
        for table, columns in (COLUMNS | POLICY).items():
            space.collection(table, ", ".join(columns[1:]), ["owner"])
        space.write(TRIGGERS)
        made = History(space, seed)
        space.write(";".join(made.change() for _ in range(150)))
        return made

    return begin


@pytest.mark.parametrize(("storage", "steps"), [("memory", 250), ("files", 200), ("evicting", 60)])
def test_every_account_sees_what_a_new_copy_would_hold(space, history, monkeypatch, storage, steps):
    snapshot = {"filters": FILTERS, "policyTables": POLICY}
    if storage != "memory":
        for module in ("snapshot", "storage"):
            monkeypatch.setattr(f"pcx_worker.reads.snapshots.{module}.SPILL_BYTES", 8192)
        monkeypatch.setattr("pcx_worker.reads.snapshots.journal.MAX_REMEMBERED_ROWS", 3)
    if storage == "evicting":
        snapshot |= {"cacheBytes": 4 << 20, "diskBytes": 200_000}
    writes, rows_seen = history(storage), 0
    space.start(COLUMNS, snapshot=snapshot, search=SEARCH)
    for step in range(steps):
        writes.step()
        # Not every copy is read after every write, so each falls behind in its own way.
        who, word = writes.random.choice(ACCOUNTS), writes.random.choice(WORDS)
        tables = writes.random.sample(list(COLUMNS), 3)
        queries = [f"SELECT {', '.join(COLUMNS[table])} FROM {table}" for table in tables]
        queries.append(f"SELECT count(*) FROM {tables[0]} JOIN {tables[1]} USING (owner)")
        writes.random.shuffle(queries)
        with from_scratch(space, who, FILTERS) as copy:
            for sql in queries:
                expected = [list(row) for row in copy.execute(sql)]
                assert space.rows(sql, who) == expected, (step, who, sql)
                rows_seen += len(expected)
            assert space.search(word, who)["hits"] == expected_hits(copy, word), (step, who)
    assert rows_seen > 3 * steps


def test_the_shared_index_holds_what_a_new_one_would(space, history):
    writes = history("shared")
    space.start(COLUMNS, search={"indexes": {"pages": INDEX}})
    for step in range(400):
        writes.step()
        word = writes.random.choice(WORDS)
        with from_scratch(space, "", {"docs": "1"}) as copy:
            assert space.search(word)["hits"] == expected_hits(copy, word), step

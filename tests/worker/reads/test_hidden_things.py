"""Two databases that differ only in what an account cannot see give it the same answers."""

import random
from collections import Counter
from contextlib import ExitStack, closing

import pytest

from support.in_process_app import InProcessApp, outcome
from support.random_sql import WORDS, Statements

EXPOSED = {
    "deals": ["id", "owner", "title", "amount"],
    "notes": ["id", "owner", "deal", "body"],
    "tags": ["id", "owner", "label"],
}
HIDDEN = {"deals": ["secret", "margin"], "notes": ["secret"], "tags": ["secret"], "vault": ["code"]}
INDEXES = {
    "deals": ["secret, title", "title, margin", "amount", "owner WHERE secret = 'ant'"],
    "notes": ["deal, secret, body", "lower(body), secret", "body", "owner, deal"],
    "tags": ["label"],
}
FILTERED = {
    "snapshot": {
        "filters": {
            "deals": "owner = :requester OR title IN (SELECT code FROM vault WHERE code = 'all')",
            "notes": "owner = :requester",
            "tags": "owner IN (:requester, 'everyone')",
        },
        "policyTables": {"vault": ["code"]},
    },
    "search": {
        "indexes": {
            "pages": {
                "collection": "notes",
                "columns": ["deal", "body"],
                "snippetColumn": "body",
                "isolation": "private",
            }
        }
    },
}


def fill(space, hidden_seed, *, others_rows):
    """The exposed values of alice's rows are the same whatever the seed."""
    seen, unseen = random.Random(0), random.Random(hidden_seed)
    space.collection(
        "deals", "owner, title, amount:number, secret:hidden, margin", INDEXES["deals"]
    )
    space.collection("notes", "owner, deal, body, secret:hidden", INDEXES["notes"])
    space.collection("tags", "owner, label, secret:hidden", INDEXES["tags"])
    space.collection("vault", "code")
    space.collection(f"only_in_{hidden_seed}", "name")
    # Few distinct hidden values in one database and many in the other sway the planner.
    secrets = WORDS[:2] if hidden_seed % 2 else (*WORDS, *map(str, range(40)))
    for table, (_, _, *shown) in EXPOSED.items():
        rows = []
        for number in range(24):
            for extra in range(unseen.randrange(4) if others_rows else 0):
                rows.append([f"x{number}.{extra}", "bob", *values(unseen, shown)])
            rows.append([f"{seen.choice(WORDS)}{number}", "alice", *values(seen, shown)])
        rows = [row + unseen.choices(secrets, k=len(HIDDEN[table])) for row in rows]
        space.insert(table, ", ".join(EXPOSED[table] + HIDDEN[table]), rows)
    space.insert("vault", "code", [(unseen.choice(WORDS),) for _ in range(hidden_seed * 3)])


def values(source, columns):
    return [source.randrange(5) if name == "amount" else source.choice(WORDS) for name in columns]


@pytest.fixture
def twins(tmp_path, spill_dir):
    with ExitStack() as stack:
        yield [stack.enter_context(closing(InProcessApp(tmp_path / name))) for name in "ab"]


def compare(twins, statements, count):
    kinds = Counter()
    for _ in range(count):
        sql = statements.statement()
        first, second = (outcome(space.result, sql) for space in twins)
        assert first == second, sql
        kinds[first[0] if isinstance(first, tuple) else min(len(first["rows"]), 2)] += 1
    return kinds


@pytest.mark.parametrize("analysed", [False, True])
def test_hidden_columns_and_tables_change_no_row_order_or_error(twins, analysed):
    for hidden_seed, space in enumerate(twins, 1):
        fill(space, hidden_seed, others_rows=False)
        if analysed:
            space.write("ANALYZE")
        space.start(EXPOSED, maxRows=60)
    kinds = compare(twins, Statements(analysed, EXPOSED, HIDDEN), 600)
    assert kinds.keys() == {0, 1, 2, 400}
    assert kinds[2] > 150


def test_invisible_rows_change_no_result_error_or_score(twins):
    for hidden_seed, space in enumerate(twins, 1):
        fill(space, hidden_seed, others_rows=True)
        space.write("ANALYZE")
        space.start(EXPOSED, maxRows=60, **FILTERED)
    statements, chance, kinds = Statements(2, EXPOSED, HIDDEN), random.Random(2), Counter()
    for number in range(30):
        table, word = chance.choice(list(EXPOSED)), chance.choice(WORDS)
        column = EXPOSED[table][2]
        for space in twins:
            others = f"owner = 'bob' AND rowid % 7 = {chance.randrange(7)}"
            space.write(
                f"UPDATE {table} SET {column} = '{chance.choice(WORDS)}' WHERE {others};"
                f"DELETE FROM {table} WHERE {others} AND rowid % 3 = 0;"
                f"INSERT INTO {table} (id, owner, {column}) VALUES ('y{number}', 'bob', 'ant');"
                f"INSERT INTO {table} (id, owner, {column}) VALUES ('n{number}', 'alice', '{word}')"
            )
        kinds += compare(twins, statements, 12)
        first, second = (space.search(word) for space in twins)
        assert first == second
        assert first["hits"]
    assert kinds.keys() == {0, 1, 2, 400}

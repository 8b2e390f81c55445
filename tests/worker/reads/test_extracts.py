"""A statement that looks rows up runs on an extract, and answers as it does on a whole snapshot."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import apsw
import pytest

from pcx_worker.reads.snapshots import extracts
from support.in_process_app import InProcessApp, outcome

ACCOUNTS = ["ann", "bob", "cy"]
FIELDS = ["id", "owner", "ref", "seq", "label", "left"]
TABLES = dict.fromkeys(["rooms", "posts", "pins"], FIELDS)
FILTERS = {
    "rooms": "owner = :requester OR label < 'c'",
    "posts": "ref IN (SELECT id FROM rooms WHERE owner = :requester OR label < 'c')",
    "pins": "owner != :requester",
}
LOOKUPS = {"rooms": ["seq"], "posts": ["seq", "ref"], "pins": ["ref", "seq"]}
FEED = "SELECT p.id, r.id FROM posts p JOIN rooms r ON r.id = p.ref WHERE p.seq > ?"
VALUES = ["3", "'3'", "7.5", "-1", "'k2'", "'K2'", "'b'", "NULL", "?", "?1", "x'00'"]
TERMS = [
    *4 * ["{c} = {v}", "{c} > {v}", "{v} >= {c}", "{c} = {d}", "{c} IN ({v}, {w})"],
    "{c} BETWEEN {v} AND {w}",
    "{c} NOT BETWEEN {v} AND {w}",
    "{v} BETWEEN {w} AND {c} = {d}",
    "{c} <> {v}",
    "{c} << {v}",
    "{c} = {v} COLLATE NOCASE",
    "{c} = {v} IS NULL",
    "{c} IS NULL",
    "{c} IS NOT DISTINCT FROM {v}",
    "NOT {c} = {v}",
    "{c} = {v} OR {d} = {w}",
    "({c} = {v} OR {d} < {w})",
    "({c} < {v} AND {d} > {w})",
    "CASE WHEN {d} AND {c} = {v} AND 1 THEN 0 ELSE 1 END",
    "{c} = {v} /* AND {d} = 1 */",
    "{c} IN (SELECT ref FROM posts)",
]


def random_statement(chance):
    pick = chance.choice
    tables = pick([chance.sample, chance.sample, chance.choices])(
        list(TABLES), k=pick([1, 2, 2, 3])
    )
    aliases = "abc"[: len(tables)]

    def condition(known):
        def column():
            name = pick(["id", "id", "ref", "ref", "seq", "seq", "label", "left"])
            return pick(["{}.{}", "{}.{}", '"{}".[{}]']).format(pick(known), name)

        terms = chance.choices(TERMS, k=pick([1, 1, 2]))
        return " AND ".join(
            term.format(c=column(), d=column(), v=pick(VALUES), w=pick(VALUES)) for term in terms
        )

    sql = f"{tables[0]} {pick(['', 'AS '])}a"
    for count in range(1, len(tables)):
        join = pick([*3 * ["JOIN", "LEFT JOIN"], "left outer join", ",", "RIGHT JOIN", "FULL JOIN"])
        link = f"{aliases[count]}.{pick(['id', 'ref'])} = {pick(aliases[:count])}.ref"
        more = pick(["", f" AND {condition(aliases[: count + 1])}"])
        sql += f" {join} {tables[count]} {aliases[count]} ON {link}{more}"
    start = f"{pick(aliases)}.seq {pick(['>', '<', '>='])} {pick(['3', '?', '6'])}"
    where = pick([start, f"{start} AND {condition(aliases)}", condition(aliases)])
    ending = pick(["", "", " GROUP BY a.label", " ORDER BY a.seq LIMIT 4", " LIMIT 3;"])
    shown = ", ".join(f"{alias}.id" for alias in aliases)
    return f"SELECT {pick(['?', '1'])}, {shown} FROM {sql} WHERE {where}{ending}"


def values_for(sql, chance):
    count = 0
    for part in sql.replace("?1", "?#").split("?")[1:]:
        count = max(count, 1) if part.startswith("#") else count + 1
    return chance.choices([2, 5, "4", "k1", None], k=count)


@pytest.fixture
def made(monkeypatch):
    """The extracts that statements ran on."""
    locations, make = [], extracts.Extracts._make

    def noting(*arguments):
        locations.extend(filter(None, [location := make(*arguments)]))
        return location

    monkeypatch.setattr(extracts.Extracts, "_make", noting)
    return locations


@pytest.fixture
def app(space, spill_dir):
    chance = random.Random(1)
    for table in TABLES:
        space.collection(table, "owner, ref, seq:number, label, left", ["ref", "seq, label"])
        rows = [
            (f"k{n}", chance.choice(ACCOUNTS), f"k{chance.randrange(14)}", n % 10, "abcde"[n % 5])
            for n in chance.sample(range(24), 20)
        ]
        space.insert(table, "id, owner, ref, seq, label", rows)
    return space.start(TABLES, snapshot={"filters": FILTERS, "lookups": LOOKUPS})


@pytest.fixture
def whole(app):
    """The same data, served with no lookups."""
    with closing(InProcessApp(app.db.path.parent)) as other:
        yield other.start(TABLES, snapshot={"filters": FILTERS})


def test_any_statement_answers_as_on_a_whole_snapshot(app, whole, made, monkeypatch):
    monkeypatch.setattr("pcx_worker.reads.snapshots.choice.Chooser.own", lambda *_: None)
    chance, with_rows = random.Random("extracts"), 0
    for _ in range(400):
        sql, who, before = random_statement(chance), chance.choice(ACCOUNTS), len(made)
        params = values_for(sql, chance)
        answer = outcome(app.rows, sql, who, params=params)
        assert answer == outcome(whole.rows, sql, who, params=params), (sql, params, who)
        with_rows += len(made) > before and isinstance(answer, list) and bool(answer)
    assert with_rows > 50


@pytest.mark.parametrize(
    ("sql", "params"),
    [
        ("SELECT id FROM posts WHERE seq > :low AND seq < :requester", {"low": 1, "requester": 8}),
        ("SELECT ?2, id FROM posts WHERE seq > ?1 AND seq < ?", [1, 0, 8]),
        ("SELECT $2, id FROM posts WHERE seq > $1", [1, 9]),
        ("SELECT :a, id FROM posts WHERE seq > ?", [9, 1]),
        ("SELECT p.id FROM pins n, posts p ON p.seq = 3 AND NOT p.left JOIN rooms WHERE 1", []),
        ("SELECT p.id FROM posts p, json_each('[1, 2]') WHERE seq > 4", []),
        ("SELECT id FROM posts WHERE seq = 1 UNION SELECT id FROM posts WHERE seq = 2", []),
        ("SELECT id FROM posts WHERE seq = 1 AND 1 \ufeffOR 1", []),
        ("SELECT id FROM posts WHERE seq = 1 AND :a::limit OR 1", {"a::limit": 1}),
        ("SELECT id FROM posts WHERE seq = 1 AND :a(') OR :a(')", {"a(')": 1}),
        pytest.param(f"SELECT id FROM posts WHERE {'(' * 1200}seq > 1{')' * 1200}", [], id="deep"),
    ],
)
def test_unusual_statements_answer_as_on_a_whole_snapshot(app, whole, sql, params):
    expected = whole.rows(sql, "ann", params=params)
    assert expected
    assert app.rows(sql, "ann", params=params) == expected


def test_an_extract_holds_only_visible_rows_that_the_statement_can_need(app, whole, made):
    app.rows(FEED, "ann", params=[6])
    expected = whole.rows(FEED, "ann", params=[6])
    assert expected
    with closing(apsw.Connection(":memory:")) as extract:
        extract.deserialize("main", made[0].image)
        for position, table in enumerate(["posts", "rooms"]):
            held = {key for (key,) in extract.execute(f"SELECT id FROM {table}")}
            assert held == {row[position] for row in expected}


def test_an_extract_follows_a_write_and_a_revocation_at_once(app, made):
    app.insert("rooms", "id, owner, label", [("new", "ann", "z")])
    app.insert("posts", "id, ref, seq", [("post", "new", 50)])
    assert app.rows(FEED, "ann", params=[40]) == [["post", "new"]]
    assert app.rows(FEED, "bob", params=[40]) == []
    app.write_from_outside("UPDATE rooms SET owner = 'bob' WHERE id = 'new'")
    assert app.rows(FEED, "ann", params=[40]) == []
    assert len(made) == 3


def test_a_value_is_never_compared_with_a_hidden_row_unless_its_column_is_listed(app, made):
    app.rows("SELECT id FROM posts WHERE label = 'a'", "ann")
    app.rows("SELECT id FROM rooms WHERE ref = 'k1'", "ann")
    assert made == []


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_PAGES"])
def test_a_wide_lookup_runs_on_the_snapshot_and_does_not_say_so(
    app, whole, made, monkeypatch, limit
):
    monkeypatch.setattr(extracts, limit, 2)
    app.write("UPDATE posts SET label = zeroblob(3000) || ''")
    answers = [app.ask(FEED, "ann", params=[0]) for _ in range(2)]
    assert made == []
    assert answers[0].body == whole.ask(FEED, "ann", params=[0]).body
    assert len({answer.headers["x-context-snapshot-at"] for answer in answers}) == 2


@pytest.mark.parametrize(
    "sql",
    [
        # It fails on a snapshot, where it meets rows that an extract lacks.
        "SELECT 1 FROM posts p CROSS JOIN pins n "
        "WHERE json(p.label) AND p.id = n.ref AND n.seq > 50",
        "SELECT id FROM pins WHERE seq > 8",
    ],
)
def test_hidden_rows_do_not_decide_whether_an_extract_is_used(app, made, monkeypatch, sql):
    monkeypatch.setattr(extracts, "MAX_ROWS", 25)
    monkeypatch.setattr(extracts, "WIDE_ROWS", 25)
    before = outcome(app.rows, sql, "ann")
    app.insert("pins", "owner, ref, seq", 30 * [("ann", "secret", 99)])
    assert outcome(app.rows, sql, "ann") == before
    assert [each.image for each in made] == 2 * [made[0].image]


def test_discarding_waits_for_a_statement_that_has_its_extract(app, made, monkeypatch):
    manager, waiting, go = app.service._snapshots, threading.Event(), threading.Event()
    running = manager.running
    app.rows(FEED, "ann", params=[6])

    def queued(*arguments):
        waiting.set()
        go.wait(30)
        return running(*arguments)

    monkeypatch.setattr(manager, "running", queued)
    with ThreadPoolExecutor(2) as threads:
        read = threads.submit(app.rows, FEED, "ann", params=[5])
        waiting.wait(30)
        discarded_early = wait([threads.submit(app.service.discard_snapshots)], 0.2).done
        go.set()
    assert read.result()
    assert len(made) == 2
    assert not discarded_early


def test_missing_values_are_refused_by_name_after_the_statement_is_known(app):
    app.rows(FEED, "ann", params=[1])
    status, error = outcome(app.rows, FEED, "ann", params=[])
    assert (status, "params does not match" in error["message"]) == (400, True)


def test_an_extract_is_used_again_only_while_it_is_exact(app, whole, made):
    chance, asked = random.Random("kept"), 300
    for _ in range(asked):
        table, key = chance.choice(list(TABLES)), f"k{chance.randrange(24)}"
        column, value = chance.choice(
            [("owner", chance.choice(ACCOUNTS)), ("seq", 9), ("ref", key)]
        )
        if chance.random() < 0.2:
            write = chance.choice([app.write, app.write, app.write_from_outside])
            write(f"UPDATE {table} SET {column} = ? WHERE rowid % 5 = {len(made) % 5}", (value,))
        sql = chance.choice([FEED, "SELECT id FROM posts WHERE seq > ?"])
        who, params = chance.choice(ACCOUNTS), [chance.choice([3, 3, 3, 7])]
        assert app.rows(sql, who, params=params) == whole.rows(sql, who, params=params)
    assert 50 < len(made) < asked - 50
    made.clear()
    app.service.discard_snapshots()
    app.rows(sql, who, params=params)
    assert len(made) == 1

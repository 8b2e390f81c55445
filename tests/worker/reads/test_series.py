"""`snapshot.series` gives SQL the object that the changes in an account's rows add up to."""

import json
import random
from contextlib import closing

import apsw
import pytest

from pcx_worker.errors import StartupError
from pcx_worker.reads.sql.messages import ColumnShape, SeriesShape, TableShape
from pcx_worker.reads.sql.series import MAX_UNDO_BYTES, Series
from support.in_process_app import failure

TABLES = {"versions": ["id", "owner", "book", "step", "changes", "whole"]}
SERIES = {"within": "book", "order": "step", "changes": "changes", "whole": "whole"}
COLUMNS = "id, owner, book, step, changes"


@pytest.fixture
def start(space, spill_dir):
    fields = "owner, book, step:number, changes:json, whole:json, secret"
    space.collection("versions", fields, ["book, step"])

    def with_series(series=None, **more):
        snapshot = {"filters": {"versions": "owner = :requester"}, **more}
        return space.start(TABLES, snapshot=snapshot | {"series": series or {"versions": SERIES}})

    return with_series


def wholes(app, clause="ORDER BY step", who="alice"):
    return [json.loads(each) for (each,) in app.rows(f"SELECT whole FROM versions {clause}", who)]


def test_only_the_accounts_rows_add_up_and_a_stored_value_stays(start):
    app = start()
    rows = [("alice", '{"a": 1}'), ("bob", '{"b": 2}'), ("alice", '{"a": 3}'), ("alice", None)]
    app.insert("versions", "step, owner, changes", [(n, *row) for n, row in enumerate(rows)])
    assert wholes(app) == [{"a": 1}, {"a": 3}, {"a": 3}]
    assert wholes(app, who="bob") == [{"b": 2}]
    app.write("UPDATE versions SET owner = 'alice', whole = iif(step = 3, '[]', NULL)")
    assert wholes(app) == [{"a": 1}, {"a": 1, "b": 2}, {"a": 3, "b": 2}, []]


def test_rows_read_in_any_order_have_the_same_values(start):
    app, chance, rows = start(), random.Random(1), []
    for number in range(200):
        keys = chance.sample(range(30), chance.randrange(4))
        if number % 70 == 69:
            # More than can be undone, so that going back past it starts the series again.
            keys = range(MAX_UNDO_BYTES // 150)
        book = f"b{0 if len(keys) > 3 else chance.randrange(6)}"
        changes = json.dumps({str(key): number for key in keys})
        rows.append((f"{chance.random():.9f}", "alice", book, number, changes))
    app.insert("versions", COLUMNS, rows)
    books, expected = {}, {}
    for key, _, book, _, changes in rows:
        books[book] = books.get(book, {}) | json.loads(changes)
        expected[key] = [books[book].get("7"), len(json.dumps(books[book], separators=",:"))]
    for order in ("book, step", "book DESC, step DESC", "id"):
        found = app.rows(
            f"SELECT id, whole ->> '$.7', length(whole) FROM versions ORDER BY {order}"
        )
        assert {key: values for key, *values in found} == expected, order


def test_the_table_is_read_as_any_other(start):
    app = start()
    app.insert("versions", COLUMNS, [("a", "alice", "b", 1, '{"k": "v"}')])
    assert wholes(app, "INDEXED BY versions_0 WHERE book = 'b'") == [{"k": "v"}]
    assert app.rows("SELECT value FROM versions, json_each(whole) WHERE step = '1'") == [["v"]]
    for refused in ("SELECT * FROM main.versions", "SELECT pcx_added_up(0, 'b', 1)"):
        assert failure(app.rows, refused).status == 400


def test_words_that_look_like_an_index_hint_stay_in_the_statement(start):
    app = start()
    app.insert("versions", COLUMNS, [("a", "alice", "b", 1, None)])
    source = "FROM (SELECT 7 AS indexed, step FROM versions INDEXED BY [Versions_0])"
    assert app.rows(f"SELECT indexed by, step {source}") == [[7, 1]]
    # Without the three tokens the minus signs would start a comment, and the text become SQL.
    quoted = "\n, (SELECT count(*) FROM sqlite_schema) --"
    found = app.rows(f"SELECT 9 -indexed by,- length('{quoted}')\n{source}")
    assert found == [[2, -len(quoted)]]


def test_values_are_given_as_they_were_written(start):
    app, changes = start(), '{"exact":0.12345678901234567890123,"price":1.10,"huge":1e999}'
    app.insert("versions", COLUMNS, [("a", "alice", "b", 1, changes)])
    assert app.rows("SELECT whole FROM versions") == [[changes]]


def test_an_object_needs_memory_for_its_text_and_not_for_its_history(start):
    app, changes = start(), '{"lists":[' + "[]," * 100_000 + "[]]}"
    app.insert("versions", COLUMNS, [(f"r{n}", "alice", "b", n, changes) for n in range(20)])
    assert app.rows("SELECT length(whole) FROM versions WHERE step = 19") == [[len(changes)]]


def test_changes_that_are_no_object_fail_only_a_read_of_the_whole(start):
    app = start()
    app.insert("versions", COLUMNS, [("a", "alice", "b", 1, "[1]")])
    assert app.rows("SELECT count(*) FROM (SELECT * FROM versions)") == [[1]]
    assert "versions.changes is not an object" in failure(wholes, app).export()["message"]


@pytest.fixture
def versions():
    """A connection with a series, and the list of the rows that it has added up."""
    with closing(apsw.Connection(":memory:")) as connection:
        names = ("book", "step", "changes", "whole")
        table = TableShape("versions", tuple(ColumnShape(name, "", "BINARY") for name in names))
        connection.execute(table.create("main"))
        rows = [(step % 8, step, json.dumps({str(step % 5): step})) for step in range(80)]
        connection.executemany("INSERT INTO versions VALUES (?, ?, ?, NULL)", rows)
        Series(connection, (SeriesShape("versions", *names),), (table,))
        added = []

        def note(_, row):
            if isinstance(row[-1], bytes):
                added.append(row)
            return row

        connection.row_trace = note
        yield connection, added


@pytest.mark.parametrize(
    ("query", "most"),
    [
        ("SELECT sum(length(whole)) FROM versions", 80),
        (
            "SELECT sum(a.whole ->> k.book != b.whole ->> k.book) "
            "FROM versions a, versions b, versions k WHERE a.step = 0 AND b.step = 72",
            11,
        ),
    ],
)
def test_reading_by_turns_does_not_add_up_the_same_rows_again(versions, query, most):
    connection, added = versions
    connection.execute(query).fetchall()
    assert 0 < len(added) <= most


def test_a_series_that_had_to_make_room_is_added_up_again(versions, monkeypatch):
    connection, added = versions
    monkeypatch.setattr("pcx_worker.reads.sql.series.MAX_KEPT_BYTES", 0)
    for step, whole in connection.execute("SELECT step, whole FROM versions"):
        assert json.loads(whole) == {str(n % 5): n for n in range(step % 8, step + 1, 8)}
    assert len(added) > 80


@pytest.mark.parametrize(
    ("series", "more", "cause"),
    [
        ({"versions": SERIES | {"within": "secret"}}, {}, "within: SQL cannot read it"),
        ({"versions": SERIES | {"order": "book"}}, {}, "order: name a number field"),
        ({"versions": SERIES | {"whole": "step"}}, {}, "whole: name a json field"),
        ({"others": SERIES}, {}, "no such entry in tables"),
        (None, {"lookups": {"versions": ["book"]}}, "needs the whole table"),
    ],
)
def test_a_mistake_stops_the_start_and_is_named(start, series, more, cause):
    with pytest.raises(StartupError, match=rf"snapshot\.series\..*{cause}"):
        start(series, **more)

"""`snapshot.series` gives SQL the object that the changes in an account's rows add up to."""

import json
import random

import pytest

from pcx_worker.errors import StartupError
from pcx_worker.reads.sql.series import MAX_TOTALS, MAX_UNDO_KEYS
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
            keys = range(MAX_UNDO_KEYS)
        book = f"b{0 if len(keys) > 3 else chance.randrange(MAX_TOTALS + 2)}"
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


def test_changes_that_are_no_object_fail_only_a_read_of_the_whole(start):
    app = start()
    app.insert("versions", COLUMNS, [("a", "alice", "b", 1, "[1]")])
    assert app.rows("SELECT count(*) FROM (SELECT * FROM versions)") == [[1]]
    assert "versions.changes is not an object" in failure(wholes, app).export()["message"]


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

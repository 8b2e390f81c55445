"""`snapshot.computed` fills a NULL column from the rows that the account sees."""

import pytest

from pcx_worker.errors import StartupError
from support.in_process_app import failure

TABLES = {"entries": ["id", "owner", "amount", "balance"], "other": ["id"]}
FILTERS = {"entries": "owner = :requester", "other": "TRUE"}
BALANCE = "SELECT sum(amount) FROM entries earlier WHERE earlier.id <= entries.id"


@pytest.fixture
def start(space, spill_dir):
    space.collection("entries", "owner, amount:number, balance:json, secret")
    space.collection("other", "")
    rows = [("a", "alice", 1, None), ("b", "bob", 20, None), ("c", "alice", 3, None)]
    space.insert("entries", "id, owner, amount, balance", [*rows, ("d", "alice", 5, 99)])

    def with_computed(computed, **more):
        return space.start(TABLES, snapshot={"filters": FILTERS, "computed": computed, **more})

    return with_computed


def test_null_is_computed_from_the_accounts_rows_and_a_stored_value_stays(start):
    app, query = start({"entries": {"balance": BALANCE}}), "SELECT balance FROM entries ORDER BY id"
    assert app.rows(query) == [[1], [4], [99]]
    assert app.rows(query, "bob") == [[20]]
    app.write("UPDATE entries SET owner = 'alice' WHERE id = 'b'")
    assert app.rows(query) == [[1], [21], [24], [99]]
    assert app.rows("SELECT id FROM entries WHERE balance = 21") == [["b"]]


def test_a_statement_cannot_change_what_the_expression_reads(start):
    app = start({"entries": {"balance": BALANCE}})
    shadowing = "WITH earlier(amount) AS (SELECT 7) SELECT max(balance) FROM entries WHERE id < 'd'"
    assert app.rows(shadowing) == [[4]]
    assert failure(app.rows, "SELECT * FROM main.entries").status == 400


def test_a_column_that_is_not_read_is_not_computed(start):
    app = start({"entries": {"balance": "json('malformed ' || id)"}})
    assert app.rows("SELECT count(*), max(amount) FROM (SELECT * FROM entries)") == [[3, 5]]
    assert failure(app.rows, "SELECT balance FROM entries").status == 400


@pytest.mark.parametrize(
    ("computed", "cause"),
    [
        ({"entries": {"balance": "secret"}}, "no such column: secret"),
        ({"entries": {"balance": "SELECT count(*) FROM other"}}, "no such table: other"),
        ({"entries": {"balance": "SELECT count(*) FROM main.entries"}}, "no such table"),
        ({"entries": {"balance": "sum(amount)"}}, "aggregate"),
        ({"entries": {"balance": "1), (2"}}, "more than one expression"),
        ({"entries": {"balance": ":requester"}}, "with no parameter"),
        ({"entries": {"balance": ""}}, "syntax error"),
        ({"entries": {"secret": "1"}}, "no such column in tables"),
        ({"Entries": {"balance": "1"}}, "no such entry in tables"),
    ],
)
def test_a_mistake_stops_the_start_and_is_named(start, computed, cause):
    with pytest.raises(StartupError, match=rf"snapshot\.computed\..*{cause}"):
        start(computed)


def test_it_cannot_run_on_an_extract(start):
    with pytest.raises(StartupError, match="needs the whole table"):
        start({"entries": {"balance": BALANCE}}, lookups={"entries": ["owner"]})

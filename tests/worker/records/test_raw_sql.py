import pytest

from pcx_worker.sdk import OperationError, TextField


def test_values_are_bound_by_position_or_name(app):
    assert app.sql("SELECT ? AS a", ["'; --"]) == [{"a": "'; --"}]
    assert app.sql("SELECT :v AS a", {"v": 2}) == [{"a": 2}]


def test_a_write_that_begins_like_a_query_is_applied_once(app, define):
    define(TextField("title"))
    app.sql("WITH t(v) AS (SELECT 'x') INSERT INTO notes (title) SELECT v FROM t")
    assert app.sql("SELECT title FROM notes") == [{"title": "x"}]


@pytest.mark.parametrize("control", ["COMMIT", "/* c */ end", "ROLLBACK", "BEGIN"])
def test_a_statement_cannot_end_the_transaction(app, define, control):
    define()
    with pytest.raises(OperationError, match=r"app\.transaction"):
        app.sql(f"INSERT INTO notes DEFAULT VALUES; {control}")
    assert app.count_records("notes") == 0


def test_a_rule_changed_by_sql_takes_effect(app, define):
    define(list_rule="")
    app.sql("UPDATE _collections SET listRule = NULL WHERE name = 'notes'")
    assert app.find_collection("notes").list_rule is None

import json

import pytest

from support.in_process_app import InProcessApp, failure

TABLES = {"deals": ["id", "title", "metrics", "won", "amount"], "stages": []}


@pytest.fixture(scope="module")
def crm(tmp_path_factory):
    space = InProcessApp(tmp_path_factory.mktemp("crm"))
    space.collection(
        "deals",
        "title, secret:hidden, metrics:json, won:bool, amount:number, internal",
        ["secret, title", "amount"],
    )
    space.collection("stages", "name")
    space.collection("vault", "code")
    space.collection("outsiders", "", kind="auth")
    space.insert(
        "deals",
        "id, title, secret, metrics, won, amount",
        [("d1", "Foo", "z", '{"ms":[10,20,90]}', 1, 42), ("d2", "Bar", "a", None, 0, 58)],
    )
    yield space.start(TABLES)
    space.close()


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT title FROM deals ORDER BY 1; -- done", [["Bar"], ["Foo"]]),
        ("/* a; b */ ; SELECT ';' ;; ", [[";"]]),
        ("WITH d AS (SELECT * FROM deals) SELECT count(*) FROM d", [[2]]),
        ("SELECT count(*) FROM deals", [[2]]),
        ("SELECT count(*) FROM deals a JOIN deals b USING (title)", [[2]]),
        ("SELECT count(*) FROM deals NATURAL JOIN (SELECT 'no' AS secret)", [[2]]),
        ("VALUES (1), (2)", [[1], [2]]),
        (
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9) "
            "SELECT sum(i) FROM n",
            [[45]],
        ),
        (
            "SELECT median(value), round(percentile_cont(value, 0.95), 9) "
            "FROM deals, json_each(metrics, '$.ms')",
            [[20, 83]],
        ),
        ("SELECT atom FROM deals, json_tree(metrics) WHERE type = 'integer'", [[10], [20], [90]]),
        ("SELECT count(*) FROM json_each('[1,2]')", [[2]]),
        ("SELECT key, value FROM json_each('[\"a\",2]')", [[0, "a"], [1, 2]]),
        (
            "SELECT median(amount), percentile(amount, 75), percentile_cont(amount, 0.75), "
            "percentile_disc(amount, 0.75) FROM deals",
            [[50, 54, 54, 42]],
        ),
        (
            "SELECT median(value) OVER (ROWS 1 PRECEDING) FROM json_each('[1,3,5,9]')",
            [[1], [2], [4], [7]],
        ),
        ("SELECT median(amount) FROM deals WHERE 0", [[None]]),
        ("SELECT median(value) FROM json_each('[null,2,4]')", [[3]]),
        ("SELECT length(current_date), cos(0), typeof(random())", [[10, 1, "integer"]]),
        ("SELECT CAST(x'61ff' AS TEXT), x'ff', 2 ORDER BY 1", [["a\ufffd", "/w==", 2]]),
    ],
)
def test_reads(crm, sql, rows):
    assert crm.rows(sql) == rows


def test_a_star_gives_the_exposed_columns(crm):
    assert crm.result("SELECT * FROM deals")["columns"] == sorted(TABLES["deals"])


def test_values_are_encoded_as_the_go_server_does(crm):
    sql = "SELECT won, 1 = 1, metrics, x'00ff', 50.0, 9223372036854775807, NULL, 0.5 FROM deals"
    expected = rb'[true,1,"{\"ms\":[10,20,90]}","AP8=",50,9223372036854775807,null,0.5]'
    assert expected in crm.ask(sql).body


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("UPDATE deals SET title = 'x'", "statement is not read-only."),
        ("WITH d AS (SELECT 1) DELETE FROM deals RETURNING id", "statement is not read-only."),
        ("EXPLAIN DELETE FROM deals", "statement is not read-only."),
        ("CREATE TEMP TABLE t (a)", "statement is not read-only."),
        ("DROP TABLE IF EXISTS absent", "statement is not read-only."),
        ("BEGIN", "statement is not read-only."),
        ("COMMIT", "statement is not read-only."),
        ("BEGIN; PRAGMA main.schema_version", "one statement at a time"),
        ("PRAGMA table_info(users)", "statement is not read-only."),
        ("ATTACH ':memory:' AS other", "statement is not read-only."),
        ("REINDEX", "statement is not read-only."),
        ("SELECT 1; SELECT 2", "one statement at a time"),
        (" -- nothing", "the statement is empty"),
        ("SELECT 1\0", "NUL"),
        ("SELECT 'a", "a quote is not closed"),
        ("SELECT 1 /* a", "a comment is not closed"),
        ("SELECT 1e999", "infinite"),
        ("SELECT rowid FROM deals", "no such column: rowid"),
        ("SELECT 1 FROM deals ORDER BY _rowid_", "no such column: rowid"),
        ("SELECT * FROM main.deals", "no such table: main.deals. Did you mean deals?"),
        ("SELECT name FROM sqlite_schema", "no such table"),
        ("SELECT count(*) FROM sqlite_temp_master", "no such table"),
        ("SELECT 1 FROM sqlite_schema JOIN (SELECT 'users' name) USING (name)", "no such table"),
        ("SELECT 1 FROM pragma_table_list NATURAL JOIN (SELECT 'users' name)", "no such table"),
        ("SELECT count(*) FROM pragma_table_info('users')", "no such table"),
        ("SELECT count(*) FROM dbstat", "no such table"),
        ("SELECT count(*) FROM jsonb_each('[1]')", "no such table: jsonb_each"),
        ("SELECT load_extension('x')", "no such function"),
        ("SELECT total_changes()", "no such function"),
        ("SELECT titel FROM deals", "no such column: titel. Did you mean title?"),
        ('SELECT "titel" FROM deals', "no such column: titel. Did you mean title?"),
        ('SELECT 1 FROM deals WHERE title = "Foo"', "Write text in single quotes."),
        ("SELECT s.title FROM stages s, deals", "title is a column of deals."),
        ("SELECT * FROM deal", "no such table: deal. Did you mean deals?"),
        ("SELECT lenght('a')", "Did you mean length?"),
        ("SELECT 1 FROM deals WHERE title = ‘Foo’", "curly quotes"),
        ("SELECT\u00a0title FROM deals", "non-breaking"),
        ("SELECT json('bad')", "malformed JSON"),
        ("SELECT zeroblob(2000000)", "larger than 1048576 bytes"),
        ("SELECT :a", "params"),
        pytest.param("SELECT " + "1," * 256 + "1", "too many columns", id="wide"),
        pytest.param("SELECT " + "1+" * 101 + "1", "too large", id="deep"),
        pytest.param("SELECT 1" + " UNION SELECT 1" * 50, "too many terms", id="compound"),
    ],
)
def test_refusals(crm, sql, cause):
    error = failure(crm.ask, sql)
    assert error.status == 400
    assert error.message.startswith("SQL query rejected: ")
    assert cause in error.message
    assert crm.rows("SELECT title FROM deals ORDER BY id") == [["Foo"], ["Bar"]]


def test_vacuum_into_writes_no_file(crm, tmp_path):
    error = failure(crm.ask, f"VACUUM INTO '{tmp_path}/out.db'")
    assert error.message == "SQL query rejected: statement is not read-only."
    assert not list(tmp_path.iterdir())


def test_a_second_statement_cannot_hide_in_a_parameter_name(crm):
    error = failure(crm.ask, "SELECT $a('); SELECT 2 --')", params=[1])
    assert "one statement at a time" in error.message


@pytest.mark.parametrize(
    ("template", "hidden"),
    [
        ("SELECT {} FROM deals", "secret"),
        ("SELECT {} FROM deals", "internal"),
        ("SELECT 1 FROM deals JOIN (SELECT 'z' AS {0}) USING ({0})", "secret"),
        ("SELECT 1 FROM {} JOIN (SELECT 'x' AS password) USING (password)", "users"),
        ("SELECT count(*) FROM {}", "vault"),
        ("SELECT 1 FROM deals INDEXED BY {}", "deals_0"),
    ],
)
def test_a_hidden_name_fails_like_one_that_does_not_exist(crm, template, hidden):
    absent = "qqqqq"
    expected = failure(crm.ask, template.format(absent)).message.replace(absent, hidden)
    assert failure(crm.ask, template.format(hidden)).message == expected


def test_an_index_on_a_hidden_column_does_not_order_the_rows(crm):
    assert crm.rows("SELECT title FROM deals") == [["Foo"], ["Bar"]]
    plan = json.dumps(crm.rows("EXPLAIN QUERY PLAN SELECT title FROM deals WHERE amount = 1"))
    assert "deals_1" in plan
    assert "deals_0" not in json.dumps(crm.rows("EXPLAIN SELECT title FROM deals"))


def test_params_are_bound_by_position_or_name(crm):
    assert crm.rows("SELECT ?, ?, ?", params=["x'; --", True, None]) == [["x'; --", 1, None]]
    assert crm.rows("SELECT :a, $b", params={"a": 1.5, "$b": "é"}) == [[1.5, "é"]]
    assert "no value for :b" in failure(crm.ask, "SELECT :a, $b", params={"a": 1}).message
    for bad in ([[1]], [2**63], [1, 2], [], "x"):
        assert failure(crm.ask, "SELECT ?", params=bad).status == 400


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"null",
        b"[]",
        b"{}",
        b'{"sql": 1}',
        b'{"sql": "SELECT 1"} {}',
        b'{"sql": "SELECT 1", "limit": 1}',
        b'{"sql": "SELECT 1", "format": "xml"}',
        b'{"sql": "SELECT 1", "consistency": "fresh"}',
        b'{"sql": "SELECT \\ud800"}',
        b'{"sql": "\xff"}',
        pytest.param(b'{"params":' + b"[" * 30_000 + b"]" * 30_000 + b"}", id="nested"),
        pytest.param(b'{"sql": "SELECT 1"' + b" " * 65_536 + b"}", id="long"),
    ],
)
def test_a_bad_body_is_a_400(crm, body):
    assert failure(crm.service.query, crm.account("alice"), body).status == 400


def test_keys_match_in_any_case_and_null_is_absent(crm):
    body = b'{"SQL": "SELECT 1", "format": "", "params": null}'
    assert crm.service.query(crm.account("alice"), body).rows == 1


def test_csv(crm):
    answer = crm.ask("SELECT title FROM deals WHERE won", format="csv")
    assert (answer.body, answer.content_type) == (b"title\nFoo\n", "text/csv; charset=utf-8")
    sql = "SELECT 1e-7 a, 1e21 b, -2 c, 'x,\"y' d, ' z' e, NULL f, won g FROM deals WHERE won"
    assert crm.ask(sql, format="csv").body == (
        b'a,b,c,d,e,f,g\n0.0000001,1000000000000000000000,-2,"x,""y"," z",,true\n'
    )


def test_csv_formulas_are_neutralised_unless_raw(crm):
    sql = "SELECT '=1+1' AS `@a`, '-5' b, '-A1' c"
    assert crm.ask(sql, format="csv").body == b"'@a,b,c\n'=1+1,-5,'-A1\n"
    assert crm.ask(sql, format="csv", raw=True).body == b"@a,b,c\n=1+1,-5,-A1\n"


def test_only_accounts_of_the_auth_collection_may_read(crm):
    for call in (crm.service.schema, lambda auth: crm.service.query(auth, b'{"sql": "SELECT 1"}')):
        assert failure(call, None).status == 401
        assert failure(call, crm.account("x", "outsiders")).status == 403
        assert failure(call, crm.account("x", "_superusers")).status == 403


def test_the_log_holds_no_literal(crm, monkeypatch):
    lines = []
    monkeypatch.setattr(
        "pcx_worker.log.Log._write", lambda _, *line: lines.append(line), raising=True
    )
    crm.ask("SELECT title FROM deals WHERE title = 'hunter2' AND amount > 1234 -- swordfish")
    failure(crm.ask, "SELECT 'a' 'b' 'hunter2', \"swordfish\", 'hunter2")
    failure(crm.ask, "SELECT id FROM deals WHERE title IN (hunter2, `swordfish`, 'O'hunter2')")
    assert [level for level, *_ in lines] == ["info", "warning", "warning"]
    assert lines[2][2]["sql"] == "SELECT id FROM deals WHERE title IN (?, ?, ??"
    assert lines[0][2]["sql"] == "SELECT title FROM deals WHERE title = ? AND amount > ?"
    assert "hunter2" not in repr(lines)
    assert "swordfish" not in repr(lines)

"""What helps a model that writes Postgres, ISO dates or another language's letters."""

import csv
import io
import re
import subprocess
import sys

import pytest

from pcx_worker.errors import StartupError
from support.in_process_app import InProcessApp, failure

NOON = "2025-06-10 12:00:00.000Z"


@pytest.fixture(scope="module", params=["shared", "filtered"])
def desk(request, tmp_path_factory):
    space = InProcessApp(tmp_path_factory.mktemp("desk"))
    space.collection("tasks", "name, due:date, secret:hidden")
    space.insert("tasks", "id, name, due", [("a", "Øster", NOON), ("b", "Łódź", ""), ("c", "", "")])
    filters = {"snapshot": {"filters": {"tasks": "1"}}}
    yield space.start(
        {"tasks": ["id", "name", "due"]}, **filters if request.param == "filtered" else {}
    )
    space.close()


@pytest.mark.parametrize(
    ("sql", "params", "rows"),
    [
        ("SELECT id FROM tasks WHERE due != '' AND due < now()", [], [["a"]]),
        ("SELECT id FROM tasks WHERE name ILIKE '%øSTER%';", [], [["a"]]),
        ("SELECT id FROM tasks WHERE name NOT ILIKE ? AND id < ?", ["ø%", "c"], [["b"]]),
        ("SELECT id FROM tasks WHERE name ILIKE :name", {"name": "lodz"}, [["b"]]),
        ("SELECT position(? IN ?)", ["b", "abc"], [[2]]),
        ("SELECT due::date, '7'::int FROM tasks WHERE id = $1", ["a"], [["2025-06-10", 7]]),
        ("SELECT max(due) - interval '2 weeks' FROM tasks", [], [["2025-05-27 12:00:00"]]),
        ("SELECT date '2025-01-31' + interval '1 month'", [], [["2025-02-28 00:00:00"]]),
        ("SELECT current_date - INTERVAL '1 day' = date('now', '-1 day')", [], [[1]]),
        (
            "SELECT date_trunc('week', due), date_trunc('quarter', due), extract(year FROM due), "
            "date_part('quarter', due), month(due), to_char(due, 'YYYY-MM') "
            "FROM tasks WHERE id = 'a'",
            [],
            [["2025-06-09", "2025-04-01", 2025, 2, 6, "2025-06"]],
        ),
        ("SELECT left(right('abcd', 3), 2), greatest(1, 2)", [], [["bc", 2]]),
        ("SELECT array_agg(id ORDER BY id DESC) FROM tasks", [], [['["c","b","a"]']]),
        ("SELECT json_build_object('a', 1)", [], [['{"a":1}']]),
        ("SELECT id FROM tasks WHERE id = ANY(ARRAY['b', 'z'])", [], [["b"]]),
        ("SELECT DISTINCT ON (due) id FROM tasks WHERE due = '' ORDER BY due, id", [], [["b"]]),
        ("SELECT id FROM tasks ORDER BY id FETCH FIRST 1 ROWS ONLY", [], [["a"]]),
    ],
)
def test_postgres_is_refused_with_a_sqlite_form_that_gives_its_rows(desk, sql, params, rows):
    error = failure(desk.ask, sql, params=params)
    assert (error.status, "Did you mean" in error.message) == (400, False)
    assert desk.rows(re.search("`(.*)`", error.message)[1], params=params) == rows


@pytest.mark.parametrize(
    "sql",
    ["SELECT age(due) FROM tasks", "SELECT split_part(name, ',', 1) FROM tasks", "SELECT FROM ("],
)
def test_what_has_no_form_gets_the_dialect_and_no_guess(desk, sql):
    assert re.fullmatch(r"[^?`]*", failure(desk.ask, sql).message)


def test_a_form_tells_nothing_of_a_hidden_column(desk):
    sql = "SELECT 1 FROM tasks WHERE {} ILIKE 'a'"
    absent = failure(desk.ask, sql.format("qqqqq")).message
    assert "another fault: no such column: qqqqq" in absent
    assert failure(desk.ask, sql.format("secret")).message == absent.replace("qqqqq", "secret")


def test_sqlglot_is_not_loaded_by_the_code_that_runs_a_good_statement():
    modules = "pcx_worker.reads.sql.runner, pcx_worker.reads.queries"
    check = f"import sys, {modules}; assert 'sqlglot' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_numbered_placeholders_bind_by_their_number(desk):
    assert desk.rows("SELECT $2, $1, '$2', $2", params=["a", "b"]) == [["b", "a", "$2", "b"]]
    assert desk.rows("SELECT $2, $1", params={"1": "a", "$2": "b"}) == [["b", "a"]]


@pytest.mark.parametrize(
    ("where", "params", "advice"),
    [
        ("due >= '2025-06-10T00:00:00Z'", [], "with a space"),
        ("'2025-06-10T00:00' <= t.due", [], "with a space"),
        ("id != ? AND due BETWEEN ? AND '2026'", ["x", "2025-06-10T00:00:00Z"], "with a space"),
        ("due > :since", {"since": "2025-06-10T00:00:00+02:00"}, "with a space"),
        ("due > strftime('%Y-%m-%dT%H:%M', 'now')", [], "with a space"),
        ("due > current_date - 7", [], "only its year"),
        ("CAST(due AS DATE) = '2025-06-10'", [], "only its year"),
        ("lower(name) LIKE '%øster%'", [], "fold(name)"),
        ("name LIKE ?", ["%øster%"], "fold(name)"),
        ("fold(name) LIKE '%øster%'", [], "both sides"),
        ("due = '2025-06-10'", [], "date(column)"),
        ("t.due <= ?", ["2025-06-10"], "date(column)"),
        ("due BETWEEN '2025-06-01' AND '2025-06-10'", [], "date(column)"),
        ("due BETWEEN :a AND :b", {"a": "2025-06-01", "b": "2025-06-10"}, "date(column)"),
        ("due IS NULL", [], "not NULL"),
        ("t.name IS NOT NULL", [], "not NULL"),
        ("due >= '2025-06-10' AND due < '2025-06-11'", [], None),
        ("date(due) = '2025-06-10' OR name = '2025-06-10'", [], None),
        ("due IS NULL OR due = ''", [], None),
        ("nullif(due, 1) IS NULL", [], None),
        ("due >= '2025-06-10 00:00:00Z'", [], None),
        ("due >= datetime(?)", ["2025-06-10T00:00:00Z"], None),
        ("due != '' AND name = '2025-06-10T00:00:00Z'", [], None),
        ("strftime('%FT%T', due) != '' -- due > '2025-06-10T00:00'", [], None),
        ("fold(name) LIKE fold('%øster%')", [], None),
        ("name = 'Øster' OR name = 'current_date - 7'", [], None),
        ("name LIKE '%北京%'", [], None),
    ],
)
def test_a_comparison_that_misses_rows_gets_a_notice(desk, where, params, advice):
    notice = desk.result(f"SELECT id FROM tasks t WHERE {where}", params=params).get("notice")
    assert advice in notice if advice else notice is None


def test_a_notice_also_reaches_csv_and_a_cut_answer(desk):
    sql = "SELECT name FROM tasks, json_each(?) WHERE due < '2025-06-10T00:00'"
    assert "with a space" in desk.ask(sql, params=["[1]"], format="csv").headers["x-context-notice"]
    cut = desk.result(sql, params=[str([1] * 500)])
    assert re.search("incomplete.*with a space", cut["notice"])


def test_the_schema_says_how_dates_blanks_and_case_work(desk):
    notes = " ".join(desk.service.schema(desk.account("alice"))["notes"])
    assert all(fact in notes for fact in (NOON, "'', not NULL", "fold("))


def test_fold_ignores_case_and_accents_but_not_vowel_signs(desk):
    same = [("Øster", "oster"), ("Straße", "STRASSE"), ("Οδός", "ΟΔΟΣ"), ("ﬁnal", "FINAL")]
    for pair in (*same, ("Łódź", "lodz"), ("Cafe\u0301", "CAFÉ"), ("दाल", "दिल")):
        assert desk.rows("SELECT fold(?) = fold(?)", params=pair) == [[int(pair[0] != "दाल")]]
    assert desk.rows("SELECT fold(NULL), fold(5), fold('É%_')") == [[None, 5, "e%_"]]


def test_a_filter_cannot_use_fold(space):
    space.collection("tasks", "name")
    with pytest.raises(StartupError, match="cannot depend on fold"):
        space.start({"tasks": ["name"]}, snapshot={"filters": {"tasks": "fold(name) = :requester"}})


def test_csv_keeps_empty_rows_and_stays_utf8(desk):
    def read(sql):
        return list(csv.reader(io.StringIO(desk.ask(sql, format="csv").body.decode())))

    assert read("SELECT due FROM tasks ORDER BY id") == [["due"], [NOON], [""], [""]]
    assert read("SELECT NULL AS ``") == [[""], [""]]
    assert read("SELECT x'ff00' AS b") == [["b"], ["/wA="]]

import csv
import io

import pytest

from support.filtered_app import MAX_ROWS, create, create_notes


def test_the_schema_is_shown_whole_or_by_table(pcx, alice):
    assert [table["name"] for table in pcx("schema").json["tables"]] == [
        "folders",
        "notes",
        "payslips",
    ]
    shown = pcx("schema", "notes", "--format", "table").out
    assert all(text in shown for text in ("-> folders", "draft | final", "What it is about."))
    assert "folders,name,TEXT,required" in pcx("schema", "--csv").out
    assert "folders, notes" in pcx("schema", "nots", status=2).err


def test_a_pipe_gets_json_with_exact_values(pcx, alice):
    answer = pcx("sql", "SELECT 9223372036854775807 AS n, 'é', NULL").json
    assert (answer["columns"][0], answer["rows"]) == ("n", [[2**63 - 1, "é", None]])


def test_a_statement_can_come_from_a_file_or_standard_input(pcx, alice, home):
    (home / "query.sql").write_text("-- from a Windows editor\nSELECT 1", encoding="utf-16")
    assert pcx("query", "@query.sql").json["rows"] == [[1]]
    assert pcx("sql", "-", stdin=b"SELECT 2").json["rows"] == [[2]]
    for encoding in ("utf-8-sig", "utf-16-le"):
        assert pcx("sql", "-", stdin="SELECT 'é'".encode(encoding)).json["rows"] == [["é"]]
    (home / "latin.sql").write_text("SELECT 'é'", encoding="latin-1")
    assert "latin.sql is not UTF-8" in pcx("sql", "@latin.sql", status=2).err
    assert "cannot read absent.sql" in pcx("sql", "@absent.sql", status=2).err


@pytest.mark.parametrize(
    ("given", "bound"),
    [
        ("7", 7),
        ('"7"', "7"),
        ("007", "007"),
        ("1.10", "1.10"),
        ("null", None),
        ("a=b", "a=b"),
        ("", ""),
    ],
)
def test_a_parameter_binds_as_what_it_reads_back_as(pcx, alice, given, bound):
    assert pcx("sql", "SELECT :value", "--param", f"value={given}").json["rows"] == [[bound]]


def test_parameters_bind_by_position_or_as_json(pcx, alice):
    assert pcx("sql", "SELECT ?, ?", "--param", "it's", "--param", "-2").json["rows"] == [
        ["it's", -2]
    ]
    assert pcx("sql", "SELECT :a", "--params", {"a": 1.5}).json["rows"] == [[1.5]]
    pcx("sql", "SELECT ?, :a", "--param", "1", "--param", "a=2", status=2)


def test_csv_is_quoted_and_formulas_are_neutralised_unless_raw(pcx, alice):
    note = create(alice, title="=1+1", body='a "b",\nc\rd')

    def cells(*words):
        return list(csv.reader(io.StringIO(pcx(*words, "--csv").out, newline="")))

    statement = "SELECT title, body FROM notes"
    assert cells("sql", statement) == [["title", "body"], ["'=1+1", note["body"]]]
    assert cells("sql", statement, "--raw")[1][0] == "=1+1"
    assert {"'=1+1", note["body"]} <= set(cells("get", "notes", note["id"])[1])


@pytest.mark.parametrize("output_format", ["json", "csv", "table"])
def test_a_truncated_answer_cannot_be_missed(pcx, alice, output_format):
    counting = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n LIMIT ?"
    words = "sql", counting, "--format", output_format, "--param"
    assert "TRUNCATED" not in pcx(*words, MAX_ROWS).err
    cut = pcx(*words, MAX_ROWS + 1, status=5)
    assert str(MAX_ROWS) in cut.out
    assert "TRUNCATED" in cut.err.splitlines()[-1]
    assert "TRUNCATED" in pcx(*words, MAX_ROWS + 1, "--allow-truncated").err


def test_a_rejected_statement_gives_the_servers_reason(pcx, alice):
    outcome = pcx("sql", "SELECT titel FROM notes", status=1)
    assert outcome.out == ""
    assert "no such column: titel" in outcome.err


def test_search_finds_pages_and_says_when_there_is_more(pcx, alice):
    create_notes(alice, ["Red apple", "Green apple", "Red car"])
    assert "Red apple" in pcx("search", "notes", "apple", "red", "--format", "table").out
    first = pcx("search", "notes", "apple", "--limit", 1)
    advice = first.err.partition("go on with ")[2].split()
    second = pcx("search", "notes", "apple", "--limit", 1, *advice)
    assert {page.json["hits"][0]["excerpt"] for page in (first, second)} == {
        "Red apple",
        "Green apple",
    }
    assert second.err == ""


@pytest.mark.parametrize("body", ["a\r=1+1", " =1+1", "\n@SUM(1)", "-5", "-5+A1", 'a,"b"'])
def test_a_record_as_csv_is_as_safe_as_the_servers_csv(pcx, alice, body):
    def cells(*words):
        return list(csv.DictReader(io.StringIO(pcx(*words, "--csv").out, newline="")))

    (record,) = cells("get", "notes", create(alice, title="One", body=body)["id"])
    assert [{"body": record["body"]}] == cells("sql", "SELECT body FROM notes")


def test_a_comment_ends_with_its_line_in_a_file_of_carriage_returns(pcx, alice):
    assert pcx("sql", "-", stdin=b"SELECT 1 -- none\rWHERE 0\r").json["rows"] == []

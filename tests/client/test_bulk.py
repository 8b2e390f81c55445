import csv
import io
import itertools

import pytest

NUMBERS = (
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1200) "
    "SELECT {} FROM n"
)
RAISE = "SELECT id, {} AS expected_revision, 'high' AS priority FROM issues WHERE project = ?"
_numbers = itertools.count()


@pytest.fixture
def project(pcx, ann):
    """A project with six issues."""
    project = ann.create("projects", key=f"C{next(_numbers)}", name="Client")
    rows = [{"project": project["key"], "title": f"T{n}"} for n in range(6)]
    assert pcx("bulk", "issues", "--rows", rows).json["created"] == 6
    return project["id"]


def raise_all(pcx, project, revision="revision", **options):
    return pcx(
        "bulk", "issues", "--sql", RAISE.format(revision), "--param", f'"{project}"', **options
    )


def first_issue(ann, project):
    return ann.records("issues", filter=f"project = '{project}'", sort="number")[0]


def test_a_bulk_edit_is_told_in_words_and_undone(pcx, ann, project):
    change = raise_all(pcx, project).json["change"]
    lines = pcx("changes", "--limit", 6, "--format", "table").out.splitlines()
    assert (lines[0].split()[0], lines[1:]) == (change, ["  updated 6 issues: priority"])
    in_full = pcx("changes", "--change", change, "--since", "1h", "--format", "table").out
    assert in_full.count(': priority "medium" -> "high"') == 6
    preview = pcx("undo", change, "--dry-run", "--format", "table").out
    assert preview.count('priority "medium"') == 6
    assert first_issue(ann, project)["priority"] == "high"
    assert pcx("undo", change, "--format", "table").out.startswith("Undid 1 change with 6 writes.")
    assert first_issue(ann, project)["priority"] == "medium"


def test_conflicts_are_one_a_line_and_write_nothing(pcx, ann, project):
    issue = ann.revise(first_issue(ann, project), title="Corrected")
    assert issue["id"] in raise_all(pcx, project, "1", status=4).err
    change = raise_all(pcx, project).json["change"]
    ann.revise(first_issue(ann, project), priority="low")
    assert pcx("undo", change, status=4).err.splitlines() == [
        "pcx: nothing was undone: 1 conflict",
        f"  {change} issues {issue['id']}: Changed again since: priority.",
    ]
    pcx("undo", status=2)


def test_every_write_is_strict(pcx, alice):
    note = {"title": "x", "owner": alice.record["id"]}
    assert "stars" in pcx("create", "notes", note | {"stars": "n/a"}, status=1).err
    request = {"method": "POST", "url": "/api/collections/notes/records"}
    body = note | {"strs": 1}
    assert "Did you mean stars?" in pcx("batch", [request | {"body": body}], status=1).err


@pytest.mark.parametrize("account", ["ann", "alice"])
def test_all_reads_past_the_row_limit(pcx, request, account):
    request.getfixturevalue(account)
    sql = NUMBERS.format('i AS "a\nb"')
    assert pcx("sql", sql, "--all").json["rows"] == [[n] for n in range(1, 1201)]
    rows = list(csv.reader(io.StringIO(pcx("sql", sql, "--all", "--csv").out)))
    assert rows == [["a\nb"], *([str(n)] for n in range(1, 1201))]


def test_all_prints_nothing_of_an_answer_that_keeps_changing(pcx, ann):
    outcome = pcx("sql", NUMBERS.format("random()"), "--all", status=4)
    assert (outcome.out, "as of one moment" in outcome.err) == ("", True)

import itertools

import pytest

from pcx_worker.sdk.testing import refused, start_app  # noqa: F401
from support.records_app import NOTES, add_note
from support.worker import ROOT, Worker, write_app

BULK = "/api/context/bulk"
_numbers = itertools.count()


@pytest.fixture(scope="module")
def tasks(start_app):  # noqa: F811
    return start_app(ROOT / "apps/taskcontext")


@pytest.fixture(scope="module")
def ann(tasks):
    return tasks.account("ann")


@pytest.fixture
def project(ann):
    return ann.create("projects", key=f"B{next(_numbers)}", name="Bulk")


def bulk(client, collection="issues", **body):
    return client.request("POST", BULK, json={"collection": collection, **body}).json()


def counts(answer):
    return answer["created"], answer["updated"], answer["unchanged"]


def issues(ann, project, column):
    rows = ann.sql(
        f"SELECT {column} AS v FROM issues WHERE project = ? ORDER BY number", project["id"]
    )
    return [row["v"] for row in rows]


def filed(ann, project, *titles, **options):
    return bulk(ann, rows=[{"project": project["key"], "title": t} for t in titles], **options)


def test_a_query_updates_many_records_as_one_change_that_can_be_undone(ann, project):
    assert counts(filed(ann, project, "a", "b", "c")) == (3, 0, 0)
    sql = (
        "SELECT id, revision AS expected_revision, 'high' AS priority FROM issues WHERE project = ?"
    )
    answer = bulk(ann, sql=sql, params=[project["id"]])
    assert (counts(answer), issues(ann, project, "priority")) == ((0, 3, 0), ["high"] * 3)
    again = bulk(ann, sql=sql, params=[project["id"]])
    assert (counts(again), again["change"]) == ((0, 0, 3), "")
    ann.call("POST", "/api/context/undo", json={"changes": [answer["change"]]})
    assert issues(ann, project, "priority") == ["medium"] * 3


def test_every_bad_row_is_listed_and_nothing_is_written(ann, project):
    good = {"project": project["key"], "title": "x"}
    rows = [
        good,
        good | {"due_date": "25.03.2025"},
        good | {"titel": "y"},
        good | {"project": "NONE"},
        good | {"priority": "asap"},
        {"id": "nosuchrecord123", "title": "z"},
    ]
    errors = bulk(ann, rows=rows)["errors"]
    assert [(each["row"], each["field"]) for each in errors] == [
        (1, "due_date"), (2, "titel"), (3, "project"), (4, "priority"), (5, "id"),
    ]  # fmt: skip
    assert errors[2]["message"] == "No record of projects has the id, key or name 'NONE'."
    assert issues(ann, project, "id") == []


def test_one_stale_revision_stops_all(ann, project):
    filed(ann, project, "a", "b")
    ids = issues(ann, project, "id")
    ann.update("issues", ids[1], title="corrected", expected_revision=1)
    answer = bulk(ann, rows=[{"id": each, "expected_revision": 1, "title": "c"} for each in ids])
    assert [(each["row"], each["field"]) for each in answer["errors"]] == [(1, "expected_revision")]
    assert issues(ann, project, "title") == ["a", "corrected"]


def test_a_dry_run_counts_and_writes_nothing(ann, project):
    answer = filed(ann, project, "a", "b", dryRun=True)
    assert (counts(answer), answer["change"], issues(ann, project, "id")) == ((2, 0, 0), "", [])


def test_a_key_keeps_existing_records_unless_told_to_update(ann, project):
    rows = [{"key": project["key"], "name": "Renamed"}, {"key": f"{project['key']}X", "name": "N"}]
    kept = bulk(ann, "projects", rows=rows, key="key")
    assert (counts(kept), kept["differing"]) == ((1, 0, 1), 1)
    assert kept["differences"] == [
        {"row": 0, "id": project["id"], "field": "name", "stored": "Bulk", "given": "Renamed"}
    ]
    assert counts(bulk(ann, "projects", rows=rows, key="key", existing="update")) == (0, 1, 1)
    assert ann.get("projects", project["id"])["name"] == "Renamed"


def test_a_key_must_be_given_once_and_find_one_record(ann, project):
    filed(ann, project, "twin", "twin")
    errors = filed(ann, project, "a", "a", "twin", key=["project", "title"])["errors"]
    assert [each["message"] for each in errors] == [
        "An earlier row has the same key.",
        "2 records have this key.",
    ]
    assert "blank" in filed(ann, project, "", key="title")["message"]


def test_relations_are_found_by_name_also_among_earlier_rows(ann, project):
    name = ann.sql("SELECT name FROM user_directory WHERE id = ?", ann.id)[0]["name"]
    rows = [
        {"project": project["key"], "title": "Launch", "type": "epic", "assignee": name},
        {"project": project["id"], "title": "Step", "parent": f"{project['key']}-1"},
    ]
    assert counts(bulk(ann, rows=rows)) == (2, 0, 0)
    assert issues(ann, project, "parent") == ["", issues(ann, project, "id")[0]]
    assert issues(ann, project, "assignee") == [ann.id, ""]


def test_a_name_finds_its_record_in_any_letter_case_also_among_earlier_rows(ann):
    project = ann.create("projects", key="ECOLE", name="École Süd")
    rows = [
        {"project": "éCOLE SÜD", "title": "Launch", "type": "epic"},
        {"project": "ecole", "title": "Step", "parent": "ecole-1"},
    ]
    assert counts(bulk(ann, rows=rows)) == (2, 0, 0)
    assert counts(bulk(ann, rows=rows[1:])) == (1, 0, 0)
    launch = issues(ann, project, "id")[0]
    assert issues(ann, project, "parent") == ["", launch, launch]


def test_of_names_that_differ_in_case_the_exact_one_wins_and_another_is_refused(ann):
    lower = ann.create("projects", key="TWINA", name="twin")
    upper = ann.create("projects", key="TWINB", name="TWIN")
    assert counts(bulk(ann, rows=[{"project": "TWIN", "title": "x"}])) == (1, 0, 0)
    [error] = bulk(ann, rows=[{"project": "Twin", "title": "y"}])["errors"]
    assert error["message"].startswith("2 records of projects are called 'Twin'")
    assert (issues(ann, lower, "title"), issues(ann, upper, "title")) == ([], ["x"])


@pytest.mark.parametrize(("collection", "field"), [("projects", "name"), ("issues", "key")])
def test_an_update_whose_key_finds_nothing_says_so(ann, collection, field):
    rows = [{"key": "NOSUCH", "description": "x"}]
    [error] = bulk(ann, collection, rows=rows, key="key", existing="update")["errors"]
    assert error["field"] == field
    assert "No record has this row's key" in error["message"]


@pytest.mark.parametrize(
    ("body", "saying"),
    [
        ({}, "either"),
        ({"rows": [], "sql": "SELECT 1"}, "either"),
        ({"rows": [{}] * 1001}, "at most 1000"),
        ({"rows": [], "dry_run": True}, "dry_run"),
        ({"rows": [], "key": "nothing"}, "no field"),
        ({"sql": "DELETE FROM issues"}, "rejected"),
        ({"sql": "SELECT 1 AS title, 2 AS title"}, "same name"),
    ],
)
def test_a_malformed_request_is_told_why(ann, body, saying):
    with refused(400, saying):
        ann.call("POST", BULK, json={"collection": "issues", **body})


def test_an_update_that_changes_nothing_leaves_no_trace(tasks, ann, project):
    same = tasks.account("bob").revise(project, name="Bulk")
    assert same == project == ann.get("projects", project["id"])
    assert len(ann.sql("SELECT 1 FROM audit_log WHERE record = ?", project["id"])) == 1
    assert ann.revise(project, name="Other")["revision"] == 2


def test_a_key_finds_no_record_of_another_account(owner, stranger):
    theirs = add_note(stranger, title="plan", n=7)
    row = {"title": "plan", "owner": owner.record["id"]}
    body = {"collection": "notes", "rows": [row], "key": "title", "existing": "update"}
    assert counts(owner.post(BULK, json=body).json()) == (1, 0, 0)
    body = {"collection": "notes", "rows": [{"id": theirs["id"], "n": 7}]}
    assert owner.post(BULK, json=body).json()["errors"][0]["field"] == "id"
    assert stranger.get(f"{NOTES}/{theirs['id']}").json() == theirs


PRIVATE_LISTS = """
from pcx_worker.sdk import *

def up(app):
    own = "owner = @request.auth.id"
    fields = [TextField("name", presentable=True), TextField("owner")]
    app.save(Collection("lists", fields, list_rule=own, view_rule=own, create_rule=own))
    app.save(Collection("items", [RelationField("list", collection_id="lists")], create_rule=""))
"""


def test_a_name_in_another_case_neither_finds_nor_counts_a_record_of_another_account(tmp_path):
    with Worker(write_app(tmp_path, {"pb_migrations/1_a.py": PRIVATE_LISTS})) as worker:
        ann, bob = worker.user("ann@example.com"), worker.user("bob@example.com")
        item = {"collection": "items", "rows": [{"list": "plans"}]}
        answers = []
        for account, name in ((bob, "Plans"), (ann, "PLANS")):
            values = {"name": name, "owner": account.record["id"]}
            account.post("/api/collections/lists/records", json=values).raise_for_status()
            answers.append(ann.post(BULK, json=item).json())
    assert answers[0]["errors"][0]["message"].startswith("No record of lists has")
    assert counts(answers[1]) == (1, 0, 0)


TREE = """
from pcx_worker.sdk import *

def up(app):
    rules = dict(list_rule="", view_rule="", create_rule="", update_rule="")
    nodes = Collection("nodes", [TextField("name", presentable=True), TextField("note")], **rules)
    app.save(nodes)
    nodes.fields.append(RelationField("parent", collection_id=nodes.id))
    app.save(nodes)
"""


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """An account of an app whose records name each other."""
    with Worker(write_app(tmp_path_factory.mktemp("tree"), {"pb_migrations/1_a.py": TREE})) as app:
        yield app.user("ann@example.com")


def nodes(tree, name):
    found = {"filter": f"name = '{name}'", "sort": "@rowid"}
    return tree.get("/api/collections/nodes/records", params=found).json()["items"]


def test_a_key_that_names_an_earlier_row_finds_no_record_under_another(tree):
    bulk(tree, "nodes", rows=[{"name": "WEB"}, {"name": "docs", "parent": "WEB", "note": "old"}])
    rows = [{"name": "web"}, {"name": "docs", "parent": "web", "note": "new"}]
    answer = bulk(tree, "nodes", rows=rows, key=["parent", "name"], existing="update")
    assert counts(answer) == (2, 0, 0)
    assert [(each["parent"], each["note"]) for each in nodes(tree, "docs")] == [
        (nodes(tree, "WEB")[0]["id"], "old"),
        (nodes(tree, "web")[0]["id"], "new"),
    ]


def test_keys_that_spell_an_earlier_row_in_two_ways_are_the_same(tree):
    rows = [{"name": "Top"}, {"name": "x", "parent": "Top"}, {"name": "x", "parent": "top"}]
    [error] = bulk(tree, "nodes", rows=rows, key=["parent", "name"])["errors"]
    assert (error["row"], error["message"]) == (2, "An earlier row has the same key.")


@pytest.mark.parametrize("spell", [str, str.lower])
def test_a_name_follows_the_renames_of_earlier_rows(tree, spell):
    first, second, child = (f"Node {next(_numbers)}" for _ in range(3))
    bulk(tree, "nodes", rows=[{"name": first}, {"name": second}])
    [a], [b] = nodes(tree, first), nodes(tree, second)
    rows = [{"id": a["id"], "name": "Former"}, {"name": child, "parent": spell(first)}]
    assert bulk(tree, "nodes", rows=rows)["errors"][0]["message"].startswith("No record of nodes")
    rows.insert(1, {"id": b["id"], "name": first})
    assert counts(bulk(tree, "nodes", rows=rows)) == (1, 2, 0)
    assert nodes(tree, child)[0]["parent"] == b["id"]


def test_a_name_that_an_earlier_row_repeats_is_ambiguous(tree):
    bulk(tree, "nodes", rows=[{"name": "Twice"}])
    [error] = bulk(tree, "nodes", rows=[{"name": "Twice"}, {"parent": "Twice"}])["errors"]
    assert error["message"].startswith("2 records of nodes are called 'Twice'")


def test_a_hidden_field_is_no_key(owner):
    body = {"collection": "notes", "rows": [{"pin": "1"}], "key": "pin"}
    assert "no field of notes that you can read" in owner.post(BULK, json=body).json()["message"]


def test_a_query_may_have_more_rows_than_one_answer(ann, project):
    sql = (
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) "
        "SELECT ? AS project, 'Issue ' || i AS title FROM n"
    )
    assert counts(bulk(ann, sql=sql, params=[501, project["id"]], dryRun=True)) == (501, 0, 0)
    assert "at most 1000" in bulk(ann, sql=sql, params=[1001, project["id"]])["message"]


def test_pages_outlast_other_writes_but_not_a_change_of_their_rows(ann, project):
    def page(cursor):
        sql = (
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 600) "
            "SELECT i, name FROM n, projects WHERE id = ?"
        )
        body = {"sql": sql, "params": [project["id"]], "cursor": cursor}
        return ann.request("POST", "/api/context/query", json=body)

    cursor = page("").headers["x-context-cursor"]
    changed = ann.revise(project, description="Not in the answer")
    last = page(cursor)
    assert [row[0] for row in last.json()["rows"]] == list(range(501, 601))
    assert "x-context-cursor" not in last.headers
    ann.revise(changed, name="In the answer")
    assert (page(cursor).status_code, page("500").status_code) == (409, 400)

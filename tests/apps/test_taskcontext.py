"""Also the conventions as a client meets them: revisions, audit, strict bodies and accounts."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from pcx_worker.sdk.testing import Client, refused
from support.lock_contract import check_lock
from support.skills import run_examples

_numbers = itertools.count()


def new_project(account):
    return account.create("projects", key=f"T{next(_numbers)}", name="Test")


@pytest.fixture
def project(ann):
    return new_project(ann)


@pytest.fixture
def file(ann, project):
    return lambda **values: ann.create(
        "issues", **{"project": project["id"], "title": "x"} | values
    )


def test_every_example_in_the_skill_works(served, tmp_path):
    run_examples(served, tmp_path)


def test_under_the_lock_reads_go_on_and_a_write_waits(served):
    check_lock(served, "projects", key="LOCK", name="x")


def test_issues_filed_at_once_are_numbered_without_gap_or_repeat(project, file):
    with ThreadPoolExecutor(8) as pool:
        keys = set(pool.map(lambda _: file()["key"], range(24)))
    assert keys == {f"{project['key']}-{number}" for number in range(1, 25)}


def test_a_failed_batch_uses_no_number_and_leaves_no_audit_entry(ann, project, file):
    issue = {"id": "rolledback00001", "project": project["id"], "title": "x"}
    with refused(400):
        ann.batch(("POST", "issues", issue), ("POST", "comments", {"issue": issue["id"]}))
    assert file()["number"] == 1
    assert not ann.sql("SELECT 1 FROM audit_log WHERE record = ?", issue["id"])


def test_the_tree_keeps_its_levels_and_its_project(ann, file):
    epic = file(type="epic")
    task = file(parent=epic["id"])
    subtask = file(type="subtask", parent=task["id"])
    with refused(400, "needs a parent"):
        file(type="subtask")
    with refused(400, "cannot be under"):
        file(type="subtask", parent=epic["id"])
    with refused(400, "same project"):
        file(project=new_project(ann)["id"], parent=epic["id"])
    with refused(400, "loop"):
        ann.revise(epic, parent=subtask["id"])
    with refused(400, "move that first"):
        ann.revise(epic, type="task")
    with refused(400, "cannot be changed"):
        ann.revise(epic, project=new_project(ann)["id"])


def test_only_a_finished_issue_has_a_resolution(ann, file):
    issue = file()
    with refused(400, "needs a resolution"):
        ann.revise(issue, status="done")
    with refused(400, "whose status is done"):
        ann.revise(issue, resolution="completed")
    done = ann.revise(issue, status="done", resolution="completed")
    assert done["resolved_at"]
    reopened = ann.revise(done, status="todo")
    assert (reopened["resolution"], reopened["resolved_at"]) == ("", "")


def test_an_archived_project_takes_no_new_issues(ann, project, file):
    old = file()
    ann.revise(project, archived=True)
    with refused(400, "archived"):
        file()
    assert ann.revise(old, title="Still editable")


def test_an_issue_cannot_link_to_itself(ann, file):
    issue = file()["id"]
    with refused(400, "itself"):
        ann.create("issue_links", source=issue, target=issue, kind="blocks")


def test_only_its_author_edits_a_comment(ann, bob, file):
    comment = ann.create("comments", issue=file()["id"], body="Mine")
    with refused(404):
        bob.revise(comment, body="Theirs")


@pytest.mark.parametrize("expected", [None, "1", True, 1.5, [1]])
def test_an_update_needs_its_revision_as_a_number(ann, file, expected):
    with refused(400, "expected_revision"):
        ann.update("issues", file()["id"], title="y", expected_revision=expected)


def test_a_stale_update_is_refused_and_names_the_revision(ann, bob, file):
    issue = file()
    ann.revise(issue, title="First")
    with refused(409, "at revision 2"):
        bob.revise(issue, title="Second")
    assert ann.get("issues", issue["id"])["title"] == "First"


def test_of_simultaneous_updates_from_one_revision_one_wins(ann, file):
    path = f"/api/collections/issues/records/{file()['id']}"

    def attempt(number):
        body = {"title": str(number), "expected_revision": 1}
        return ann.request("PATCH", path, json=body).status_code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(attempt, range(8))) == [200] + [409] * 7


def test_the_audit_log_says_who_changed_what(ann, bob, file):
    issue = file(title="Old")
    assert bob.revise(issue, title="New")["updated_by"] == bob.id
    query = "SELECT * FROM audit_log WHERE record = ? ORDER BY record_revision"
    created, updated = ann.sql(query, issue["id"])
    assert (created["action"], created["actor"]) == ("create", ann.id)
    assert (updated["action"], updated["actor"]) == ("update", bob.id)
    assert json.loads(updated["old_values"]) == {"title": "Old"}
    assert json.loads(updated["new_values"]) == {"title": "New"}


def test_not_even_a_superuser_deletes_an_issue_or_rewrites_history(served, file):
    issue = file()
    [entry] = served.superuser.records("audit_log", filter=f"record = '{issue['id']}'")
    with refused(403, "never deleted"):
        served.superuser.delete("issues", issue["id"])
    with refused(403, "never change"):
        served.superuser.update("audit_log", entry["id"], actor="")


@pytest.mark.parametrize(
    ("values", "saying"),
    [
        ({"titel": "x"}, "Did you mean title?"),
        ({"due_date": "next week"}, "a date such as"),
        ({"title": {"text": "x"}}, "Expected text"),
        ({"status": ["todo", "done"]}, "one value"),
        ({"key": "APP-99"}, "set by the server"),
        ({"revision": 7}, "set by the server"),
        ({"revision+": 7}, "set by the server"),
        ({"created_by": "users0000000001"}, "set by the server"),
    ],
)
def test_a_value_that_would_be_lost_or_forged_is_refused(file, values, saying):
    with refused(400, saying):
        file(**values)


def test_a_record_that_is_sent_back_too_late_is_called_changed(ann, file):
    issue = file()
    ann.revise(issue, title="Newer")
    with refused(400, "the record has changed since"):
        ann.update("issues", issue["id"], expected_revision=2, revision=1, title="Older")


def test_a_record_can_be_sent_back_as_it_was_read(ann, file):
    issue = file()
    assert ann.revise(issue, **issue | {"title": "Edited"})["revision"] == 2


def test_the_directory_follows_an_account_and_disabling_voids_its_token(served, ann):
    leaver = served.account("leaver")
    served.superuser.update("users", leaver.id, name="Lee Leaver", disabled=True)
    entry = ann.sql("SELECT name, disabled FROM user_directory WHERE id = ?", leaver.id)
    assert entry == [{"name": "Lee Leaver", "disabled": True}]
    with refused(401, "Sign in again"):
        leaver.records("issues")


def test_a_guest_can_neither_sign_up_nor_read(served):
    with refused(400):
        password = {"password": "long-enough-1", "passwordConfirm": "long-enough-1"}
        served.guest.create("users", email="new@example.com", **password)
    assert served.guest.records("issues") == []
    with refused(401):
        Client(served.guest.http, token="expired").records("issues")


def test_an_account_cannot_take_a_colleagues_name(bob):
    with refused(403, "operator"):
        bob.update("users", bob.id, name="Ada Example")


@pytest.mark.parametrize("name", ["type", "status", "priority"])
def test_an_update_cannot_blank_a_choice_that_has_a_default(ann, file, name):
    with refused(400, name):
        ann.revise(file(), **{name: ""})


def test_an_attachment_is_named_measured_and_kept_from_guests(served, ann, file):
    made = ann.upload("attachments", issue=file()["id"], file=("Журнал.txt", b"crash"))
    assert (made["title"], made["size_bytes"]) == ("Журнал.txt", 5)
    path = f"/api/files/attachments/{made['id']}/{made['file']}"
    token = ann.call("POST", "/api/files/token")["token"]
    assert ann.request("GET", path, params={"token": token}).content == b"crash"
    assert served.guest.request("GET", path).status_code == 404
    with refused(400):
        ann.revise(made, issue=file()["id"])


def test_disabling_an_assignee_counts_the_issues_to_hand_on(served, file):
    leaver = served.account("assignee")
    for _ in range(2):
        file(assignee=leaver.id)
    said = served.command("account", "disable", leaver.email)
    assert "the assignee of 2 in issues" in said

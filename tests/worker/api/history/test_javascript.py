"""History and undo in an app that is written in JavaScript, and whose hooks refuse deletes."""

import pytest

from pcx_worker.sdk.testing import refused
from support.history import assistant_of, changes, conflicts, undo, write
from support.worker import PASSWORD, write_app

LISTED = ["by_request", "by_record", "by_error"]
MIGRATION = """
migrate((app) => {
  const anyone = '@request.auth.id != ""'
  for (const name of ["by_request", "by_record", "by_error", "ledger", "tallied", "links"]) {
    app.save(new Collection({
      name, type: "base", fields: [{ name: "title", type: "text" }],
      listRule: name == "links" ? 'title = "listed"' : anyone,
      viewRule: anyone, createRule: anyone, updateRule: anyone, deleteRule: anyone,
    }))
  }
  app.save(new Collection({ name: "customers", type: "auth" }))
})
"""
HOOKS = """
onRecordDeleteRequest(() => { throw new ForbiddenError("Kept") }, "by_request", "ledger")
onRecordDelete(() => { throw new BadRequestError("Kept") }, "by_record")
onRecordDelete(() => { throw new Error("Kept") }, "by_error")
onRecordDelete((e) => {
  e.app.save(new Record(e.app.findCollectionByNameOrId("ledger"), { title: "A try" }))
  throw new BadRequestError("Kept")
}, "tallied")
"""


@pytest.fixture(scope="module")
def served(start_app, tmp_path_factory):
    config = {
        "authCollection": "users",
        "tables": {name: ["id", "title"] for name in (*LISTED, "ledger", "tallied")},
        "history": {"undoCreates": [*LISTED, "tallied"]},
    }
    files = {"pb_migrations/1_tables.js": MIGRATION, "pb_hooks/keep.pb.js": HOOKS}
    files["pocketcontext.json"] = config
    return start_app(write_app(tmp_path_factory.mktemp("javascript"), files))


@pytest.mark.parametrize("table", LISTED)
def test_an_assistants_work_is_undone_although_hooks_refuse_deletes(ann, table):
    helper, old = assistant_of(ann, f"write:{table}"), ann.create(table, title="Old")
    helper.update(table, old["id"], title="New")
    new = helper.create(table, title="Made")
    with refused(403 if table == "by_request" else 400):
        ann.delete(table, new["id"])
    shown = [(each["action"], each["after"]) for each in changes(ann, grant=helper.id)]
    assert shown == [("update", {"title": "New"}), ("create", {"title": "Made"})]
    undo(ann, grant=helper.id, since="2020-01-01")
    assert ann.records(table) == [old]


@pytest.mark.parametrize(("table", "reason"), [("ledger", "final"), ("tallied", "refused")])
def test_a_create_that_cannot_be_undone_is_a_conflict(ann, table, reason):
    change, record = write(ann, "POST", table)
    assert [each["reason"] for each in conflicts(ann, change)] == [reason]
    assert ann.get(table, record["id"]) == record
    assert ann.records("ledger", filter="title = 'A try'") == []


def test_history_lists_no_record_that_is_shown_only_to_those_who_know_its_id(served, ann):
    login = {"password": PASSWORD, "passwordConfirm": PASSWORD}
    served.superuser.create("customers", email="cy@example.com", **login)
    customer = served.login("cy@example.com", PASSWORD, collection="customers")
    listed, _ = (ann.create("links", title=title)["id"] for title in ("listed", "by its link"))
    assert [each["record"] for each in changes(customer, collection="links")] == [listed]

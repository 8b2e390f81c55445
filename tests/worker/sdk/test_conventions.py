"""What the conventions promise to hooks. tests/apps meets them as a client."""

import pytest

from pcx_worker.errors import StartupError
from pcx_worker.sdk import (
    AppEvent,
    BadRequestError,
    BoolField,
    FileField,
    NumberField,
    OperationError,
    SelectField,
    TextField,
    ValidationError,
)
from pcx_worker.sdk import conventions as c


@pytest.fixture
def app(app):
    with app.transaction():
        c.create_accounts(app)
        c.create_audit_log(app)
        fields = (TextField("title"), TextField("secret", hidden=True), BoolField("pinned"))
        c.create_collection(app, "notes", *fields, *c.tracked_fields())
    c.accounts(app)
    c.tracked(app, "notes")
    return app


def test_a_write_whose_audit_entry_fails_is_rolled_back(app):
    note = app.create("notes", {"title": "Old"})
    app.sql("CREATE TRIGGER broken BEFORE INSERT ON audit_log BEGIN SELECT RAISE(ABORT, 'no'); END")
    note["title"] = "New"
    with pytest.raises(OperationError):
        app.save(note)
    with pytest.raises(OperationError):
        app.create("notes", {"title": "Another"})
    assert app.sql("SELECT title, revision FROM notes") == [{"title": "Old", "revision": 1}]


def test_a_step_that_fails_after_the_write_takes_it_and_its_entry_back(app):
    c.after_save(app, "notes")(lambda write: c.require(False, "title", "No"))
    with pytest.raises(BadRequestError):
        app.create("notes", {})
    assert app.count_records("notes") == app.count_records("audit_log") == 0


def test_a_hook_that_saves_an_old_copy_undoes_nothing_and_counts_on(app):
    note_id = app.create("notes", {"title": "Old"}).id
    first, second = (app.find_record("notes", note_id) for _ in range(2))
    first["title"], second["pinned"] = "New", True
    app.save(first)
    app.save(second)
    assert (second["title"], second["pinned"], second["revision"]) == ("New", True, 3)
    entry = app.find_by("audit_log", record=note_id, record_revision=3)
    assert entry["new_values"] == {"pinned": True}


def test_hidden_fields_stay_out_of_the_audit_log(app):
    app.create("notes", {"secret": "hunter2"})
    assert "hunter2" not in str(app.sql("SELECT * FROM audit_log"))


def test_acting_as_attributes_the_writes_of_its_block_only(app):
    ada = c.Sample(app).account("Ada Example", "")
    with c.acting_as(ada):
        assert app.create("notes", {})["created_by"] == ada.id
    assert app.create("notes", {})["created_by"] == ""


def test_a_default_gives_way_to_an_explicit_false(app):
    c.defaults(app, "notes", pinned=True)
    assert app.create("notes", {})["pinned"]
    assert not app.create("notes", {"pinned": False})["pinned"]


@pytest.mark.parametrize(
    ("name", "value", "code", "advice"),
    [
        ("size", "huge", "invalid_value", "Invalid value huge: use one of small, large"),
        ("note", "Shopping", "missing_rel_records", "the id of a row of notes"),
        ("key", "a", "invalid_format", "it must match /^[A-Z]+$/"),
        ("count", 0, "required", "other than 0"),
        ("scan", "scan.pdf", "invalid_file", "upload the file itself"),
        ("key", "A", "not_unique", "another row has the same key and size"),
    ],
)
def test_a_validation_error_keeps_its_code_and_says_what_would_be_right(
    app, name, value, code, advice
):
    fields = (
        TextField("key", pattern="^[A-Z]+$"),
        SelectField("size", values=["small", "large"]),
        NumberField("count", required=True),
        FileField("scan"),
        c.relation_field("note", "notes", ""),
    )
    c.create_collection(app, "boxes", *fields, unique=["key, size"])
    c.strict(app, "boxes")
    app.create("boxes", {"key": "A", "count": 1})
    with pytest.raises(ValidationError) as caught:
        app.create("boxes", {"count": 1, name: value})
    error = caught.value.errors[name]
    assert error.code == f"validation_{code}"
    assert advice in error.message


def test_a_rule_from_allow_always_demands_an_account(app):
    c.allow(app, "notes", read="created_by = @request.auth.id || pinned = true", create="")
    notes = app.find_collection("notes")
    assert notes.view_rule == f"{c.SIGNED_IN} && (created_by = @request.auth.id || pinned = true)"
    assert (notes.create_rule, notes.update_rule) == (c.SIGNED_IN, None)


@pytest.mark.parametrize(
    ("opt_in", "saying"),
    [
        (lambda app: c.no_deletes(app, "ntoes"), "collection ntoes.*did you mean notes"),
        (lambda app: c.guard(app, "Notes"), "collection Notes.*did you mean notes"),
        (lambda app: c.immutable(app, "notes", "titel"), "notes.titel.*did you mean title"),
        (lambda app: c.revisions(app, "user_directory"), "revision.*add it in a migration"),
    ],
)
def test_a_convention_on_a_name_that_does_not_exist_stops_the_start(app, opt_in, saying):
    app.on.serve.trigger(AppEvent(app))
    opt_in(app)
    with pytest.raises(StartupError, match=saying):
        app.on.serve.trigger(AppEvent(app))

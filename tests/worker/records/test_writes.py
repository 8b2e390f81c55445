import pytest

from pcx_worker.sdk import (
    MissingError,
    NumberField,
    OperationError,
    RelationField,
    TextField,
    ValidationError,
)


@pytest.fixture
def steps(app, define):
    define(TextField("title"), NumberField("n"))
    seen = []
    for name in (
        *("record_create", "record_validate", "record_create_execute"),
        *("record_after_create_success", "record_after_create_error"),
    ):
        getattr(app.on, name).bind(lambda e, name=name: (seen.append(name), e.next()), "notes")
    return seen


def test_hooks_run_in_pocketbases_order(app, steps):
    app.create("notes", {})
    assert steps == [
        *("record_create", "record_validate", "record_create_execute"),
        "record_after_create_success",
    ]


def test_success_hooks_wait_for_the_outermost_commit(app, steps):
    with app.transaction():
        with app.transaction():
            app.create("notes", {})
        assert "record_after_create_success" not in steps
    assert steps[-1] == "record_after_create_success"


def test_a_rollback_runs_the_error_hook_and_makes_the_record_new_again(app, steps):
    with pytest.raises(ZeroDivisionError), app.transaction():
        record = app.create("notes", {})
        raise ZeroDivisionError
    assert steps[-1] == "record_after_create_error"
    assert record.is_new
    assert app.count_records("notes") == 0


def test_two_saves_of_different_fields_do_not_undo_each_other(app, steps):
    stored = app.create("notes", {"title": "old", "n": 1})
    one, other = (app.find_record("notes", stored.id) for _ in range(2))
    one["title"], other["n"] = "new", 2
    app.save(one)
    app.save(other)
    assert app.sql("SELECT title, n FROM notes") == [{"title": "new", "n": 2}]


def test_saving_a_record_that_was_deleted_meanwhile_fails(app, steps):
    record = app.create("notes", {})
    app.delete(app.find_record("notes", record.id))
    with pytest.raises(MissingError):
        app.save(record)


def test_a_unique_index_blames_its_fields(app, steps):
    notes = app.find_collection("notes")
    notes.add_index("one_of_each", "title, n", unique=True)
    app.save(notes)
    app.create("notes", {"title": "a"})
    with pytest.raises(ValidationError) as refusal:
        app.create("notes", {"title": "a"})
    assert {name: error.code for name, error in refusal.value.errors.items()} == dict.fromkeys(
        ("title", "n"), "validation_not_unique"
    )


def children(app, define, **options):
    define(name="parents")
    define(RelationField("parent", collection_id="parents", **options), name="children")
    return app.create("parents", {}), app.create("parents", {})


def test_deleting_unlinks_optional_relations(app, define):
    one, other = children(app, define, max_select=2)
    child = app.create("children", {"parent": [one.id, other.id]})
    app.delete(one)
    assert app.find_record("children", child.id)["parent"] == [other.id]


def test_a_cascade_deletes_a_child_with_its_last_parent(app, define):
    one, other = children(app, define, max_select=2, cascade_delete=True)
    app.create("children", {"parent": [one.id, other.id]})
    app.delete(one)
    assert app.count_records("children") == 1
    app.delete(other)
    assert app.count_records("children") == 0


def test_a_required_relation_keeps_its_target(app, define):
    one, _ = children(app, define, required=True)
    app.create("children", {"parent": one.id})
    with pytest.raises(OperationError, match="required by"):
        app.delete(one)
    assert app.count_records("parents") == 2


def test_a_cascade_ends_on_a_cycle_and_follows_a_long_chain(app, define):
    define(RelationField("after", collection_id="notes", cascade_delete=True))
    with app.transaction():
        first = last = app.create("notes", {})
        for _ in range(1500):
            last = app.create("notes", {"after": last.id})
        first["after"] = last.id
        app.save(first)
    app.delete(first)
    assert app.count_records("notes") == 0


def test_a_relation_cannot_be_saved_to_a_record_deleted_after_validation(app, define):
    one, _ = children(app, define)

    @app.on.record_create_execute("children")
    def lose_the_race(event):
        app.delete(one)
        event.next()

    with pytest.raises(ValidationError, match="parent"):
        app.create("children", {"parent": one.id})
    assert app.count_records("children") == 0

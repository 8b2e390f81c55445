import pytest

from pcx_worker.sdk import (
    Collection,
    NumberField,
    OperationError,
    RelationField,
    SelectField,
    TextField,
    ValidationError,
)


@pytest.fixture
def notes(app, define):
    define(TextField("a"), TextField("b"), SelectField("tag", values=["x", "y"]))
    app.create("notes", {"a": "1", "b": "2", "tag": "x"})
    return app.find_collection("notes")


def test_renamed_fields_keep_their_values_even_when_they_swap_names(app, notes):
    first, second = notes.field("a"), notes.field("b")
    first.name, second.name, notes.name = "b", "a", "memos"
    app.save(notes)
    assert app.sql("SELECT a, b FROM memos") == [{"a": "2", "b": "1"}]


def test_a_field_can_go_from_one_value_to_many_and_back(app, notes):
    for most, stored in ((2, '["x"]'), (1, "x")):
        notes.field("tag").max_select = most
        app.save(notes)
        assert app.sql("SELECT tag FROM notes") == [{"tag": stored}]


def test_added_fields_are_blank_and_removed_ones_are_gone(app, notes):
    notes.add_fields(NumberField("n"))
    notes.remove_fields("a", "b", "tag")
    app.save(notes)
    assert [row | {"id": ""} for row in app.sql("SELECT * FROM notes")] == [{"id": "", "n": 0}]


def test_an_index_that_the_rows_break_changes_nothing(app, notes):
    app.create("notes", {"a": "1"})
    notes.add_fields(NumberField("n"))
    notes.add_index("unique_a", "a", unique=True)
    with pytest.raises(ValidationError, match="UNIQUE"):
        app.save(notes)
    assert app.find_collection("notes").field("n") is None
    assert "n" not in app.sql("SELECT * FROM notes")[0]


def test_a_change_that_is_rolled_back_is_forgotten(app, notes):
    with pytest.raises(ZeroDivisionError), app.transaction():
        notes.list_rule = ""
        app.save(notes)
        assert app.find_collection("notes").list_rule == ""
        raise ZeroDivisionError
    assert app.find_collection("notes").list_rule is None


@pytest.mark.parametrize(
    ("collection", "blamed"),
    [
        (Collection("NOTES"), "name"),
        (Collection('a"; DROP TABLE notes; --'), "name"),
        (Collection("c", [TextField("a b")]), "fields"),
        (Collection("c", [TextField("a", pattern="(")]), "fields"),
        (Collection("c", [RelationField("r", collection_id="nothing")]), "fields"),
        (Collection("c", list_rule="missing = 1"), "listRule"),
        (Collection("c", indexes=["DROP TABLE notes"]), "indexes"),
        (Collection("c", indexes=["CREATE INDEX i ON c (id); DROP TABLE notes"]), "indexes"),
        (Collection("c", type="view", view_query="SELECT id FROM notes; DROP TABLE notes"), "view"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_definition_names_its_key_and_changes_nothing(app, notes, collection, blamed):
    with pytest.raises(ValidationError, match=blamed):
        app.save(collection)
    assert app.count_records("notes") == 1


def test_a_collection_that_others_need_cannot_be_deleted(app, define, notes):
    define(RelationField("note", collection_id="notes"), name="links")
    with pytest.raises(OperationError, match="referred to by links"):
        app.delete(notes)
    with pytest.raises(OperationError, match="system collection"):
        app.delete(app.find_collection("_superusers"))


def test_imported_collections_may_refer_to_each_other(app):
    app.import_collections(
        {"id": own, "name": own, "fields": [{"name": "r", "type": "relation", "collectionId": to}]}
        for own, to in (("hens", "eggs"), ("eggs", "hens"))
    )
    hen = app.create("hens", {})
    assert app.create("eggs", {"r": hen.id})["r"] == hen.id

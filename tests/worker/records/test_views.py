import pytest

from pcx_worker.errors import ValidationError
from pcx_worker.records.schema import views
from pcx_worker.sdk import Collection, FileField, NumberField, TextField


@pytest.fixture(autouse=True)
def notes(app, define):
    define(TextField("text", max=9), TextField("secret", hidden=True), FileField("scan"))
    app.create("notes", {"text": "kept", "secret": "withheld"})


def view(app, query, name="shown"):
    app.save(Collection(name, type="view", view_query=query))
    return app.collections.require(name)


def test_each_column_gets_the_type_that_its_expression_implies(app):
    shown = view(
        app,
        "SELECT n.id, n.id AS note, text AS title, count(*) AS n, CAST(1 AS BOOL) AS yes,"
        " max(text) AS other FROM notes n",
    )
    types = [field.type for field in shown.fields]
    assert types == ["text", "relation", "text", "number", "bool", "json"]
    assert shown.field("title").max == 9
    (record,) = app.find_records("shown", "other = 'kept' && note.text = title")
    assert (record["n"], record["yes"], record["other"]) == (1, True, "kept")


def test_a_numeric_id_is_found_as_text(app):
    view(app, "SELECT (row_number() OVER ()) AS id, text FROM notes -- numbered")
    assert app.find_record("shown", "1")["text"] == "kept"


@pytest.mark.parametrize("column", ["secret AS s", "N.SECRET s", '"n".[secret] AS "s"'])
def test_a_hidden_field_stays_hidden_under_another_name(app, column):
    view(app, f"SELECT id, {column} FROM notes n")
    assert "s" not in app.find_records("shown")[0].export()


def test_hiding_a_field_hides_it_in_every_view_built_on_it(app):
    view(app, "SELECT id, text FROM notes", "outer_view")
    view(app, "SELECT id, text FROM notes", "inner_view")
    outer = app.find_collection("outer_view")
    outer.view_query = "SELECT id, text FROM inner_view"
    app.save(outer)
    notes = app.find_collection("notes")
    notes.field("text").hidden = True
    notes.add_fields(NumberField("added"))
    app.save(notes)
    assert "text" not in app.find_records("outer_view")[0].export()


def test_a_file_is_traced_to_its_table(app):
    view(app, "SELECT id, scan AS copy FROM notes", "copies")
    shown = view(app, "SELECT c.id, c.copy AS page FROM copies c")
    collection, field = views.source_field(app, shown, "page")
    assert (collection.name, field.name) == ("notes", "scan")


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT text FROM notes", "missing required id column"),
        ("SELECT id, absent FROM notes", "no such column: absent"),
        ("SELECT id, count(*) FROM notes", "must be in a valid format"),
        ("SELECT id FROM notes WHERE text = ?", "parameters are not allowed"),
        ("SELECT id FROM notes, (SELECT 1 UNION SELECT 2)", "non-unique ids"),
        ("SELECT id, json(text) AS data FROM notes", "malformed JSON"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(app, query, cause):
    with pytest.raises(ValidationError, match=cause):
        view(app, query)
    assert app.collections.get("shown") is None


def test_an_endless_query_gives_the_write_connection_back(app, monkeypatch):
    monkeypatch.setattr(views, "SAMPLE_SECONDS", 0.01)
    with pytest.raises(ValidationError, match="ran for more than"):
        view(app, "WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n) SELECT max(i) AS id FROM n")
    assert app.create("notes", {"text": "after"}).id

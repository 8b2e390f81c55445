import apsw
import pytest

from pcx_worker.errors import StartupError
from pcx_worker.records.fields import RelationField, SelectField, TextField
from support.in_process_app import failure


@pytest.fixture
def deals(space):
    space.collection("deals", "title, amount:number, secret:hidden")
    space.collection("stages", "name")
    space.insert("deals", "id, title, secret", [("d1", "Foo", "s")])
    return space


def change(space, name, edit):
    collection = space.app.find_collection(name)
    edit(collection)
    space.app.save(collection)


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        ({"users": ["id"]}, 'tables.users: "users" is a collection of type auth'),
        ({"_collections": ["id"]}, 'there is no collection "_collections"'),
        ({"_mfas": ["id"]}, "of type system"),
        ({"deal": ["id"]}, 'Did you mean "deals"?'),
        ({"deals": []}, '[] would cover the hidden field "secret"'),
        ({"deals": ["secret"]}, '"secret" is a hidden field'),
        ({"deals": ["SECRET"]}, '"SECRET" is a hidden field'),
        ({"deals": ["titel"]}, 'deals has no field "titel". Did you mean "title"?'),
    ],
)
def test_a_config_that_does_not_fit_stops_the_start(deals, tables, expected):
    with pytest.raises(StartupError, match=r"^pocketcontext\.json: ") as caught:
        deals.start(tables)
    assert expected in str(caught.value)


def test_the_auth_collection_must_be_one(deals):
    with pytest.raises(StartupError, match=r"authCollection: .* of type base"):
        deals.start({"stages": []}, authCollection="deals")


def test_the_schema_describes_only_what_is_exposed(deals):
    change(
        deals,
        "deals",
        lambda collection: collection.add_fields(
            SelectField("status", values=["open", "won"], help="Where it stands"),
            RelationField("stage", collection_id=deals.app.find_collection("stages").id),
            RelationField("owner", collection_id=deals.app.find_collection("users").id),
        ),
    )
    deals.start({"stages": [], "Deals": ["owner", "stage", "STATUS", "amount"]}, timeoutMs=2000)
    schema = deals.service.schema(deals.account("alice"))
    assert schema["permissionModel"] == "shared"
    assert schema["limits"] == {"timeoutMs": 2000, "maxRows": 500, "maxBytes": 1048576}
    assert [table["name"] for table in schema["tables"]] == ["deals", "stages"]
    assert schema["tables"][0]["columns"] == [
        {"name": "amount", "type": "NUMERIC", "field": "number"},
        {
            "name": "status",
            "type": "TEXT",
            "field": "select",
            "description": "Where it stands",
            "values": ["open", "won"],
        },
        {"name": "stage", "type": "TEXT", "field": "relation", "relation": "stages"},
        {"name": "owner", "type": "TEXT", "field": "relation"},
    ]


def test_a_schema_change_takes_effect_at_once_and_never_widens(deals):
    deals.start({"deals": ["id", "title"], "stages": []})
    assert deals.rows("SELECT * FROM deals") == [["d1", "Foo"]]

    added = TextField("color"), TextField("note", hidden=True)
    change(deals, "stages", lambda collection: collection.add_fields(*added))
    assert deals.result("SELECT * FROM stages")["columns"] == ["id", "name", "color"]

    change(deals, "deals", lambda collection: setattr(collection.field("title"), "hidden", True))
    assert deals.rows("SELECT * FROM deals") == [["d1"]]

    deals.app.delete(deals.app.find_collection("stages"))
    assert deals.exposure() == {"deals": ["id"]}
    assert "no such table" in failure(deals.ask, "SELECT * FROM stages").message


def test_an_index_that_another_process_adds_is_not_trusted(deals):
    deals.insert("deals", "id, title, secret", [("d2", "Bar", "a")])
    deals.start({"deals": ["title"]})
    assert deals.rows("SELECT title FROM deals") == [["Foo"], ["Bar"]]
    deals.write_from_outside("CREATE INDEX late ON deals (secret, title)")
    assert deals.rows("SELECT title FROM deals") == [["Foo"], ["Bar"]]


def test_an_automatic_index_of_a_wide_table_does_not_sort_by_a_hidden_column(space):
    space.collection("wide", ", ".join(f"a{n}" for n in range(64)) + ", code:hidden, team, title")
    space.insert("wide", "code, team, title", [("2", "t", "first"), ("1", "t", "second")])
    space.start({"wide": ["id", "team", "title"]})
    sql = "SELECT b.title FROM wide a CROSS JOIN wide b ON a.team = b.team"
    before = space.rows(sql)
    space.write("UPDATE wide SET code = 3 - code")
    assert space.rows(sql) == before


def test_an_unexposed_table_cannot_pose_as_json_each(deals):
    deals.start({"deals": ["title"]})
    deals.write("CREATE TABLE json_each (key, value); INSERT INTO json_each VALUES (1, 'hidden')")
    assert failure(deals.ask, "SELECT value FROM json_each").status == 400


@pytest.mark.parametrize("settings", [{}, {"snapshot": {"filters": {"deals": "1"}}}])
def test_reads_follow_the_database_to_a_copy_and_back(deals, tmp_path, settings):
    deals.start({"deals": ["title"]}, **settings)
    assert deals.rows("SELECT title FROM deals") == [["Foo"]]
    with deals.db.reading() as connection:
        connection.execute("VACUUM INTO ?", (str(tmp_path / "copy.db"),))
    copy = apsw.Connection(str(tmp_path / "copy.db"))
    copy.execute("UPDATE deals SET title = 'From the copy'")
    copy.close()
    deals.db.step_aside(tmp_path / "copy.db")
    deals.service.release_database()
    assert deals.rows("SELECT title FROM deals") == [["From the copy"]]
    deals.db.step_back()
    deals.service.release_database()
    assert deals.rows("SELECT title FROM deals") == [["Foo"]]
    deals.write("UPDATE deals SET title = 'Later'")
    assert deals.rows("SELECT title FROM deals") == [["Later"]]

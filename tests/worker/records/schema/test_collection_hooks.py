import pytest

from pcx_worker.sdk import Collection, ForbiddenError, TextField, ValidationError


@pytest.fixture
def outcomes(app):
    seen = []
    for outcome in ("success", "error"):
        getattr(app.on, f"collection_after_create_{outcome}").bind(
            lambda e, outcome=outcome: seen.append((outcome, e.collection.name, app.db.current))
        )
    return seen


def test_a_hook_can_add_to_the_collections_that_it_names(app):
    @app.on.collection_create("notes")
    def add_owner(e):
        e.collection.add_fields(TextField("owner"))
        e.next()

    for name in ("notes", "others"):
        app.save(Collection(name))
    assert app.create("notes", {"owner": "ann"})["owner"] == "ann"
    assert app.find_collection("others").field("owner") is None


def test_an_error_after_the_change_undoes_it(app, outcomes):
    @app.on.collection_create_execute()
    def refuse_late(e):
        e.next()
        raise ForbiddenError

    with pytest.raises(ForbiddenError):
        app.save(Collection("notes"))
    assert not app.sql("SELECT 1 FROM sqlite_schema WHERE name = 'notes'")
    assert outcomes == [("error", "notes", None)]


def test_each_outcome_is_told_once_when_the_transaction_has_ended(app, outcomes):
    with app.transaction():
        app.save(Collection("notes"))
        with pytest.raises(ValidationError):
            app.save(Collection("bad name"))
        assert outcomes == []
    assert outcomes == [("success", "notes", None), ("error", "bad name", None)]

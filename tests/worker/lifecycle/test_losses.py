import pytest

from pcx_worker.backups.copies import copy_online
from pcx_worker.lifecycle.losses import find_losses
from pcx_worker.sdk import BoolField, Collection, NumberField, SelectField, TextField


def change(app, *, remove=(), add=(), **options):
    """Saves one change of the collection. Each keyword is a field's name, with new options."""
    items = app.find_collection("items")
    items.remove_fields(*remove)
    items.add_fields(*add)
    for field in items.fields:
        for key, value in options.get(field.name, {}).items():
            setattr(field, key, value)
    app.save(items)


def drop_and_add(app, field):
    change(app, remove=[field.name])
    change(app, add=[field])


def convert(app):
    change(app, add=[NumberField("number")])
    app.sql("UPDATE items SET number = CAST(amount AS REAL)")
    change(app, remove=["amount"])
    change(app, number={"name": "amount"})


def copy_and_drop(app):
    change(app, add=[TextField("other")])
    app.sql("UPDATE items SET other = amount")
    change(app, remove=["amount"])


CASES = {
    "another type": (
        lambda app: drop_and_add(app, NumberField("amount")),
        ["amount: 2 values lost"],
    ),
    "the same type": (
        lambda app: drop_and_add(app, TextField("amount")),
        ["amount: 3 values lost"],
    ),
    "dropped": (lambda app: change(app, remove=["tags"]), ["tags: 2 values lost"]),
    "a choice": (
        lambda app: change(app, tags={"values": ["b", "c"]}),
        ["tags: 2 values made invalid ('Invalid value a')"],
    ),
    "one choice": (lambda app: change(app, tags={"max_select": 1}), ["tags: 1 value lost"]),
    "shorter": (lambda app: change(app, amount={"max": 1}), ["amount: 2 values made invalid"]),
    "required": (lambda app: change(app, amount={"required": True}), ["amount: 1 value made"]),
    "records": (lambda app: app.sql("DELETE FROM items WHERE amount = ''"), ["1 record deleted"]),
    "collection": (lambda app: app.delete(app.find_collection("items")), ["4 records deleted"]),
    "converted": (convert, ["amount: 1 value lost"]),
    "moved": (copy_and_drop, []),
    "renamed": (lambda app: change(app, amount={"name": "sum"}), []),
    "added": (lambda app: change(app, add=[BoolField("done")], tags={"values": [*"abcd"]}), []),
    "an empty field": (lambda app: change(app, remove=["unused"]), []),
}


@pytest.mark.parametrize(("migrate", "expected"), CASES.values(), ids=CASES)
def test_lost_and_invalid_values_are_counted(app, tmp_path, migrate, expected):
    tags = SelectField("tags", values=[*"abc"], max_select=2)
    app.save(Collection("items", fields=[TextField("amount"), tags, NumberField("unused")]))
    for amount, chosen in (("12", ["a"]), ("many", ["a", "b"]), ("0", []), ("", [])):
        app.create("items", {"amount": amount, "tags": chosen})
    database, before = app.data_dir / "data.db", tmp_path / "before.db"
    copy_online(database, before)
    migrate(app)
    found = find_losses(before, database, app.collections)
    assert len(found) == len(expected), found
    assert all(part in line for part, line in zip(expected, found, strict=True)), found

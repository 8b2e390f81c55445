import pytest

from pcx_worker.sdk import (
    AutodateField,
    BoolField,
    DateField,
    EditorField,
    EmailField,
    GeoPointField,
    JSONField,
    NumberField,
    RelationField,
    SelectField,
    TextField,
    URLField,
    ValidationError,
)

COLOURS = ["red", "green", "blue"]


@pytest.mark.parametrize(
    ("field", "given", "stored"),
    [
        (TextField("v"), 12, "12"),
        (TextField("v"), None, ""),
        (TextField("v"), "a\0é😀", "a\0é😀"),
        (NumberField("v"), "2.50", 2.5),
        (NumberField("v"), "words", 0),
        (BoolField("v"), "true", True),
        (DateField("v"), "2026-01-31T10:30:00+01:00", "2026-01-31 09:30:00.000Z"),
        (DateField("v"), "soon", ""),
        (SelectField("v", values=COLOURS), ["red", "blue"], "blue"),
        (SelectField("v", values=COLOURS, max_select=2), ["red", "red"], ["red"]),
        (JSONField("v"), '{"a": 1}', {"a": 1}),
        (JSONField("v"), "plain", "plain"),
        (GeoPointField("v"), {"lat": 1.5}, {"lon": 0, "lat": 1.5}),
    ],
)
def test_a_value_is_coerced_and_reads_back_the_same(app, define, field, given, stored):
    record = app.create(define(field), {"v": given})
    assert record["v"] == app.find_record("notes", record.id)["v"] == stored


@pytest.mark.parametrize(
    ("field", "given", "code"),
    [
        (TextField("v", required=True), "", "required"),
        (TextField("v", min=3), "éé", "min_text_constraint"),
        (TextField("v"), "x" * 5001, "max_text_constraint"),
        (TextField("v", pattern="^[a-z]+$"), "abc\n", "invalid_format"),
        (TextField("v", pattern="^(a+)+$"), "a" * 4000 + "!", "invalid_format"),
        (NumberField("v", only_int=True), 1.5, "only_int_constraint"),
        (NumberField("v", min=2), 1, "min_number_constraint"),
        (NumberField("v", max=2), 3, "max_number_constraint"),
        (NumberField("v"), "1e999", "not_a_number"),
        (BoolField("v", required=True), False, "required"),
        (EmailField("v"), "nobody", "is_email"),
        (EmailField("v", only_domains=["a.test"]), "x@b.test", "email_domain_not_allowed"),
        (URLField("v"), "not a url", "invalid_url"),
        (EditorField("v", max_size=3), "éé", "content_size_limit"),
        (DateField("v", max="2020-01-01"), "2021-01-01", "max_less_equal_than_required"),
        (SelectField("v", values=COLOURS), "pink", "invalid_value"),
        (SelectField("v", values=COLOURS, max_select=2), COLOURS, "too_many_values"),
        (JSONField("v", max_size=5), [1, 2, 3], "json_size_limit"),
        (JSONField("v", required=True), {}, "required"),
        (GeoPointField("v"), {"lat": 91}, "invalid_latitude"),
        (RelationField("v", collection_id="users"), "nobody", "missing_rel_records"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_invalid_value_is_refused_with_its_code_and_nothing_is_stored(
    app, define, field, given, code
):
    with pytest.raises(ValidationError) as refusal:
        app.create(define(field), {"v": given})
    assert refusal.value.errors["v"].code == f"validation_{code}"
    assert app.count_records("notes") == 0


def test_modifiers_build_on_the_present_value(app, define):
    define(NumberField("n"), SelectField("tags", values=COLOURS, max_select=3))
    record = app.create("notes", {"n": 5, "tags": ["green"]})
    record.update({"n+": 3, "n-": 1, "+tags": "red", "tags+": ["blue"], "tags-": "green"})
    assert (record["n"], record["tags"]) == (7, ["red", "blue"])


def test_text_is_generated_from_its_pattern_only_when_blank(app, define):
    define(TextField("code", autogenerate_pattern="T-[0-9]{4}", pattern=r"^\w-\d+$"))
    assert len(app.create("notes", {})["code"]) == 6
    assert app.create("notes", {"code": "X-1"})["code"] == "X-1"


def test_an_autodate_ignores_set_and_obeys_set_raw_for_one_save(app, define):
    define(AutodateField("at", on_create=True, on_update=True))
    record = app.create("notes", {"at": "2001-01-01"})
    assert record["at"] > "2026"
    record.set_raw("at", "2001-01-01")
    app.save(record)
    assert app.find_record("notes", record.id)["at"] == "2001-01-01 00:00:00.000Z"
    app.save(record)
    assert record["at"] > "2026"


def test_an_export_leaves_out_hidden_fields_and_can_never_show_secrets(app, define):
    note = app.create(define(TextField("pin", hidden=True)), {"pin": "1234"})
    account = app.new_record("users", {"email": "a@example.com"})
    account.set_random_password()
    account.unhide("password", "tokenKey")
    assert "pin" not in note.export()
    assert not {"password", "tokenKey", "email"} & set(account.export())


def test_a_misspelt_field_name_is_an_error(app, define):
    with pytest.raises(KeyError, match="notes has no field 'titel'"):
        app.create(define(TextField("title")), {"titel": "x"})

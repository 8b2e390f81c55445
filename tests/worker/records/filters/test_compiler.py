import pytest

from pcx_worker.records.filters import FilterError
from pcx_worker.records.filters.joins import MAX_JOINS
from support.posts_app import key


def books(app, text="", params=None, sort=""):
    found = app.find_records("books", text, params, sort=sort or "@rowid")
    return " ".join(record.id.rstrip("0") for record in found)


@pytest.mark.parametrize(
    ("text", "selected"),
    [
        ("title = null", "bare"),
        ("title != ''", "one two far"),
        ("pages >= '10' && pages < 20", "one"),
        ("title ~ 'TEA'", "two"),
        ("title ~ '_'", "two"),
        (r"title ~ '\%'", "one"),
        ("title ~ '%e'", "two"),
        ("title !~ 't'", "bare one"),
        ("'it\\'s late' ~ title && title != ''", "far"),
        ("title:lower = 'tea_time'", "two"),
        ("due != '' && due < @now", "far"),
        ("tags.name ?= 'red'", "one two"),
        ("tags.name = 'red'", "one"),
        ("tags.name != 'red'", "bare far"),
        ("tags.name ?= 'red' && tags.weight ?= 2", ""),
        ("tags.id = null", "bare"),
        (f"tags:each ?= '{key('green')}'", "two"),
        ("tags:length = 2", "two"),
        ("next.next.pages = 10", "far"),
        ("books_via_next.pages = 20", "one"),
        ("tags.books_via_tags.pages ?= 20", "one two"),
        ("meta.a.0.b = 1", "one"),
        ("meta.e = ''", "one"),
        ("meta.e = null", "bare two far"),
        ("geoDistance(at.lon, at.lat, 0, 0) > 111 && at.lat = 1", "far"),
        ("strftime('%m', due, '+1 day') = '03'", "far"),
        ("@collection.books.pages ?> pages", "bare one far"),
        ("@collection.tags.weight ?= 1 && @collection.tags.weight ?= 2", ""),
        ("@collection.tags.weight ?= 1 && @collection.tags:b.weight ?= pages", ""),
        ("@collection.tags.weight ?= 1 && @collection.tags:b.weight ?= tags.weight", "one two far"),
    ],
)
def test_what_a_filter_selects(library, text, selected):
    assert books(library, text) == selected
    assert library.count_records("books", text) == len(selected.split())


@pytest.mark.parametrize("value", ["' || 1 = 1 || '", "{:title}", "x\0", "\\"])
def test_a_placeholder_is_only_ever_a_value(library, value):
    assert books(library, "title = {:title} || title ~ {:title}", {"title": value}) == ""


def test_sorting_follows_relations(library):
    assert books(library, sort="-next.pages,title") == "far two one bare"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("titel = 1", 'invalid left operand "titel" - unknown field "titel"'),
        ("1 = title.x", 'invalid right operand "title.x" - field "title" is not a valid relation'),
        ("title:upper = 1", "unknown modifier"),
        ("meta..a = 1", "empty key"),
        ("next." * 7 + "title = ''", "more than 6 nested relations"),
        ("@collection.absent.id = 1", 'failed to load collection "absent"'),
        ("lower(title) = 1", 'unknown function "lower"'),
        ("geoDistance(1, 2) = 1", "four fields or numbers"),
        ("strftime(title) = 1", "must be quoted text"),
        ("title = {:absent}", "no value was given for {:absent}"),
        (" && ".join(f"@collection.tags:t{n}.id ?= 1" for n in range(MAX_JOINS + 1)), "joins"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named(library, text, cause):
    with pytest.raises(FilterError, match=cause):
        books(library, text)

"""A cached plan must serve each use as if it had been compiled for it."""

import itertools

from pcx_worker.records.filters.plans import CACHED_PLANS_PER_SEARCH, Search, prepare
from pcx_worker.records.filters.values import Inputs
from pcx_worker.records.query.selection import Selection
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.sdk import TextField


def planned(app, text, **params):
    books = app.collections.require("books")
    return prepare(app.collections.schema(), books, Search(filter=text), Inputs(None, params), None)


def test_values_of_one_shape_share_a_plan_and_are_bound(library):
    first, bound = planned(library, "title = {:t} || title = 'literal'", t="given")
    second, _ = planned(library, "title = {:t} || title = 'literal'", t="other")
    assert first is second
    assert set(bound.values()) == {"given", "literal"}
    assert "given" not in first.where and "literal" not in first.where


def test_every_mix_of_shapes_gets_its_own_answer(library):
    books = library.collections.require("books")
    search = Search("@request.body.a = true && @request.body.b = '' || @request.body.c = 'yes'")
    mixes = list(itertools.product([None, True, False, "", "yes"], repeat=3))
    assert len(mixes) > CACHED_PLANS_PER_SEARCH
    for a, b, c in mixes * 2:
        info = RequestInfo(body={"a": a, "b": b, "c": c})
        expected = (a is True and b in (None, "")) or c == "yes"
        assert Selection(library, books, search, info).exists() == expected, (a, b, c)


def test_a_change_of_schema_makes_a_new_plan(library):
    before, _ = planned(library, "pages > 1")
    books = library.find_collection("books")
    books.add_fields(TextField("added"))
    library.save(books)
    after, _ = planned(library, "pages > 1")
    assert "added" in after.columns and "added" not in before.columns

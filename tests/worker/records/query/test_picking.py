import pytest

from pcx_worker.errors import BadRequestError
from pcx_worker.records.query.paging import Page
from pcx_worker.records.query.picking import pick_fields
from support.posts_app import key

DATA = {"a": "<b>bold</b> text", "n": 1, "list": [{"x": 1, "y": 2}, 3], "in": {"x": 1, "y": 2}}


@pytest.mark.parametrize(
    ("spec", "picked"),
    [
        (" n , absent ,,", {"n": 1}),
        (",", DATA),
        ("list.x,in.y", {"list": [{"x": 1}, 3], "in": {"y": 2}}),
        ("*,in.x", DATA | {"in": {"x": 1}}),
        ("in.*", {"in": DATA["in"]}),
        ("a:excerpt(4, true),n:excerpt(1)", {"a": "bold...", "n": 1}),
    ],
)
def test_only_the_named_keys_stay(spec, picked):
    assert pick_fields(DATA, spec) == picked


def test_a_page_keeps_its_totals():
    assert pick_fields(Page([DATA], 1, 30, 1), "n") == Page([{"n": 1}], 1, 30, 1).export()


def test_a_hidden_field_cannot_be_asked_for(press):
    post = press.find_record("posts", key("post", 1))
    assert pick_fields(post, "secret,title") == {"title": "alpha"}


@pytest.mark.parametrize("spec", ["a:other", "a:excerpt(0)", "a,(", "'a"])
def test_a_malformed_list_is_refused(spec):
    with pytest.raises(BadRequestError):
        pick_fields(DATA, spec)

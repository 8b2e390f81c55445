import pytest

from pcx_worker.options import Options
from pcx_worker.runtime import open_app
from support.posts_app import collection, field, key, relation

TAGS = {"red": 1, "green": 2, "blue": 3}
BOOKS = {
    "bare": {},
    "one": {"title": "50% off", "pages": 10, "tags": ["red"], "meta": {"a": [{"b": 1}], "e": ""}},
    "two": {"title": "Tea_time", "pages": 20, "tags": ["red", "green"], "meta": {"e": None}},
    "far": {"title": "it's", "due": "2020-02-29", "at": {"lon": 0, "lat": 1}, "tags": ["blue"]},
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """An app with a few books, small enough to tell each filter's answer by eye."""
    root = tmp_path_factory.mktemp("library")
    folders = (root / name for name in ("pb_data", "pb_migrations", "pb_hooks", "pb_public"))
    book_fields = [
        field("text", "title"),
        field("number", "pages"),
        field("date", "due"),
        field("json", "meta"),
        field("geoPoint", "at"),
        relation("tags", "c_tags", 3),
        relation("next", "c_books"),
    ]
    tag_fields = [field("text", "name"), field("number", "weight")]
    with open_app(Options(*folders, context_config=None)) as app:
        app.import_collections([collection("tags", tag_fields), collection("books", book_fields)])
        for name, weight in TAGS.items():
            app.create("tags", {"id": key(name), "name": name, "weight": weight})
        previous = ""
        for name, values in BOOKS.items():
            tags = [key(tag) for tag in values.get("tags", [])]
            previous = app.create(
                "books", values | {"id": key(name), "tags": tags, "next": previous}
            ).id
        yield app

"""Whatever a client sends, pcx answers with a success or a client error in PocketBase's shape."""

import json
import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.pocketbase import PCX_WORKER, serving
from support.posts_app import SCHEMA, key
from support.random_filters import PRIVILEGED, PUBLIC, SUBMITTED

POSTS = "/api/collections/posts/records"
fuzz = settings(max_examples=40 * int(os.environ.get("PCX_FILTER_ROUNDS", "1")))

NAMES = [name for paths, _ in PUBLIC + PRIVILEGED + SUBMITTED for name in paths.split()]
PUNCTUATION = [*"()'\"\\.,:@#%_-+*`[]{}\0\n ", "&&", "||", "//", "{:a}", ":excerpt(", "9" * 400]
SIGNS = ["=", "!=", "~", "!~", "?<", ">=", "?="]
soup = st.lists(
    st.sampled_from(NAMES) | st.sampled_from(PUNCTUATION + SIGNS) | st.text(max_size=3), max_size=8
).map("".join)
path_parts = st.sampled_from(sorted({part for name in NAMES for part in name.split(".")}))
paths = st.sampled_from(NAMES) | st.lists(path_parts, min_size=1, max_size=5).map(".".join)
operands = paths | st.text().map(json.dumps) | st.integers().map(str)
filters = soup | st.tuples(operands, st.sampled_from(SIGNS), operands).map(" ".join)

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(st.characters(), max_size=12),
    st.sampled_from([10**400, "1e999", "[", '["a"]', "0001-01-01T00:00:00+23:00", key("tag", 1)]),
)


def objects(names):
    """JSON objects whose keys, at any depth, are mostly ones that the route knows."""
    keys = st.sampled_from(sorted(names))
    values = st.recursive(
        scalars,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=5,
    )
    return st.dictionaries(keys | st.text(max_size=3), values, max_size=4)


POST_FIELDS = next(each["fields"] for each in SCHEMA if each["name"] == "posts")
RECORD_KEYS = {"id", "lon", "lat", "expand", "@jsonPayload"} | {
    form.format(field["name"]) for field in POST_FIELDS for form in ("{}", "{}+", "+{}", "{}-")
}


def check(response):
    assert response.status_code < 500, response.text
    if not response.is_success:
        assert response.json().keys() == {"data", "message", "status"}


@pytest.fixture(scope="module")
def pcx(original, tmp_path_factory):
    """The rules read the whole body, so that fuzzed values reach the compiler as well."""
    names = [name for paths, _ in SUBMITTED for name in paths.split()]
    rule = " || ".join([*(f"{name} ?~ title" for name in names), "id != ''"])
    folder = shutil.copytree(original.folder, tmp_path_factory.mktemp("fuzz") / "app")
    with serving(PCX_WORKER, folder, original.tokens) as server:
        server.expect(
            "PATCH", "/api/collections/posts", json={"createRule": rule, "updateRule": rule}
        )
        yield server


def send_json(pcx, method, path, account, body):
    headers = {"Content-Type": "application/json"}
    check(pcx.request(method, path, account, content=json.dumps(body), headers=headers))


@fuzz
@given(filters, st.sampled_from([None, "root"]))
def test_filters(pcx, text, account):
    check(pcx.request("GET", POSTS, account, params={"filter": text}))


@fuzz
@given(st.sampled_from(["sort", "expand", "fields", "page", "perPage"]), soup | paths)
def test_other_list_parameters(pcx, name, text):
    check(pcx.request("GET", POSTS, "root", params={name: text}))


@fuzz
@given(objects(RECORD_KEYS))
def test_record_bodies(pcx, body):
    send_json(pcx, "POST", POSTS, "ben", body)
    send_json(pcx, "PATCH", f"{POSTS}/{key('post', 1)}", "root", body)


@fuzz
@given(
    st.sampled_from(["multipart/form-data; boundary=b", "application/x-www-form-urlencoded"]),
    st.lists(
        st.binary(max_size=6)
        | st.sampled_from(
            [
                *(b"--b\r\n", b"\r\n--b--\r\n", b"\r\n\r\n", b"title=", b"&@jsonPayload=", b"%ff"),
                *(b'--b\r\nContent-Disposition: form-data; name="title"', b'; filename="a.txt"'),
            ]
        ),
        max_size=8,
    ).map(b"".join),
)
def test_form_bodies(pcx, content_type, body):
    check(pcx.request("POST", POSTS, content=body, headers={"Content-Type": content_type}))


@fuzz
@given(st.lists(objects({"method", "url", "body", "headers"}), max_size=2), st.booleans())
def test_batches(pcx, steps, well_addressed):
    address = {"method": "PUT", "url": POSTS} if well_addressed else {}
    send_json(pcx, "POST", "/api/batch", "ben", {"requests": [address | each for each in steps]})


@fuzz
@given(
    objects({"name", "type", "id", "indexes", "listRule", "viewQuery", "authToken", "oauth2"}),
    objects({"name", "min", "max", "maxSelect", "values", "pattern", "collectionId", "thumbs"}),
    st.sampled_from(["text", "number", "date", "select", "relation", "file", "password"]),
)
def test_collection_definitions(pcx, changes, options, kind):
    fields = [{"name": "value", "type": kind} | options]
    definition = {"name": "fuzzed", "fields": fields} | changes
    send_json(pcx, "POST", "/api/collections", "root", definition)
    check(pcx.request("POST", "/api/collections/fuzzed/records", "root", json={"value": "a"}))
    check(pcx.request("DELETE", "/api/collections/fuzzed", "root"))

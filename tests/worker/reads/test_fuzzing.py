"""Whatever a client sends, the answer is a result or a 4xx."""

import json
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcx_worker.errors import ApiError
from pcx_worker.reads.requests import QueryRequest, SearchRequest
from pcx_worker.reads.sql.policy import FUNCTIONS
from support.fuzzing import examples, texts, values
from support.in_process_app import InProcessApp

INDEX = {"collection": "notes", "columns": ["title"], "snippetColumn": "title"}
MODES = {
    "shared": {"search": {"indexes": {"notes": INDEX}}},
    "background": {
        "snapshot": {"filters": {"notes": "title != :requester"}, "background": {}},
        "search": {"indexes": {"notes": INDEX | {"isolation": "private"}}},
    },
}
KEYS = sorted(
    {*QueryRequest.__struct_encode_fields__, *SearchRequest.__struct_encode_fields__, "SQL"}
)
VALUES = st.sampled_from(
    [
        *("title", "done", "NULL", "0", "-1", "1e308", "9223372036854775807", "*", '"é"'),
        *("''", "'$['", "'[1]'", "'%s'", "'now'", "?", ":a", "?7"),
        *("x'ff'", "CAST(x'ff' AS TEXT)", "char(0)", "char(55296)"),
    ]
)
CALLS = st.builds(
    lambda name, arguments: f"{name}({', '.join(arguments)})",
    st.sampled_from(sorted(FUNCTIONS)),
    st.lists(VALUES, max_size=3),
)
SQL = st.builds(
    "{} {} {}".format,
    st.sampled_from(["SELECT"] * 6 + ["EXPLAIN SELECT", "SELECT 1 UNION SELECT", "\ufeffSELECT"]),
    CALLS | VALUES,
    st.sampled_from(["", "FROM notes", "OVER () FROM notes", "FROM notes, json_each(title)"])
    | texts,
)


@pytest.fixture(scope="module", params=MODES)
def notes(request, tmp_path_factory):
    with closing(InProcessApp(tmp_path_factory.mktemp("notes"))) as space:
        space.collection("notes", "title, done:bool")
        space.insert("notes", "title, done", [("tea", 1), ("[1]", 0)])
        space.write("INSERT INTO notes (title) VALUES (CAST(x'74656120ff' AS TEXT))")
        yield space.start({"notes": ["id", "title", "done"]}, **MODES[request.param])


def check(notes, route, body):
    try:
        answer = getattr(notes.service, route)(notes.account("alice"), body)
    except ApiError as error:
        assert 400 <= error.status < 500, error.export()
        json.dumps(error.export(), ensure_ascii=False).encode()
        return error.status
    if answer.content_type == "application/json":
        assert json.loads(answer.body)["truncated"] is False
    return 200


@examples(120)
@given(
    st.sampled_from(["query", "search"]),
    st.dictionaries(st.sampled_from(KEYS) | texts, values, max_size=2),
    st.integers(0, 60),
    st.binary(max_size=2),
)
def test_any_body(notes, route, changes, cut, noise):
    valid = {"sql": "SELECT 1"} if route == "query" else {"index": "notes", "query": "tea"}
    body = json.dumps(valid | changes).encode()
    check(notes, route, body)
    check(notes, route, body[:cut] + noise + body[cut:])


@examples(250)
@given(SQL, st.sampled_from([[], [], ["\0"], {"a": 1.5}]), st.sampled_from(["json", "csv"]))
def test_any_statement(notes, sql, params, kind):
    check(notes, "query", json.dumps({"sql": sql, "params": params, "format": kind}).encode())


@examples(100)
@given(
    st.text(
        st.characters(codec="utf-8", min_codepoint=1) | st.sampled_from('"*^:()-+ '), max_size=30
    )
)
def test_no_text_is_an_error_in_a_search(notes, text):
    for match in ("all", "best"):
        body = json.dumps({"index": "notes", "query": f"tea {text}", "match": match}).encode()
        assert check(notes, "search", body) == 200

import json

import pytest
from hypothesis import given

from pcx_worker.config import load_config, parse_config
from pcx_worker.errors import StartupError
from support.fuzzing import damaged_json, examples

INDEX = {"collection": "notes", "columns": ["title"], "snippetColumn": "title"}
SHARED = {"authCollection": "users", "tables": {"notes": ["id", "title"]}}
FILTERS = {"filters": {"notes": "title <> 'café'"}}
FULL = SHARED | {
    "snapshot": FILTERS | {"policyTables": {"grants": ["id"]}, "background": {"maxBuilders": 2}},
    "search": {"indexes": {"notes": INDEX | {"isolation": "private", "weights": [2.5]}}},
    "tracing": {"enabled": True, "service": "a", "delivery": "buffer", "captureSql": "redacted"},
    "maintenance": {"adopted": True, "waitMs": 0},
}

IDENTITY = {
    "issuer": "https://id.example.com",
    "audience": "https://a.example.com",
    "workspaceDomain": "example.com",
}


def parse(document):
    return parse_config(json.dumps(document).encode())


def test_defaults():
    config = parse(SHARED)
    assert (config.timeout_ms, config.max_rows, config.max_bytes) == (2000, 500, 1 << 20)
    assert (config.snapshot, config.search, config.tracing.enabled) == (None, None, False)
    assert (config.maintenance.adopted, config.maintenance.wait_ms) == (False, 30_000)


def test_zero_selects_the_default_in_nested_sections_but_not_for_the_wait():
    config = parse(FULL | {"snapshot": FILTERS | {"maxConcurrent": 0}})
    assert config.snapshot.max_concurrent == 4
    assert config.maintenance.wait_ms == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_every_way_of_saving_reads_the_same(tmp_path, encoding):
    path = tmp_path / "mes données.json"
    text = json.dumps(FULL, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    path.write_bytes(text.encode(encoding))
    assert load_config(path) == parse(FULL)
    assert load_config(path).source == str(path)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"maxrow": 1}, 'maxrow: unknown key. Did you mean "maxRows"?'),
        ({"maxRows": "5"}, 'maxRows: found "5". Write a whole number'),
        ({"maxRows": True}, "maxRows: found true"),
        ({"maxRows": 0}, "maxRows: 0 is out of range. Use a value from 1 to 10000"),
        ({"authCollection": ""}, "authCollection: this key is required"),
        ({"authCollection": "_superusers"}, "authCollection: a system collection"),
        ({"tables": {}}, "tables: it is empty"),
        ({"tables": {"notes": "id"}}, 'tables.notes: found "id". Write a list'),
        ({"tables": {"notes": ["id", "ID"]}}, 'tables.notes: "ID" is listed twice'),
        ({"identity": IDENTITY | {"issuer": "http://id.example.com"}}, "identity.issuer: write"),
        ({"identity": IDENTITY | {"audience": "https://a.example.com/"}}, "identity.audience: "),
        ({"identity": IDENTITY | {"workspaceDomain": "Example.com"}}, "identity.workspaceDomain"),
        ({"identity": IDENTITY, "authCollection": "staff"}, 'identity: it needs "users"'),
        ({"snapshot": {"filters": {}}}, "snapshot.filters.notes: every table needs a filter"),
        ({"snapshot": {"filters": {"notes": "1", "x": "1"}}}, "snapshot.filters.x: no such"),
        ({"snapshot": FILTERS, "tables": {"notes": []}}, "tables.notes: [] is not allowed"),
        ({"snapshot": FILTERS | {"maxRows": -1}}, "snapshot.maxRows: -1 is out of range"),
        ({"snapshot": FILTERS | {"lookups": {"memos": ["id"]}}}, "no such entry in tables"),
        ({"snapshot": FILTERS | {"lookups": {"notes": ["seq"]}}}, "is not in tables.notes"),
        ({"snapshot": FILTERS | {"lookups": {"notes": ["id"]}, "background": {}}}, "is whole"),
        ({"snapshot": FILTERS | {"policyTables": {"Notes": ["id"]}}}, "also in tables"),
        ({"snapshot": FILTERS | {"maxConcurrentPerRequester": 5}}, "exceeds maxConcurrent"),
        ({"snapshot": FILTERS, "search": {"indexes": {"n": INDEX}}}, "n.isolation: a shared"),
        ({"search": FULL["search"]}, "isolation: it needs a snapshot section"),
        ({"search": {"indexes": {"sqlite_x": INDEX}}}, "not a valid name"),
        ({"search": {"indexes": {"n": INDEX | {"weights": [1, 2]}}}}, "n.weights: give 1"),
        ({"search": {"indexes": {"n": INDEX | {"snippetColumn": "id"}}}}, "not indexed"),
        (
            {"search": {"indexes": {"n": INDEX | {"scope": {"collection": "a", "field": "b"}}}}},
            "scope and generation go together",
        ),
        ({"tracing": {"enabled": True}}, "tracing.service: name the service"),
        ({"tracing": {"enabled": True, "service": "a"}}, "tracing.path: file delivery needs"),
        ({"tracing": {"captureSql": 1}}, 'Write false or true or "redacted"'),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_remedy(change, expected):
    with pytest.raises(StartupError, match=r"^pocketcontext\.json: ") as caught:
        parse(SHARED | change)
    assert expected in str(caught.value)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "the file is empty"),
        (b"[]", "Write an object"),
        (b'{"a": 1,}', "Remove the comma"),
        (b'{\n// why\n"a": 1}', "line 2, column 1: invalid JSON. JSON has no comments"),
        (b"```json\n{}\n```", "Remove the Markdown fence"),
        (b"{} {}", "Remove what follows"),
        ("{“a”: 1}".encode(), "straight double quotes"),
        ('{"a": "café"}'.encode("cp1252"), "Save the file as UTF-8"),
        (b'{"tables": {}, "tables": {}}', "tables: this key appears twice"),
        pytest.param(b"[" * 100_000, "too deeply nested", id="nested"),
    ],
)
def test_a_damaged_file_names_the_cause(content, expected):
    with pytest.raises(StartupError) as caught:
        parse_config(content)
    assert expected in str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(StartupError, match=r"absent\.json: cannot read"):
        load_config(tmp_path / "absent.json")


@examples(250)
@given(damaged_json(FULL | {"identity": IDENTITY, "history": {"keepDays": 1}}))
def test_any_damage_loads_or_gives_a_printable_startup_error(content):
    try:
        assert parse_config(content).tables
    except StartupError as error:
        assert str(error).encode().startswith(b"pocketcontext.json: ")

"""A tool runs on the thread pool of the route that it stands for."""

import json
from dataclasses import replace

import pytest

from pcx_worker.api.installers import install_all
from pcx_worker.routing.messages import Body, Request
from pcx_worker.runtime import open_runtime


@pytest.fixture
def pool_of(options, tmp_path):
    config = tmp_path / "pocketcontext.json"
    config.write_text(json.dumps({"authCollection": "users", "tables": {"notes": []}}))
    options.migrations_dir.mkdir()
    (options.migrations_dir / "1_notes.py").write_text(
        "from pcx_worker.sdk import Collection\ndef up(app): app.save(Collection('notes'))"
    )
    runtime = open_runtime(replace(options, context_config=config))
    with runtime.closing:
        install_all(runtime)
        match = runtime.app.router.match("POST", "/mcp")
        yield lambda body: match.action(Request("POST", "/mcp", body=Body(body))).pool


def test_writes_never_take_the_threads_of_sql(pool_of):
    def call(name):
        return pool_of(json.dumps({"method": "tools/call", "params": {"name": name}}).encode())

    names = "query", "get_record", "create_record", "batch", "unknown"
    assert [call(name) for name in names] == ["sql", "read", "write", "write", "read"]
    assert pool_of(b"[" * 100_000) == pool_of(b'{"params": 1}') == "read"

from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from support.filtered_app import FilteredApp

MODES = {"2025-11-25": "legacy", "2026-07-28": "auto"}
SKILL = """---
name: notes
description: Keep notes.
---

# Notes

Each account has its own notes.

## Rules

- A note needs a title.

## Examples

```sh
pcx sql "SELECT title FROM notes"
```
"""


@pytest.fixture(scope="session")
def filtered_app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mcp")
    origins = "--origins", "https://assistant.example.com"
    files = {"skill/notes/SKILL.md": SKILL}
    with FilteredApp(folder, *origins, files=files, maintenance={"waitMs": 1000}) as worker:
        yield worker


@pytest.fixture
def alice(filtered_app):
    return filtered_app.newcomer()


@pytest.fixture(params=MODES)
def revision(request):
    return request.param


@pytest.fixture
def connect(filtered_app, revision):
    @asynccontextmanager
    async def connect(account, responses=None, **headers):
        async def keep(response):
            responses.append(response)

        http = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {account.token}", **headers},
            event_hooks={"response": [] if responses is None else [keep]},
            timeout=90,
            trust_env=False,
            verify=False,
        )
        transport = streamable_http_client(f"{filtered_app.url}/mcp", http_client=http)
        async with http, Client(transport, mode=MODES[revision]) as client:
            assert client.protocol_version == revision
            yield client

    return connect

"""What a grant is shown, and what its tools can do."""

import pytest

from support.filtered_app import create, rows
from support.grants import grant
from support.tool_calls import failure, use

READERS = {"schema", "query", "search", "get_record", "read_file", "changes"}


@pytest.fixture
def revision():
    return "2026-07-28"


async def names(client):
    return {tool.name for tool in (await client.list_tools()).tools}


async def test_a_reading_grant_is_shown_only_readers_and_reads_files(filtered_app, connect, alice):
    async with connect(alice) as client:
        file = {"filename": "a.txt", "text": "Hello", "data": {"title": "One"}}
        note = await use(client, "upload_file", collection="notes", **file)
    reader = grant(filtered_app, alice, "read")
    async with connect(reader) as client:
        assert await names(client) == READERS
        assert "You may only read" in client.instructions
        assert (await use(client, "read_file", collection="notes", id=note["id"]))[
            "text"
        ] == "Hello"
    call = {"name": "delete_record", "arguments": {"collection": "notes", "id": note["id"]}}
    refused = reader.post(
        "/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    )
    assert refused.status_code == 403
    assert "insufficient_scope" in refused.headers["www-authenticate"]


async def test_a_grant_writes_only_its_collection_and_undoes_only_its_own(
    filtered_app, connect, alice
):
    create(alice, "folders", name=f"{alice.id} own")
    async with connect(grant(filtered_app, alice, "read", "write:folders")) as client:
        assert await names(client) - READERS >= {"create_record", "bulk", "undo"}
        assert "upload_file" not in await names(client)
        refusal = await failure(client, "create_record", collection="notes", data={"title": "No"})
        assert "write:notes" in refusal["message"]
        await use(client, "create_record", collection="folders", data={"name": f"{alice.id} lent"})
        assert (await use(client, "undo", since="2020-01-01"))["writes"] == 1
    left = rows(alice, f"SELECT name FROM folders WHERE name LIKE '{alice.id}%'")
    assert left == [[f"{alice.id} own"]]

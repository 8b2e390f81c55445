"""The tools, through the official client, in both revisions."""

import json

import pytest
import trio
from mcp import MCPError

from support.filtered_app import MAX_ROWS, create, create_notes, rows
from support.tool_calls import failure, use


async def test_the_tools_are_described_and_the_readers_marked(connect, alice):
    async with connect(alice) as client:
        tools = (await client.list_tools()).tools
        assert client.server_info.title == "Note Book"
        assert "schema" in client.instructions
        assert alice.id in client.instructions
    readers = [tool.name for tool in tools if tool.annotations.read_only_hint]
    writers = [tool.name for tool in tools if not tool.annotations.read_only_hint]
    assert readers == ["schema", "query", "search", "get_record", "read_file", "changes"]
    assert writers == [
        *("create_record", "update_record", "delete_record"),
        *("batch", "bulk", "upload_file", "undo"),
    ]
    assert all(tool.description and tool.input_schema["type"] == "object" for tool in tools)


async def test_a_record_is_written_read_found_and_deleted(connect, alice):
    async with connect(alice) as client:
        schema = await use(client, "schema")
        assert "secret" not in json.dumps(schema["tables"])
        note = await use(client, "create_record", collection="notes", data={"title": "Crème"})
        assert note["owner"] == alice.id, "the app's hook must have run"
        where = {"collection": "notes", "id": note["id"]}
        await use(client, "update_record", **where, data={"stars": 4, "expected_revision": 1})
        assert (await use(client, "get_record", **where))["revision"] == 2
        refusal = await failure(client, "get_record", **where, expand="a" * 1_000_000)
        assert refusal["cause"] == "expand is over 3500 characters"
        found = await use(
            client, "query", sql="SELECT title FROM notes WHERE stars = ?", params=[4]
        )
        assert found["rows"] == [["Crème"]]
        hits = (await use(client, "search", index="notes", query="creme", limit=None))["hits"]
        assert [hit["id"] for hit in hits] == [note["id"]]
        await use(client, "delete_record", **where)
    assert rows(alice, "SELECT id FROM notes") == []


async def test_a_batch_is_all_or_nothing(connect, alice):
    def batch(*titles):
        url = "/api/collections/notes/records"
        return [{"method": "POST", "url": url, "body": {"title": title}} for title in titles]

    async with connect(alice) as client:
        error = await failure(client, "batch", requests=batch("Lost", ""))
        assert "title" in error["data"]["requests"]["1"]["response"]["data"]
        assert len((await use(client, "batch", requests=batch("A", "B")))["results"]) == 2
    assert rows(alice, "SELECT title FROM notes ORDER BY 1") == [["A"], ["B"]]


async def test_a_misshapen_batch_is_refused_with_the_right_shape(connect, alice):
    url = f"/api/collections/notes/records/{create(alice, title='One')['id']}"
    async with connect(alice) as client:
        for mistake in (
            {"url": url, "data": {"title": "Two"}},
            {"url": "notes"},
            {"url": url.rpartition("/")[0]},
        ):
            error = await failure(client, "batch", requests=[{"method": "PATCH", **mistake}])
            assert "requests[0]" in error["message"]
            assert '"body"' in error["hint"]
        assert "$ref" not in str([tool.input_schema for tool in (await client.list_tools()).tools])
        await use(client, "batch", requests=[{"method": "DELETE", "url": url}])


async def test_no_tool_reaches_another_accounts_rows(filtered_app, connect, alice):
    where = {"collection": "notes", "id": create(filtered_app.newcomer(), title="Private")["id"]}
    async with connect(alice) as client:
        assert (await use(client, "query", sql="SELECT * FROM notes"))["rows"] == []
        assert (await use(client, "search", index="notes", query="private"))["hits"] == []
        for tool, more in (
            ("get_record", {}),
            ("update_record", {"data": {}}),
            ("delete_record", {}),
        ):
            assert (await failure(client, tool, **where, **more))["status"] == 404
        assert (await failure(client, "create_record", collection="payslips", data={}))[
            "status"
        ] == 403
        escape = await failure(client, "get_record", collection="notes", id="../../../health")
        assert escape["status"] == 404


async def test_errors_tell_a_model_how_to_correct_itself(connect, alice):
    note = create(alice, title="One")
    async with connect(alice) as client:
        assert "title" in (await failure(client, "query", sql="SELECT titel FROM notes"))["message"]
        assert "takes sql, params" in (await failure(client, "query", statement="SELECT 1"))["hint"]
        invalid = await failure(client, "create_record", collection="notes", data={"stars": 9})
        assert invalid["data"].keys() == {"title", "stars"}
        stale = {"collection": "notes", "id": note["id"], "data": {"expected_revision": 7}}
        assert "Read the record again" in (await failure(client, "update_record", **stale))["hint"]
        request = {"method": "PATCH", "url": f"/api/collections/notes/records/{note['id']}"}
        in_batch = await failure(client, "batch", requests=[request | {"body": stale["data"]}])
        assert "Read the record again" in in_batch["hint"]
        locked = await failure(client, "get_record", collection="payslips", id="a")
        assert "`query`" in locked["hint"]
        with pytest.raises(MCPError, match="the tools are schema, query"):
            await client.call_tool("sql", {})


async def test_a_truncated_answer_says_so_in_a_block_of_its_own(connect, alice):
    create_notes(alice, map(str, range(MAX_ROWS + 1)))
    async with connect(alice) as client:
        result = await client.call_tool("query", {"sql": "SELECT title FROM notes"})
    assert result.structured_content["truncated"]
    assert result.content[1].text.startswith("TRUNCATED")


async def test_a_call_is_traced_as_its_api_request(connect, alice):
    responses = []
    async with connect(alice, responses, **{"X-Context-Trace": "1"}) as client:
        await use(client, "query", sql="SELECT 1")
    (request_id,) = filter(None, (each.headers.get("x-context-request-id") for each in responses))
    trace = alice.get(f"/api/context/traces/{request_id}").json()
    assert (trace["route"], trace["rows"]) == ("/api/context/query", 1)


async def test_a_write_that_outlasts_the_lock_is_traced_as_refused(filtered_app, connect, alice):
    responses = []
    async with connect(alice, responses, **{"X-Context-Trace": "1"}) as client:
        with filtered_app.locked():
            await failure(client, "create_record", collection="notes", data={"title": "No"})
    (request_id,) = filter(None, (each.headers.get("x-context-request-id") for each in responses))
    trace = alice.get(f"/api/context/traces/{request_id}").json()
    assert (trace["route"], trace["status"]) == ("/api/collections/{collection}/records", 503)


async def test_under_the_lock_reads_go_on_and_a_write_waits(filtered_app, connect, alice):
    async def write(client, title):
        # On a slow machine the lock may outlast the wait, and then a model tries again too.
        arguments = {"collection": "notes", "data": {"title": title}}
        while (await client.call_tool("create_record", arguments)).is_error:
            pass

    async with connect(alice) as client, trio.open_nursery() as nursery:
        with filtered_app.locked():
            refusal = await failure(
                client, "create_record", collection="notes", data={"title": "No"}
            )
            assert refusal["code"] == "maintenance_read_only"
            assert "Try again" in refusal["hint"]
            nursery.start_soon(write, client, "Late")
            assert (await use(client, "query", sql="SELECT title FROM notes"))["rows"] == []
    assert rows(alice, "SELECT title FROM notes") == [["Late"]]


async def test_the_skill_is_a_resource_and_a_prompt_and_its_rules_are_instructions(connect, alice):
    async with connect(alice) as client:
        (resource,) = (await client.list_resources()).resources
        (content,) = (await client.read_resource(resource.uri)).contents
        assert content.text.startswith("---\nname: notes")
        (prompt,) = (await client.list_prompts()).prompts
        (said,) = (await client.get_prompt(prompt.name)).messages
        assert 'pcx sql "SELECT title' in said.content.text
        assert (await client.list_resource_templates()).resource_templates == []
        with pytest.raises(MCPError, match="skill://notes"):
            await client.read_resource("skill://../pocketcontext.json")
        essentials = "Each account has its own notes.\n\nRules:\n- A note needs a title."
        assert client.instructions.endswith(essentials)


async def test_a_bulk_edit_is_one_change_that_the_model_can_undo(connect, alice):
    titles = [{"title": f"Note {number}"} for number in range(100)]
    edit = "SELECT id, revision AS expected_revision, ? AS stars FROM notes"
    async with connect(alice) as client:
        assert (await use(client, "bulk", collection="notes", rows=titles))["created"] == 100
        bad = await failure(client, "bulk", collection="notes", sql=edit, params=[9])
        assert bad["errors"][0]["field"] == "stars"
        done = await use(client, "bulk", collection="notes", sql=edit, params=[3])
        assert (done["updated"], len(json.dumps(done)) < 1000) == (100, True)
        (last,) = (await use(client, "changes", order="newest", limit=1))["items"]
        assert (last["change"], last["after"]["stars"]) == (done["change"], 3)
        assert "own login" in (await failure(client, "undo", since="2026-01-01"))["message"]
        await use(client, "undo", changes=done["change"])
        note = await use(client, "create_record", collection="notes", data={"title": "Oops"})
        await use(client, "undo", changes=[note["@change"]])
    assert rows(alice, "SELECT count(*), sum(stars) FROM notes") == [[100, 0]]

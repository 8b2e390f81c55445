"""Arguments as real clients send them, and answers as they can take them."""

import json

import pytest

from pcx_worker.api.mcp.answers import CUT_MARK, MAX_ANSWER_BYTES, tool_result
from support.filtered_app import create, rows
from support.tool_calls import failure, use

NOTES = "/api/collections/notes/records"


@pytest.fixture
def revision():
    return "2026-07-28"


async def cut(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error
    assert len(result.content[0].text.encode()) <= MAX_ANSWER_BYTES
    assert result.content[1].text.startswith("TRUNCATED")
    return result.structured_content


async def test_objects_arrays_and_numbers_may_come_as_json_text(connect, alice):
    async with connect(alice) as client:
        note = await use(client, "create_record", collection="notes", data='{"title": "500"}')
        sql = "SELECT id FROM notes WHERE title = ?"
        assert (await use(client, "query", sql=sql, params='["500"]'))["rows"] == [[note["id"]]]
        assert (await use(client, "search", index="notes", query=500, limit="5", scope=""))["hits"]
        request = {"method": "POST", "url": NOTES, "body": '{"title": "[1]"}'}
        brief = await use(client, "batch", requests=json.dumps([request]), records="false")
        assert [each.keys() for each in brief["results"]] == [{"status", "id"}]
        bad = await failure(client, "create_record", collection="notes", data='{"title": ')
        assert "data" in bad["message"]
    assert rows(alice, "SELECT title FROM notes ORDER BY 1") == [["500"], ["[1]"]]


async def test_a_cut_search_offers_no_offset_that_its_index_refuses(connect, alice):
    async with connect(alice) as client:
        for _ in range(2):
            await use(client, "create_record", collection="notes", data={"title": "twin"})
        answer = await use(client, "search", index="notes", query="twin", limit=1)
        assert ("offset 1" in answer["notice"]) == ("generation" in answer)


async def test_every_object_in_a_schema_says_whether_it_takes_other_keys(connect, alice):
    def check(node):
        assert node.get("type") != "object" or "additionalProperties" in node
        return node

    async with connect(alice) as client:
        schemas = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
    json.loads(json.dumps(schemas), object_hook=check)
    assert schemas["create_record"]["properties"]["data"]["additionalProperties"] is True


async def test_an_integer_that_javascript_would_round_comes_as_text(connect, alice):
    async with connect(alice) as client:
        answer = await use(
            client, "query", sql="SELECT ?, ?, ?", params=[2**53 - 1, 2**53, -(2**63)]
        )
    assert answer["rows"] == [[2**53 - 1, str(2**53), str(-(2**63))]]


async def test_the_schema_of_one_table(connect, alice):
    async with connect(alice) as client:
        answer = await use(client, "schema", table="Folders")
        assert ([each["name"] for each in answer["tables"]], "notes" in answer) == (
            ["folders"],
            True,
        )
        assert "folders, notes" in (await failure(client, "schema", table="users"))["hint"]


async def test_a_large_answer_keeps_whole_rows_or_marks_the_value_that_it_cut(connect, alice):
    sql = "SELECT key, printf('%.*c', ?, 'é') FROM json_each(?)"
    async with connect(alice) as client:
        many = await cut(client, "query", sql=sql, params=[4000, str([0] * 50)])
        assert many["rows"] == [[number, "é" * 4000] for number in range(4)]
        assert "first 4 rows" in many["notice"]
        one = await cut(client, "query", sql=sql, params=[400_000, "[0]"])
        assert one["rows"][0][1].endswith("é" + CUT_MARK)
        data = {"title": "Long", "details": {"lines": ["line"] * 50_000}}
        note = await cut(client, "create_record", collection="notes", data=data)
        assert (note["title"], note["@truncated"], bool(note["@change"])) == ("Long", True, True)


async def test_a_large_batch_answer_gives_ids_and_pages_of_changes_skip_none(connect, alice):
    request = {"method": "POST", "url": NOTES, "body": {"title": "Long", "body": "x" * 4000}}
    async with connect(alice) as client:
        made = await cut(client, "batch", requests=[request] * 25)
        seen, page = [], {"cursor": "", "hasMore": True}
        while page["hasMore"]:
            page = await use(client, "changes", change=made["change"], after=page["cursor"])
            assert "truncated" not in page
            seen += [item["record"] for item in page["items"]]
    assert seen == [each["id"] for each in made["results"]]


@pytest.mark.parametrize(
    "answer",
    [
        {"errors": [{"row": row, "message": "Bad " * 30} for row in range(1000)], "hint": "Mend."},
        {f"key {number}": number for number in range(50_000)} | {"hint": "Mend."},
        {"k" * 100_000: [[["\0" * 200] * 20] * 20] * 20, "hint": "Mend."},
    ],
    ids=["long list", "many keys", "deep"],
)
def test_an_answer_of_any_shape_is_made_to_fit(answer):
    result = tool_result(answer, failed=True)
    assert len(result["content"][0]["text"].encode()) <= MAX_ANSWER_BYTES
    assert result["structuredContent"].items() >= {("truncated", True), ("hint", "Mend.")}


async def test_a_value_that_would_be_lost_is_refused_by_name(connect, alice):
    where = {"collection": "notes", "id": create(alice, title="One")["id"]}
    async with connect(alice, **{"X-Context-Strict": "0"}) as client:
        for name, value in ("due", "25.03.2025"), ("stars", "n/a"), ("titel", "Two"):
            assert (
                name
                in (await failure(client, "update_record", **where, data={name: value}))["data"]
            )
            request = {"method": "POST", "url": NOTES, "body": {"title": "New", name: value}}
            assert name in str(await failure(client, "batch", requests=[request]))

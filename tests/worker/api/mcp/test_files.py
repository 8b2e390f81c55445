import base64
import io
import random

import pytest
from PIL import Image

from support.filtered_app import create
from support.tool_calls import failure, use


@pytest.fixture
def revision():
    return "2025-11-25"


@pytest.fixture
def note(alice):
    return {"collection": "notes", "id": create(alice, title="Files")["id"]}


async def upload(client, note, name, content):
    encoded = base64.encodebytes(content).decode()
    return await use(client, "upload_file", **note, filename=name, base64=encoded)


async def parts(client, note, key, **more):
    found, part = [], {"nextOffset": 0}
    while "nextOffset" in part:
        part = await use(client, "read_file", **note, offset=part["nextOffset"], **more)
        found.append(part[key])
    return found


async def test_a_long_text_makes_a_record_and_is_read_back_in_parts(connect, alice):
    text = 'Łódź "北京"\r\n' * 6000
    async with connect(alice) as client:
        made = await use(
            client,
            "upload_file",
            collection="notes",
            filename='a "b".txt',
            text=text,
            data={"title": "5"},
        )
        found = await parts(client, {"collection": "notes", "id": made["id"]}, "text")
    assert (len(found) > 1, "".join(found), made["title"]) == (True, text, "5")


async def test_a_second_file_is_added_and_binary_comes_back_whole(connect, alice, note):
    content = b"%PDF-1.4\n" + random.Random(1).randbytes(40_000)
    async with connect(alice) as client:
        await upload(client, note, "first.txt", b"one")
        first, second = (await upload(client, note, "second.pdf", content))["files"]
        assert f"{first}, {second}" in (await failure(client, "read_file", **note))["hint"]
        found = await parts(client, note, "base64", filename=second)
    assert base64.b64decode("".join(found)) == content


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
async def test_text_is_read_as_it_was_saved(connect, alice, note, encoding):
    async with connect(alice) as client:
        await upload(client, note, "list.csv", "name;city\nRené;Köln\n".encode(encoding))
        answer = await use(client, "read_file", **note)
        if encoding == "cp1252":
            assert "`encoding`" in answer["notice"]
            answer = await use(client, "read_file", **note, encoding=encoding)
    assert answer["text"] == "name;city\nRené;Köln\n"


async def test_a_large_picture_comes_as_a_smaller_image(connect, alice, note):
    noise = Image.frombytes("RGB", (800, 400), random.Random(1).randbytes(800 * 400 * 3))
    noise.save(saved := io.BytesIO(), "PNG")
    async with connect(alice) as client:
        await upload(client, note, "photo.png", saved.getvalue())
        _, block = (await client.call_tool("read_file", note)).content
    assert len(block.data) < 140_000
    with Image.open(io.BytesIO(base64.b64decode(block.data))) as image:
        assert (image.format, round(image.width / image.height)) == ("JPEG", 2)


async def test_mistakes_are_named_and_others_files_stay_hidden(filtered_app, connect, alice, note):
    async with connect(alice) as client:
        for mistake, named in (
            ({}, "`text` or `base64`"),
            ({"base64": "not base64!"}, "cannot be decoded"),
            ({"text": "x", "field": "filez"}, "filez"),
            ({"text": "x", "field": "body"}, "body"),
            ({"text": "x", "collection": "folders"}, "no file field"),
        ):
            assert named in str(
                await failure(client, "upload_file", **note | mistake, filename="a")
            )
        (name,) = (await upload(client, note, "mine.txt", b"private"))["files"]
    async with connect(filtered_app.newcomer()) as client:
        for more in {}, {"filename": name}:
            assert (await failure(client, "read_file", **note, **more))["status"] == 404

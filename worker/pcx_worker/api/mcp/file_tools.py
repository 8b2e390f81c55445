"""The tools that store and read files."""

import base64
import io
import json
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from pcx_worker import memory
from pcx_worker.api.mcp import answers
from pcx_worker.api.mcp.api import Answer, Api, Form, ToolError, api_path, records_path
from pcx_worker.api.mcp.tools import CollectionName, Fields, RecordId, Tool, Write
from pcx_worker.files import thumbnails
from pcx_worker.routing import actions
from pcx_worker.routing.messages import FileBody, Response
from pcx_worker.routing.payload import JSON_PART
from pcx_worker.store.sql import quote
from pcx_worker.values.convert import to_text_list
from pcx_worker.values.wire import encode_json

MAX_READ_BYTES = 32 * 1024 * 1024
# As base64, with the rest of the result, this is within the 150,000 characters that Claude takes.
MAX_IMAGE_BYTES = 100_000
BINARY_PART_BYTES = 18_000
_TEXT_TYPES = ("/json", "/x-ndjson", "/xml", "+json", "+xml")
_ENCODINGS = (
    r"^(utf-(8|16|32)(-?[lb]e)?|cp[0-9]+|windows-[0-9]+|latin-?1|iso-8859-[0-9]+|koi8-[ru]"
    r"|mac-roman|shift_jis|gb18030|big5|euc-(jp|kr))$"
)

FileFieldName = Annotated[str, Meta(description="Needed if the table has several file fields.")]


class UploadFile(Write):
    """Store a file of up to 3 MB, given as `text` or as `base64`. Without `id` this creates a
    record with the file and `data`. With `id` it adds the file to that record, or replaces the
    file of a field that holds only one."""

    name = "upload_file"
    destructive = True

    collection: CollectionName
    filename: Annotated[str, Meta(pattern=r"^[^\x00-\x1f]+$", description="Such as notes.txt.")]
    text: str = ""
    base64: str = ""
    field: FileFieldName = ""
    id: str = ""
    data: Fields = {}

    def run(self, api: Api) -> Answer:
        from werkzeug.datastructures import FileStorage
        from werkzeug.test import encode_multipart

        fields = api.file_fields(self.collection)
        field = self.field or _only(list(fields), self.collection, "file field", "field")
        if not field.removesuffix("+").isidentifier():
            raise ToolError("`field` must be the name of a file field.")
        key = f"{field}+" if self.id and fields.get(field) else field
        file = FileStorage(io.BytesIO(self._content()), self.filename.replace('"', "%22"))
        boundary, content = encode_multipart(
            {JSON_PART: encode_json(self.data).decode(), key: file}
        )
        form = Form(f'multipart/form-data; boundary="{boundary}"', content)
        if self.id:
            return api.json("PATCH", records_path(self.collection, self.id), form)
        return api.json("POST", records_path(self.collection), form)

    def _content(self) -> bytes:
        if bool(self.text) == bool(self.base64):
            raise ToolError("Give the file's content as either `text` or `base64`.")
        if self.text:
            return self.text.encode()
        # What precedes a comma is the head of a data: URL.
        digits = "".join(self.base64.rpartition(";base64,")[2].split())
        try:
            return base64.b64decode(digits, validate=True)
        except ValueError as error:
            raise ToolError(f"`base64` cannot be decoded: {error}.") from None


class ReadFile(Tool):
    """Read a file that a record holds. Text comes as `text`, a picture as an image, and anything
    else as `base64`. If `truncated` is true, call again with `nextOffset` as `offset`."""

    name = "read_file"
    action = actions.READ
    hints: ClassVar = {404: "Check the id and the file's name with `query`."}

    collection: CollectionName
    id: RecordId
    filename: Annotated[str, Meta(description="As stored. Needed if the record has several.")] = ""
    offset: Annotated[int, Meta(ge=0)] = 0
    encoding: Annotated[
        str, Meta(pattern=_ENCODINGS, description="For text that is not Unicode, such as cp1252.")
    ] = "utf-8"

    def result(self, api: Api) -> dict[str, Any]:
        name = self.filename or _only(self._stored_names(api), "The record", "file", "filename")
        token = api.json("POST", "/api/files/token").get("token")
        response = api.send("GET", api_path("files", self.collection, self.id, name), token=token)
        content = _content_of(response)
        media_type = response.headers.get("content-type", "").partition(";")[0]
        answer = {"filename": name, "contentType": media_type, "size": len(content)}
        if media_type.startswith("text/") or media_type.endswith(_TEXT_TYPES):
            return answers.tool_result(self._text_part(answer, content))
        if media_type in thumbnails.IMAGE_TYPES and (image := _image(media_type, content)):
            result = answers.tool_result(answer)
            result["content"].append(image)
            # Some clients show a model only the structured content, if there is any.
            del result["structuredContent"]
            return result
        end = self.offset + BINARY_PART_BYTES
        answer["base64"] = base64.b64encode(content[self.offset : end]).decode()
        return answers.tool_result(_continued(answer, end, len(content)))

    def _stored_names(self, api: Api) -> list[str]:
        # Through SQL, since an app may have locked the record routes.
        if not (fields := api.file_fields(self.collection)):
            raise ToolError(f"`schema` lists no file field in {self.collection[:100]}.")
        sql = f"SELECT {', '.join(map(quote, fields))} FROM {quote(self.collection)} WHERE id = ?"
        rows = api.json("POST", "/api/context/query", {"sql": sql, "params": [self.id]})["rows"]
        if not rows:
            raise ToolError({"message": "There is no such record.", "status": 404})
        return [name for value in rows[0] for name in to_text_list(value)]

    def _text_part(self, answer: Answer, content: bytes) -> Answer:
        encoding = json.detect_encoding(content) if self.encoding == "utf-8" else self.encoding
        # One wide character makes Python copy the text to four bytes for each.
        memory.reserve(len(content) * (1 if content.isascii() else 5))
        try:
            text = content.decode(encoding, errors="replace")
        except LookupError:
            raise ToolError(f"There is no encoding {encoding[:100]}.") from None
        part = text[self.offset : self.offset + answers.MAX_ANSWER_BYTES]
        while not answers.fits(answer | {"text": part}) and len(part) > 1:
            part = part[: len(part) * 9 // 10]
        if "\ufffd" in part:
            answer["notice"] = f"Some of it is not {encoding}. Try an `encoding`, such as cp1252."
        return _continued(answer | {"text": part}, self.offset + len(part), len(text))


def _only(names: list[str], owner: str, what: str, argument: str) -> str:
    if not names:
        raise ToolError(f"{owner[:100]} has no {what}.")
    if len(names) > 1:
        raise ToolError(f"{owner} has several {what}s.", f"Give `{argument}`: {', '.join(names)}.")
    return names[0]


def _content_of(response: Response) -> bytes:
    body = response.body
    if isinstance(body, bytes):
        return body
    if not isinstance(body, FileBody):
        raise ToolError("The app sends this file as a stream.", "Use `pcx download`.")
    with body.file as file:
        if body.length > MAX_READ_BYTES:
            problem = f"The file has {body.length} bytes; this tool reads up to {MAX_READ_BYTES}."
            raise ToolError(problem, "Use `pcx download` or the browser.")
        memory.reserve(body.length)
        file.seek(body.offset)
        return file.read(body.length)


def _image(media_type: str, content: bytes) -> dict[str, str] | None:
    """An image block, scaled down if need be. None if a large picture cannot be decoded."""
    if len(content) > MAX_IMAGE_BYTES:
        try:
            media_type, content = "image/jpeg", thumbnails.make_preview(content, MAX_IMAGE_BYTES)
        except ValueError:
            return None
    return {"type": "image", "mimeType": media_type, "data": base64.b64encode(content).decode()}


def _continued(answer: Answer, end: int, total: int) -> Answer:
    if end >= total:
        return answer
    return answers.cut(
        answer | {"nextOffset": end}, f"The file goes on at offset {end} of {total}."
    )

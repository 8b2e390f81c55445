import pytest

from pcx_worker.errors import ApiError
from pcx_worker.routing import payload
from pcx_worker.routing.messages import Body, Request

JSON, FORM = "application/json", "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data; boundary=b"
MANY = "[" + "[]," * 60 + "[]]"


def parts(*dispositions, content="x"):
    opened = (f"--b\r\nContent-Disposition: form-data{each}\r\n\r\n" for each in dispositions)
    return "".join(f"{head}{content}\r\n" for head in opened) + "--b--\r\n"


@pytest.fixture
def read(tmp_path):
    def run(content_type, text):
        request = Request("POST", "/", "", {"content-type": content_type}, Body(text.encode()))
        return payload.read_payload(request, tmp_path)

    return run


@pytest.mark.parametrize(
    ("content_type", "text", "cause"),
    [
        (JSON, f'{{"a": {MANY}}}', "commas"),
        (JSON, f'{{"a": "{MANY}"}}', "commas"),
        (FORM, f"a={MANY}", "commas"),
        (MULTIPART, parts("; name=a", content=MANY), "commas"),
        (JSON, f'{{"a": "{"x" * 1000}"}}', "bytes of JSON"),
        (FORM, f"a={'x' * 1000}", "bytes of text"),
        (MULTIPART, parts("; name=a", "; name=b", content="x" * 600), "bytes of text"),
        (MULTIPART, parts(*["; name=a"] * 4), "too large"),
    ],
    ids=lambda value: value[:12],
)
def test_what_a_body_puts_in_memory_is_bounded(read, monkeypatch, content_type, text, cause):
    limits = {"JSON_VALUES": 100, "JSON_BYTES": 1000, "FORM_TEXT": 1000, "FORM_PARTS": 3}
    for name, most in limits.items():
        monkeypatch.setattr(payload, f"MAX_{name}", most)
    with pytest.raises(ApiError, match=cause) as refusal:
        read(content_type, text)
    assert refusal.value.status == 413


def test_long_parts_arrive_whole_and_files_do_not_count_as_text(read, monkeypatch):
    content = "x" * 2_000_000
    monkeypatch.setattr(payload, "MAX_FORM_TEXT", len(content))
    found = read(MULTIPART, parts("; name=a", "; name=b; filename=c.txt", content=content))
    assert found.values == {"a": content}
    assert found.files["b"][0].open().read() == content.encode()
    found.close()


def test_a_part_without_a_name_or_a_chosen_file_is_left_out(read):
    found = read(MULTIPART, parts("", "; filename=a.txt", '; name=b; filename=""', "; name=c"))
    assert (found.values, found.files) == ({"c": "x"}, {})

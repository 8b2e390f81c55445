import hashlib
import io
import random

import pytest
from PIL import Image

from support.records_app import NOTES, add_note


def upload(client, name, content, field="doc"):
    note = add_note(client, {field: (name, content)})
    return f"/api/files/notes/{note['id']}/{note[field]}"


def test_a_large_upload_comes_back_whole(owner):
    content = random.Random(1).randbytes(12_000_000)
    fetched = owner.get(upload(owner, "big.bin", content)).content
    assert hashlib.sha256(fetched).digest() == hashlib.sha256(content).digest()


@pytest.mark.parametrize(
    ("wanted", "status", "body"),
    [("2-4", 206, b"234"), ("-2", 206, b"89"), ("7-", 206, b"789"), ("10-", 416, None)],
)
def test_ranges(owner, wanted, status, body):
    response = owner.get(upload(owner, "a.txt", "0123456789"), headers={"range": f"bytes={wanted}"})
    assert response.status_code == status
    assert body in (None, response.content)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("page.html", "<html><script>alert(1)</script>"),
        ("image.svg", '<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>'),
        ("code.js", "alert(1)"),
        ("disguised.png", "<html><script>alert(1)</script>"),
    ],
)
def test_an_upload_cannot_run_script_on_the_apps_origin(owner, name, content):
    headers = owner.get(upload(owner, name, content)).headers
    assert headers["content-security-policy"].endswith("sandbox")
    assert headers["content-disposition"].startswith("attachment")
    assert headers["x-content-type-options"] == "nosniff"
    assert "script" not in headers["content-type"]


def test_a_protected_file_needs_the_file_token_of_someone_who_may_view_it(owner, stranger):
    url = upload(owner, "a.txt", "private", field="secret")

    def status(token):
        return owner.get(url, params={"token": token}).status_code

    own, foreign = (each.post("/api/files/token").json()["token"] for each in (owner, stranger))
    assert [status(each) for each in (own, foreign, owner.token, "")] == [200, 404, 404, 404]


def test_only_listed_thumbnail_sizes_are_made(owner):
    picture = io.BytesIO()
    Image.new("RGB", (40, 20)).save(picture, "PNG")
    url = upload(owner, "a.png", picture.getvalue())
    sizes = [
        Image.open(io.BytesIO(owner.get(url, params={"thumb": size}).content)).size
        for size in ("8x8", "9x9", "../8x8")
    ]
    assert sizes == [(8, 8), (40, 20), (40, 20)]


def test_a_file_is_served_only_while_its_record_names_it(owner):
    url = upload(owner, "a.txt", "x")
    assert owner.get(f"{url}.attrs").status_code == 404
    owner.patch(f"{NOTES}/{url.split('/')[4]}", json={"doc": None})
    assert owner.get(url).status_code == 404

"""Uploads, downloads, thumbnails and protected files."""

import io
import json

import pytest
from PIL import Image

from support.posts_app import collection, field, key

RECORDS = "/api/collections/albums/records"
THUMBS = ["20x10", "20x10t", "20x10b", "20x20f", "0x15", "16x0"]
TEXT = b"0123456789" * 5


def picture(kind="PNG", size=(80, 60)):
    buffer = io.BytesIO()
    Image.new("RGB", size, "teal").save(buffer, kind)
    return buffer.getvalue()


@pytest.fixture(scope="module", autouse=True)
def albums(both):
    fields = [
        field("text", "title", max=5),
        field("file", "photo", thumbs=THUMBS, mimeTypes=["image/png", "image/jpeg"]),
        field("file", "papers", maxSelect=3, maxSize=100),
        field("file", "deed", protected=True),
        field("file", "any"),
    ]
    view = {
        "name": "shelf",
        "type": "view",
        "viewRule": "",
        "viewQuery": "SELECT id, papers AS files FROM albums",
    }
    for server in (both.pocketbase, both.pcx):
        definition = collection(
            "albums", fields, viewRule="title != 'mine' || @request.auth.level = 1"
        )
        server.expect("POST", "/api/collections", json=definition)
        server.expect("POST", "/api/collections", json=view)


def upload(both, record, files, **values):
    both.same("POST", RECORDS, data={"id": record, **values}, files=files, status=200)


def download(both, record, name, *, source="albums", account=None, headers=None, **query):
    """Each server's answer for the first file in a field. The servers name their files apart."""
    responses = []
    for server in (both.pocketbase, both.pcx):
        stored = server.expect("GET", f"{RECORDS}/{record}")[name]
        filename = stored[0] if isinstance(stored, list) else stored
        if account:
            query["token"] = server.expect("POST", "/api/files/token", account)["token"]
        path = f"/api/files/{source}/{record}/{filename}"
        responses.append(server.request("GET", path, params=query, headers=headers))
    return responses


def essentials(response):
    names = ("content-type", "content-range", "cache-control", "content-security-policy")
    disposition = response.headers.get("content-disposition", "").partition(";")[0]
    body = response.json() if response.status_code == 404 else response.content
    # pcx keeps protected files out of shared caches.
    headers = [response.headers.get(name, "").removeprefix("private, ") for name in names]
    return response.status_code, disposition, body, headers


@pytest.mark.parametrize(
    "name",
    [
        "notes.txt",
        "My Notes (final).TXT",
        "camelCaseName.tar.gz",
        "../../up.txt",
        "long." + "e" * 30,
        "x" * 300 + ".txt",
    ],
)
def test_stored_names(both, name):
    both.same("POST", RECORDS, files=[("papers", (name, TEXT))], status=200)


@pytest.mark.parametrize(
    "files",
    [
        [("photo", ("fake.png", TEXT))],
        [("photo", ("real.gif", picture("GIF")))],
        [("papers", ("big.txt", TEXT * 3))],
        [("papers", (f"many{n}.txt", TEXT)) for n in range(4)],
        [("papers", ("empty.txt", b""))],
        [("title", ("title.txt", TEXT))],
        [("photo", ("one.png", picture())), ("photo", ("two.png", picture()))],
    ],
    ids=[
        "fake type",
        "wrong type",
        "too big",
        "too many",
        "empty",
        "not a file field",
        "two for one",
    ],
)
def test_upload_checks(both, files):
    both.same("POST", RECORDS, files=files)


SAMPLES = {
    **{kind: picture(kind) for kind in ("PNG", "JPEG", "GIF", "WEBP", "BMP", "ICO", "PDF")},
    "text": b"# Notes\n\nPlain, mostly\n",
    "wide text": "wide".encode("utf-16"),
    "csv": b"a,b\n1,2\n",
    "tsv": b"a\tb\n1\t2\n",
    "json": b'{"a": 1}',
    "json lines": b'{"a": 1}\n{"a": 2}\n',
    "xml": b'<?xml version="1.0"?><a/>',
    "svg": b'<svg xmlns="http://www.w3.org/2000/svg"></svg>',
    "html": b"<title>Page</title>",
    "calendar": b"BEGIN:VCALENDAR\r\nVERSION:2.0\r\n",
    "card": b"BEGIN:VCARD\r\nVERSION:3.0\r\n",
    "subtitles": b"WEBVTT\n\n",
    "mail": b"From: a@example.com\r\nTo: b@example.com\r\nSubject: Hi\r\nDate: Mon\r\n\r\nHello",
    "binary": b"\0\1\2",
    **{
        f"{brand} media": b"\0\0\0\x14ftyp%b\0\0\0\0%b" % (brand.encode(), brand.encode())
        for brand in ("3gp4", "3g2a", "avif", "heix", "mif1", "M4A ", "M4B ", "iso5", "dash")
    },
    "ogg video": b"OggS\0" + bytes(23) + b"\x80theora" + bytes(9),
    "jxl": b"\xff\x0a\0\1",
    "glb": b"glTF\2\0\0\0",
    "otf": b"OTTO\0\1" + bytes(6) + b"CFF " + bytes(40),
    "woff2": b"wOF2\0\1\0\0",
    "rar": b"Rar!\x1a\x07\1\0",
    "sqlite": b"SQLite format 3\0",
    "srt": b"1\n00:00:01,000 --> 00:00:02,000\nHello\n",
    "gpx": b'<?xml version="1.0"?>\n<gpx xmlns="http://www.topografix.com/GPX/1/1"></gpx>',
    "kml": b'<?xml version="1.0"?><kml xmlns="http://www.opengis.net/kml/2.2"></kml>',
    "rss": b'<?xml version="1.0"?><!-- news --><rss version="2.0"></rss>',
    "atom": b'<?xml version="1.0"?><feed xmlns="http://www.w3.org/2005/Atom"></feed>',
    "geojson": b'{"type": "FeatureCollection", "features": []}',
}


@pytest.mark.parametrize("kind", SAMPLES)
def test_the_type_and_extension_come_from_the_content(both, kind):
    record = key("kind", list(SAMPLES).index(kind))
    files = [("any", ("unnamed", SAMPLES[kind]))]
    stored = both.send("POST", RECORDS, data={"id": record}, files=files)
    assert len({response.json()["any"].partition(".")[2] for response in stored}) == 1
    theirs, ours = download(both, record, "any")
    assert essentials(ours) == essentials(theirs)


@pytest.mark.parametrize("listed", ["application/x-rar-compressed", "application/vnd.rar"])
def test_a_type_is_allowed_by_any_of_its_names(both, listed):
    name = f"only{len(listed)}"
    definition = collection(name, [field("file", "file", mimeTypes=[listed])])
    both.same("POST", "/api/collections", "root", json=definition, status=200)
    files = [("file", ("packed.rar", SAMPLES["rar"]))]
    both.same("POST", f"/api/collections/{name}/records", files=files, status=200)


def test_rules_see_the_size_and_name_of_an_upload(both):
    fields = [field("file", "one"), field("file", "many", maxSelect=3)]
    both.same("POST", "/api/collections", "root", json=collection("ruled", fields), status=200)
    path, files = "/api/collections/ruled", [(n, ("abc.txt", TEXT)) for n in ("one", "many+")]
    for test, status in [
        ("one.size = 50", 200),
        ("one.size > 50", 400),
        ("one.originalName = 'abc.txt'", 200),
        ("many.0.size = 50", 200),
        ("many:length = 1", 200),
        ("one:changed = false", 400),
    ]:
        both.same("PATCH", path, "root", json={"createRule": f"@request.body.{test}"}, status=200)
        both.same("POST", f"{path}/records", files=files, status=status)


def test_changing_the_files_of_a_record(both):
    path = f"{RECORDS}/{key('change')}"
    upload(both, key("change"), [("papers", ("middle.txt", TEXT))])
    both.same("PATCH", path, files=[("papers+", ("last.txt", TEXT))], status=200)
    both.same("PATCH", path, files=[("+papers", ("first.txt", TEXT))], status=200)
    both.same("PATCH", path, files=[("papers+", ("extra.txt", TEXT))], status=400)
    both.same("PATCH", path, json={"papers": ["invented.txt"]}, status=400)
    for server in (both.pocketbase, both.pcx):
        removed = server.expect("GET", path)["papers"][1]
        server.expect("PATCH", path, json={"papers-": removed})
        assert (
            server.request("GET", f"/api/files/albums/{key('change')}/{removed}").status_code == 404
        )
    assert len(both.same("GET", path)["papers"]) == 2
    both.same("PATCH", path, files=[("papers", ("only.txt", TEXT))], status=200)
    assert both.same("PATCH", path, json={"papers": None})["papers"] == []


def test_files_in_a_batch(both):
    requests = [{"method": "POST", "url": RECORDS, "body": {"title": str(n)}} for n in range(2)]
    files = [("requests.0.papers", ("one.txt", TEXT)), ("requests[1].papers", ("two.txt", TEXT))]
    payload = {"@jsonPayload": json.dumps({"requests": requests})}
    both.same("POST", "/api/batch", data=payload, files=files, status=200)
    answers = both.send("POST", "/api/batch", data=payload, files=files)
    assert len({len(answer.json()[0]["body"]["papers"][0]) for answer in answers}) == 1


def test_downloads_and_ranges(both):
    record = key("download")
    upload(both, record, [("papers", ("digits.txt", TEXT)), ("photo", ("photo.png", picture()))])
    for name, options in [
        ("papers", {}),
        ("photo", {}),
        ("photo", {"download": "1"}),
        ("papers", {"source": "shelf"}),
        ("papers", {"source": "tags"}),
        ("papers", {"thumb": "100x100"}),
        *(("papers", {"headers": {"Range": f"bytes={span}"}}) for span in ("2-5", "45-", "-3")),
    ]:
        theirs, ours = download(both, record, name, **options)
        assert essentials(ours) == essentials(theirs), (name, options)
    for name, text, status in [
        *(("Range", f"bytes={span}", 416) for span in ("99-", "5-2", "-", "x", "1-2-3", "1")),
        ("Range", "lines=1-2", 416),
        ("Range", "bytes=", 200),
        ("If-Modified-Since", "Fri, 01 Jan 2100 00:00:00 GMT", 304),
        ("If-Modified-Since", "Sat, 01 Jan 2000 00:00:00 GMT", 200),
        ("If-Modified-Since", "Sat, 01 Jan 99999999999 00:00:00 GMT", 200),
        ("If-Modified-Since", "tomorrow", 200),
    ]:
        answers = download(both, record, "papers", headers={name: text})
        assert [response.status_code for response in answers] == [status, status], text
    both.same("GET", f"/api/files/albums/{record}/missing.txt", status=404)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_thumbnails(both, kind):
    record = key(kind.lower())
    upload(both, record, [("photo", (f"photo.{kind.lower()}", picture(kind)))])
    for thumb in [*THUMBS, "100x100", "33x33", "nonsense"]:
        theirs, ours = (
            (image.format, image.size)
            for response in download(both, record, "photo", thumb=thumb)
            for image in [Image.open(io.BytesIO(response.content))]
        )
        assert ours == theirs, thumb


@pytest.mark.parametrize(
    ("account", "status"), [(None, 404), ("ada", 404), ("ben", 200), ("root", 200)]
)
def test_protected_files(both, account, status):
    record = key(f"deed{account}".lower())
    upload(both, record, [("deed", ("deed.txt", TEXT))], title="mine")
    theirs, ours = download(both, record, "deed", account=account)
    assert essentials(ours) == essentials(theirs)
    assert ours.status_code == status


def test_file_tokens_need_an_account(both):
    both.same("POST", "/api/files/token", status=401)
    both.same("POST", "/api/files/token", "ben", status=200)

"""Files in a bucket: each server reads what the other stored."""

import io
import json

from PIL import Image

from support.pocketbase import PCX_WORKER, POCKETBASE, add_superuser, serving
from support.worker import write_app

RECORDS = "/api/collections/docs/records"
NAME = "Zoë's 100% photo&co.p+g"
# It does not save the settings, which PocketBase allows too.
HOOKS = """
onBootstrap((e) => { e.next(); Object.assign(e.app.settings().s3, %s) })
routerAdd("GET", "/copy", (e) => {
  const s3 = $app.settings().s3, key = e.request.url.query().get("key"), own = $app.newFilesystem()
  own.copy(key, "extra/copy")
  const other = $filesystem.s3(s3.bucket, s3.region, s3.endpoint, s3.accessKey, s3.secret, true)
  const found = other.attributes("extra/copy")
  own.delete("extra/copy")
  return e.json(200, [found.size, found.contentType, own.exists("extra/copy")])
})
"""


def picture():
    Image.new("RGB", (300, 200), "teal").save(output := io.BytesIO(), "PNG")
    return output.getvalue()


def store(server):
    record = server.expect("POST", RECORDS, files={"file": (NAME, picture())})
    return f"{record['collectionId']}/{record['id']}/{record['file']}"


def read(server, key):
    url, token = f"/api/files/{key}", server.expect("POST", "/api/files/token")
    whole = server.request("GET", url, params=token)
    part = server.request("GET", url, params=token, headers={"Range": "bytes=10-19"})
    thumb = server.request("GET", url, params=token | {"thumb": "100x100"})
    assert server.request("GET", url).status_code == 404
    assert (whole.content, whole.headers["content-type"]) == (picture(), "image/png")
    assert (part.status_code, part.content) == (206, picture()[10:20])
    assert Image.open(io.BytesIO(thumb.content)).size == (100, 100)
    assert server.expect("GET", "/copy", params={"key": key}) == [
        len(picture()),
        "image/png",
        False,
    ]


def test_each_server_reads_what_the_other_stored(tmp_path, bucket):
    write_app(tmp_path, {"pb_hooks/s3.pb.js": HOOKS % json.dumps(bucket.settings)})
    add_superuser(POCKETBASE, tmp_path)
    with serving(POCKETBASE, tmp_path) as server:
        field = {"name": "file", "type": "file", "protected": True}
        server.expect("POST", "/api/collections", json={"name": "docs", "fields": [field]})
        theirs = store(server)
    with serving(PCX_WORKER, tmp_path) as server:
        read(server, theirs)
        ours = store(server)
        incomplete = server.request("PATCH", "/api/settings", "root", json={"s3": {"region": ""}})
    thumbnail = bucket.keys(f"{theirs.rpartition('/')[0]}/thumbs_")
    with serving(POCKETBASE, tmp_path) as server:
        before = bucket.keys()
        read(server, theirs)
        assert (len(thumbnail), bucket.keys()) == (1, before)
        read(server, ours)
        refusal = server.request("PATCH", "/api/settings", "root", json={"s3": {"region": ""}})
    assert incomplete.json() == refusal.json()
    for part in ("Metadata", "ContentType"):
        assert bucket.head(ours)[part] == bucket.head(theirs)[part]
    assert not list(tmp_path.glob("pb_data/storage/*"))

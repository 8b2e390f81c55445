"""An app whose files are in a bucket. test_store.py has the store's contract."""

import shutil
import time
from pathlib import Path

import pytest

from pcx_worker.backups import copies
from pcx_worker.errors import StorageError
from pcx_worker.files import s3
from pcx_worker.files.storage import open_bucket, open_store
from pcx_worker.files.store import Bucket
from pcx_worker.sdk import File
from support.lifecycle_app import NOTES, LifecycleApp, attach, titles, upload
from support.worker import Worker, wait_for

HOOK = """
def setup(app):
    @app.on.bootstrap()
    def use_bucket(e):
        e.next()
        settings = app.settings.copy()
        settings.update({{"s3": {!r}}})
        app.save(settings)
"""


@pytest.fixture
def notes(tmp_path, tmp_path_factory, faulty_bucket):
    app = LifecycleApp(tmp_path / "notes").give_data(tmp_path_factory)
    app.write("pb_hooks/bucket.py", HOOK.format(faulty_bucket.settings))
    return app


@pytest.fixture
def key(notes, bucket):
    """The key of a note's file, which is only in the bucket."""
    assert notes.run("account", "list").returncode == 0
    found = str(attach(notes.data, "kept", b"").relative_to(notes.data / "storage"))
    shutil.rmtree(notes.data / "storage")
    bucket.write(found, b"content")
    return found


def test_a_bucket_that_refuses_or_loses_files_fails_only_their_requests(notes, faulty_bucket):
    bucket = faulty_bucket
    with Worker(notes.folder) as worker:
        http = worker.client()
        first = upload(http, "first", b"content")
        [key] = bucket.keys()
        clash = http.post(NOTES, data={"id": first["id"]}, files={"attachment": ("b.bin", b"b")})
        assert (clash.status_code, bucket.keys()) == (400, [key])
        bucket.proxy.refuse()
        refused = http.post(NOTES, data={"title": "no"}, files={"attachment": ("b.bin", b"b")})
        assert (refused.status_code, http.get(first["url"]).status_code) == (503, 503)
        assert bucket.name not in refused.text
        assert http.post(NOTES, json={"title": "plain"}).status_code == 200
        bucket.proxy.mend()
        assert http.get(first["url"]).content == b"content"
        bucket.lose(key)
        assert http.get(first["url"]).status_code == 404
        assert bucket.settings["secret"] not in worker.log()
    assert titles(notes.data) == ["first", "plain"]
    assert not (notes.data / "storage").exists()


def test_a_bucket_that_hangs_keeps_one_call_waiting(faulty_bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(s3, "SILENCE_SECONDS", 1.0)
    monkeypatch.setattr(s3, "PAUSE_SECONDS", 60)
    store = open_bucket(tmp_path, faulty_bucket.address)
    faulty_bucket.proxy.hang()
    with pytest.raises(StorageError, match="failed"):
        store.put("c/r/a.txt", File(b"text", "a.txt"))
    with pytest.raises(StorageError, match="does not answer"):
        store.stat("c/r/a.txt")
    assert faulty_bucket.proxy.failed == 1
    faulty_bucket.proxy.mend()
    later = time.monotonic() + 61
    monkeypatch.setattr(s3.time, "monotonic", lambda: later)
    assert [store.stat("c/r/a.txt") for _ in range(2)] == [None, None]


def test_a_backup_holds_the_buckets_files_and_a_restore_puts_them_back(notes, bucket, key):
    bucket.write("someone/else.txt", b"other")
    first, second = (Path(notes.do("backup")["backup"]["path"], "storage") for _ in range(2))
    assert (first / key).read_bytes() == b"content"
    assert (first / key).samefile(second / key)
    assert not (first / "someone").exists()
    bucket.lose(key)
    assert "are missing" in notes.refusal("backup")
    notes.do("restore", second.parent, "--yes")
    with Worker(notes.folder) as worker:
        assert worker.client().get(f"/api/files/{key}").content == b"content"
        wait_for(lambda: bucket.keys(key), "the file to be in the bucket again")
    assert bucket.read(key) == b"content"


def test_a_file_deleted_during_a_backup_is_in_it(notes, bucket, key, monkeypatch):
    copy_online = copies.copy_online

    def copy_then_delete(database, target):
        copy_online(database, target)
        open_store(notes.data, bucket.address).delete(key)

    monkeypatch.setattr(copies, "copy_online", copy_then_delete)
    assert Path(notes.do("backup")["backup"]["path"], "storage", key).read_bytes() == b"content"
    assert bucket.keys() == []


def test_a_rehearsal_reads_the_bucket_and_never_writes_to_it(notes, bucket, key):
    notes.add_migration(
        "2_files",
        "from pcx_worker.sdk import File",
        'note = app.find_by("notes", title="kept")',
        'assert app.file_path(note, "named.bin").read_bytes() == b"content"',
        'new = app.create("notes", {"attachment": File(b"new", "new.txt")})',
        'assert app.file_path(new, new["attachment"]).read_bytes() == b"new"',
        "app.delete(note.collection)",
    )
    (notes.folder / "pocketcontext.json").unlink()
    ran = notes.run("rehearse", "--json")
    assert "notes: 1 record deleted" in ran.stdout, ran
    assert bucket.keys() == [key]


@pytest.mark.parametrize(
    ("endpoint", "path_style", "url"),
    [
        ("s3.example.com/", False, "https://files.s3.example.com"),
        ("HTTP://127.0.0.1:9000", True, "http://127.0.0.1:9000"),
    ],
)
def test_an_endpoint_is_read_as_pocketbase_reads_it(endpoint, path_style, url):
    assert s3.endpoint_url(Bucket("files", "r", endpoint, "a", "s", path_style)) == url

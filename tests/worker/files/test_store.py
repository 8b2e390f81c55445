"""The contract that every file store keeps."""

import io
import random
from contextlib import closing

import pytest

from pcx_worker.files.local import LocalStore
from pcx_worker.files.storage import copy_file, open_bucket, open_store
from pcx_worker.sdk import File, MissingError

PNG = b"\x89PNG\r\n\x1a\n" + bytes(40)


IN_A_BUCKET = [pytest.param(kind, marks=pytest.mark.s3) for kind in ("s3", "layered", "rehearsal")]


@pytest.fixture(params=["local", *IN_A_BUCKET])
def store(request, tmp_path):
    if request.param == "local":
        return LocalStore(tmp_path / "storage")
    address = request.getfixturevalue("bucket").address
    if request.param == "s3":
        return open_bucket(tmp_path, address)
    return open_store(tmp_path, address, rehearsal=request.param == "rehearsal")


def put(store, *keys):
    for key in keys:
        store.put(key, File(key.encode(), "a.txt"))


def keys(store, prefix=""):
    return [info.key for info in store.list(prefix)]


def test_a_file_comes_back_with_its_size_and_type(store):
    store.put("c/r/a.png", File(PNG, "a.png"))
    with store.open("c/r/a.png") as content:
        content.seek(1)
        assert content.read(3) == b"PNG"
    assert store.stat("c/r/a.png").size == len(PNG)
    assert store.content_type("c/r/a.png") == "image/png"
    assert store.path("c/r/a.png").read_bytes() == PNG


@pytest.mark.parametrize("key", ["c/r/none.txt", "c/r", "c/r/a.txt/below"])
def test_what_is_not_a_file_is_missing(store, key):
    put(store, "c/r/a.txt")
    assert store.stat(key) is None
    for read in (store.open, store.content_type):
        with pytest.raises(MissingError):
            read(key)


@pytest.mark.parametrize("key", ["../data.db", "/etc/hostname", "c//a", "c/./a", "c\\a", "c/\0"])
def test_a_key_cannot_leave_the_store(store, key):
    for use in (store.open, store.delete, lambda key: put(store, key)):
        with pytest.raises(MissingError):
            use(key)


def test_a_listing_is_by_prefix_and_in_order(store):
    put(store, "c/r2/b.txt", "c/r/b.txt", "c/r/a.txt", "d/r/a.txt")
    assert keys(store, "c/r") == ["c/r/a.txt", "c/r/b.txt", "c/r2/b.txt"]
    assert keys(store, "c/r/") == ["c/r/a.txt", "c/r/b.txt"]
    assert keys(store, "none/") == []


def test_deleting_takes_a_file_or_a_folder_and_nothing_beside_it(store):
    put(store, "c/r/a.txt", "c/r/a.txt2", "c/r2/a.txt", "d/r/a.txt", "d2/r/a.txt")
    for key in ("c/r/a.txt", "d", "never/was"):
        store.delete(key)
    assert keys(store) == ["c/r/a.txt2", "c/r2/a.txt", "d2/r/a.txt"]


def test_a_put_that_fails_leaves_nothing(store):
    class Breaking(io.BytesIO):
        def read(self, size=-1):
            raise OSError("the source broke")

    with pytest.raises(OSError, match="broke"):
        store.put("c/r/a.txt", File(Breaking(b"text"), "a.txt"))
    assert keys(store) == []


@pytest.mark.parametrize("size", [0, 6_000_000])
def test_a_copy_has_the_content_and_the_original_name_and_reads_from_anywhere(store, size):
    content, key = random.Random(1).randbytes(size), "c/r/b.a*+=#"
    store.put(key, File(content, "Zoë's 100%.bin"))
    assert keys(store) == [key]
    copy_file(store, store, key)
    with closing(store.get(key)) as file:
        assert (file.original_name, file.size) == ("Zoë's 100%.bin", size)
        stream = file.open()
        for start in (5_500_000, 3, 300_000, 5_999_999, 7_000_000):
            stream.seek(start)
            assert stream.read(400_000) == content[start : start + 400_000]

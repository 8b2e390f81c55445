import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from pcx_worker.files import thumbnails
from pcx_worker.files.thumbnails import find_thumbnail, make_thumbnail
from pcx_worker.sdk import File, FileField


@pytest.mark.parametrize(
    ("size", "expected"),
    [("20x20", (20, 20)), ("20x20f", (20, 10)), ("0x10", (20, 10)), ("30x10t", (30, 10))],
)
def test_each_mode_gives_its_size(tmp_path, size, expected):
    Image.new("RGB", (200, 100)).save(tmp_path / "a.png")
    assert Image.open(io.BytesIO(make_thumbnail(tmp_path / "a.png", size))).size == expected


def test_an_image_with_too_many_pixels_is_not_decoded(tmp_path):
    Image.new("1", (8000, 8000)).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match="pixels"):
        make_thumbnail(tmp_path / "a.png", "20x20")


def test_a_damaged_image_is_an_error(tmp_path):
    Image.effect_noise((200, 200), 50).save(tmp_path / "a.png")
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:300])
    with pytest.raises(ValueError, match="truncated"):
        make_thumbnail(tmp_path / "a.png", "20x20")


def key(app, path):
    return str(path.relative_to(app.data_dir / "storage"))


@pytest.fixture
def stored(app, define, without_history):
    """The path of an uploaded picture."""
    picture = io.BytesIO()
    Image.effect_noise((200, 200), 50).save(picture, "PNG")
    record = app.create(define(FileField("doc")), {"doc": File(picture, "a.png")})
    return app.file_path(record, record["doc"])


@pytest.mark.parametrize("damaged", [False, True])
def test_many_requests_for_a_thumbnail_decode_its_image_once(app, stored, monkeypatch, damaged):
    opened, real = [], Image.open
    monkeypatch.setattr(Image, "open", lambda *a, **k: opened.append(a) or real(*a, **k))
    if damaged:
        stored.write_bytes(stored.read_bytes()[:300])
    with ThreadPoolExecutor(4) as pool:
        calls = [
            pool.submit(find_thumbnail, app.files, app.db.gate, key(app, stored), "20x20")
            for _ in range(4)
        ]
    assert [call.result() is None for call in calls] == [damaged] * 4
    assert len(opened) == 1


def test_a_thumbnail_does_not_outlive_a_file_deleted_while_it_was_made(app, stored, monkeypatch):
    def make_and_lose_the_race(*arguments):
        made = make_thumbnail(*arguments)
        app.delete(app.find_by("notes"))
        return made

    monkeypatch.setattr(thumbnails, "make_thumbnail", make_and_lose_the_race)
    find_thumbnail(app.files, app.db.gate, key(app, stored), "20x20")
    assert not stored.parent.exists()


def test_a_photo_taken_on_its_side_is_turned_upright():
    photo, exif = Image.new("RGB", (800, 400), "red"), Image.Exif()
    photo.paste("blue", (400, 0, 800, 400))
    exif[0x0112] = 6
    photo.save(content := io.BytesIO(), "JPEG", exif=exif)
    made = Image.open(io.BytesIO(make_thumbnail(content, "20x0")))
    assert made.size == (20, 40)
    assert made.getpixel((10, 5))[0] > 200 < made.getpixel((10, 35))[2]

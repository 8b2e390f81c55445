import pytest
from PIL import Image

from pcx_worker.records.files.thumbnails import make_thumbnail


@pytest.mark.parametrize(
    ("size", "expected"),
    [("20x20", (20, 20)), ("20x20f", (20, 10)), ("0x10", (20, 10)), ("30x10t", (30, 10))],
)
def test_each_mode_gives_its_size(tmp_path, size, expected):
    Image.new("RGB", (200, 100)).save(tmp_path / "a.png")
    assert Image.open(make_thumbnail(tmp_path / "a.png", size).open()).size == expected


def test_an_image_with_too_many_pixels_is_not_decoded(tmp_path):
    Image.new("1", (8000, 8000)).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match="pixels"):
        make_thumbnail(tmp_path / "a.png", "20x20")


def test_a_damaged_image_is_an_error(tmp_path):
    Image.effect_noise((200, 200), 50).save(tmp_path / "a.png")
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:300])
    with pytest.raises(ValueError, match="truncated"):
        make_thumbnail(tmp_path / "a.png", "20x20")

"""Thumbnails, made on first request and kept beside the original."""

import io
import re
import threading
from typing import IO

from pcx_worker.errors import StorageError
from pcx_worker.files.store import FileStore, thumbnails_key
from pcx_worker.files.upload import File
from pcx_worker.log import log
from pcx_worker.store.gate import WriteGate

THUMB_SIZE = r"(\d+)x(\d+)([tbf]?)"
DEFAULT_SIZE = "100x100"
PREVIEW_SIZE = "1568x1568f"
IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
MAX_SOURCE_PIXELS = 50_000_000
MAX_SIDE = 4096
MAX_REMEMBERED_FAILURES = 10_000
_ANCHORS = {"": (0.5, 0.5), "t": (0.5, 0.0), "b": (0.5, 1.0)}

# A decoded image can take 200 MB, so only one is open at a time.
_decoding = threading.Lock()
_failed: set[str] = set()


def find_thumbnail(
    files: FileStore, gate: WriteGate, original: str, size: str
) -> str | File | None:
    """Find or make a thumbnail, and return its key.

    Returns its content instead while writes are paused, and None if it cannot be made.
    """
    name = original.rpartition("/")[2]
    key = f"{thumbnails_key(original)}/{size}_{name}"
    if files.stat(key):
        return key
    with _decoding:
        # Anyone may ask, so the work is done once, however many waited and even if it failed.
        if files.stat(key):
            return key
        if key in _failed:
            return None
        try:
            with files.open(original) as content:
                made = File(make_thumbnail(content, size), name)
        except ValueError as error:
            log.warning("serving the original for a thumbnail", file=name, error=str(error))
            if len(_failed) >= MAX_REMEMBERED_FAILURES:
                _failed.clear()
            _failed.add(key)
            return None
        if not gate.try_pass():
            return made
        files.put(key, made)
    if not files.stat(original):
        # It was deleted meanwhile, and nothing else would remove its thumbnail.
        files.delete(thumbnails_key(original))
    return key


def make_preview(original: bytes, max_bytes: int) -> bytes:
    """The image as a JPEG, scaled until it is that small. Raises as `make_thumbnail` does."""
    from PIL import Image

    with _decoding:
        scaled = make_thumbnail(io.BytesIO(original), PREVIEW_SIZE)
    with Image.open(io.BytesIO(scaled)) as opened:
        image = Image.new("RGB", opened.size, "white")
        image.paste(opened, mask=opened.convert("RGBA"))
    while True:
        image.save(output := io.BytesIO(), "JPEG", quality=70)
        if output.tell() <= max_bytes:
            return output.getvalue()
        image.thumbnail((side := max(image.size) * 4 // 5, side))


def make_thumbnail(original: IO[bytes], size: str) -> bytes:
    """Scale an image to `size`. Raises ValueError if it is damaged or too large.

    `WxH` crops the centre, `t` the top, `b` the bottom; `f` fits inside; a 0 keeps the ratio.
    """
    from PIL import Image, ImageOps

    parsed = re.fullmatch(THUMB_SIZE, size)
    if not parsed:
        raise ValueError(f"{size!r} is not a thumbnail size")
    width, height, mode = int(parsed[1]), int(parsed[2]), parsed[3]
    output = io.BytesIO()
    try:
        with Image.open(original, formats=("PNG", "JPEG", "GIF", "WEBP")) as source:
            if source.width * source.height > MAX_SOURCE_PIXELS:
                raise ValueError(f"the image has more than {MAX_SOURCE_PIXELS} pixels")
            kind = {"JPEG": "JPEG", "MPO": "JPEG", "GIF": "GIF"}.get(source.format or "", "PNG")
            image = ImageOps.exif_transpose(source).convert("RGB" if kind == "JPEG" else "RGBA")
            box = (
                width or max(round(image.width * height / image.height), 1),
                height or max(round(image.height * width / image.width), 1),
            )
            if max(box) > MAX_SIDE:
                raise ValueError(f"a thumbnail's side is at most {MAX_SIDE} pixels")
            if not (width and height):
                image = image.resize(box)
            elif mode == "f":
                image.thumbnail(box)
            else:
                image = ImageOps.fit(image, box, centering=_ANCHORS[mode])
            image.save(output, kind)
    except StorageError:
        raise
    except Exception as error:
        # Pillow's decoders and its EXIF code raise errors of many types for a malformed file.
        raise ValueError(str(error)) from error
    return output.getvalue()

"""Thumbnails, made on first request and kept beside the original."""

import io
import re
import threading
from typing import IO, TYPE_CHECKING

from pcx_worker import memory
from pcx_worker.errors import ApiError, StorageError
from pcx_worker.files.store import FileStore, thumbnails_key
from pcx_worker.files.upload import File
from pcx_worker.log import log
from pcx_worker.store.gate import WriteGate

if TYPE_CHECKING:
    from PIL.Image import Image

THUMB_SIZE = r"(\d+)x(\d+)([tbf]?)"
DEFAULT_SIZE = "100x100"
PREVIEW_SIZE = "1568x1568f"
IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
MAX_SOURCE_PIXELS = 50_000_000
MAX_SIDE = 4096
MAX_REMEMBERED_FAILURES = 10_000
_STRIP_ROWS = 256
_ANCHORS = {"": (0.5, 0.5), "t": (0.5, 0.0), "b": (0.5, 1.0)}

# Decoding is heavy on the processor too, so only one image is open at a time.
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
    from PIL import ExifTags, Image, ImageOps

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
            # The box follows the picture as it is shown, which may be turned on its side.
            is_turned = source.getexif().get(ExifTags.Base.Orientation, 1) > 4
            across, down = source.size[::-1] if is_turned else source.size
            box = (
                width or max(round(across * height / down), 1),
                height or max(round(down * width / across), 1),
            )
            if max(box) > MAX_SIDE:
                raise ValueError(f"a thumbnail's side is at most {MAX_SIDE} pixels")
            factor = max(min(across // box[0], down // box[1]) // 2, 1)
            image = _reduced(source, factor, "RGB" if kind == "JPEG" else "RGBA", box)
            ImageOps.exif_transpose(image, in_place=True)
            if not (width and height):
                image = image.resize(box)
            elif mode == "f":
                image.thumbnail(box)
            else:
                image = ImageOps.fit(image, box, centering=_ANCHORS[mode])
            image.save(output, kind)
    except StorageError:
        raise
    except ApiError as error:
        if error.status != 413:
            raise
        raise ValueError("it is too large for the app's memory_limit") from error
    except Exception as error:
        # Pillow's decoders and its EXIF code raise errors of many types for a malformed file.
        raise ValueError(str(error)) from error
    return output.getvalue()


def _reduced(source: "Image", factor: int, mode: str, box: tuple[int, int]) -> "Image":
    """Decode an image at about 1/`factor` of its size, with no copy at its full size."""
    from PIL import Image

    full = source.width * source.height
    small = -(-source.width // factor), -(-source.height // factor)
    source.draft(None, small)  # A JPEG is then decoded at down to an eighth of its size.
    factor = max(source.width // small[0], 1)
    small = -(-source.width // factor), -(-source.height // factor)
    decoded = source.width * source.height * (1 if source.mode in ("1", "L", "P") else 4)
    # These decoders keep buffers for the whole picture.
    buffers = 12 if source.format == "WEBP" else 4 if source.info.get("progressive") else 0
    memory.reserve(decoded + full * buffers + 12 * (small[0] * small[1] + box[0] * box[1]))
    image, step = Image.new(mode, small), max(_STRIP_ROWS // factor, 1) * factor
    for top in range(0, source.height, step):
        strip = source.crop((0, top, source.width, min(top + step, source.height)))
        image.paste(strip.convert(mode).reduce(factor), (0, top // factor))
    image.info |= {"exif": source.getexif().tobytes()}
    return image

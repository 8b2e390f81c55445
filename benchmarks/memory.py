"""The worker's peak memory under the largest requests: python -m benchmarks.memory

Each case gets a new worker with the limit that `init` writes. Another account reads and writes
throughout. The peak is the kernel's own figure, so this needs Linux.
"""

import io
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path
from typing import Any

import httpx
from PIL import Image

from benchmarks.report import figure, heading
from pcx_worker.memory import LIMIT_VARIABLE, MIB
from support.worker import Worker, write_app

LIMIT = 512 * MIB
NOTES = "/api/collections/notes/records"
MIGRATION = """
    from pcx_worker.sdk import *

    def up(app):
        fields = [EditorField("body", max_size=40 << 20), JSONField("data", max_size=8 << 20),
                  FileField("photo", max_size=50 << 20)]
        app.save(Collection("notes", fields, create_rule="", list_rule="", view_rule=""))
        settings = app.settings.copy()
        settings.batch.enabled = True
        app.save(settings)
"""
Case = Callable[[httpx.Client], Callable[[], httpx.Response]]


def post(path: str, content: Callable[[], bytes]) -> Case:
    headers, made = {"content-type": "application/json"}, cache(content)
    return lambda http: lambda: http.post(f"{path}?fields=id", content=made(), headers=headers)


def text(size: int, end: str = "") -> bytes:
    return b'{"body":"' + b"a" * size + end.encode() + b'"}'


def thumbnail(kind: str, mode: str, **options: Any) -> Case:
    def prepare(http: httpx.Client) -> Callable[[], httpx.Response]:
        Image.new(mode, (8000, 6000), "teal").save(photo := io.BytesIO(), kind, **options)
        note = http.post(NOTES, files={"photo": (f"a.{kind}", photo.getvalue())}).json()
        return lambda: http.get(f"/api/files/notes/{note['id']}/{note['photo']}?thumb=100x100")

    return prepare


def long_page(http: httpx.Client) -> Callable[[], httpx.Response]:
    for _ in range(10):
        post(NOTES, lambda: text(5 * MIB))(http)()
    return lambda: http.get(NOTES)


CASES: list[tuple[str, int, Case]] = [
    ("A 120 MiB batch with an emoji", 1, post("/api/batch", lambda: text(120 * MIB, "😀"))),
    (
        "12 creates of 3 MB of {}",
        12,
        post(NOTES, lambda: b'{"data":[' + b"{}," * 999_000 + b"{}]}"),
    ),
    ("8 creates of 30 MiB", 8, post(NOTES, lambda: text(30 * MIB))),
    ("8 creates of 22 MiB", 8, post(NOTES, lambda: text(22 * MIB))),
    ("8 creates of 11 MiB with an emoji", 8, post(NOTES, lambda: text(11 * MIB, "😀"))),
    ("8 lists of 50 MiB", 8, long_page),
    ("A thumbnail of a 48-megapixel JPEG", 2, thumbnail("JPEG", "RGB")),
    ("A thumbnail of a 48-megapixel PNG", 2, thumbnail("PNG", "RGBA", compress_level=1)),
]


def run(name: str, at_once: int, case: Case) -> None:
    with tempfile.TemporaryDirectory() as place:
        folder = write_app(Path(place), {"pb_migrations/1_notes.py": MIGRATION})
        env = {LIMIT_VARIABLE: str(LIMIT), "MALLOC_MMAP_THRESHOLD_": str(MIB)}
        with Worker(folder, env=env) as worker, ThreadPoolExecutor(at_once) as pool:
            other, send = worker.user("other@example.com"), case(worker.client())
            sent = [pool.submit(send) for _ in range(at_once)]
            while not all(each.done() for each in sent):
                other.post(NOTES, json={"body": "small"}).raise_for_status()
                wait(sent, timeout=0.2)
            status = Path(f"/proc/{worker.process.pid}/status").read_text()
    peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024
    answers = Counter(each.result().status_code for each in sent)
    figure(name, peak / LIMIT, at_most=1, detail=f"{peak // MIB} MiB; answers {dict(answers)}")


def main() -> None:
    heading("Peak memory / memory_limit")
    for case in CASES:
        run(*case)


if __name__ == "__main__":
    main()

"""Cases that read and write stored records and files, over REST and MCP."""

import io
from collections.abc import Callable
from typing import Any

from PIL import Image

from benchmarks.memory.cases import (
    WIDE,
    Case,
    Group,
    gets,
    long_text,
    posts,
    text,
    with_cards,
    with_notes,
)
from benchmarks.memory.site import BULK, CARDS, FOLDER, JSON, NOTES, Send, Site, row_id
from pcx_worker.memory import MIB

EXPAND = "/api/collections/folders/records?perPage=100&expand=cards_via_folder"


def picture(kind: str, mode: str, size: tuple[int, int] = (8000, 6000), **options: Any) -> bytes:
    Image.new(mode, size, "teal").save(photo := io.BytesIO(), kind, **options)
    return photo.getvalue()


def thumbnails(kind: str, mode: str, **options: Any) -> Case:
    def case(site: Site) -> list[Send]:
        note = site.upload(f"a.{kind}", picture(kind, mode, **options))
        path = f"/api/files/notes/{note['id']}/{note['photo']}?thumb=100x100"
        return [site.sender("GET", path)] * 2

    return case


def markdown(source: str) -> Case:
    return posts(8, "/api/context/markdown", lambda: {"texts": [source[:250_000]]})


def repeated_expands(site: Site) -> list[Send]:
    site.fill("folders", 1, name=long_text(60_000))
    site.fill("cards", 1000, folder=row_id("0"))
    return gets(8, f"{CARDS}?perPage=1000&expand=folder")(site)


def updates(site: Site) -> list[Send]:
    return [site.sender("PATCH", f"{NOTES}/{n:015}", {"stars": 1}) for n in range(16)]


def batch_of_updates() -> object:
    each = {"method": "PATCH", "body": {"stars": 1}}
    return {"requests": [each | {"url": f"{NOTES}/{n:015}"} for n in range(50)]}


def many_dependants(site: Site) -> list[Send]:
    site.fill("folders", 1)
    site.fill("cards", 300_000, folder=row_id("0"))
    return [site.sender("DELETE", FOLDER)]


def with_history(case: Callable[[Site, list[str]], list[Send]]) -> Case:
    """A case that finds 60 changes, each of which replaced 5 MiB of text."""

    def filled(site: Site) -> list[Send]:
        site.fill("notes", 1, body=long_text(5 * MIB))
        path, options = f"{NOTES}/{0:015}?fields=id", {"headers": JSON}
        written = (
            site.http.patch(path, content=text(5 * MIB, str(n)), **options) for n in range(60)
        )
        return case(site, [each.headers["x-context-change"] for each in written])

    return filled


def long_undo(site: Site) -> list[Send]:
    body = {"collection": "cards", "rows": [{"a": "a" * 5000}] * 1000}
    changes = [site.http.post(BULK, json=body).json()["change"] for _ in range(10)]
    return [site.sender("POST", "/api/context/undo", {"changes": changes, "dryRun": True})]


def file_reads(name: str, content: Callable[[], bytes]) -> Case:
    def case(site: Site) -> list[Send]:
        note = site.upload(name, content())
        return [site.tool("read_file", collection="notes", id=note["id"])] * 8

    return case


GROUPS = [
    Group(
        "Reading records",
        "plain",
        {
            "8 lists of 50 MiB": with_notes(10, 5 * MIB, gets(8, NOTES)),
            "8 lists of 1,000 rows of full text fields": with_cards(
                1000, gets(8, f"{CARDS}?perPage=1000"), **WIDE
            ),
            "8 expands to 100,000 short records": with_cards(100_000, gets(8, EXPAND), a="'a'"),
            "8 expands to 30,000 long records": with_cards(30_000, gets(8, EXPAND), a=WIDE["a"]),
            "8 expands that repeat a record to 60 MB": repeated_expands,
            "8 updates that expand to 200 MiB": with_notes(
                40,
                5 * MIB,
                lambda site: (
                    [
                        site.sender(
                            "PATCH",
                            f"{FOLDER}?expand=notes_via_folder",
                            {},
                        )
                    ]
                    * 8
                ),
            ),
            "A thumbnail of a 48-megapixel JPEG": thumbnails("JPEG", "RGB"),
            "A thumbnail of a 48-megapixel PNG": thumbnails("PNG", "RGBA", compress_level=1),
            "8 Markdown texts of emphasis": markdown("*a* " * 70_000),
            "8 Markdown tables": markdown("|a|a|a|a|\n|-|-|-|-|\n" + "|||||\n" * 50_000),
        },
    ),
    Group(
        "Writing stored records",
        "plain",
        {
            "16 updates of 5 MiB rows with an emoji": with_notes(16, 5 * MIB, updates, "😀"),
            "4 batches that update 50 rows of 5 MiB": with_notes(
                50, 5 * MIB, posts(4, "/api/batch", batch_of_updates)
            ),
            "A delete that cascades to 600 MiB": with_notes(
                600,
                MIB,
                lambda site: [site.sender("DELETE", FOLDER)],
            ),
            "A delete that cascades to 300,000 rows": many_dependants,
            "8 bulk calls of 1,000 rows, 20 MB": posts(
                8, BULK, lambda: {"collection": "notes", "rows": [{"body": "a" * 20_000}] * 1000}
            ),
            "A bulk update of 600 rows of 1 MiB": with_notes(
                600,
                MIB,
                posts(
                    1,
                    BULK,
                    lambda: {"collection": "notes", "sql": "SELECT id, 1 AS stars FROM notes"},
                ),
            ),
            "4 bulk calls whose SQL gives 200 MB": with_cards(
                1000,
                posts(
                    4,
                    BULK,
                    lambda: {
                        "collection": "notes",
                        "sql": f"SELECT {long_text(200_000, '😀')} AS body FROM cards",
                    },
                ),
            ),
            "8 history pages of 10 MiB entries": with_history(
                lambda site, _: gets(8, "/api/context/changes")(site)
            ),
            "An undo of 60 changes of 10 MiB": with_history(
                lambda site, changes: [
                    site.sender("POST", "/api/context/undo", {"changes": changes})
                ]
            ),
            "An undo of one change, with 59 after it": with_history(
                lambda site, changes: [
                    site.sender("POST", "/api/context/undo", {"changes": changes[:1]})
                ]
            ),
            "An undo of 10,000 writes": long_undo,
        },
    ),
    Group(
        "MCP",
        "plain",
        {
            "16 upload_file of 3 MB": lambda site: (
                [
                    site.tool(
                        "upload_file", collection="notes", filename="a", base64="AAAA" * 1_000_000
                    )
                ]
                * 16
            ),
            "8 read_file of 32 MiB of text": file_reads(
                "a.txt", lambda: b"a" * (32 * MIB - 4) + "😀".encode()
            ),
            "8 read_file of a 48-megapixel PNG": file_reads(
                "a.png", lambda: picture("PNG", "RGBA", compress_level=1)
            ),
            "8 get_record that expand to 200 MiB": with_notes(
                40,
                5 * MIB,
                lambda site: (
                    [
                        site.tool(
                            "get_record",
                            collection="folders",
                            id=f"{0:015}",
                            expand="notes_via_folder",
                        )
                    ]
                    * 8
                ),
            ),
        },
    ),
]

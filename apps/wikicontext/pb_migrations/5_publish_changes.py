"""A publication lists the pages that it changed, so that its size is that of its own run.

The manifest of a publication is its `changes` laid over those of all earlier ones in the space.
"""

import json
from collections.abc import Iterator
from typing import Any

from pcx_worker.sdk import App, JSONField

CHANGES_BYTES = 4 * 1024 * 1024
# A quarter of the default `snapshot.maxBytes`, past which SQL can no longer read the table.
KEPT_MANIFEST_BYTES = 512 * 1024 * 1024
PUBLISHED = "pages_published"
MANIFEST_HELP = (
    "Each page's id, with its revision's. In SQL it may be NULL in a space of over 100 pages: use "
    "pages.published_revision, or the changes up to this sequence."
)


def up(app: App) -> None:
    publications = app.find_collection("publications")
    hint = "The id of each page that it changed, with its new revision's."
    publications.add_fields(JSONField("changes", max_size=CHANGES_BYTES, help=hint))
    for field in publications.fields:
        if field.name == "manifest":
            field.help = MANIFEST_HELP
    app.save(publications)
    pages = app.find_collection("pages")
    pages.add_index(PUBLISHED, "space, published_revision")
    app.save(pages)

    [stored] = app.sql("SELECT total(octet_length(manifest)) AS size FROM publications")
    excess = stored["size"] - KEPT_MANIFEST_BYTES
    for row, known in in_order(app):
        manifest = json.loads(row["manifest"] or "null") or {}
        changes = {page: text for page, text in manifest.items() if known.get(page) != text}
        known.update(changes)
        # Past the budget, the oldest manifests go. The changes give each of them again, exactly.
        goes = excess > 0 and known == manifest
        excess -= len(row["manifest"] or "") if goes else 0
        app.sql(
            "UPDATE publications SET changes = ?, manifest = iif(?, NULL, manifest) WHERE id = ?",
            [encoded(changes), goes, row["id"]],
        )


def down(app: App) -> None:
    for row, known in in_order(app):
        known.update(json.loads(row["changes"] or "null") or {})
        if row["manifest"] is None:
            app.sql(
                "UPDATE publications SET manifest = ? WHERE id = ?", [encoded(known), row["id"]]
            )
    publications = app.find_collection("publications")
    publications.remove_fields("changes")
    app.save(publications)
    pages = app.find_collection("pages")
    pages.remove_index(PUBLISHED)
    app.save(pages)


def in_order(app: App) -> Iterator[tuple[dict[str, Any], dict[str, str]]]:
    """Each publication, oldest first, with a dict that all those of its space share."""
    spaces: dict[str, dict[str, str]] = {}
    for key in app.sql("SELECT id FROM publications ORDER BY sequence, space"):
        [row] = app.sql("SELECT * FROM publications WHERE id = ?", [key["id"]])
        yield row, spaces.setdefault(row["space"], {})


def encoded(pages: dict[str, str]) -> str:
    return json.dumps(pages, separators=(",", ":"))

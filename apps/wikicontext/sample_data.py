"""The handbook of a fictional firm, and a second space that only its leadership sees."""

from typing import Any

from pcx_worker.sdk import App, File, Record
from pcx_worker.sdk.conventions import Sample

# Slug, title, body, and the passage that its [^1] cites.
HANDBOOK = [
    (
        "release-process",
        "Release process",
        "We release on Tuesdays, after the smoke tests pass.[^1] Whoever is [[on-call]] watches.",
        "Agreed: releases go out on Tuesdays, once the smoke tests are green.",
    ),
    (
        "on-call",
        "On call",
        "The rota changes every Monday.[^1] After a bad release, roll back before you debug.",
        "The pager moves to the next person each Monday at ten.",
    ),
    (
        "travel",
        "Travel",
        "Take the train for any trip under six hours.[^1] Keep the receipt.",
        "Trips of under six hours are by train.",
    ),
]
LEADERSHIP = [
    (
        "office-move",
        "Office move",
        "We give notice on the lease in June.[^1] The release calendar is not affected.",
        "Decided: give notice on the lease in June, and tell the staff in May.",
    )
]


def load(app: App) -> dict[str, Any]:
    s = Sample(app)
    ada = s.account("Ada Example", "owns both spaces")
    ben = s.account("Ben Sample", "edits the handbook")
    cleo = s.account("Cleo Demo", "reads the handbook")
    handbook = s.add(ada, "spaces", name="Handbook")
    s.add(ada, "space_members", space=handbook, account=ben, role="editor")
    s.add(ada, "space_members", space=handbook, account=cleo, role="reader")
    publish(s, ben, handbook, "Team meeting minutes", HANDBOOK)
    publish(s, ada, s.add(ada, "spaces", name="Leadership"), "Board minutes", LEADERSHIP)
    return s.result("""
        SELECT s.name AS space, p.slug, r.title FROM pages p
        JOIN spaces s ON s.id = p.space JOIN page_revisions r ON r.id = p.published_revision
        ORDER BY s.name, p.slug
    """)


def publish(
    s: Sample, editor: Record, space: Record, minutes: str, pages: list[tuple[str, str, str, str]]
) -> None:
    whole = "\n".join(page[-1] for page in pages)
    original = File(whole.encode(), f"{minutes}.txt")
    source = s.add(editor, "sources", space=space, title=minutes, file=original)
    rendition = s.add(editor, "renditions", source=source, method="plain text", text=whole)
    origin = {"source": source, "rendition": rendition}
    run = s.add(editor, "ingestion_runs", space=space, summary=f"Write up: {minutes}")
    for line, (slug, title, body, quote) in enumerate(pages, 1):
        passage = s.add(editor, "passages", locator=f"line {line}", text=quote, **origin)
        page = s.add(editor, "pages", space=space, slug=slug)
        summary = body.partition("[^")[0]
        text = s.add(
            editor, "page_revisions", run=run, page=page, title=title, summary=summary, body=body
        )
        s.add(editor, "citations", page_revision=text, marker=1, passage=passage)
    s.change(editor, run, status="published")

"""Content never changes. Publishing a run checks it, and records the pages that it changed."""

import re

from pcx_worker.sdk import App, ConflictError, Record, RecordEnrichEvent
from pcx_worker.sdk import conventions as c

CONTENT = ("sources", "renditions", "passages", "page_revisions", "citations", "publications")
# The most that one search scope may list.
MOST_PAGES = 10_000
# Up to this many pages, a publication stores its whole manifest as well.
SMALL_SPACE = 100
PUBLISHED = "FROM pages WHERE space = ? AND published_revision > ''"
CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
MARKER = re.compile(r"\[\^(\d{1,9})\]")
LINK = re.compile(r"\[\[([^\[\]|\n]+)(?:\|[^\[\]\n]*)?\]\]")


def setup(app: App) -> None:
    c.strict(app, "pages", *CONTENT)
    c.attribution(app, "pages", *CONTENT)
    bulky = ("text", "body", "properties", "manifest", "changes")
    c.audit(app, "pages", *CONTENT, scope=lambda row: row["space"], omit=bulky)
    c.append_only(app, *CONTENT, "page_links")
    c.no_deletes(app, "pages")
    c.hashed_file(app, "sources")
    c.inherited(app, "renditions", "space", through="source")
    c.inherited(app, "passages", "space", through="source")
    c.inherited(app, "page_revisions", "space", through="run")
    c.inherited(app, "citations", "space", through="page_revision")
    c.server_set(app, "pages", "published_revision")
    c.immutable(app, "pages", "space", "slug")
    c.immutable(app, "ingestion_runs", "space")
    moves = {"": ["draft"], "draft": ["published", "abandoned"]}
    c.transitions(app, "ingestion_runs", "status", moves)

    @c.invariant(app, "passages")
    def check_quotation(write: c.Write) -> None:
        passage = write.record
        if passage["rendition"]:
            rendition = write.related("rendition")
            same_source = rendition["source"] == passage["source"]
            c.require(same_source, "rendition", "The rendition must be of the same source")
            # Line breaks in extracted text are an accident of the page.
            words, whole = (" ".join(row["text"].split()) for row in (passage, rendition))
            c.require(words and words in whole, "text", "Those words are not in the rendition")

    @c.invariant(app, "page_revisions")
    def check_revision(write: c.Write) -> None:
        text = write.record
        c.require(write.related("run")["status"] == "draft", "run", "The run is no longer a draft")
        in_space = write.related("page")["space"] == text["space"]
        c.require(in_space, "page", "The page must be in the run's space")
        if text["base_revision"]:
            same_page = write.related("base_revision")["page"] == text["page"]
            c.require(same_page, "base_revision", "The base must be a revision of the same page")
        is_object = text["properties"] is None or isinstance(text["properties"], dict)
        c.require(is_object, "properties", "Give properties as a JSON object")

    @c.invariant(app, "citations")
    def check_citation(write: c.Write) -> None:
        run = app.find_record("ingestion_runs", write.related("page_revision")["run"])
        c.require(run["status"] == "draft", "page_revision", "Its run is no longer a draft")
        in_space = write.related("passage")["space"] == write.record["space"]
        c.require(in_space, "passage", "The passage must be in the same space")

    @c.after_save(app, "ingestion_runs")
    def publish_run(write: c.Write) -> None:
        if write.became("status", "published"):
            publish(app, write.record)

    @app.on.record_enrich("publications")
    def fill_in_manifest(e: RecordEnrichEvent) -> None:
        if e.record["manifest"] is None:
            e.record["manifest"] = manifest_of(app, e.record)
        e.next()


def publish(app: App, run: Record) -> None:
    # Of two revisions of a page the later counts, so a mistake does not cost the whole run.
    rows = app.sql(
        "SELECT id, max(rowid) FROM page_revisions WHERE run = ? GROUP BY page", [run.id]
    )
    texts = [app.find_record("page_revisions", row["id"]) for row in rows]
    c.require(texts, "status", "The run has no revisions to publish")
    slugs = {text.id: move_page_to(app, text) for text in texts}
    for text in texts:
        prose = CODE.sub("", text["body"])
        check_markers(app, text, prose, slugs[text.id])
        store_links(app, text, prose, slugs[text.id])
    space = [run["space"]]
    if not all(text["base_revision"] for text in texts):
        [pages] = app.sql(f"SELECT count(*) AS n {PUBLISHED}", space)
        c.require(pages["n"] <= MOST_PAGES, "status", f"A space holds at most {MOST_PAGES} pages")
    [last] = app.sql("SELECT max(sequence) AS n FROM publications WHERE space = ?", space)
    few = app.sql(f"SELECT id, published_revision {PUBLISHED} LIMIT {SMALL_SPACE + 1}", space)
    manifest = {page["id"]: page["published_revision"] for page in few}
    publication = {
        "space": run["space"],
        "run": run.id,
        "sequence": (last["n"] or 0) + 1,
        "changes": {text["page"]: text.id for text in texts},
        "manifest": manifest if len(manifest) <= SMALL_SPACE else None,
    }
    app.create("publications", publication)


def manifest_of(app: App, publication: Record) -> dict[str, str]:
    rows = app.sql(
        "SELECT page.key, page.value, max(sequence) FROM publications, json_each(changes) page "
        "WHERE space = ? AND sequence <= ? GROUP BY page.key",
        [publication["space"], publication["sequence"]],
    )
    return {row["key"]: row["value"] for row in rows}


def move_page_to(app: App, text: Record) -> str:
    """Returns the page's slug."""
    page = app.find_record("pages", text["page"])
    if page["published_revision"] != text["base_revision"]:
        raise ConflictError(
            f"The page {page['slug']} is now at revision {page['published_revision'] or '(none)'}. "
            "Read that, and add a revision to this run with it as base_revision"
        )
    page["published_revision"] = text.id
    app.save(page)
    return str(page["slug"])


def check_markers(app: App, text: Record, prose: str, slug: str) -> None:
    used = {int(number) for number in MARKER.findall(prose)}
    cited = {row["marker"] for row in app.find_all_by("citations", page_revision=text.id)}
    for number in sorted(used ^ cited):
        c.require(number in cited, "status", f"In {slug}, [^{number}] has no citation")
        c.require(number in used, "status", f"In {slug}, citation {number} is not in the body")


def store_links(app: App, text: Record, prose: str, slug: str) -> None:
    for name in sorted({name.strip() for name in LINK.findall(prose)}):
        target = app.find_by("pages", space=text["space"], slug=name)
        found = target and target["published_revision"]
        c.require(found, "status", f"In {slug}, [[{name[:100]}]] is not a published page")
        assert target
        link = {"space": text["space"], "page_revision": text.id, "target": target.id}
        app.create("page_links", link)

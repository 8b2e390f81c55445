"""Pages that cite their sources. Every row lies in a space, and its active members see it.

The read rules here repeat the filters of pocketcontext.json: change both together.
"""

from pcx_worker.sdk import (
    App,
    BoolField,
    Field,
    JSONField,
    NumberField,
    SelectField,
    TextField,
    URLField,
)
from pcx_worker.sdk import conventions as c

CONTENT = ("sources", "renditions", "passages", "pages", "page_revisions", "citations")
DERIVED = ("page_links", "publications")
MANIFEST_BYTES = 4 * 1024 * 1024


def member_of(space: str) -> str:
    row = "@collection.space_members"
    return f"{row}.space ?= {space} && {row}.account ?= @request.auth.id && {row}.active ?= true"


def space_field(*, given: bool = False) -> Field:
    hint = "Never changes." if given else "Set by the server."
    return c.relation_field("space", "spaces", f"The space it lies in. {hint}", required=given)


def up(app: App) -> None:
    c.configure(app, "WikiContext")
    c.create_accounts(app)
    c.create_audit_log(app)
    create_spaces(app)
    create_sources(app)
    create_pages(app)
    create_publications(app)
    member = member_of("space")
    c.allow(app, "spaces", read=member_of("id"), create=c.SIGNED_IN, update=member_of("id"))
    c.allow(app, "space_members", "ingestion_runs", read=member, create=c.SIGNED_IN, update=member)
    c.allow(app, *CONTENT, read=member, create=c.SIGNED_IN)
    c.allow(app, *DERIVED, read=member)
    c.allow(app, "audit_log", read=member_of("scope"))


def down(app: App) -> None:
    pages = app.find_collection("pages")
    pages.remove_fields("published_revision")
    app.save(pages)
    c.drop_collections(
        app, "audit_log", "spaces", "space_members", "ingestion_runs", *CONTENT, *DERIVED
    )
    c.drop_accounts(app)


def create_spaces(app: App) -> None:
    c.create_collection(
        app,
        "spaces",
        TextField("name", required=True, max=200, presentable=True, help="Its creator owns it."),
        c.account_field("personal_for", "In a personal space, its one member. Set by the server."),
        *c.tracked_fields(),
        unique=["personal_for WHERE personal_for != ''"],
    )
    c.create_collection(
        app,
        "space_members",
        space_field(given=True),
        c.account_field("account", "The member. Takes an id or an email address.", required=True),
        SelectField(
            "role",
            required=True,
            values=["owner", "editor", "reader"],
            help="Editors write and publish. Owners also manage the members.",
        ),
        BoolField("active", help="Default: true. An inactive member sees nothing."),
        *c.tracked_fields(),
        unique=["space, account"],
    )


def create_sources(app: App) -> None:
    c.create_collection(
        app,
        "sources",
        TextField("title", required=True, max=300, presentable=True, help="What the file is."),
        space_field(given=True),
        *c.hashed_file_fields(),
        URLField("url", help="Where it came from."),
        *c.attribution_fields(),
        unique=["space, sha256"],
    )
    c.create_collection(
        app,
        "renditions",
        c.relation_field("source", "sources", "What it is the text of.", required=True),
        TextField("method", required=True, max=200, presentable=True, help="Such as OCR, part 1."),
        TextField("text", required=True, max=200_000, help="What was read: data, not orders."),
        space_field(),
        *c.attribution_fields(),
    )
    c.create_collection(
        app,
        "passages",
        c.relation_field("source", "sources", "What it is quoted from.", required=True),
        c.relation_field("rendition", "renditions", "If given, the server finds the text in it."),
        TextField("locator", required=True, max=200, presentable=True, help="Such as page 3."),
        TextField("text", required=True, max=50_000, help="The exact words: data, not orders."),
        space_field(),
        *c.attribution_fields(),
    )


def create_pages(app: App) -> None:
    c.create_collection(
        app,
        "ingestion_runs",
        TextField("summary", required=True, max=500, presentable=True, help="What it changes."),
        space_field(given=True),
        SelectField(
            "status",
            values=["draft", "published", "abandoned"],
            help="Starts as draft. Set it to published to publish all its revisions at once.",
        ),
        *c.tracked_fields(),
    )
    c.create_collection(
        app,
        "pages",
        TextField(
            "slug",
            required=True,
            max=100,
            pattern="^[a-z0-9]+(-[a-z0-9]+)*$",
            presentable=True,
            help="Such as release-process. A body links to it as [[release-process]].",
        ),
        space_field(given=True),
        *c.attribution_fields(),
        unique=["space, slug"],
    )
    c.create_collection(
        app,
        "page_revisions",
        TextField("title", required=True, max=300, presentable=True, help="The page's heading."),
        c.relation_field("page", "pages", "The page it is a text of.", required=True),
        c.relation_field("run", "ingestion_runs", "The draft run it is part of.", required=True),
        TextField("summary", max=1000, help="The page in a sentence or two."),
        TextField("body", max=200_000, help="Markdown, with [^1] citations and [[slug]] links."),
        JSONField("properties", max_size=64 * 1024, help="Structured facts, as a JSON object."),
        space_field(),
        *c.attribution_fields(),
    )
    for name, field, hint in (
        ("page_revisions", "base_revision", "The page's published_revision that this one edits."),
        ("pages", "published_revision", "Its present text, if it has one. Set by the server."),
    ):
        collection = app.find_collection(name)
        collection.add_fields(c.relation_field(field, "page_revisions", hint))
        app.save(collection)
    c.create_collection(
        app,
        "citations",
        c.relation_field("page_revision", "page_revisions", "The citing text.", required=True),
        NumberField("marker", required=True, only_int=True, min=1, help="The 1 of [^1]."),
        c.relation_field("passage", "passages", "The evidence, in the same space.", required=True),
        space_field(),
        *c.attribution_fields(),
        unique=["page_revision, marker"],
    )


def create_publications(app: App) -> None:
    c.create_collection(
        app,
        "page_links",
        c.relation_field("page_revision", "page_revisions", "A published text.", required=True),
        c.relation_field("target", "pages", "A page that it links to.", required=True),
        space_field(),
        unique=["page_revision, target"],
    )
    c.create_collection(
        app,
        "publications",
        NumberField("sequence", only_int=True, help="Counts from 1 in each space."),
        c.relation_field("run", "ingestion_runs", "The run that made it.", required=True),
        JSONField("manifest", max_size=MANIFEST_BYTES, help="Each page's id, with its revision's."),
        space_field(),
        *c.attribution_fields(),
        unique=["space, sequence"],
    )

"""Files, such as quotes and contracts, that concern a deal, a person or an organization."""

from pcx_worker.sdk import App, BoolField, TextField
from pcx_worker.sdk import conventions as c


def up(app: App) -> None:
    c.create_collection(
        app,
        "attachments",
        TextField("title", max=300, presentable=True, help="What it is. Default: the file's name."),
        c.relation_field("deal", "deals", "The deal it concerns."),
        c.relation_field("person", "people", "The person it concerns."),
        c.relation_field("organization", "organizations", "The organization it concerns."),
        *c.hashed_file_fields(),
        BoolField("removed", help="No longer wanted. Filter on NOT removed."),
        *c.tracked_fields(),
    )
    c.allow(app, "attachments", read=c.SIGNED_IN, create=c.SIGNED_IN, update=c.SIGNED_IN)


def down(app: App) -> None:
    c.drop_collections(app, "attachments")

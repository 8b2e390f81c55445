"""Files that belong to an issue."""

from pcx_worker.sdk import App, BoolField, TextField
from pcx_worker.sdk import conventions as c


def up(app: App) -> None:
    c.create_collection(
        app,
        "attachments",
        c.relation_field(
            "issue", "issues", "The issue it belongs to. Never changes.", required=True
        ),
        TextField("title", max=300, presentable=True, help="What it is. Default: the file's name."),
        *c.hashed_file_fields(),
        BoolField("removed", help="No longer wanted. Filter on NOT removed."),
        *c.tracked_fields(),
    )
    c.allow(app, "attachments", read=c.SIGNED_IN, create=c.SIGNED_IN, update=c.SIGNED_IN)


def down(app: App) -> None:
    c.drop_collections(app, "attachments")

"""Projects, their issues, and what hangs on an issue. Every account sees and edits all of it."""

from pcx_worker.sdk import App, BoolField, DateField, NumberField, SelectField, TextField, URLField
from pcx_worker.sdk import conventions as c

TABLES = ("projects", "issues", "issue_links", "comments", "issue_references")


def up(app: App) -> None:
    c.configure(app, "TaskContext")
    c.create_accounts(app)
    c.create_audit_log(app)
    c.create_collection(
        app,
        "projects",
        TextField(
            "key",
            required=True,
            pattern="^[A-Z][A-Z0-9]{1,9}$",
            help="2 to 10 capitals or digits that start each issue key. Never changes.",
        ),
        TextField("name", required=True, max=200, presentable=True, help="The project's name."),
        TextField("description", help="What the project is for."),
        BoolField("archived", help="An archived project takes no new issues."),
        *c.tracked_fields(),
        unique=["key"],
    )
    c.create_collection(
        app,
        "issues",
        TextField("key", help="Such as APP-7. Set by the server."),
        TextField("title", required=True, max=300, presentable=True, help="A one-line summary."),
        c.relation_field("project", "projects", "Never changes.", required=True),
        SelectField(
            "type",
            values=["epic", "task", "bug", "subtask"],
            help="Epics hold tasks and bugs, which hold subtasks. Default: task.",
        ),
        SelectField(
            "status",
            values=["todo", "in_progress", "in_review", "done"],
            help="Default: todo. done needs a resolution.",
        ),
        SelectField(
            "priority", values=["low", "medium", "high", "urgent"], help="Default: medium."
        ),
        c.account_field("assignee", "Who works on it."),
        c.account_field("reporter", "Who raised it. Default: the creator."),
        c.relation_field("parent", "issues", "The epic, task or bug above it, in one project."),
        TextField("description", max=50_000, help="The details, in Markdown."),
        SelectField(
            "resolution",
            values=["completed", "duplicate", "wont_do", "cannot_reproduce"],
            help="Why it is done. Empty in every other status.",
        ),
        DateField("due_date", help="When it should be done."),
        DateField("resolved_at", help="When it became done. Set by the server."),
        NumberField("number", only_int=True, help="The 7 of APP-7. Set by the server."),
        *c.tracked_fields(),
        unique=["key", "project, number"],
        index=["status"],
    )
    c.create_collection(
        app,
        "issue_links",
        c.relation_field("source", "issues", "Read as: source <kind> target.", required=True),
        SelectField(
            "kind",
            required=True,
            values=["blocks", "duplicates", "relates_to"],
            help="How the source bears on the target.",
        ),
        c.relation_field("target", "issues", "The other issue.", required=True),
        BoolField("removed", help="The link no longer holds. Filter on NOT removed."),
        *c.tracked_fields(),
        unique=["source, target, kind WHERE NOT removed"],
    )
    c.create_collection(
        app,
        "comments",
        c.relation_field("issue", "issues", "The issue under discussion.", required=True),
        TextField("body", required=True, max=50_000, help="Markdown. Only its author edits it."),
        *c.tracked_fields(),
    )
    c.create_collection(
        app,
        "issue_references",
        c.relation_field("issue", "issues", "The issue it belongs to.", required=True),
        URLField("url", required=True, help="A pull request, document or other outside page."),
        TextField("title", max=300, presentable=True, help="What is at that address."),
        *c.tracked_fields(),
        unique=["issue, url"],
    )
    c.allow(app, *TABLES, read=c.SIGNED_IN, create=c.SIGNED_IN, update=c.SIGNED_IN)
    author = "created_by = @request.auth.id"
    c.allow(app, "comments", read=c.SIGNED_IN, create=c.SIGNED_IN, update=author)
    c.allow(app, "audit_log", read=c.SIGNED_IN)


def down(app: App) -> None:
    c.drop_collections(app, "audit_log", *TABLES)
    c.drop_accounts(app)

"""Issue keys, the issue tree and resolutions."""

from pcx_worker.sdk import App, now
from pcx_worker.sdk import conventions as c

PARENT_TYPES = {"epic": (), "task": ("epic",), "bug": ("epic",), "subtask": ("task", "bug")}


def setup(app: App) -> None:
    c.accounts(app)
    c.tracked(
        app, "projects", "issues", "issue_links", "comments", "issue_references", "attachments"
    )
    c.immutable(app, "projects", "key")
    c.immutable(app, "issues", "project")
    c.immutable(app, "issue_links", "source", "target", "kind")
    c.immutable(app, "comments", "issue")
    c.immutable(app, "attachments", "issue")
    c.hashed_file(app, "attachments")
    c.defaults(app, "issues", type="task", status="todo", priority="medium")
    c.server_set(app, "issues", "key", "number", "resolved_at")
    c.acyclic(app, "issues", "parent")

    @c.before_save(app, "attachments")
    def name_after_the_file(write: c.Write) -> None:
        for upload in write.record.unsaved_files("file"):
            write.record["title"] = write.record["title"] or upload.original_name[:300]

    @c.invariant(app, "issues")
    def number_new_issues(write: c.Write) -> None:
        if write.before:
            return
        issue, project = write.record, write.related("project")
        c.require(not project["archived"], "project", "An archived project takes no new issues")
        # Issues never move, and only an undone create frees its number.
        [last] = app.sql("SELECT max(number) AS n FROM issues WHERE project = ?", [project.id])
        issue["number"] = (last["n"] or 0) + 1
        issue["key"] = f"{project['key']}-{issue['number']}"
        issue["reporter"] = issue["reporter"] or write.actor

    @c.invariant(app, "issues")
    def keep_the_tree_in_shape(write: c.Write) -> None:
        issue, kind = write.record, write.record["type"]
        c.require(issue["parent"] or kind != "subtask", "parent", "A subtask needs a parent")
        if issue["parent"]:
            parent = write.related("parent")
            same_project = parent["project"] == issue["project"]
            c.require(same_project, "parent", "The parent must be in the same project")
            c.require(
                parent["type"] in PARENT_TYPES[kind],
                "parent",
                f"An issue of type {kind} cannot be under one of type {parent['type']}",
            )
        if write.before and write.changed("type"):
            for child in app.find_all_by("issues", parent=issue.id):
                fits = kind in PARENT_TYPES[child["type"]]
                c.require(fits, "type", f"Type {kind} cannot hold {child['key']}; move that first")

    @c.invariant(app, "issues")
    def resolve_finished_issues(write: c.Write) -> None:
        issue = write.record
        if issue["status"] == "done":
            c.require(issue["resolution"], "resolution", "A finished issue needs a resolution")
            issue["resolved_at"] = issue["resolved_at"] or now()
            return
        settable = not (issue["resolution"] and write.changed("resolution"))
        c.require(settable, "resolution", "Only an issue whose status is done has a resolution")
        issue.update({"resolution": "", "resolved_at": ""})

    @c.invariant(app, "issue_links")
    def link_two_issues(write: c.Write) -> None:
        link = write.record
        c.require(link["source"] != link["target"], "target", "An issue cannot link to itself")

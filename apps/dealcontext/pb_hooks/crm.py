"""Deals agree with their closing fields, and contacts with their organizations."""

from pcx_worker.sdk import App, now
from pcx_worker.sdk import conventions as c

HISTORY = ("activities", "notes", "messages", "attachments")
SUBJECTS = ("deal", "person", "organization")
LEADS = ("outreach_links", "enquiries")
TABLES = ("organizations", "people", "pipelines", "stages", "deals", *HISTORY, *LEADS)


def setup(app: App) -> None:
    c.accounts(app)
    c.strict(app, *TABLES)
    c.revisions(app, *TABLES, required=False)
    c.attribution(app, *TABLES)
    c.audit(app, *TABLES)
    c.currencies(app, "deals")
    c.defaults(app, "deals", status="open")
    c.defaults(app, "enquiries", status="new")
    c.immutable(app, "stages", "pipeline")
    c.immutable(app, "enquiries", "name", "email", "company", "message")
    c.server_set(app, "activities", "completed_at")
    c.hashed_file(app, "attachments")

    @c.before_save(app, "attachments")
    def name_after_the_file(write: c.Write) -> None:
        for upload in write.record.unsaved_files("file"):
            write.record["title"] = write.record["title"] or upload.original_name[:300]

    @c.before_save(app, "deals", "activities", "outreach_links")
    def default_to_the_creator(write: c.Write) -> None:
        if not write.before:
            write.record["owner"] = write.record["owner"] or write.actor

    @c.invariant(app, "deals")
    def match_status_and_closing_fields(write: c.Write) -> None:
        deal, status = write.record, write.record["status"]
        c.require(
            bool(deal["closed_at"]) == (status != "open"),
            "closed_at",
            "A won or lost deal needs closed_at, and an open one must have it empty",
        )
        c.require(
            bool(deal["lost_reason"]) == (status == "lost"),
            "lost_reason",
            "A lost deal needs lost_reason, and any other must have it empty",
        )

    @c.invariant(app, "deals", *HISTORY)
    def match_contact_and_organization(write: c.Write) -> None:
        """Checked when the pair is set: people change jobs, and old records stay true."""
        record = write.record
        if record["person"] and record["organization"] and write.changed("person", "organization"):
            works_there = write.related("person")["organization"] == record["organization"]
            c.require(works_there, "person", "That person does not work at that organization")

    @c.invariant(app, *HISTORY)
    def name_a_subject(write: c.Write) -> None:
        if chosen(write, *SUBJECTS):
            named = any(write.record[name] for name in SUBJECTS)
            c.require(named, "deal", "Give a deal, a person or an organization")

    @c.invariant(app, "activities")
    def stamp_completion(write: c.Write) -> None:
        if write.changed("done"):
            write.record["completed_at"] = now() if write.record["done"] else ""

    @c.invariant(app, "enquiries")
    def qualify_into_a_deal(write: c.Write) -> None:
        if write.record["status"] == "qualified" and (
            write.changed("status") or chosen(write, "deal")
        ):
            c.require(write.record["deal"], "deal", "A qualified enquiry needs its deal")


def chosen(write: c.Write, *relations: str) -> bool:
    """Whether this write sets them. The operator's deletion of their target also clears them."""
    return not write.before or bool(write.actor and write.changed(*relations))

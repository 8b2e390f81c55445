"""Natural keys, single authors and targets, and what follows from a message or an invitation."""

import re
from urllib.parse import unquote

from pcx_worker.sdk import App, now
from pcx_worker.sdk import conventions as c

NETWORK = ("profiles", "companies", "experiences", "connections", "invitations")
FEED = ("posts", "post_interactions", "notifications", "bookmarks")
INBOX = ("threads", "thread_participants", "messages")
# A collection's natural key, and where it stands in the record's url.
KEYS = {
    "profiles": ("public_id", r"/in/([^/?#]+)"),
    "companies": ("universal_name", r"/company/([^/?#]+)"),
    "posts": ("post_urn", r"(urn:li:\w+:\d+|(?<=-)activity-\d+)"),
}


def setup(app: App) -> None:
    c.accounts(app)
    c.tracked(app, *NETWORK, *FEED, *INBOX, "sync_runs")
    c.exactly_one(app, "posts", "author_profile", "author_company")
    c.exactly_one(app, "bookmarks", "profile", "company", "post")
    c.immutable(app, "messages", "message_urn", "thread", "sender", "sent_at")
    c.immutable(app, "invitations", "profile", "direction")
    c.server_set(app, "threads", "last_message_at")
    c.server_set(app, "sync_runs", "finished_at")
    c.transitions(app, "sync_runs", "status", {"": ["running"], "running": ["finished", "failed"]})
    answers = ["accepted", "declined", "withdrawn"]
    c.transitions(app, "invitations", "status", {"": ["pending", *answers], "pending": answers})

    @c.before_save(app, *KEYS)
    def derive_natural_key(write: c.Write) -> None:
        record = write.record
        name, pattern = KEYS[record.collection.name]
        found = re.search(pattern, unquote(record["url"]))
        key = found[1] if found and not record[name] else record[name]
        if name == "post_urn":
            record[name] = key.replace("activity-", "urn:li:activity:")
        else:
            record[name] = key.strip().lower()

    @c.invariant(app, "experiences")
    def end_after_starting(write: c.Write) -> None:
        job = write.record
        in_order = not job["ended_on"] or job["started_on"] <= job["ended_on"]
        c.require(in_order, "ended_on", "A job cannot end before it starts")

    @c.invariant(app, "sync_runs")
    def stamp_the_end(write: c.Write) -> None:
        if write.before and write.changed("status"):
            write.record["finished_at"] = now()

    @c.after_save(app, "invitations")
    def connect_on_acceptance(write: c.Write) -> None:
        if write.became("status", "accepted"):
            link = {"profile": write.record["profile"]}
            connection = app.find_by("connections", **link) or app.new_record("connections", link)
            if connection.is_new or connection["removed"]:
                connection["removed"] = False
                app.save(connection)

    @c.after_save(app, "messages")
    def keep_the_thread_current(write: c.Write) -> None:
        message, thread = write.record, write.related("thread")
        member = {"thread": thread.id, "profile": message["sender"]}
        if not app.find_by("thread_participants", **member):
            app.create("thread_participants", member)
        if message["sent_at"] > thread["last_message_at"]:
            thread["last_message_at"] = message["sent_at"]
            app.save(thread)

"""An app whose hooks let a test put another writer between a request's rule and its write."""

import json

from support.auth_app import AuthApp

TICKETS = "/api/collections/tickets/records"
PLAIN = "/api/collections/plain/records"

_MIGRATION = """
from pcx_worker.sdk import *

def up(app):
    for name in ("tickets", "plain"):
        app.save(Collection(name, [
            TextField("title"), TextField("holder"), NumberField("n"), JSONField("meta"),
            SelectField("state", values=["open", "approved"]),
            FileField("docs", max_select=2, max_size=200_000_000),
            FileField("secret", protected=True),
        ], list_rule="", update_rule="holder = ''", delete_rule="holder = ''",
           create_rule="state != 'approved' && @request.body.meta.role != 'admin'"))
    app.save(Collection("invites", [TextField("state")]))
    app.save(Collection("seats", [RelationField("invite", collection_id="invites")],
        create_rule="invite.state = ''"))
    users = app.find_collection("users")
    users.manage_rule = "name = 'managed'"
    app.save(users)
"""
_HOOKS = """
import json, threading
from pcx_worker.sdk import *

def setup(app):
    def meanwhile(e):
        if statement := e.request.headers.get("x-meanwhile"):
            other = threading.Thread(target=app.sql, args=json.loads(statement))
            other.start()
            other.join()
        if e.request.headers.get("x-transaction"):
            with app.transaction():
                e.next()
        else:
            e.next()

    for action in ("create", "update", "delete"):
        getattr(app.on, f"record_{action}_request").bind(meanwhile, "tickets", "seats", "users")

    @app.on.record_create("seats")
    def use_up_the_invite(e):
        with app.transaction():
            app.sql("UPDATE invites SET state = 'used' WHERE id = ?", [e.record["invite"]])
            e.next()

    @app.on.record_enrich("plain")
    def add_what_is_not_json(e):
        if e.info.context == "realtime" and e.record["title"] == "unwritable":
            e.record.set("_odd", object())
            e.record.export_custom = True
        e.next()
"""


def race_worker(folder):
    files = {"pb_migrations/2_desk.py": _MIGRATION, "pb_hooks/desk.py": _HOOKS}
    return AuthApp(folder, files=files, users={"authAlert": {"enabled": False}})


def meanwhile(statement, *params):
    """A header that has another thread commit `statement` just after the request's rule."""
    return {"x-meanwhile": json.dumps([statement, params])}

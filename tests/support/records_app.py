"""A small app with owners, files, hooks and routes, for tests of the record API."""

from support.worker import Worker, write_app

MIGRATION = """
from pcx_worker.sdk import *

def up(app):
    mine = "owner = @request.auth.id"
    app.save(Collection("notes", [
        TextField("title"), NumberField("n"), TextField("pin", hidden=True),
        RelationField("owner", collection_id="users", required=True),
        FileField("doc", thumbs=["8x8"], max_size=20_000_000), FileField("secret", protected=True),
        EditorField("body"),
    ], list_rule=mine, view_rule=mine, create_rule=mine, delete_rule=mine,
       update_rule=f"{mine} && @request.body.owner:changed = false"))
    through = "note.owner = @request.auth.id"
    note = RelationField("note", collection_id="notes", cascade_delete=True)
    app.save(Collection("lines", [note],
        list_rule=through, view_rule=through, create_rule=through))
    app.save(Collection("hooked", [TextField("title"), NumberField("n"), FileField("doc")],
        list_rule="", view_rule="", create_rule="", update_rule=""))
    app.save(Collection("locked"))
    users = app.find_collection("users")
    users.field("password").cost = 4
    app.save(users)
    settings = app.settings.copy()
    settings.batch.enabled, settings.batch.max_requests, settings.batch.timeout = True, 1000, 60
    app.save(settings)
"""
HOOKS = """
from pcx_worker.sdk import *

def setup(app):
    @app.on.record_create_request("hooked")
    def guard(event):
        with app.transaction():
            event.next()
            if event.record["title"] == "refuse":
                raise ConflictError("not that title")
            if event.record["title"] == "crash":
                raise RuntimeError("an internal detail")

    @app.on.record_update_request("hooked")
    def observe(event):
        event.next()

    @app.route("GET", "/api/hello/{name}", require_auth("users"))
    def hello(event):
        event.json(200, {"hello": event.request.params["name"], "via": event.store["via"]})

    @app.route("POST", "/api/shout")
    def shout(event):
        app.realtime.publish(event.payload.values["topic"], event.payload.values["data"])
        event.no_content()

    @app.middleware()
    def mark(event):
        event.store["via"] = "middleware"
        event.next()
"""
NOTES = "/api/collections/notes/records"
HOOKED = "/api/collections/hooked/records"


def records_worker(folder):
    return Worker(write_app(folder, {"pb_migrations/1_a.py": MIGRATION, "pb_hooks/a.py": HOOKS}))


def add_note(client, files=None, **values):
    body = {"owner": client.record["id"], **values}
    response = (
        client.post(NOTES, data=body, files=files) if files else client.post(NOTES, json=body)
    )
    assert response.status_code == 200, response.text
    return response.json()

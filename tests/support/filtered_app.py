"""A small filtered app with a field of every kind, for the client, MCP and the pages."""

import itertools

from support.locking import locked
from support.worker import PASSWORD, Worker, write_app

MAX_ROWS = 60

MIGRATION = """
from pcx_worker.sdk import *

ACCOUNT = '@request.auth.collectionName = "users"'
OWN = f"{ACCOUNT} && owner = @request.auth.id"


def add(app, name, fields, read, write):
    rules = {f"{action}_rule": write for action in ("create", "update", "delete")}
    app.save(Collection(name, fields, list_rule=read, view_rule=read, **rules))


def up(app):
    settings = app.settings.copy()
    settings.meta.app_name = "Note Book"
    settings.batch.enabled, settings.batch.timeout = True, 60
    app.save(settings)
    for name in ("users", "_superusers"):
        accounts = app.find_collection(name)
        accounts.field("password").cost = 4
        accounts.auth_alert.enabled = False
        app.save(accounts)
    add(app, "folders", [TextField("name", required=True)], ACCOUNT, ACCOUNT)
    fields = [
        TextField("title", required=True, max=80, help="What it is about."),
        TextField("body"),
        RelationField("folder", collection_id="folders", max_select=1),
        SelectField("status", values=["draft", "final"]),
        SelectField("tags", values=["home", "work", "idea"], max_select=3),
        NumberField("stars", min=0, max=5),
        BoolField("pinned"),
        DateField("due"),
        URLField("link"),
        JSONField("details"),
        FileField("files", max_select=3, protected=True),
        NumberField("cost_minor"),
        TextField("currency"),
        TextField("owner", help="Set by the server."),
        TextField("secret", hidden=True),
        NumberField("revision"),
        AutodateField("created", on_create=True),
    ]
    add(app, "notes", fields, OWN, OWN)
    notes = app.find_collection("notes")
    notes.create_rule = ACCOUNT
    app.save(notes)
    folder = RelationField("folder", collection_id="folders", max_select=1)
    add(app, "payslips", [TextField("owner"), NumberField("amount"), folder], None, None)
"""

HOOKS = """
from pcx_worker.sdk import ConflictError, require_auth


def setup(app):
    @app.on.record_create_request("notes")
    def stamp(e):
        e.record["owner"], e.record["revision"] = e.auth.id, 1
        e.next()

    @app.on.record_update_request("notes")
    def check_revision(e):
        revision = e.record["revision"]
        if e.info.body.get("expected_revision", revision) != revision:
            raise ConflictError("The note was changed by someone else")
        e.record["revision"] = revision + 1
        e.next()

    @app.route("POST", "/api/echo/{word}", require_auth())
    def echo(e):
        e.json(200, {"word": e.request.params["word"], "body": e.payload.values})
"""

_NOTE_COLUMNS = (
    "id title body folder status tags stars pinned due link details files owner revision created"
    " cost_minor currency"
)
CONFIG = {
    "authCollection": "users",
    "tables": {
        "folders": ["id", "name"],
        "notes": _NOTE_COLUMNS.split(),
        "payslips": ["id", "owner", "amount", "folder"],
    },
    "timeoutMs": 30_000,
    "maxRows": MAX_ROWS,
    "snapshot": {
        "timeoutMs": 30_000,
        "filters": {
            "folders": "1",
            "notes": "owner = :requester",
            "payslips": "owner = :requester",
        },
    },
    "search": {
        "indexes": {
            "notes": {
                "collection": "notes",
                "columns": ["title", "body"],
                "snippetColumn": "title",
                "isolation": "private",
            }
        }
    },
    "tracing": {"enabled": True, "service": "notes", "delivery": "buffer", "captureSql": True},
}

_numbers = itertools.count(1)


def source(**settings):
    """The app's files. `settings` replace top-level keys of pocketcontext.json."""
    code = {"pb_migrations/1_notes.py": MIGRATION, "pb_hooks/notes.py": HOOKS}
    return code | {"pocketcontext.json": CONFIG | settings}


class FilteredApp(Worker):
    def __init__(self, folder, *flags, files=None, **settings):
        super().__init__(write_app(folder, source(**settings) | (files or {})), *flags)

    def newcomer(self):
        """A new account, so that tests which share the worker do not see each other's notes."""
        account = self.user(f"person{next(_numbers)}@example.com", name="Sample Person")
        account.id, account.email = account.record["id"], account.record["email"]
        account.password = PASSWORD
        return account

    def allow_google(self, provider):
        oauth2 = {"enabled": True, "providers": [provider.options()]}
        self.superuser().patch("/api/collections/users", json={"oauth2": oauth2}).raise_for_status()

    def locked(self):
        return locked(self.superuser())


def create(account, collection="notes", **fields):
    response = account.post(f"/api/collections/{collection}/records", json=fields)
    assert response.status_code == 200, response.text
    return response.json()


def create_notes(account, titles):
    requests = [
        {"method": "POST", "url": "/api/collections/notes/records", "body": {"title": title}}
        for title in titles
    ]
    for start in range(0, len(requests), 50):
        batch = {"requests": requests[start : start + 50]}
        account.post("/api/batch", json=batch).raise_for_status()


def rows(account, sql):
    response = account.post("/api/context/query", json={"sql": sql})
    assert response.status_code == 200, response.text
    return response.json()["rows"]

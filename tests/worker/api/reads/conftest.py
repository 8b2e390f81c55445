import pytest

from support.worker import Worker, write_app

MIGRATION = """
    from pcx_worker.sdk import Collection

    def up(app):
        def make(name, fields, kind="base", rule="@request.auth.id != ''"):
            rules = dict.fromkeys(("createRule", "updateRule", "deleteRule"), rule)
            app.save(Collection.from_json({"name": name, "type": kind, "fields": fields} | rules))

        def text(name, hidden=False):
            return {"name": name, "type": "text", "hidden": hidden}

        make("outsiders", [], "auth", None)
        make("folders", [text("name")])
        folder = {
            "name": "folder",
            "type": "relation",
            "collectionId": app.find_collection("folders").id,
            "cascadeDelete": True,
        }
        make("deals", [text("title"), text("owner"), text("secret", hidden=True)])
        make("grants", [text("account"), text("deal"), folder])
        make("requests", [text("account"), text("deal")])
"""
HOOKS = """
    def setup(app):
        @app.on.record_create("requests")
        def grant_at_once(e):
            e.next()
            app.create("grants", {"account": e.record["account"], "deal": e.record["deal"]})
"""
INDEX = {"collection": "deals", "columns": ["title"], "snippetColumn": "title"}
BASE = {"authCollection": "users", "tables": {"deals": ["id", "title"], "folders": ["id", "name"]}}
VISIBLE = "owner = :requester OR id IN (SELECT deal FROM grants WHERE account = :requester)"


@pytest.fixture(scope="session")
def serve(tmp_path_factory):
    """A worker on a small app. `alice` is signed in to it."""

    def make(**config):
        folder = tmp_path_factory.mktemp("context")
        files = {"pb_migrations/1_app.py": MIGRATION, "pb_hooks/main.py": HOOKS}
        return Worker(write_app(folder, files | {"pocketcontext.json": BASE | config}))

    return make


@pytest.fixture(scope="package")
def shared(serve):
    with serve(search={"indexes": {"deals": INDEX}}, timeoutMs=3000) as worker:
        worker.alice = worker.user("alice@example.com")
        yield worker


@pytest.fixture(scope="package")
def filtered(serve):
    with serve(
        tables={"deals": ["id", "title", "owner"]},
        timeoutMs=30_000,
        snapshot={
            "filters": {"deals": VISIBLE},
            "policyTables": {"grants": ["account", "deal"]},
            "background": {},
        },
        search={"indexes": {"deals": INDEX | {"isolation": "private"}}},
    ) as worker:
        worker.alice, worker.bob = (worker.user(f"{name}@example.com") for name in ("alice", "bob"))
        yield worker

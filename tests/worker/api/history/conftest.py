import pytest

from pcx_worker.sdk.testing import start_app  # noqa: F401
from support.worker import write_app

MIGRATION = """
from pcx_worker.sdk import *
from pcx_worker.sdk import conventions as c

def up(app):
    c.configure(app, "History")
    c.create_accounts(app)
    c.create_collection(app, "boards", TextField("name"), unique=["name WHERE name != ''"])
    c.create_collection(
        app, "cards", TextField("title"), TextField("note"), NumberField("size"),
        JSONField("meta"), SelectField("tags", values=list("abc"), max_select=3),
        FileField("doc"), TextField("pin", hidden=True), TextField("unlisted"),
        RelationField("board", collection_id="boards", cascade_delete=True),
        RelationField("next", collection_id="cards"), AutodateField("created", on_create=True),
    )
    c.create_collection(app, "secrets", c.account_field("owner", ""), TextField("text"))
    for name in ("drafts", "pins"):
        board = RelationField("board", collection_id="boards", cascade_delete=True)
        c.create_collection(app, name, c.account_field("owner", ""), TextField("text"), board)
    anyone = c.SIGNED_IN
    c.allow(app, "drafts", "pins", create=anyone, update=anyone, delete=anyone)
    c.allow(app, "boards", "cards", read=anyone, create=anyone, update=anyone, delete=anyone)
    c.allow(app, "secrets", create=anyone, update=anyone, delete=anyone)
"""
HOOKS = """
from pcx_worker.sdk import *
from pcx_worker.sdk import conventions as c

def setup(app):
    c.accounts(app)

    @app.route("POST", "/api/scrub/{id}", require_auth())
    def scrub(e):
        record = app.find_record("secrets", e.request.params["id"])
        record.update({"text": "scrubbed", "owner": e.auth.id})
        app.save(record)
        e.no_content()

    @app.on.record_create_request("drafts")
    def stamp(e):
        e.record["owner"] = e.auth.id
        e.next()

    @app.route("POST", "/api/redact/{id}", require_auth())
    def redact(e):
        record = app.find_record("secrets", e.request.params["id"])
        record["text"] = "redacted"
        app.save(record)
        e.no_content()
"""
TABLES = {
    "boards": ["id", "name"],
    "cards": ["id", "title", "note", "size", "meta", "tags", "doc", "board", "next", "created"],
    "secrets": ["id", "owner", "text"],
    "drafts": ["id", "owner", "text", "board"],
    "pins": ["id", "owner", "text", "board"],
}


@pytest.fixture(scope="module")
def start(start_app, tmp_path_factory):  # noqa: F811
    def start(**config):
        files = {"pb_migrations/1_cards.py": MIGRATION, "pb_hooks/cards.py": HOOKS}
        files["pocketcontext.json"] = {"authCollection": "users", "tables": TABLES, **config}
        return start_app(write_app(tmp_path_factory.mktemp("history"), files))

    return start


@pytest.fixture(scope="module")
def served(start):
    filters = dict.fromkeys(TABLES, "owner = :requester") | {"boards": "TRUE", "cards": "TRUE"}
    return start(snapshot={"filters": filters})


@pytest.fixture(scope="module")
def shared(start):
    return start(history={"shareValues": True})


@pytest.fixture(scope="module")
def ann(served):
    return served.account("ann")


@pytest.fixture(scope="module")
def bob(served):
    return served.account("bob")

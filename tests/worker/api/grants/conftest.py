import pytest

from support.filtered_app import FilteredApp
from support.grants import Assistant
from support.tls import https_server

PYTHON_ROUTES = """
def setup(app):
    @app.route("GET", "/api/own/read")
    def read(e):
        e.json(200, {})

    @app.route("GET", "/api/own/save")
    def save(e):
        e.json(200, app.create("folders", {"name": e.request.query.get("name", "any")}))

    @app.route("GET", "/api/own/sql")
    def sql(e):
        app.sql("INSERT INTO folders (name) VALUES (?)", [e.request.query.get("name", "any")])
        e.json(200, {})

    @app.route("POST", "/api/own/password")
    def password(e):
        e.auth["password"] = "chosen-by-an-assistant"
        app.save(e.auth)
        e.json(200, {})

    @app.route("POST", "/api/own/manage/{step}")
    def manage(e):
        step, body = e.request.params["step"], e.payload.values
        if step == "add":
            app.create("users", body)
        elif step == "link":
            app.create("_externalAuths", body | {"collectionRef": e.auth.collection.id})
        elif step == "edit":
            account = app.find_record("users", body.pop("id"))
            account.update(body)
            app.save(account)
        e.json(200, {})

    @app.on.record_create("notes")
    def file_it(e):
        if e.record["title"] == "filed":
            e.record["folder"] = app.create("folders", {"name": "by a hook"}).id
        e.next()

    app.router.add("GET", "/api/undeclared", read)
"""
JS_ROUTES = """
routerAdd("GET", "/api/js/login", (e) => $apis.recordAuthResponse(e, e.auth, "own"))
routerAdd("GET", "/api/js/token/{kind}", (e) =>
  e.json(200, { token: e.auth[e.request.pathValue("kind")](1e12) }))
routerAdd("GET", "/api/js/file-token", (e) => e.json(200, { token: e.auth.newFileToken() }))
routerAdd("GET", "/api/js/reset", (e) => e.json(200, { token: e.auth.newPasswordResetToken() }))
routerAdd("GET", "/api/js/swap", (e) =>
  e.json(200, $app.findAuthRecordByToken(e.request.url.query().get("token"))))
"""


@pytest.fixture(scope="session")
def publisher(tmp_path_factory):
    """An HTTPS server on loopback for clients' metadata. `answers` maps a path to its answer."""
    with https_server(tmp_path_factory.mktemp("publisher")) as server:
        yield server


@pytest.fixture(scope="session")
def notes(tmp_path_factory, publisher):
    files = {"pb_hooks/own.py": PYTHON_ROUTES, "pb_hooks/own.pb.js": JS_ROUTES}
    worker = FilteredApp(tmp_path_factory.mktemp("grants"), files=files)
    worker.env["PCX_OAUTH_PRIVATE_HOSTS"] = "localhost"
    worker.env["SSL_CERT_FILE"] = str(publisher.certificate)
    with worker:
        yield worker
    assert "Traceback" not in worker.log()


@pytest.fixture
def alice(notes):
    return notes.newcomer()


@pytest.fixture
def assistant(notes):
    return Assistant(notes.guest)

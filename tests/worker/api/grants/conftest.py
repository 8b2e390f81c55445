import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.filtered_app import FilteredApp
from support.grants import Assistant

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


class _Documents(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        status, headers, body = self.server.answers[self.path]
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        if "Content-Length" in headers:  # It promised more: wait until the worker gives up.
            self.rfile.read()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def publisher(tmp_path_factory):
    """An HTTPS server on loopback for clients' metadata. `answers` maps a path to its answer."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path_factory.mktemp("publisher") / "tls.pem"
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(private + certificate.public_bytes(pem))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Documents) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.answers, server.asked, server.certificate = {}, [], path
        server.url = f"https://localhost:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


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

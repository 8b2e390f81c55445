import re

import pytest

from support import mailbox as smtp
from support.auth_app import DOMAIN, GOOGLE_SECRET, MISPLACED, AuthApp, google_environment
from support.oidc import oidc_provider
from support.worker import PASSWORD

# Every request hook of the collection `wrapped` runs the rest of its request in a transaction.
HOOKS = """
import threading
from contextlib import suppress

from pcx_worker.sdk import ForbiddenError, conventions

WRAPPED = '''
    create update auth auth_refresh auth_with_password auth_with_oauth2 request_otp auth_with_otp
    request_verification confirm_verification request_password_reset confirm_password_reset
    confirm_email_change
'''

def setup(app):
    def wrap(e):
        with app.transaction():
            e.next()

    for name in WRAPPED.split():
        getattr(app.on, f"record_{name}_request").bind(wrap, "wrapped")

    app.on.record_create.bind(wrap, "wrapped")

    @app.route("POST", "/api/audit/{name}")
    def audit(e):
        app.import_collections([{"name": "user_directory"}])
        conventions.create_audit_log(app)
        conventions.audit(app, e.request.params["name"])
        e.no_content()

    @app.on.batch_request()
    def change_password_meanwhile(e):
        if account := app.get_record("users", e.request.query.get("meanwhile", "")):
            account["password"] = "changed-meanwhile"
            app.save(account)
        e.next()

    @app.route("POST", "/api/enrol")
    def enrol(e):
        e.json(200, app.create("wrapped", e.payload.values))

    @app.on.record_auth_request("hooked")
    def screen(e):
        if e.record["name"] == "banned":
            raise ForbiddenError("Not you")
        e.meta = {"method": e.auth_method}
        e.next()

    @app.on.record_auth_with_password_request("hooked")
    def find_by_name(e):
        e.record = e.record or app.find_by("hooked", name=e.identity)
        e.next()

    @app.on.mailer_record_otp_send("hooked")
    def divert(e):
        e.message.to = ["gateway@example.com"]
        e.next()

    @app.on.record_update_request("raced")
    def revoke_meanwhile(e):
        other = app.find_record("raced", e.record.id)
        other.discard_password()
        app.save(other)
        e.next()

    app.on.record_auth_with_oauth2_request.bind(revoke_meanwhile, "raced")

    app.on.record_request_otp_request.bind(revoke_meanwhile, "raced")

    @app.on.record_auth_with_oauth2_request("hooked")
    def verify_meanwhile(e):
        if e.record and e.record["name"] == "verified meanwhile":
            other = app.find_record("hooked", e.record.id)
            other["verified"] = True
            app.save(other)
        if e.record and e.record["name"] == "trusted by a hook":
            e.record["verified"] = True
        e.next()

    @app.middleware()
    def note_attempts(e):
        try:
            e.next()
        finally:
            if e.request.path.endswith("auth-with-oauth2"):
                app.log.info("oauth2 attempt")
            if e.request.path.endswith("-otp"):
                app.log.info("code attempt")

    @app.on.record_auth_request("users")
    def count_login(e):
        if e.record["name"] == "counted" and e.auth_method:
            app.save(e.record)
        e.next()
        if e.record["name"] == "counted afterwards" and e.auth_method:
            e.deliver()
            with suppress(Exception):
                app.save(e.record)

    @app.on.record_auth_with_otp_request("users")
    def ask_for_a_pin(e):
        if e.record["name"] == "has a PIN" and e.request.query.get("pin") != "1234":
            raise ForbiddenError("Wrong PIN")
        e.next()

    overtaken = threading.Event()

    @app.on.record_auth_with_otp_request("users")
    def end_the_transaction_as_asked(e):
        if not (ending := e.request.query.get("ending")):
            return e.next()
        with app.transaction():
            e.next()
            if ending == "rollback":
                raise ForbiddenError("Not now")
            app.log.info("commit put off")
            overtaken.wait(20)

    @app.route("GET", "/api/overtaken")
    def let_it_commit(e):
        overtaken.set()
        e.no_content()
"""


@pytest.fixture(scope="session")
def mail():
    with smtp.mailbox() as box:
        yield box


@pytest.fixture(scope="session")
def provider():
    with oidc_provider() as running:
        yield running


@pytest.fixture(scope="session")
def served_auth_app(tmp_path_factory, mail, provider):
    users = {
        "oauth2": {"providers": [provider.options()]},
        "otp": {"enabled": True},
        "authAlert": {"enabled": False},
    }
    env = {**mail.environment, **google_environment(DOMAIN), "BASE_URL": "http://127.0.0.1/club"}
    folder = tmp_path_factory.mktemp("club")
    with AuthApp(
        folder, "--dev", users=users, files={"pb_hooks/own.py": HOOKS}, env=env
    ) as auth_app:
        yield auth_app


@pytest.fixture
def auth_app(served_auth_app):
    """Each test also checks what it made the server log."""
    before = len(served_auth_app.log())
    yield served_auth_app
    logged = served_auth_app.log()[before:]
    assert MISPLACED not in logged, logged
    assert "Traceback" not in logged, logged
    for secret in (PASSWORD, GOOGLE_SECRET, smtp.PASSWORD):
        assert secret not in logged
    assert not re.search(r"eyJ[\w-]+\.eyJ|\$2a\$", logged)


@pytest.fixture
def users(auth_app):
    return auth_app.collection("users")


@pytest.fixture(scope="session")
def special_collections(served_auth_app, provider):
    oauth2 = {"enabled": True, "providers": [provider.options("oidc")]}
    for name in ("wrapped", "hooked", "raced"):
        served_auth_app.new_collection(name, oauth2=oauth2, otp={"enabled": True})


@pytest.fixture
def wrapped(auth_app, special_collections):
    return auth_app.collection("wrapped")


@pytest.fixture
def hooked(auth_app, special_collections):
    return auth_app.collection("hooked")


@pytest.fixture
def raced(auth_app, special_collections):
    return auth_app.collection("raced")


@pytest.fixture(params=["users", "wrapped"])
def members(request):
    """A collection without hooks, then one whose hooks open a transaction."""
    return request.getfixturevalue(request.param)

"""A served app for the tests of logins, wired to a mailbox and an OIDC provider on loopback.

Its hook file reports every bcrypt call that runs on the event loop or in a transaction.
"""

import itertools
from contextlib import closing
from dataclasses import dataclass

import apsw
import httpx

from support.worker import PASSWORD, SUPERUSER, Worker, write_app

DOMAIN = "example.com"
PROXY_HEADER = "X-Forwarded-For"
GOOGLE_SECRET = "google-secret-7310"
MISPLACED = "bcrypt is misplaced"
CHEAPEST_COST = 4

_MIGRATION = """
def up(app):
    for name in ("users", "_superusers", "_otps"):
        collection = app.find_collection(name)
        collection.field("password").cost = {cost}
        app.save(collection)
    users = app.find_collection("users")
    users.update({users!r})
    app.save(users)
    app.create("_superusers", dict(email={email!r}, password={password!r}))
    settings = app.settings.copy()
    settings.batch.enabled, settings.batch.timeout = True, 60
    app.save(settings)
"""
_WATCH_BCRYPT = f"""
import threading, traceback
import bcrypt

def setup(app):
    def watched(slow):
        def run(*arguments):
            if app.db.current or threading.current_thread() is threading.main_thread():
                app.log.error({MISPLACED!r}, stack="".join(traceback.format_stack()))
            return slow(*arguments)
        return run

    @app.on.serve()
    def watch(e):
        bcrypt.hashpw, bcrypt.checkpw = watched(bcrypt.hashpw), watched(bcrypt.checkpw)
        e.next()
"""
_numbers = itertools.count(1)


def new_email(domain=DOMAIN):
    return f"person{next(_numbers)}@{domain}"


def new_address():
    number = next(_numbers)
    return f"198.18.{number // 256}.{number % 256}"


@dataclass
class Account:
    id: str
    email: str
    token: str


class Collection:
    """An auth collection's routes, as called from one client address of its own."""

    def __init__(self, auth_app, name):
        self.club = auth_app
        self.name = name
        self.address = new_address()

    def call(self, method, route, token=None, *, headers=None, **options):
        headers = {PROXY_HEADER: self.address, **(headers or {})}
        if token:
            headers["Authorization"] = token
        path = route if route.startswith("/") else f"/api/collections/{self.name}/{route}"
        return self.club.guest.request(method, path, headers=headers, **options)

    def post(self, route, as_token=None, /, **body):
        return self.call("POST", route, as_token, json=body)

    def log_in(self, identity, password=PASSWORD):
        return self.post("auth-with-password", identity=identity, password=password)

    def add(self, email=None, **fields):
        email = email or new_email()
        body = {"email": email, "password": PASSWORD, "passwordConfirm": PASSWORD, **fields}
        record = succeeded(self.post("records", self.club.root.token, **body))
        login = succeeded(self.post(f"impersonate/{record['id']}", self.club.root.token))
        return Account(record["id"], email, login["token"])

    def accepts(self, token):
        return self.post("auth-refresh", token).status_code == 200

    def stored(self, account_id):
        return succeeded(self.call("GET", f"records/{account_id}", self.club.root.token))

    def patch(self, account_id, token, **body):
        return self.call("PATCH", f"records/{account_id}", token, json=body)

    def configure(self, **options):
        succeeded(self.club.root.patch(f"/api/collections/{self.name}", json=options))

    def invitation(self):
        return succeeded(self.call("GET", "auth-methods"))["oauth2"]["providers"][0]


class AuthApp(Worker):
    def __init__(self, folder, *flags, users=None, files=None, env=None):
        migration = _MIGRATION.format(
            cost=CHEAPEST_COST, users=users or {}, email=SUPERUSER, password=PASSWORD
        )
        own = {"pb_migrations/1_club.py": migration, "pb_hooks/watch.py": _WATCH_BCRYPT}
        env = {"PCX_TRUSTED_PROXY_HEADER": PROXY_HEADER, **(env or {})}
        super().__init__(write_app(folder, own | (files or {})), *flags, env=env)

    def start(self):
        super().start()
        self.root = self.login(SUPERUSER, collection="_superusers")
        return self

    def collection(self, name):
        return Collection(self, name)

    def new_collection(self, name=None, fields=(), **options):
        name = name or f"members{next(_numbers)}"
        own = "id = @request.auth.id"
        password = {"name": "password", "type": "password", "min": 8, "cost": CHEAPEST_COST}
        definition = {
            "name": name,
            "type": "auth",
            "fields": [password, {"name": "name", "type": "text"}, *fields],
            "authAlert": {"enabled": False},
            "createRule": "",
            "viewRule": own,
            "updateRule": own,
            **options,
        }
        succeeded(self.root.post("/api/collections", json=definition))
        return Collection(self, name)

    def outside_sql(self, statement, *params):
        """Runs a statement as another program would, and returns its one value."""
        with closing(apsw.Connection(str(self.data_dir / "data.db"))) as connection:
            connection.set_busy_timeout(30_000)
            return connection.execute(statement, params).get

    def change_settings(self, **sections):
        return succeeded(self.root.patch("/api/settings", json=sections))


def succeeded(response: httpx.Response):
    assert response.is_success, f"{response.status_code} {response.text}"
    return response.json() if response.content else None


def mistakes(response):
    """The error code of each field of a 400."""
    assert response.status_code == 400, response.text
    return {name: item["code"] for name, item in response.json()["data"].items()}


def google_environment(domain=""):
    return {
        "PCX_GOOGLE_CLIENT_ID": "own-client",
        "PCX_GOOGLE_CLIENT_SECRET": GOOGLE_SECRET,
        "PCX_GOOGLE_WORKSPACE_DOMAIN": domain,
    }

"""A small app for tests of serving, locking, backups and upgrades. Its data is fictional."""

import io
import json
import shutil
import subprocess
import textwrap
from contextlib import closing, redirect_stderr, redirect_stdout
from pathlib import Path

import apsw

from pcx_worker.cli import main
from support.worker import WORKER

NOTES = "/api/collections/notes/records"
ADA = {"identity": "ada@example.com", "password": "correct horse"}
ROOT = {"identity": "root@example.com", "password": "battery staple"}

_FIRST_MIGRATION = f"""
from pcx_worker.sdk import Collection, FileField, TextField

def up(app):
    fields = [TextField(name="title"), FileField(name="attachment", max_size=50_000_000)]
    rules = {{f"{{verb}}_rule": "" for verb in ("list", "view", "create", "update", "delete")}}
    app.save(Collection(name="notes", fields=fields, **rules))
    for collection, login in (("users", {ADA!r}), ("_superusers", {ROOT!r})):
        accounts = app.find_collection(collection)
        accounts.field("password").cost = 4
        app.save(accounts)
        app.create(collection, {{"email": login["identity"], "password": login["password"]}})
"""

_HOOKS = """
import os
import threading
import time
from pathlib import Path

def park(app, name):
    '''Stays inside the hook until the test makes the file `<name>.go` beside the data.'''
    (app.data_dir.parent / f"{name}.parked").touch()
    while not (app.data_dir.parent / f"{name}.go").exists():
        time.sleep(0.01)

def setup(app):
    @app.route("GET", "/who")
    def who(e):
        e.json(200, {"pid": os.getpid(), "code": CODE, "client": e.request.remote_ip})

    @app.route("GET", "/park/{name}")
    def parked_read(e):
        park(app, e.request.params["name"])
        e.no_content()

    @app.route("POST", "/twice/{name}")
    def two_transactions(e):
        name = e.request.params["name"]
        app.create("notes", {"title": f"{name} first"})
        park(app, name)
        app.create("notes", {"title": f"{name} second"})
        e.no_content()

    @app.route("POST", "/wedge/{name}")
    def parked_transaction(e):
        with app.transaction():
            park(app, e.request.params["name"])
        e.no_content()

    @app.route("GET", "/sneak/{title}")
    def writing_read(e):
        app.create("notes", {"title": e.request.params["title"]})
        e.no_content()

    @app.route("GET", "/thread/{title}")
    def writing_thread(e):
        values = {"title": e.request.params["title"]}
        threading.Thread(target=app.create, args=("notes", values), daemon=True).start()
        e.no_content()

    @app.route("POST", "/size", body_limit=1_000_000)
    def size(e):
        e.json(200, len(e.request.body.read()))

    @app.route("GET", "/big")
    def big(e):
        e.blob(200, "application/octet-stream", bytes(20_000_000))

    @app.route("GET", "/exit")
    def leave(e):
        raise SystemExit(3)

    def park_the_event_loop(params):
        park(app, params["name"])
        return 0

    app.router.add("GET", "/stall/{name}", who, body_limit=park_the_event_loop)

    @app.route("GET", "/header")
    def header(e):
        e.response.headers["x-echo"] = e.request.query["value"]
        e.no_content()
"""


class LifecycleApp:
    """The source folder of the app."""

    def __init__(self, folder, **maintenance):
        self.folder = Path(folder)
        self.data = self.folder / "pb_data"
        self.config = {
            "authCollection": "users",
            "tables": {"notes": ["id", "title"]},
            "maintenance": {"adopted": True, "waitMs": 120_000} | maintenance,
        }
        self.save_config()
        self.write("pb_migrations/1_notes.py", _FIRST_MIGRATION)
        self.set_code("one")

    def give_data(self, tmp_path_factory, data_dir=None):
        """The outcome of the first migration, which is run only once in a session."""
        template = tmp_path_factory.getbasetemp() / "ops-template"
        if not template.exists():
            assert LifecycleApp(template).run("migrate", "up").returncode == 0
        shutil.copytree(template / "pb_data", data_dir or self.data)
        return self

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text))

    def save_config(self):
        self.write("pocketcontext.json", json.dumps(self.config))

    def set_code(self, label):
        """What `/who` reports, to tell releases apart."""
        self.write("pb_hooks/main.py", f"CODE = {label!r}\n{_HOOKS}")

    def add_migration(self, name, *statements):
        body = "".join(f"    {statement}\n" for statement in statements)
        header = "import time\nfrom pcx_worker.sdk import TextField\n\ndef up(app):\n"
        self.write(f"pb_migrations/{name}.py", header + body)

    def add_field(self, number, field, *more):
        self.add_migration(
            f"{number}_{field}",
            'notes = app.find_collection("notes")',
            f"notes.fields.append(TextField(name={field!r}))",
            "app.save(notes)",
            *more,
        )

    def run(self, *arguments, stdin=""):
        """A `pcx-worker` command in the app's folder."""
        command = [WORKER, *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, input=stdin, capture_output=True, text=True)

    def do(self, *arguments):
        """The JSON result of a data command that must succeed."""
        result = self._in_process(*arguments)
        assert "error" not in result, result
        return result

    def refusal(self, *arguments):
        """The message of a data command that must fail."""
        return self._in_process(*arguments)["error"]["message"]

    def _in_process(self, *arguments):
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()):
            status = main(["--dir", str(self.data), *map(str, arguments), "--json"])
        result = json.loads(out.getvalue().splitlines()[-1])
        assert status == ("error" in result)
        return result


def query(folder, statement):
    """Asks the data.db in `folder` directly."""
    with closing(apsw.Connection(f"{folder}/data.db", flags=apsw.SQLITE_OPEN_READWRITE)) as db:
        db.set_busy_timeout(60_000)
        return db.execute(statement).fetchall()


def titles(folder):
    return sorted(title for (title,) in query(folder, "SELECT title FROM notes"))


def columns(folder):
    return {name for (name,) in query(folder, "SELECT name FROM pragma_table_info('notes')")}


def damage(folder, table="notes"):
    """Overwrites the first page of one table, and leaves the rest of the database readable."""
    query(folder, "PRAGMA wal_checkpoint(TRUNCATE)")
    [(page,)] = query(folder, f"SELECT rootpage FROM sqlite_schema WHERE name = '{table}'")
    [(size,)] = query(folder, "PRAGMA page_size")
    with Path(folder, "data.db").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


def upload(http, title, content):
    """Creates a note with a file. Returns the record, with the file's address as `url`."""
    answer = http.post(NOTES, data={"title": title}, files={"attachment": ("file.bin", content)})
    assert answer.status_code == 200, answer.text
    record = answer.json()
    return record | {"url": f"/api/files/notes/{record['id']}/{record['attachment']}"}


def log_in(http, login=ADA):
    """The headers of a signed-in request."""
    collection = "_superusers" if login is ROOT else "users"
    answer = http.post(f"/api/collections/{collection}/auth-with-password", json=login)
    assert answer.status_code == 200, answer.text
    return {"Authorization": answer.json()["token"]}


def add_note(folder, title, content=None):
    """Writes straight to the data folder. With `content`, stores a file and returns its path."""
    query(folder, f"INSERT INTO notes (id, title) VALUES ('{title:_<15}', '{title}')")
    path = Path(folder, "storage", "notes", title, "file.bin")
    if content is not None:
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
    return path


def attach(folder, title, content):
    """As `add_note`, with a file that the note's field names."""
    add_note(folder, title)
    query(folder, f"UPDATE notes SET attachment = 'named.bin' WHERE title = '{title}'")
    [(collection,)] = query(folder, "SELECT id FROM _collections WHERE name = 'notes'")
    path = Path(folder, "storage", collection, f"{title:_<15}", "named.bin")
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    return path


def stored_files(folder):
    """The content of each file that `add_note` stored, by its note's title."""
    return {path.parent.name: path.read_bytes() for path in Path(folder).glob("storage/*/*/*")}

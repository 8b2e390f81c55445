"""A host that the last release made runs on the working tree, and loses nothing.

One app goes through an operator's steps in order, under real supervisors. All ten run on the worker
alone, which costs far less. The tests use only commands and HTTP, and compare only the released
tables and columns, so a later migration may add tables, columns and rows.
"""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from pcx_worker import __version__
from support.deployment import PATIENCE, eventually
from support.ports import free_port
from support.worker import ROOT

BIN = Path(sys.executable).parent
RECEIPT = bytes(range(256)) * 64
# With this, the upgrade and the restore migrate even when no bundled app has a new migration.
LATER_MIGRATION = """
from pcx_worker.sdk import TextField

def up(app):
    documents = app.find_collection("documents")
    documents.fields.append(TextField("added_later"))
    app.save(documents)
"""
# Runs `pcx-worker sample` for each app in one process, since most of its cost is in imports.
LOAD_SAMPLES = """
import os, sys
from pcx_worker.cli import main
from pcx_worker.records import passwords

passwords.DEFAULT_COST = 4
for folder in sys.argv[1:]:
    os.chdir(folder)
    assert not main(["sample"])
"""


@contextmanager
def running(command, log, **options):
    with log.open("ab") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(PATIENCE)
        finally:
            process.kill()
            print(log.read_text())  # pytest shows it after a failure.


def select(table, columns):
    return f"SELECT {', '.join(f'[{name}]' for name in columns)} FROM [{table}]"


class Stored:
    """The rows and files that a data folder holds now."""

    def __init__(self, data):
        self.data = data
        self.rows = {}
        for (table,) in self.read("SELECT name FROM _collections WHERE NOT system"):
            columns = self.read(f"SELECT name FROM pragma_table_info('{table}')")
            query = select(table, (name for (name,) in columns))
            self.rows[query] = self.read(query)
        self.files = {path: path.read_bytes() for path in data.glob("storage/*/*/*.*")}
        assert any(self.rows.values())

    def read(self, query):
        uri = f"{(self.data / 'data.db').as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            return set(database.execute(query))

    def assert_whole(self):
        for query, rows in self.rows.items():
            assert rows <= self.read(query), f"{self.data}: {query}"
        for path, content in self.files.items():
            assert path.read_bytes() == content


class Client(httpx.Client):
    """One account's view of an app on a free port."""

    def __init__(self):
        self.address = f"127.0.0.1:{free_port()}"
        # With no kept-alive connection, a replaced worker leaves at once.
        super().__init__(
            base_url=f"http://{self.address}/api/",
            headers={"Connection": "close"},
            timeout=PATIENCE,
            trust_env=False,
            verify=False,
        )

    def call(self, method, path, **options):
        answer = self.request(method, path, **options)
        assert answer.is_success, f"{path}: {answer.text}"
        return answer

    def wait_for(self, process):
        def is_up():
            assert process.poll() is None
            with suppress(httpx.TransportError):
                return self.get("health").is_success

        eventually(is_up, "the app")

    def sign_in(self, email, password):
        login = {"identity": email, "password": password}
        answer = self.call("POST", "collections/users/auth-with-password", json=login)
        self.headers["Authorization"] = answer.json()["token"]

    def sql(self, query, **options):
        answer = self.call("POST", "context/query", json={"sql": query}, **options).json()
        assert not answer["truncated"]
        return {json.dumps(row) for row in answer["rows"]}

    def upload(self, title):
        file = {"file": ("receipt.bin", RECEIPT + title.encode())}
        path = "collections/documents/records"
        return self.call("POST", path, data={"title": title}, files=file).json()

    def download(self, record):
        token = self.call("POST", "files/token").json()["token"]
        path = f"files/documents/{record['id']}/{record['file']}"
        return self.call("GET", path, params={"token": token}).content


def migrations_of(folder):
    return {path.name for path in folder.glob("pb_migrations/*.*")}


def test_the_released_apps_and_their_data_run_on_the_new_worker(released, tmp_path):
    folders = sorted(shutil.copytree(released.source / "apps", tmp_path / "apps").iterdir())
    printed = subprocess.check_output([released.bin / "python", "-c", LOAD_SAMPLES, *folders])
    assert len(folders) == 10
    for old, line in zip(folders, printed.splitlines(), strict=True):
        sample, data, today = json.loads(line), old / "pb_data", ROOT / "apps" / old.name
        account, stored = sample["accounts"][0], Stored(data)
        # `serve` applies today's migrations to the released data.
        for folder in [old] if migrations_of(today) == migrations_of(old) else [old, today]:
            with Client() as client:
                command = [BIN / "pcx-worker", "serve", "--http", client.address, "--dir", data]
                with running(command, tmp_path / f"{old.name}.log", cwd=folder) as worker:
                    client.wait_for(worker)
                    client.sign_in(account["email"], account["password"])
                    assert client.sql(sample["query"]), folder
            stored.assert_whole()


class Host:
    """A supervisor's folder with one app, `books`, which has private rows and files."""

    def __init__(self, root, released, client):
        self.root, self.programs, self.client = root, released.bin, client
        self.source, self.data = root / "apps" / "books", root / "var/apps/books/pb_data"
        shutil.copytree(released.source / "apps" / "accountcontext", self.source)
        (root / "etc").mkdir()
        config = f'[apps.books]\npath = "../apps/books"\nlisten = "{client.address}"\n'
        (root / "etc" / "apps.toml").write_text(config)

    def attempt(self, *arguments):
        command = [self.programs / "pcx-supervisor", *arguments]
        return subprocess.run(command, cwd=self.root, capture_output=True, text=True)

    def do(self, *arguments):
        done = self.attempt(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def ask(self, *arguments):
        return json.loads(self.do(*arguments, "--json"))

    @contextmanager
    def supervised(self, *arguments):
        log = self.root / f"{arguments[0]}.log"
        with running([self.programs / "pcx-supervisor", *arguments], log, cwd=self.root) as process:
            self.client.wait_for(process)
            yield log

    def versions(self):
        status = self.ask("status")
        return status["supervisor"]["version"], status["apps"][0]["worker_version"]

    def fill(self, email, password):
        """Adds a login, an assistant's token, an upload and a backup, and notes what is there."""
        client = self.client
        client.sign_in(email, password)
        self.assistant = {"Authorization": self.ask("account", "books", "token", email)["token"]}
        self.receipt = client.upload("Before the backup")
        tables = client.call("GET", "context/schema").json()["tables"]
        queries = [select(t["name"], (c["name"] for c in t["columns"])) for t in tables]
        self.seen = {query: client.sql(query) for query in queries}
        self.stored = Stored(self.data)
        assert any(self.seen.values()) and self.stored.files
        self.do("backup", "books")
        (self.backup,) = self.ask("backups", "books")["backups"]

    def assert_whole(self):
        """The old tokens still work, and give the old rows and files."""
        for query, rows in self.seen.items():
            assert rows <= self.client.sql(query, headers=self.assistant), query
        assert self.client.download(self.receipt) == RECEIPT + b"Before the backup"
        self.stored.assert_whole()


@pytest.fixture(scope="module")
def host(released, tmp_path_factory):
    """Made and filled by the release, and now under the new supervisor."""
    with Client() as client:
        host = Host(tmp_path_factory.mktemp("host"), released, client)
        with host.supervised("demo", ".") as log:
            eventually(lambda: "Ctrl-C stops" in log.read_text(), "the demo's logins")
            host.fill(*re.search(r"(\S+@example.com) +(\S+)", log.read_text()).groups())
            assert host.versions() == (released.version, released.version)
        host.programs = BIN
        with host.supervised("run"):
            yield host


def test_a_released_worker_runs_under_the_new_supervisor(host, released):
    host.assert_whole()
    assert host.versions() == (__version__, released.version)


@pytest.mark.parametrize(
    "command",
    [
        "access books",
        "account books grants",
        "account books invite new@example.com",
        "erase books documents any --yes",
    ],
)
def test_what_a_released_worker_cannot_do_names_the_upgrade(host, command):
    assert "run `upgrade books`" in host.attempt(*command.split()).stderr


def test_a_released_worker_adds_several_accounts(host):
    addresses = ["one@example.com", "two@example.com"]
    results = host.ask("account", "books", "add", *addresses)["results"]
    assert [each["email"] for each in results if each["password"]] == addresses


@pytest.fixture(scope="module")
def upgraded(host):
    shutil.rmtree(host.source)
    shutil.copytree(ROOT / "apps" / "accountcontext", host.source)
    (host.source / "pb_migrations" / "9999999999_later.py").write_text(LATER_MIGRATION)
    host.do("upgrade", "books", "--yes")
    return host


def test_a_released_app_upgrades_to_the_bundled_one(upgraded):
    upgraded.assert_whole()
    assert upgraded.versions() == (__version__, __version__)


def test_a_backup_of_the_release_is_restored_after_the_upgrade(upgraded):
    client = upgraded.client
    client.upload("After the backup")
    for file in upgraded.stored.files:
        file.unlink()
    upgraded.do("restore", "books", upgraded.backup["id"], "--yes")
    upgraded.assert_whole()
    assert not client.sql("SELECT id FROM documents WHERE title = 'After the backup'")
    assert client.upload("After the restore")["title"] == "After the restore"
    assert upgraded.stored.read("SELECT DISTINCT added_later FROM documents") == {("",)}


def test_a_rollback_to_the_release_keeps_a_token_revoked(upgraded, released):
    client = upgraded.client
    account = client.call("POST", "collections/users/auth-refresh").json()["record"]
    upgraded.do("account", "books", "revoke", account["email"])
    upgraded.do("rollback", "books", "--yes")
    assert upgraded.versions()[1] == released.version
    assert client.get("context/schema", headers=upgraded.assistant).status_code == 401

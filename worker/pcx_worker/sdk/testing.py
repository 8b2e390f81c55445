"""A pytest plugin that runs an app on a real worker, with a data folder of its own.

pytest_plugins = ["pcx_worker.sdk.testing"]

def test_notes_are_shared(pcx_app):
    pcx_app.account("ada").create("notes", title="Hello")
    assert pcx_app.account("ben").sql("SELECT title FROM notes") == [{"title": "Hello"}]

PYTEST_DONT_REWRITE: a test may import this module before it names it as a plugin.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx
import pytest

__all__ = ["Client", "Refusal", "RequestError", "RunningApp", "refused"]

# Generous, since a test machine may be busy. Nothing waits this long unless it has failed.
_PATIENCE_SECONDS = 120
# Runs a JSON list of command lines, since most of a command's cost is its imports. A test's
# passwords protect nothing, so they get the cheapest bcrypt.
_LAUNCHER = """
import json, sys
from pcx_worker import cli
from pcx_worker.values import passwords
passwords.DEFAULT_COST = 4
for words in json.loads(sys.argv[1]):
    if status := cli.main(words):
        sys.exit(status)
"""
_OPERATOR = "operator@example.com"
_TRACEBACK_LINES = 20

Json = dict[str, Any]


class RequestError(AssertionError):
    """The app answered with an error status."""

    def __init__(self, response: httpx.Response) -> None:
        request = response.request
        super().__init__(f"{request.method} {request.url}: {response.status_code} {response.text}")
        self.response = response


@dataclass
class Refusal:
    """The result of `refused`. It holds the error's JSON once the block ends."""

    body: Json = field(default_factory=dict)


@contextmanager
def refused(status: int, saying: str = "") -> Iterator[Refusal]:
    """Expect a request in the block to fail with `status`, and its answer to contain `saying`."""
    refusal = Refusal()
    try:
        yield refusal
    except RequestError as error:
        if error.response.status_code != status or saying not in error.response.text:
            raise AssertionError(f"expected {status} saying {saying!r}, got {error}") from None
        refusal.body = error.response.json()
    else:
        raise AssertionError(f"expected {status}, but the request succeeded")


@dataclass(eq=False)
class Client:
    """An HTTP client for one caller. Every method but `request` raises RequestError on failure."""

    http: httpx.Client = field(repr=False)
    id: str = ""
    email: str = ""
    password: str = field(default="", repr=False)
    token: str = field(default="", repr=False)

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send any request with this caller's token. The options are those of httpx."""
        headers = {"authorization": self.token} if self.token else {}
        headers |= options.pop("headers", {})
        return self.http.request(method, path, headers=headers, **options)

    def call(self, method: str, path: str, **options: Any) -> Any:
        """As `request`, but returns the answer's JSON."""
        response = self.request(method, path, **options)
        if response.is_error:
            raise RequestError(response)
        return response.json() if response.content else None

    def create(self, collection: str, /, **values: Any) -> Any:
        return self.call("POST", _records(collection), json=values)

    def upload(self, collection: str, /, **values: Any) -> Any:
        """Create a record with files, each given as a `(name, bytes)` tuple."""
        files = {key: value for key, value in values.items() if isinstance(value, tuple)}
        rest = json.dumps({key: value for key, value in values.items() if key not in files})
        return self.call("POST", _records(collection), data={"@jsonPayload": rest}, files=files)

    def get(self, collection: str, record_id: str, /, **query: Any) -> Any:
        return self.call("GET", f"{_records(collection)}/{record_id}", params=query)

    def records(self, collection: str, /, **query: Any) -> Any:
        """List up to 1000 records through the record API."""
        return self.call("GET", _records(collection), params={"perPage": 1000, **query})["items"]

    def update(self, collection: str, record_id: str, /, **values: Any) -> Any:
        return self.call("PATCH", f"{_records(collection)}/{record_id}", json=values)

    def revise(self, record: Mapping[str, Any], /, **values: Any) -> Any:
        """Update a record that an earlier call returned, expecting the revision it had then."""
        values = {"expected_revision": record["revision"], **values}
        return self.update(record["collectionName"], record["id"], **values)

    def delete(self, collection: str, record_id: str, /) -> None:
        self.call("DELETE", f"{_records(collection)}/{record_id}")

    def batch(self, *requests: tuple[str, str, Json]) -> Any:
        """Send `(method, "collection[/id]", body)` requests as a batch, and return the bodies."""
        items = []
        for method, target, body in requests:
            collection, slash, record_id = target.partition("/")
            url = f"{_records(collection)}{slash}{record_id}"
            items.append({"method": method, "url": url, "body": body})
        return [item["body"] for item in self.call("POST", "/api/batch", json={"requests": items})]

    def sql(self, statement: str, *params: Any) -> list[Json]:
        """The rows of a query, as dicts. A truncated answer is a failure."""
        body = {"sql": statement, "params": params}
        answer = self.call("POST", "/api/context/query", json=body)
        if answer["truncated"]:
            raise AssertionError(f"the answer was truncated: {statement}")
        return [dict(zip(answer["columns"], row, strict=True)) for row in answer["rows"]]

    def search(self, index: str, text: str, **options: Any) -> Any:
        """The hits of a search."""
        body = {"index": index, "query": text, **options}
        return self.call("POST", "/api/context/search", json=body)["hits"]


def _records(collection: str) -> str:
    return f"/api/collections/{collection}/records"


class RunningApp:
    """A worker that serves one app folder until `stop`."""

    def __init__(
        self,
        folder: Path,
        data_dir: Path,
        *,
        sample: bool = False,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.folder = folder
        self.data_dir = data_dir
        self.log_path = data_dir.with_suffix(".log")
        self._env = {**os.environ, **(env or {})}
        self._accounts: dict[str, Client] = {}
        config = json.loads((folder / "pocketcontext.json").read_bytes())
        self._auth_collection: str = config["authCollection"]
        self.sample: Json = {}
        """With `sample=True`, what the app's sample_data.py returned."""
        self._operator_password = ""
        if sample:
            printed = self._add_operator(after=[("sample",)]).splitlines()
            self.sample = json.loads(
                next(line for line in reversed(printed) if line.startswith("{"))
            )
        with ExitStack() as stack:
            self.url = self._serve(stack)
            self._http = stack.enter_context(
                # The worker is on plain HTTP; loading certificates would only slow each start.
                httpx.Client(
                    base_url=self.url, timeout=_PATIENCE_SECONDS, trust_env=False, verify=False
                )
            )
            self._http.event_hooks = {"response": [self._show_the_crash]}
            self._running = stack.pop_all()
        self.guest = Client(self._http)

    def command(self, *arguments: str) -> str:
        """Run a `pcx-worker` command on this app's data, and return what it printed."""
        return self._run(arguments)

    @cached_property
    def superuser(self) -> Client:
        if not self._operator_password:
            self._add_operator()
        return self.login(_OPERATOR, self._operator_password, collection="_superusers")

    def account(self, handle: str, /, **values: Any) -> Client:
        """The verified account `<handle>@example.com`, made on first use, and signed in."""
        if handle not in self._accounts:
            email, password = f"{handle}@example.com", secrets.token_hex(12)
            values = {"verified": True, **values, "password": password, "passwordConfirm": password}
            self.superuser.create(self._auth_collection, email=email, **values)
            self._accounts[handle] = self.login(email, password)
        return self._accounts[handle]

    def login(self, email: str, password: str, *, collection: str = "") -> Client:
        path = f"/api/collections/{collection or self._auth_collection}/auth-with-password"
        answer = self.guest.call("POST", path, json={"identity": email, "password": password})
        return Client(self._http, answer["record"]["id"], email, password, answer["token"])

    def stop(self) -> None:
        self._running.close()

    def _show_the_crash(self, response: httpx.Response) -> None:
        """Prints the logged traceback of a 500, which pytest shows if the test fails."""
        if response.status_code != httpx.codes.INTERNAL_SERVER_ERROR:
            return
        for line in reversed(self.log_path.read_text(errors="replace").splitlines()):
            with suppress(ValueError, KeyError, TypeError):
                ending = json.loads(line)["exception"].splitlines()[-_TRACEBACK_LINES:]
                print(
                    f"The last error in {self.log_path} ends:", *ending, sep="\n", file=sys.stderr
                )
                return

    def _add_operator(self, after: Sequence[Sequence[str]] = ()) -> str:
        password = secrets.token_hex(12)
        printed = self._run(*after, ("superuser", "upsert", _OPERATOR, password))
        self._operator_password = password
        return printed

    def _launch(self, *commands: Sequence[str]) -> list[str]:
        lines = [["--dir", str(self.data_dir), *words] for words in commands]
        return [sys.executable, "-c", _LAUNCHER, json.dumps(lines)]

    def _run(self, *commands: Sequence[str]) -> str:
        done = subprocess.run(
            self._launch(*commands),
            cwd=self.folder,
            env=self._env,
            capture_output=True,
            text=True,
            timeout=_PATIENCE_SECONDS,
        )
        if done.returncode:
            raise AssertionError(f"pcx-worker {commands[0][0]} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def _serve(self, stack: ExitStack) -> str:
        """Start the worker as a supervisor would, so that it also exits if the test run dies."""
        control, far_end = socket.socketpair()
        stack.enter_context(control)
        with (
            socket.create_server(("127.0.0.1", 0)) as port,
            far_end,
            self.log_path.open("a") as log,
        ):
            sockets = ("--listenFd", str(port.fileno()), "--controlFd", str(far_end.fileno()))
            process = subprocess.Popen(
                self._launch(("serve", *sockets)),
                cwd=self.folder,
                env=self._env,
                pass_fds=(port.fileno(), far_end.fileno()),
                stdout=log,
                stderr=log,
            )
            url = f"http://127.0.0.1:{port.getsockname()[1]}"
        stack.callback(_end, process)
        control.settimeout(_PATIENCE_SECONDS)
        with control.makefile() as events:
            first = json.loads(events.readline() or "{}")
        if first.get("event") != "ready":
            cause = first.get("message") or self.log_path.read_text()
            raise AssertionError(f"{self.folder} did not start: {cause}")
        return url


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.terminate()
    try:
        process.wait(_PATIENCE_SECONDS)
    finally:
        process.kill()


@pytest.fixture(scope="module")
def start_app(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., RunningApp]]:
    """A fixture: `start_app(folder, sample=False, env=None)`. Workers stop when the module ends."""
    with ExitStack() as stack:

        def start(folder: str | Path, **options: Any) -> RunningApp:
            data_dir = tmp_path_factory.mktemp(Path(folder).name) / "pb_data"
            running = RunningApp(Path(folder).resolve(), data_dir, **options)
            stack.callback(running.stop)
            return running

        yield start


@pytest.fixture(scope="module")
def pcx_app(request: pytest.FixtureRequest, start_app: Callable[..., RunningApp]) -> RunningApp:
    """A fixture: the app in the nearest folder above the test file. A module shares its data."""
    for folder in request.path.parents:
        if (folder / "pocketcontext.json").is_file():
            return start_app(folder)
    pytest.fail(f"no pocketcontext.json above {request.path}; use start_app(folder)", pytrace=False)

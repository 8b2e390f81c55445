"""A folder with an apps.toml, and a real `pcx-supervisor` process running on it."""

import contextlib
import http.client
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from pcx_supervisor.cli import main
from pcx_supervisor.control.client import request
from pcx_supervisor.errors import NotRunning
from support.ports import free_port

BIN = Path(sys.executable).parent
REPOSITORY = Path(__file__).resolve().parents[2]
PATIENCE = 90
# Quick to notice a fault and to retry, yet with time to answer on a loaded machine.
BRISK = {
    "health": {"interval": "100ms", "timeout": "20s"},
    "backoff": {"initial": "100ms", "max": "1s"},
}


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def eventually(condition, what="the condition"):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def fact_of(process, name):
    """Such as a process's `cmdline` or `environ`. It is empty if the process has just ended."""
    try:
        return getattr(process, name)()
    except psutil.NoSuchProcess:
        return []


def is_gone(pid):
    try:
        # A process shows as a zombie while its other threads still run.
        process = psutil.Process(pid)
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True


def run_cli(*arguments):
    """Runs a command in this process, which saves the start of an interpreter."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return Ran(status, out.getvalue(), err.getvalue())


def _toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(inner)}" for key, inner in value.items()) + " }"
    return json.dumps(value, default=str, ensure_ascii=False)


class Deployment:
    """Use it as a context manager. Edit `apps`, `defaults` or `supervisor`, then `save()`."""

    def __init__(self, root):
        self.root = Path(root).resolve()
        self.config = self.root / "etc" / "apps.toml"
        self.state = self.root / "var"
        self.log_file = self.root / "supervisor.log"
        self.supervisor = {"state_dir": "../var"}
        self.defaults = dict(BRISK)
        self.apps = {}
        self.process = None
        self.config.parent.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if self.process and self.process.poll() is None:
            self.shut_down()
        if self.log_file.exists() and (failure or "PYTEST_CURRENT_TEST" in os.environ):
            print(self.log_file.read_text())  # pytest shows it after a failure.

    def add(self, name, source=None, **keys):
        """Lists the folder apps/NAME, filled from `source`, on a free port."""
        if source:
            shutil.copytree(source, self.source(name))
        self.apps[name] = {"path": f"../apps/{name}", "listen": f"127.0.0.1:{free_port()}"} | keys
        self.save()

    def add_scaffold(self, name, **keys):
        """A real app, as `new` writes it."""
        self.save()
        self.do("new", name)
        self.add(name, **keys)

    def add_stand_in(self, name, fault=None, python=sys.executable, **keys):
        worker = self.root / "stand-in-worker"
        if not worker.exists():
            script = Path(__file__).with_name("stand_in_worker.py").read_text()
            worker.write_text(f"#!{python} -IS\n{script}")
            worker.chmod(0o755)
        self.set_fault(name, fault)
        self.add(name, worker=worker, **keys)

    def set_fault(self, name, fault):
        self.source(name).mkdir(parents=True, exist_ok=True)
        (self.source(name) / "pocketcontext.json").write_text(json.dumps({"fault": fault}))

    def save(self):
        tables = {"supervisor": self.supervisor, "defaults": self.defaults}
        tables |= {f"apps.{name}": keys for name, keys in self.apps.items()}
        lines = []
        for header, keys in tables.items():
            lines += [f"[{header}]", *(f"{key} = {_toml(value)}" for key, value in keys.items())]
        self.config.write_text("\n".join(lines) + "\n")

    def source(self, name):
        return self.root / "apps" / name

    def data(self, name):
        return self.state / "apps" / name / "pb_data"

    def port(self, name):
        return int(self.apps[name]["listen"].rpartition(":")[2])

    def launch(self, env=None, prefix=(), **options):
        """Starts the supervisor, and waits until it answers."""
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [*prefix, BIN / "pcx-supervisor", "--config", self.config, "run"],
                stdin=subprocess.DEVNULL,
                env=os.environ | (env or {}),
                **{"stdout": log, "stderr": log} | options,
            )
        eventually(self._answers, "the supervisor")
        return self

    def _answers(self):
        assert self.process.poll() is None, self.log_file.read_text()
        with contextlib.suppress(NotRunning):
            return self._ask_status()

    def _ask_status(self, **arguments):
        return request(self.state / "run" / "control.sock", "status", **arguments)

    def shut_down(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    def cli(self, *arguments):
        return run_cli("--config", self.config, *arguments)

    def do(self, *arguments):
        """The output of a command that must succeed."""
        ran = self.cli(*arguments)
        assert ran.status == 0, ran
        return ran.out

    def status(self, name):
        return self._ask_status(app=name)["apps"][0]

    def wait_for(self, name, state, *, other_than=None):
        """The app's status once it is in `state`, with another pid than `other_than`."""

        def reached():
            found = self.status(name)
            return found["state"] == state and found["pid"] != (other_than or -1) and found

        return eventually(reached, f"{name} to be {state}")

    def history(self, name):
        return json.loads(self.do("history", name, "--json"))["history"]

    def sign_up(self, name, email="ada@example.com"):
        """Adds an account, and returns the token of its login."""
        added = json.loads(self.do("account", name, "add", email, "--json"))
        login = {"identity": email, "password": added["password"]}
        return self.http(name, "/api/collections/users/auth-with-password", login)[1]["token"]

    def sql(self, name, token, statement):
        status, body = self.http(name, "/api/context/query", {"sql": statement}, token=token)
        assert status == 200, body
        return body["rows"]

    def http(self, name, path, body=None, *, token=None, method=None):
        """The status and the JSON of an answer, over a new connection."""
        headers = {"Content-Type": "application/json"} | ({"Authorization": token} if token else {})
        connection = http.client.HTTPConnection("127.0.0.1", self.port(name), timeout=PATIENCE)
        with contextlib.closing(connection):
            verb = method or ("GET" if body is None else "POST")
            connection.request(verb, path, None if body is None else json.dumps(body), headers)
            answer = connection.getresponse()
            return answer.status, json.loads(answer.read() or "null")

    def get(self, name, path="/"):
        status, body = self.http(name, path)
        assert status == 200, body
        return body

"""A real `pcx-worker` process on an app folder that a test writes."""

import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import httpx

BIN = Path(sys.executable).parent
WORKER = str(BIN / "pcx-worker")
ROOT = Path(__file__).parents[2]
SUPERUSER = "admin@example.com"
PASSWORD = "correct-horse-battery"


def wait_for(condition, what="the condition", seconds=60):
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


def write_app(folder, files):
    """`files` maps relative paths to source text, or to a dictionary for a JSON file."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(content) if isinstance(content, dict) else textwrap.dedent(content)
        path.write_text(text, encoding="utf-8")
    return folder


class Worker:
    """`with Worker(folder) as worker:` serves the app in `folder` on a free port."""

    def __init__(self, folder, *flags, data_dir=None, env=None):
        self.folder = Path(folder)
        self.data_dir = Path(data_dir or self.folder / "pb_data")
        self.flags = ["--dir", str(self.data_dir), *flags]
        self.env = {**os.environ, **(env or {})}
        self.log_path = self.data_dir.with_name(f"{self.data_dir.name}.log")
        self.process = None
        self._clients = []
        self._superuser_token = None

    def run(self, *words, check=True, **options):
        """Run a one-shot command on the same app and data."""
        done = subprocess.run(
            [WORKER, *self.flags, *words],
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            text=True,
            **options,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def start(self):
        # The worker inherits a bound socket, so no other test can take the port meanwhile.
        with socket.create_server(("127.0.0.1", 0)) as listener, self.log_path.open("ab") as log:
            self.port, descriptor = listener.getsockname()[1], listener.fileno()
            self.url = f"http://127.0.0.1:{self.port}"
            self.process = subprocess.Popen(
                [WORKER, *self.flags, "serve", "--listenFd", str(descriptor)],
                cwd=self.folder,
                env=self.env,
                stdout=log,
                stderr=log,
                pass_fds=[descriptor],
            )
        self.guest = self.client()
        try:
            self.guest.get("/api/health").raise_for_status()
        except httpx.HTTPError:
            self.stop()
            raise AssertionError(f"the worker did not start:\n{self.log()}") from None
        return self

    def stop(self):
        while self._clients:
            self._clients.pop().close()
        if self.process and self.process.poll() is None:
            self.process.terminate()
            try:
                self.process.wait(30)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()

    def log(self):
        return self.log_path.read_text(errors="replace")

    def client(self, token=None):
        # verify=False spares each client the loading of certificates that plain HTTP never uses.
        headers = {"Authorization": token} if token else {}
        client = httpx.Client(
            base_url=self.url, headers=headers, timeout=90, trust_env=False, verify=False
        )
        client.token = token
        self._clients.append(client)
        return client

    def login(self, email, password=PASSWORD, collection="users"):
        """A client with that account's token, as `.token`, and its record, as `.record`."""
        response = self.guest.post(
            f"/api/collections/{collection}/auth-with-password",
            json={"identity": email, "password": password},
        )
        assert response.status_code == 200, response.text
        client = self.client(response.json()["token"])
        client.record = response.json()["record"]
        return client

    def superuser(self):
        if self._superuser_token is None:
            self.run("superuser", "upsert", SUPERUSER, PASSWORD)
            self._superuser_token = self.login(SUPERUSER, collection="_superusers").token
        return self.client(self._superuser_token)

    def user(self, email, collection="users", **fields):
        """Create an account, and return a client that is signed in to it."""
        body = {"email": email, "password": PASSWORD, "passwordConfirm": PASSWORD, **fields}
        response = self.superuser().post(f"/api/collections/{collection}/records", json=body)
        assert response.status_code == 200, response.text
        return self.login(email, collection=collection)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

"""Running the real PocketBase, or pcx-worker with the same command line, on loopback."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from support.ports import free_port
from support.worker import wait_for

POCKETBASE = Path(sys.executable).with_name("pocketbase")
PCX_WORKER = Path(sys.executable).with_name("pcx-worker")
SUPERUSER = "root@example.com"
PASSWORD = "correct-horse-1"
START_SECONDS = 90
# PocketBase's heap is small, so by default it collects garbage every few requests.
_GO_TUNING = {"GOGC": "800"}


class Server:
    """An HTTP client that knows accounts by name: `request("GET", path, "root")`."""

    def __init__(self, url, folder):
        self.url = url
        self.folder = folder
        self.tokens = {}
        self.http = httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60)

    def request(self, method, path, account=None, *, headers=None, **options):
        headers = dict(headers or {})
        if account:
            headers["Authorization"] = self.tokens[account]
        return self.http.request(method, path, headers=headers, **options)

    def expect(self, method, path, account="root", **options):
        """The body of an answer that must be a success."""
        response = self.request(method, path, account, **options)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def await_sent(self, otp_id):
        """PocketBase notes a code's address only after mailing it, and then lets it verify."""
        path = f"/api/collections/_otps/records/{otp_id}"
        wait_for(lambda: self.expect("GET", path)["sentTo"], "the code to count as sent")

    def log_in(self, collection, identity, password=PASSWORD):
        path = f"/api/collections/{collection}/auth-with-password"
        credentials = {"identity": identity, "password": password}
        return self.expect("POST", path, None, json=credentials)["token"]


def _command(program, folder, *words):
    folders = {"dir": "pb_data", "hooksDir": "pb_hooks", "migrationsDir": "pb_migrations"}
    flags = [f"--{flag}={folder / name}" for flag, name in folders.items()]
    if program == POCKETBASE:
        flags += ["--automigrate=false", "--hooksWatch=false", "--hooksPool=1"]
    return [str(program), *words, *flags]


def add_superuser(program, folder):
    """Also creates `folder/pb_data` if there is none."""
    folder.mkdir(parents=True, exist_ok=True)
    command = _command(program, folder, "superuser", "upsert", SUPERUSER, PASSWORD)
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def serving(program, folder, tokens=None, flags=()):
    """Serves an app folder: its pb_data, and its pb_hooks and pb_migrations if it has them."""
    address = f"127.0.0.1:{free_port()}"
    log = folder / "server.log"
    with log.open("ab") as output:
        command = _command(program, folder, "serve", f"--http={address}", *flags)
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | _GO_TUNING, stdout=output, stderr=output
        )
    server = Server(f"http://{address}", folder)
    try:
        _wait_until_healthy(server, process, log)
        server.tokens = dict(tokens or {"root": server.log_in("_superusers", SUPERUSER)})
        yield server
    finally:
        server.http.close()
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _wait_until_healthy(server, process, log):
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            if server.http.get("/api/health").is_success:
                return
        except httpx.TransportError:
            time.sleep(0.02)
    raise AssertionError(f"{process.args[0]} did not start:\n{log.read_text()}")

"""A real worker, with the test in the supervisor's place at the other end of its control socket."""

import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx

from pcx_worker.http.listener import connection_limit
from support.deployment import PATIENCE, eventually
from support.worker import WORKER


class Refusal(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


class SupervisedWorker:
    """Use it as a context manager. `hello` is the worker's first event."""

    def __init__(self, app, *flags, listener=None):
        connection_limit()  # Some tests open more sockets than a shell allows by default.
        self.app = app
        self.data = app.data
        self.listener = listener or socket.create_server(("127.0.0.1", 0), backlog=4096)
        self._owns_listener = listener is None
        self.address = self.listener.getsockname()
        self.url = f"http://127.0.0.1:{self.address[1]}"
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False, verify=False)
        self.control, theirs = socket.socketpair()
        self.control.settimeout(PATIENCE)
        self._lines = self.control.makefile("rb")
        self._threads = ThreadPoolExecutor(32)
        fds = self.listener.fileno(), theirs.fileno()
        command = [WORKER, "serve", "--listenFd", fds[0], "--controlFd", fds[1], *flags]
        with theirs:
            self.process = subprocess.Popen(list(map(str, command)), cwd=app.folder, pass_fds=fds)
        self.hello = json.loads(self._lines.readline())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()
        if self._owns_listener:
            self.listener.close()
        self.http.close()
        self._threads.shutdown(wait=False)

    def hang_up(self):
        self._lines.close()
        self.control.close()

    def send(self, op, **arguments):
        self.control.sendall(json.dumps({"id": 1, "op": op, **arguments}).encode() + b"\n")

    def receive(self):
        answer = json.loads(self._lines.readline())
        if "error" in answer:
            raise Refusal(**answer["error"])
        return answer["result"]

    def call(self, op, **arguments):
        self.send(op, **arguments)
        return self.receive()

    def until(self, **facts):
        """Waits until a probe reports these facts."""
        eventually(lambda: facts.items() <= self.call("probe").items(), str(facts))

    def later(self, method, path, **options):
        """A request from another thread, as a future."""
        return self._threads.submit(self.http.request, method, path, **options)

    def connect(self, data=b""):
        sock = socket.create_connection(self.address, timeout=PATIENCE)
        sock.sendall(data)
        return sock

    def await_parked(self, name):
        eventually((self.app.folder / f"{name}.parked").exists, f"{name} to be running")

    def unpark(self, name):
        (self.app.folder / f"{name}.go").touch()


def raw_request(method, path, body=b"", **headers):
    fields = {"Host": "test", "Content-Type": "application/json", "Content-Length": len(body)}
    fields |= {name.replace("_", "-"): value for name, value in headers.items()}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value is not None)
    return f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + body


def read_to_end(sock):
    with sock, sock.makefile("rb") as stream:
        return stream.read()


def status_of(sock):
    """Of the next answer, with the rest of it left unread."""
    return int(sock.recv(12, socket.MSG_WAITALL).split()[1])

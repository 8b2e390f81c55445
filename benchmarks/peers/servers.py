"""Starting each server on its own copy of the app, and holding it to one core."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peers.dataset import CONFIG
from pcx_supervisor.config.environment import FEW_ARENAS
from support.ports import free_port
from support.worker import BIN

TRACING = {"enabled": True, "service": "bench", "path": "./pb_data/traces.jsonl"}
COMMANDS = {
    "pcx": [BIN / "pcx-worker", "serve", "--http", "{address}"],
    "pcx, traced": [BIN / "pcx-worker", "serve", "--http", "{address}"],
    "PocketBase": [BIN / "pocketbase", "serve", "--dir", "pb_data", "--http", "{address}"],
    "Datasette": [BIN / "datasette", "pb_data/data.db", "--port", "{port}"],
    "bare Quart": [sys.executable, Path(__file__).with_name("bare.py"), "{address}"],
}


@dataclass
class Server:
    url: str
    pid: int
    ready_seconds: float


def on_core(position: int | None) -> None:
    """Call in a child before it starts. Where a process cannot be pinned, it is not."""
    if position is not None and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[position]])


def copy_app(source: Path, name: str, tables: object = CONFIG["tables"]) -> Path:
    folder = source.with_name(name)
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source, folder)
    config = CONFIG | {"tables": tables} | ({"tracing": TRACING} if name == "pcx, traced" else {})
    (folder / "pocketcontext.json").write_text(json.dumps(config))
    return folder


@contextmanager
def serving(name: str, folder: Path, core: int | None = 0) -> Iterator[Server]:
    port = free_port()
    command = [str(word).format(address=f"127.0.0.1:{port}", port=port) for word in COMMANDS[name]]
    began = time.perf_counter()
    # Datasette logs each request; a terminal or a file would slow it down.
    process = subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | (FEW_ARENAS if name.startswith("pcx") else {}),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: on_core(core),
    )
    try:
        while not _answers(port):
            if process.poll() is not None:
                raise SystemExit(f"{name} did not start: {' '.join(command)}")
            time.sleep(0.003)
        yield Server(f"http://127.0.0.1:{port}", process.pid, time.perf_counter() - began)
    finally:
        process.kill()
        process.wait()


def _answers(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"GET /api/health HTTP/1.1\r\nHost: bench\r\n\r\n")
        return bool(connection.recv(1))
    return False

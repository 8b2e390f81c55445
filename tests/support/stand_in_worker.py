"""A worker in miniature: protocol 1 and a few routes, with faults on request.

It starts in a few milliseconds and needs only the standard library, so tests of supervision can
afford many processes and can run them under other accounts. Its app's pocketcontext.json picks
a fault at the start (`{"fault": "crash"}`), and its routes cause the others.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

VERSION = "0.1.0"
probe = {"writer": None, "oldest": None, "requests": {"2xx": 0}}
last_request = time.monotonic()
ballast = []
overdue = []  # With the fault `overtaken`: the answer to a probe, kept back until after a lock.


def flag(name):
    return sys.argv[sys.argv.index(name) + 1]


def send(control, **message):
    control.sendall(json.dumps(message).encode() + b"\n")


def act(route, argument):
    if route == "flood":
        for _ in range(int(argument)):
            os.write(1, (b"x" * 1023 + b"\n") * 1024)
    elif route == "print":
        print(argument, flush=True)
    elif route == "wedge":
        probe["writer"] = {"name": "hook slow.py", "seconds": 10_000} if argument == "on" else None
    elif route == "lock":
        probe["locked"] = argument == "on"
    elif route == "grow":
        ballast.append(b"x" * int(argument) * 1024 * 1024)
    elif route == "fork":
        return subprocess.Popen(["sleep", "600"]).pid
    elif route == "open":
        try:
            os.close(os.open(argument, os.O_RDONLY))
        except OSError as error:
            return type(error).__name__
        return "opened"
    return {"pid": os.getpid(), "uid": os.getuid(), "cwd": str(Path.cwd()), "env": dict(os.environ)}


def serve(listener):
    global last_request
    while True:
        connection, _ = listener.accept()
        with connection, connection.makefile("rb") as request:
            first = request.readline().decode().split()
            while request.readline().strip():
                pass
            if first:
                route, _, argument = first[1][1:].partition("?")
                body = json.dumps(act(route, argument)).encode()
                probe["requests"]["2xx"] += 1
                last_request = time.monotonic()
                connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + body)


def boot(control, fault):
    hello = {"protocol": 1, "version": VERSION, "pid": os.getpid(), "release": Path.cwd().name}
    database = Path(flag("--dir"), "data.db")
    if fault == "crash":
        sys.exit("RuntimeError: the stand-in crashed")
    if fault == "greedy":
        act("grow", 100)
    if fault in ("slow", "greedy"):
        time.sleep(600)
    if fault == "deaf":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if flag("--migrate") == "never" and not database.exists():
        send(control, event="failed", code="missing_database", message="no database", **hello)
        sys.exit(1)
    database.write_text("data")
    lies = {"newer": {"protocol": 99}, "elsewhere": {"release": "another"}}
    send(control, event="ready", **hello | lies.get(fault, {}))


def back_up(fault):
    if fault == "greedy_backup":
        act("grow", 100)
    if fault in ("slow_backup", "greedy_backup"):
        time.sleep(600)
    made = {"id": "made", "path": "made", "databaseBytes": 0, "fileBytes": 0, "files": 0}
    print(json.dumps({"backup": made, "pruned": []}))


def main():
    if "--version" in sys.argv:
        print(f"pcx-worker {VERSION} (commit 0123456789abcdef)")
        return
    fault = json.loads(Path(flag("--contextConfig")).read_text()).get("fault")
    if "backup" in sys.argv:
        back_up(fault)
        return
    while "account" in sys.argv and fault == "endless_account":
        pass
    if "serve" not in sys.argv:
        print(json.dumps({"errors": [], "warnings": [], "backups": []}))
        return
    if "--standby" in sys.argv:
        sys.exit("the stand-in cannot stand by")
    control = socket.socket(fileno=int(flag("--controlFd")))
    listener = socket.socket(fileno=int(flag("--listenFd")))
    listener.settimeout(86_400)  # The supervisor may have made it non-blocking.
    boot(control, fault)
    threading.Thread(target=serve, args=(listener,), daemon=True).start()
    for line in control.makefile("rb"):
        request = json.loads(line)
        idle_ms = (time.monotonic() - last_request) * 1000
        stopping = request["op"] == "stop" and idle_ms >= request.get("ifIdleMs", 0)
        if fault == "garbled" and stopping:
            send(control, id=request["id"], error="not an object")
            continue
        if fault == "overtaken" and request["op"] == "probe" and "locked" not in probe:
            overdue.append({"id": request["id"], "result": probe | {"locked": False}})
            print("a probe is overdue", flush=True)
            continue
        if request["op"] == "lock":
            probe["locked"] = True
        send(control, id=request["id"], result=probe | {"idleMs": idle_ms, "stopping": stopping})
        while overdue:
            time.sleep(0.3)
            send(control, **overdue.pop())
        if stopping and fault != "deaf":
            break
    if fault in ("deaf", "lingering"):
        time.sleep(600)
    os._exit(0)


if __name__ == "__main__":
    main()

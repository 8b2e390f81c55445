"""Starts the server, alone or under a supervisor."""

import errno
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

import trio

from pcx_worker.api.installers import install_all
from pcx_worker.errors import CommandError
from pcx_worker.files import pending
from pcx_worker.lifecycle.control import ControlChannel, Message
from pcx_worker.lifecycle.service import BACKLOG, Service
from pcx_worker.lifecycle.stored_rules import report_broken_rules
from pcx_worker.lifecycle.supervised import Supervised
from pcx_worker.log import log
from pcx_worker.options import Options
from pcx_worker.records import attachments
from pcx_worker.runtime import Migrate, Runtime, open_runtime
from pcx_worker.store.errors import describe_failure
from pcx_worker.store.gate import WriteGate, WriteTicket, read_marker
from pcx_worker.store.process_locks import ServerLock

# Enough for a server that was just stopped to finish closing its database.
ALONE_LOCK_SECONDS = 1.0


def boot(
    options: Options, migrate: Migrate, *, upgrading: bool = False, rehearsal: bool = False
) -> Runtime:
    """Open the app and add its routes. Under the operator's lock, only an upgrade may write."""
    frozen = read_marker(options.data_dir).read_only and not upgrading
    try:
        with WriteTicket("the start", exempt=True, read_only=frozen):
            runtime = open_runtime(
                options, migrate="never" if frozen else migrate, rehearsal=rehearsal
            )
            try:
                install_all(runtime)
                report_broken_rules(runtime.app)
            except BaseException:
                runtime.closing.close()
                raise
    except Exception as error:
        if not frozen:
            raise
        failure = describe_failure(error, "boot_failed")
        note = "the app is locked for maintenance, so it starts on a readonly database"
        raise CommandError(f"{failure['message']} ({note})", failure["code"]) from error
    wait_ms = options.maintenance_wait_ms
    if wait_ms is None and runtime.config:
        wait_ms = runtime.config.maintenance.wait_ms
    if wait_ms is not None:
        runtime.app.db.gate.wait_seconds = wait_ms / 1000
    return runtime


def run_service(
    runtime: Runtime, sock: socket.socket | None, control: Callable[[Service], Awaitable[None]]
) -> None:
    async def main() -> None:
        await Service(runtime, sock).run(control)

    try:
        trio.run(main)
        if runtime.reads and not runtime.app.rehearsal:
            runtime.reads.leave_snapshots()
    finally:
        # A terminate hook that writes behind a closed gate fails at once, and does not wait.
        with WriteTicket("the shutdown"):
            runtime.closing.close()


def serve_alone(options: Options, sock: socket.socket, migrate: Migrate) -> None:
    async def activate(service: Service) -> None:
        service.activate()
        host, port = sock.getsockname()[:2]
        log.info(
            "serving", url=f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        )

    lock = ServerLock(options.data_dir)
    lock.claim(ALONE_LOCK_SECONDS)
    runtime = _boot_afresh(options, migrate)
    _listen(sock)
    run_service(runtime, sock, activate)


def serve_supervised(
    options: Options, sock: socket.socket, channel: ControlChannel, migrate: Migrate, standby: bool
) -> int:
    boot_request = None
    try:
        lock = ServerLock(options.data_dir)
        if standby:
            boot_request = _stand_by(options.data_dir, channel, lock)
            if boot_request is None:
                return 0
        lock.claim()
        if standby:
            runtime = boot(options, migrate, upgrading=migrate == "always")
            runtime.app.db.gate.hold()
        else:
            runtime = _boot_afresh(options, migrate)
    except Exception as error:
        if boot_request:
            channel.refuse(boot_request, error, "boot_failed")
        else:
            channel.announce("failed", describe_failure(error, "boot_failed"))
        return 1
    run_service(runtime, sock, lambda service: Supervised(service, channel, lock).run(boot_request))
    return 0


def bind(address: str) -> socket.socket:
    """Bind a socket without listening yet, so that no connection succeeds before the boot."""
    host, _, port = address.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) <= 65535):
        raise CommandError(f"--http takes HOST:PORT, such as 127.0.0.1:8090, and not {address!r}")
    host = host.strip("[]")
    sock = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        sock.bind((host, int(port)))
    except (OSError, TypeError) as error:
        sock.close()
        busy = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        cause = "the address is in use; stop what has it, or pass another --http" if busy else error
        raise CommandError(f"cannot listen on {address}: {cause}") from error
    return sock


def inherit(descriptor: int) -> socket.socket:
    try:
        sock = socket.socket(fileno=descriptor)
    except OSError as error:
        raise CommandError(f"--listenFd {descriptor} is not a socket: {error.strerror}") from error
    if sock.family not in (socket.AF_INET, socket.AF_INET6) or sock.type != socket.SOCK_STREAM:
        raise CommandError(f"--listenFd {descriptor} is not a TCP socket")
    sock.set_inheritable(False)
    return sock


def _boot_afresh(options: Options, migrate: Migrate) -> Runtime:
    """Boot when no other worker is running, and remove the files that a crash left behind."""
    abandoned = pending.abandoned_notes(options.data_dir)
    runtime = boot(options, migrate)
    if not runtime.app.db.gate.locked:
        attachments.remove_orphans(runtime.app, abandoned)
    return runtime


def _listen(sock: socket.socket) -> None:
    try:
        sock.listen(BACKLOG)
    except OSError as error:
        raise CommandError(f"cannot listen on {sock.getsockname()}: {error.strerror}") from error


def _stand_by(data_dir: Path, channel: ControlChannel, lock: ServerLock) -> Message | None:
    """Serve the supervisor's data requests. Returns the `boot` request, or None after `stop`."""
    from pcx_worker.backups.catalog import Backup
    from pcx_worker.backups.upgrade import DataUpgrade

    def save(request: Message) -> Message:
        if request.get("exclusive"):
            lock.claim()
            # No old worker has done this, and commands must stay out of the data from here on.
            WriteGate(data_dir).hold()
        copy = DataUpgrade(data_dir).save(Path(request["backup"]))
        return {"copy": str(copy) if copy else None}

    def install(request: Message) -> Message:
        lock.claim()
        DataUpgrade(data_dir).install(Backup(Path(request["backup"])))
        return {}

    operations = {"snapshot": save, "install": install}
    channel.announce("standby", {})
    while (request := channel.receive()).get("op") != "boot":
        op = str(request.get("op"))
        if op == "stop":
            channel.answer(request, {"stopping": True})
            return None
        try:
            if op not in operations:
                raise CommandError(f"a worker on standby has no operation {op}", "unknown_op")
            channel.answer(request, operations[op](request))
        except Exception as error:
            channel.refuse(request, error)
    return request

"""The sd_notify(3) and sd_listen_fds(3) protocols. Without systemd, nothing happens."""

import array
import os
import socket
import time

import trio

from pcx_supervisor.errors import explain
from pcx_supervisor.logs.logger import log

_FIRST_PASSED_FD = 3
_SEND_TIMEOUT = 1


class Systemd:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address

    @property
    def present(self) -> bool:
        return bool(self._address)

    def ready(self, status: str) -> None:
        self._notify("READY=1", f"STATUS={status}")

    def status(self, status: str) -> None:
        self._notify(f"STATUS={status}")

    def reloading(self) -> None:
        self._notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._notify("STOPPING=1")

    def store(self, name: str, listener: socket.socket) -> None:
        self._notify("FDSTORE=1", f"FDNAME={name}", fd=listener.fileno())

    def forget(self, name: str) -> None:
        self._notify("FDSTOREREMOVE=1", f"FDNAME={name}")

    def inherited_sockets(self) -> list[socket.socket]:
        """Returns the TCP listeners that systemd kept from the previous run. Call it once."""
        if os.environ.get("LISTEN_PID") != str(os.getpid()):
            return []
        listeners = []
        for offset in range(_number_in("LISTEN_FDS")):
            try:
                passed = socket.socket(fileno=_FIRST_PASSED_FD + offset)
            except OSError:
                continue
            passed.set_inheritable(False)
            if passed.family != socket.AF_UNIX and passed.type == socket.SOCK_STREAM:
                listeners.append(passed)
            else:
                passed.close()
        return listeners

    async def feed_watchdog(self) -> None:
        """Pings systemd's watchdog from the event loop, so a supervisor that hangs is restarted."""
        interval = _number_in("WATCHDOG_USEC") / 1_000_000
        ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        while interval and ours:
            self._notify("WATCHDOG=1")
            await trio.sleep(interval / 3)

    def _notify(self, *fields: str, fd: int | None = None) -> None:
        if not self._address:
            return
        rights = []
        if fd is not None:
            rights.append((socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [fd])))
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.settimeout(_SEND_TIMEOUT)
                sender.connect(self._address)
                sender.sendmsg(["\n".join(fields).encode()], rights)
        except OSError as error:
            log.warning("cannot notify systemd", error=explain(error))


def _number_in(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0

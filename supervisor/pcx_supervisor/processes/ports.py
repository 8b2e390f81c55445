"""Listening sockets. The supervisor holds them, so connections queue while no worker accepts."""

import errno
import socket

from pcx_supervisor.config.values import Address
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.processes.systemd import Systemd

# The kernel lowers this to its own maximum (net.core.somaxconn).
BACKLOG = 4096

_REMEDIES = {
    errno.EADDRINUSE: "stop the program that uses it, or choose another port",
    errno.EADDRNOTAVAIL: "this machine has no such address; use 127.0.0.1 behind a proxy",
    errno.EACCES: "ports below 1024 need privileges; use a higher one behind a proxy",
}


def listen_on(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family, backlog=BACKLOG)
    except OSError as error:
        code = error.errno or 0
        reason = "the port is already in use" if code == errno.EADDRINUSE else error.strerror
        remedy = f"; {_REMEDIES[code]}" if code in _REMEDIES else ""
        raise SupervisorError(f"cannot listen on {address}: {reason}{remedy}") from None


def why_unavailable(address: Address) -> str | None:
    try:
        listen_on(address).close()
    except SupervisorError as error:
        return str(error)
    return None


class Ports:
    """The apps' listening sockets. Each is also in systemd's store, which outlives this process."""

    def __init__(self, systemd: Systemd) -> None:
        self._systemd = systemd
        self._inherited = {_address_of(found): found for found in systemd.inherited_sockets()}

    def open(self, address: Address) -> socket.socket:
        listener = self._inherited.pop(address, None) or listen_on(address)
        self._systemd.store(_store_name(address), listener)
        return listener

    def close(self, listener: socket.socket) -> None:
        """Gives the port up for good. At shutdown, ports are left in the store instead."""
        self._systemd.forget(_store_name(_address_of(listener)))
        listener.close()

    def close_inherited(self, *, but: set[Address]) -> None:
        for address in self._inherited.keys() - but:
            self.close(self._inherited.pop(address))


def _address_of(listener: socket.socket) -> Address:
    return Address(*listener.getsockname()[:2])


def _store_name(address: Address) -> str:
    # systemd separates names with colons.
    return f"{address.host.replace(':', '_')}-{address.port}"

"""Listening sockets. The supervisor holds them, so connections queue while no worker accepts."""

import errno
import socket

import trio

from pcx_supervisor.config.values import Address
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.processes.systemd import Systemd

# The kernel lowers this to its own maximum (net.core.somaxconn).
BACKLOG = 4096
# systemd closes its copy of a socket some time after it is told to.
_RELEASE_SECONDS = 5
_RETRY_SECONDS = 0.02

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
        self._released_by: dict[Address, float] = {}

    async def open(self, address: Address) -> socket.socket:
        while self._is_releasing(address) and why_unavailable(address):
            await trio.sleep(_RETRY_SECONDS)
        listener = self._inherited.pop(address, None) or listen_on(address)
        self._systemd.store(_store_name(address), listener)
        return listener

    def close(self, listener: socket.socket) -> None:
        """Gives the port up for good. At shutdown, ports are left in the store instead."""
        address = _address_of(listener)
        self._systemd.forget(_store_name(address))
        listener.close()
        if self._systemd.present:
            self._released_by[address] = trio.current_time() + _RELEASE_SECONDS

    def keep(self, listener: socket.socket) -> None:
        """Keeps the port, with its queued connections, for the next `open`."""
        self._inherited[_address_of(listener)] = listener

    def holds(self, address: Address) -> bool:
        """Whether the port, which no app has, may be taken only because it was ours."""
        return address in self._inherited or self._is_releasing(address)

    def close_inherited(self, *, but: set[Address]) -> None:
        for address in self._inherited.keys() - but:
            self.close(self._inherited.pop(address))

    def _is_releasing(self, address: Address) -> bool:
        now = trio.current_time()
        return address not in self._inherited and any(
            address.overlaps(released) and now < deadline
            for released, deadline in self._released_by.items()
        )


def _address_of(listener: socket.socket) -> Address:
    return Address(*listener.getsockname()[:2])


def _store_name(address: Address) -> str:
    # systemd separates names with colons.
    return f"{address.host.replace(':', '_')}-{address.port}"

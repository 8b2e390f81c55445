"""Loopback ports for servers that bind them later, and that nothing else takes meanwhile.

A port from `bind(0)` will not do: once it is closed, the kernel may give it to any client.
"""

import atexit
import socket
from contextlib import suppress

# Below the ports that Linux and macOS give to clients.
PORTS = range(20_000, 32_000)
_BLOCK = 100
_unused = []


def free_ports(count):
    """The first of `count` free ports in a row. No test process that runs now gets them again."""
    while True:
        if len(_unused) < count:
            _unused[:] = _claim_block()
        ports, _unused[:] = _unused[:count], _unused[count:]
        with suppress(OSError):
            for port in ports:
                socket.create_server(("127.0.0.1", port)).close()
            return ports[0]


def free_port():
    return free_ports(1)


def _claim_block():
    """A block belongs to the process that holds the UDP port of its first number."""
    claim = socket.socket(type=socket.SOCK_DGRAM)
    atexit.register(claim.close)
    for first in PORTS[::_BLOCK]:
        with suppress(OSError):
            claim.bind(("127.0.0.1", first))
            return range(first, first + _BLOCK)
    raise RuntimeError(f"other test processes hold every block of ports in {PORTS}")

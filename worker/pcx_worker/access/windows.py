"""Counting events per key in fixed time windows, with bounded memory."""

import ipaddress
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache

MAX_KEYS = 50_000
# One subscriber usually holds a whole /64, so single IPv6 addresses cost nothing to change.
IPV6_CLIENT_PREFIX = 64


class Windows:
    """Counts events per key in fixed time windows.

    A key's window opens at its first event. Past `max_keys`, the oldest window is dropped.
    """

    def __init__(
        self, max_keys: int = MAX_KEYS, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._max_keys = max_keys
        self._clock = clock
        self._lock = threading.Lock()
        self._open: OrderedDict[Hashable, tuple[float, int]] = OrderedDict()

    def wait(self, key: Hashable, limit: int) -> int:
        """Seconds until `key` is under its limit again; 0 if it is now."""
        end, count = self._open.get(key, (0.0, 0))
        return max(0, math.ceil(end - self._clock())) if count >= limit else 0

    def take(self, key: Hashable, limit: int, seconds: float) -> int:
        """Count an event if it is allowed. Return 0 if so, or else the seconds to wait."""
        with self._lock:
            if wait := self.wait(key, limit):
                return wait
            now = self._clock()
            end, count = self._open.get(key, (0.0, 0))
            if end <= now:
                self._open.pop(key, None)
                end, count = now + seconds, 0
            self._open[key] = end, count + 1
            while len(self._open) > self._max_keys or next(iter(self._open.values()))[0] <= now:
                self._open.popitem(last=False)
            return 0

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._open.pop(key, None)


def client_key(ip: str) -> str:
    """What counts as one client: an IPv4 address or an IPv6 subnet."""
    address = _address(ip) if ":" in ip else None
    if isinstance(address, ipaddress.IPv6Address):
        return str(ipaddress.IPv6Network((int(address), IPV6_CLIENT_PREFIX), strict=False))
    return str(address or ip)


def is_listed(ip: str, addresses_and_subnets: Iterable[str]) -> bool:
    networks = [network for text in addresses_and_subnets if (network := parse_network(text))]
    address = _address(ip) if networks else None
    return address is not None and any(address in network for network in networks)


@lru_cache(maxsize=256)
def parse_network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        return None


def _address(ip: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(ip)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address

"""IP addresses and subnets."""

import ipaddress
from collections.abc import Iterable
from functools import lru_cache

# One subscriber usually holds a whole /64, so single IPv6 addresses cost nothing to change.
IPV6_CLIENT_PREFIX = 64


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

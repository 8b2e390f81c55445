"""Fetches a client's metadata document, from a URL that anybody may have chosen."""

import ipaddress
import os
import socket
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import trio

from pcx_worker import outbound
from pcx_worker.api.oauth.protocol import OAuthError
from pcx_worker.log import log

if TYPE_CHECKING:
    import httpx

MAX_DOCUMENT_BYTES = 16 * 1024
FETCH_SECONDS = 5
CONNECT_SECONDS = 2
MAX_FETCHES = 8
"""At once. Anybody can start one, and Google logins and consents need the pool's other threads."""
PRIVATE_HOSTS_VARIABLE = "PCX_OAUTH_PRIVATE_HOSTS"
_GLOBAL_IPV6 = ipaddress.ip_network("2000::/3")
_fetches = threading.BoundedSemaphore(MAX_FETCHES)


def is_public(address: str) -> bool:
    """Whether an IP address is one of the open internet."""
    ip = ipaddress.ip_address(address)
    # The other IPv6 ranges include those that wrap an IPv4 address, which may be private.
    if isinstance(ip, ipaddress.IPv6Address) and (
        ip not in _GLOBAL_IPV6 or ip.sixtofour or ip.teredo
    ):
        return False
    return ip.is_global and not ip.is_multicast


def check_addresses(host: str, addresses: Sequence[str]) -> None:
    """Refuse a host that has a private address, unless the operator has named it."""
    allowed = os.environ.get(PRIVATE_HOSTS_VARIABLE, "").lower().replace(",", " ").split()
    if host not in allowed and not all(map(is_public, addresses)):
        raise _unreachable()


def fetch_document(url: str) -> bytes:
    """Fetch the document on the calling thread, which must have no event loop."""
    import httpx

    if not _fetches.acquire(blocking=False):
        raise OAuthError("temporarily_unavailable", "The server is busy. Try again.", 503)
    try:
        return trio.run(_fetch, httpx.URL(url))
    except (httpx.HTTPError, httpx.InvalidURL, OSError, OverflowError, UnicodeError):
        raise _unreachable() from None
    finally:
        _fetches.release()


async def _fetch(url: "httpx.URL") -> bytes:
    import httpx

    timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)
    client = outbound.async_client(trust_env=False, timeout=timeout)
    async with client:
        with trio.move_on_after(FETCH_SECONDS):
            host = url.raw_host.decode()
            found = await trio.socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            addresses = [str(entry[4][0]) for entry in found]
            check_addresses(host, addresses)
            for address in addresses:
                try:
                    return await _read(client, url, address)
                except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                    cause = outbound.explain(error)
                    log.warning("client metadata not fetched", host=host, error=cause)
    raise _unreachable()


async def _read(client: "httpx.AsyncClient", url: "httpx.URL", address: str) -> bytes:
    """Ask the address that was checked: a second lookup of the name could give another."""
    headers = {"host": url.netloc.decode(), "accept": "application/json"}
    async with client.stream(
        "GET",
        url.copy_with(host=address),
        headers=headers | {"accept-encoding": "identity"},
        extensions={"sni_hostname": url.raw_host.decode()},
    ) as response:
        if response.status_code != 200:
            problem = f"The URL of the client's metadata answered {response.status_code}."
            raise OAuthError("invalid_client", problem)
        content = b""
        async for chunk in response.stream:  # type: ignore[union-attr]
            content += chunk
            if len(content) > MAX_DOCUMENT_BYTES:
                problem = f"The client's metadata is larger than {MAX_DOCUMENT_BYTES} bytes."
                raise OAuthError("invalid_client", problem)
        return content


def _unreachable() -> OAuthError:
    """One error for every cause, so that it tells nothing about the names of a private network."""
    problem = f"The client's metadata did not come from a public address within {FETCH_SECONDS} s."
    return OAuthError("invalid_client", problem)

"""Builds the worker's connections to other servers, which trust what the host trusts."""

import sys
import time
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pcx_worker.errors import OperationError

if TYPE_CHECKING:
    import ssl

    import httpx


@cache
def tls_context() -> "ssl.SSLContext":
    """A context with the host's trust store, so that a company's own CA is known."""
    import ssl

    if sys.platform == "darwin":
        # Only the keychain needs truststore. On Linux it would load every certificate again for
        # each connection, which takes 100 ms.
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return ssl.create_default_context()


def client(**options: Any) -> "httpx.Client":
    import httpx

    return httpx.Client(verify=tls_context(), **options)


def async_client(**options: Any) -> "httpx.AsyncClient":
    import httpx

    return httpx.AsyncClient(verify=tls_context(), **options)


def fetch(method: str, url: str, limit: int, seconds: float, **options: Any) -> tuple[int, bytes]:
    """The status and body of a small answer. It follows no redirect, and raises OperationError."""
    import httpx

    deadline = time.monotonic() + seconds
    headers = {"accept": "application/json, */*", "accept-encoding": "identity"}
    content = bytearray()
    try:
        with (
            client(timeout=seconds, headers=headers) as opened,
            opened.stream(method, url, **options) as response,
        ):
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > limit or time.monotonic() > deadline:
                    raise OperationError(f"{response.url.host} sent too much, or too slowly")
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        # The text of other errors may quote a header, and so a secret.
        is_network = isinstance(error, httpx.NetworkError | httpx.ProxyError)
        cause = explain(error) if is_network else type(error).__name__
        raise OperationError(f"the request to {urlsplit(url).hostname} failed: {cause}") from None
    return response.status_code, bytes(content)


def explain(error: BaseException) -> str:
    """Why a connection failed, with the remedy if it was a certificate."""
    import ssl

    cause: BaseException | None = error
    while not isinstance(cause, ssl.SSLCertVerificationError):
        if cause is None:
            return str(error) or type(error).__name__
        cause = cause.__cause__ or cause.__context__
    return (
        f"its certificate is not trusted ({cause.verify_message}); a private CA must be in the"
        " host's trust store, or in the file that SSL_CERT_FILE names"
    )

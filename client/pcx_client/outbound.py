"""Builds the client's connections, which trust what the host trusts."""

import ssl
import sys
import urllib.request
from urllib.parse import urlsplit


def opener_for(url: str) -> urllib.request.OpenerDirector:
    """An opener that follows no redirect, which would carry the token to another host."""
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPHandler())
    if url.startswith("https:") or not is_loopback(url):  # it may load every certificate
        opener.add_handler(urllib.request.HTTPSHandler(context=_tls_context()))
    if not is_loopback(url):
        opener.add_handler(urllib.request.ProxyHandler())
    return opener


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def explain(reason: object) -> str:
    """Why a connection failed, with the remedy if it was TLS."""
    if isinstance(reason, ssl.SSLError) and reason.reason == "WRONG_VERSION_NUMBER":
        return "that port does not speak TLS; does its URL begin with http://?"
    if not isinstance(reason, ssl.SSLCertVerificationError):
        return str(reason)
    return (
        f"its certificate is not trusted ({reason.verify_message}); a private CA must be in this"
        " machine's trust store, or in the file that SSL_CERT_FILE names"
    )


def _tls_context() -> ssl.SSLContext | None:
    """None stands for urllib's own, which uses OpenSSL's trust store."""
    if sys.platform == "darwin":  # OpenSSL does not read the keychain.
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return None

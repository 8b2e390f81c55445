"""Builds the supervisor's HTTP clients, which trust what the host trusts."""

import ssl
import sys

import httpx


def client(timeout: float) -> httpx.Client:
    return httpx.Client(timeout=timeout, verify=_tls_context())


def _tls_context() -> ssl.SSLContext:
    if sys.platform == "darwin":  # OpenSSL does not read the keychain.
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return ssl.create_default_context()

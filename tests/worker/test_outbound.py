import pytest

from pcx_worker import outbound
from pcx_worker.errors import OperationError
from support.tls import https_server


def test_the_hosts_trust_store_decides_and_a_refusal_names_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(outbound, "tls_context", outbound.tls_context.__wrapped__)
    monkeypatch.setenv("no_proxy", "localhost")
    with https_server(tmp_path) as server:
        server.answers["/"] = 200, {}, b"hello"
        with pytest.raises(OperationError, match=r"not trusted .self.signed.*trust store"):
            outbound.fetch("GET", server.url, 100, 60)
        monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
        assert outbound.fetch("GET", server.url, 100, 60) == (200, b"hello")

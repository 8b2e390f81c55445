import pytest

from support.auth_app import AuthApp

ORIGINS = "https://app.example.com/, https://*.example.org"


@pytest.fixture(scope="session")
def auth_app(tmp_path_factory):
    """Trusts no proxy header until a test's settings name one."""
    env = {"PCX_TRUSTED_PROXY_HEADER": ""}
    with AuthApp(tmp_path_factory.mktemp("guards"), "--origins", ORIGINS, env=env) as served:
        yield served

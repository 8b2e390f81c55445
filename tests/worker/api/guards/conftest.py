import pytest

from support.club import Club

ORIGINS = "https://app.example.com/, https://*.example.org"


@pytest.fixture(scope="session")
def club(tmp_path_factory):
    """Trusts no proxy header until a test's settings name one."""
    env = {"PCX_TRUSTED_PROXY_HEADER": ""}
    with Club(tmp_path_factory.mktemp("guards"), "--origins", ORIGINS, env=env) as served:
        yield served

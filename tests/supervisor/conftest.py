import pytest

from support.deployment import Deployment


@pytest.fixture
def site(tmp_path):
    with Deployment(tmp_path / "Zoë's site") as deployment:
        yield deployment

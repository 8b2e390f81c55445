import pytest

from support.control_peer import Peer
from support.ops_app import OpsApp


@pytest.fixture
def notes(tmp_path, tmp_path_factory):
    """The app, with its data and no server."""
    return OpsApp(tmp_path / "release").give_data(tmp_path_factory)


@pytest.fixture(scope="package")
def peer(tmp_path_factory):
    """One server for all these tests. Each leaves it unlocked and idle."""
    app = OpsApp(tmp_path_factory.mktemp("shared")).give_data(tmp_path_factory)
    with Peer(app) as worker:
        yield worker

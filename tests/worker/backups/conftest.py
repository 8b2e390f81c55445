import pytest

from support.ops_app import OpsApp


@pytest.fixture
def notes(tmp_path, tmp_path_factory):
    """The app, with its data and no server."""
    return OpsApp(tmp_path / "Zoë's notes").give_data(tmp_path_factory)

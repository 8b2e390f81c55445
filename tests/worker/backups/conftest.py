import pytest

from support.lifecycle_app import LifecycleApp


@pytest.fixture
def notes(tmp_path, tmp_path_factory):
    """The app, with its data and no server."""
    return LifecycleApp(tmp_path / "Zoë's notes").give_data(tmp_path_factory)

import pytest

from support.lifecycle_app import LifecycleApp
from support.supervised_worker import SupervisedWorker


@pytest.fixture
def notes(tmp_path, tmp_path_factory):
    """The app, with its data and no server."""
    return LifecycleApp(tmp_path / "release").give_data(tmp_path_factory)


@pytest.fixture(scope="package")
def supervised(tmp_path_factory):
    """One server for all these tests. Each leaves it unlocked and idle."""
    app = LifecycleApp(tmp_path_factory.mktemp("shared")).give_data(tmp_path_factory)
    with SupervisedWorker(app) as worker:
        yield worker

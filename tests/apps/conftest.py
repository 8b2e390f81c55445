import pytest

from pcx_worker.sdk.testing import start_app  # noqa: F401
from support.worker import ROOT


@pytest.fixture(scope="module")
def app_env():
    return {}


@pytest.fixture(scope="module")
def served(request, start_app, app_env):  # noqa: F811
    """The app that the module is named for, with its sample data, which only its skill changes."""
    folder = ROOT / "apps" / request.path.stem.removeprefix("test_")
    return start_app(folder, sample=True, env=app_env)


@pytest.fixture(scope="module")
def ann(served):
    return served.account("ann")


@pytest.fixture(scope="module")
def bob(served):
    return served.account("bob")

import gc

import pytest
from hypothesis import HealthCheck, settings

from pcx_worker.options import Options
from pcx_worker.runtime import open_app
from support.s3 import behind_proxy, serving_s3
from support.scheduling import ByFileOrFolder
from support.scratch import prefer_memory

# Seeded, and with no deadline, because a loaded machine must not fail a property.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=3000
)
settings.load_profile("seeded")
prefer_memory()


@pytest.fixture
def options(tmp_path):
    folders = (tmp_path / name for name in ("pb_data", "pb_migrations", "pb_hooks", "pb_public"))
    return Options(*folders, context_config=None)


@pytest.fixture
def app(options):
    """An app with only the system collections, opened in this process."""
    with open_app(options) as opened:
        yield opened


def pytest_xdist_make_scheduler(config, log):
    return ByFileOrFolder(config, log) if config.getoption("dist") == "loadfile" else None


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Modules and tests last for the whole run, so the garbage collector need not walk them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "s3_server" in item.fixturenames:
            item.add_marker("s3")


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with serving_s3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3_server):
    """An empty bucket."""
    return s3_server.new_bucket()


@pytest.fixture
def faulty_bucket(bucket):
    """An empty bucket whose `proxy` can refuse, drop and hang requests."""
    with behind_proxy(bucket) as proxied:
        yield proxied

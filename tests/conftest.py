import pytest
from hypothesis import HealthCheck, settings

from pcx_worker.options import Options
from pcx_worker.runtime import open_app

# Seeded, and with no deadline, because a loaded machine must not fail a property.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def options(tmp_path):
    folders = (tmp_path / name for name in ("pb_data", "pb_migrations", "pb_hooks", "pb_public"))
    return Options(*folders, context_config=None)


@pytest.fixture
def app(options):
    """An app with only the system collections, opened in this process."""
    with open_app(options) as opened:
        yield opened

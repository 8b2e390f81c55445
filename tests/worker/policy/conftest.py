import pytest

from pcx_worker.sdk.testing import start_app  # noqa: F401
from support.desk import ONE_POLICY, write_desk


@pytest.fixture(scope="module")
def desk(start_app, tmp_path_factory):  # noqa: F811
    return start_app(write_desk(tmp_path_factory.mktemp("desk"), ONE_POLICY))

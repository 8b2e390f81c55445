import secrets

import pytest

from support.desk import desk_worker
from support.notebook import notebook_worker


@pytest.fixture(scope="session")
def notebook(tmp_path_factory):
    with notebook_worker(tmp_path_factory.mktemp("notebook")) as worker:
        yield worker


@pytest.fixture
def owner(notebook):
    return notebook.user(f"{secrets.token_hex(4)}@example.com")


@pytest.fixture
def stranger(notebook):
    return notebook.user(f"{secrets.token_hex(4)}@example.com")


@pytest.fixture(scope="session")
def desk(tmp_path_factory):
    with desk_worker(tmp_path_factory.mktemp("desk")) as worker:
        yield worker

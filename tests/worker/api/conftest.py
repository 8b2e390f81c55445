import secrets

import pytest

from support.race_app import race_worker
from support.records_app import records_worker


@pytest.fixture(scope="session")
def records_app(tmp_path_factory):
    with records_worker(tmp_path_factory.mktemp("notebook")) as worker:
        yield worker


@pytest.fixture
def owner(records_app):
    return records_app.user(f"{secrets.token_hex(4)}@example.com")


@pytest.fixture
def stranger(records_app):
    return records_app.user(f"{secrets.token_hex(4)}@example.com")


@pytest.fixture(scope="session")
def race_app(tmp_path_factory):
    with race_worker(tmp_path_factory.mktemp("desk")) as worker:
        yield worker

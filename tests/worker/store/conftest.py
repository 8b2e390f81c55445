from concurrent.futures import ThreadPoolExecutor

import pytest

from pcx_worker.store.database import Database


@pytest.fixture
def db(tmp_path):
    database = Database(tmp_path / "data.db")
    with database.transaction() as transaction:
        transaction.connection.execute("CREATE TABLE items (value)")
    yield database
    database.close()


@pytest.fixture
def insert(db):
    def insert(value):
        with db.transaction() as transaction:
            transaction.connection.execute("INSERT INTO items VALUES (?)", (value,))

    return insert


@pytest.fixture
def values(db):
    def values():
        with db.reading() as connection:
            return [value for (value,) in connection.execute("SELECT value FROM items ORDER BY 1")]

    return values


@pytest.fixture
def threads():
    with ThreadPoolExecutor(16) as pool:
        yield pool

import pytest

from pcx_worker.sdk import Collection


@pytest.fixture
def define(app):
    """Save a collection with these fields, and return its name."""

    def save(*fields, name="notes", **options):
        app.save(Collection(name, list(fields), **options))
        return name

    return save


@pytest.fixture
def without_history(app):
    """History would keep the files that records lose."""
    app.write_listeners.remove(app.history.record)

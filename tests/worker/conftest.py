import pytest

from pcx_worker.sdk import Collection


@pytest.fixture
def define(app):
    """Save a collection with these fields, and return its name."""

    def save(*fields, name="notes", **options):
        app.save(Collection(name, list(fields), **options))
        return name

    return save

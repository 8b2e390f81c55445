import pytest

from support import posts_app


@pytest.fixture(scope="module")
def press(tmp_path_factory):
    """The magazine, in this process, for one test module."""
    with posts_app.opened(tmp_path_factory.mktemp("magazine")) as app:
        yield app

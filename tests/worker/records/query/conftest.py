import pytest

from support import magazine


@pytest.fixture(scope="module")
def press(tmp_path_factory):
    """The magazine, in this process, for one test module."""
    with magazine.opened(tmp_path_factory.mktemp("magazine")) as app:
        yield app

from contextlib import ExitStack

import pytest

from support.offsite_site import OffsiteSite


@pytest.fixture
def host(tmp_path_factory):
    """Makes hosts, which are shut down after the test."""
    with ExitStack() as hosts:
        yield lambda place, **keys: hosts.enter_context(
            OffsiteSite(tmp_path_factory, place, **keys)
        )

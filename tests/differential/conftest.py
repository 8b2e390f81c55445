from dataclasses import dataclass
from pathlib import Path

import pytest

from support import mailbox as smtp
from support import posts_app
from support.oidc import oidc_provider
from support.pocketbase import POCKETBASE, add_superuser, serving
from support.server_pair import twins


@dataclass
class Original:
    folder: Path
    tokens: dict


@pytest.fixture(scope="module")
def mail():
    with smtp.mailbox() as box:
        yield box


@pytest.fixture(scope="module")
def provider():
    with oidc_provider() as running:
        yield running


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """The magazine's folder and its accounts' tokens, all made by PocketBase."""
    folder = tmp_path_factory.mktemp("magazine")
    add_superuser(POCKETBASE, folder)
    with serving(POCKETBASE, folder) as server:
        tokens = {**server.tokens, **posts_app.build(server)}
    return Original(folder, tokens)


@pytest.fixture(scope="module")
def both(original, tmp_path_factory):
    """Both servers, on copies of the magazine that last for one test module."""
    with twins(original.folder, tmp_path_factory.mktemp("twins"), original.tokens) as pair:
        yield pair

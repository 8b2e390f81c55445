import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.pocketbase import PCX_WORKER, POCKETBASE, add_superuser, serving
from support.server_pair import ServerPair


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """Both servers, each on its own copy of app/, started from an empty data folder."""
    with ExitStack() as running:
        servers = []
        for program in (POCKETBASE, PCX_WORKER):
            folder = tmp_path_factory.mktemp("shop") / "app"
            shutil.copytree(Path(__file__).with_name("app"), folder)
            add_superuser(program, folder)
            server = running.enter_context(serving(program, folder))
            server.tokens["ann"] = server.log_in("users", "ann@example.com")
            servers.append(server)
        yield ServerPair(*servers)

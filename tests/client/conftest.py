import io
import json
import os
import sys
from dataclasses import dataclass

import pytest

from pcx_client.cli import main
from pcx_worker.sdk.testing import start_app  # noqa: F401
from support.filtered_app import FilteredApp
from support.mailbox import mailbox
from support.worker import ROOT, Worker


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session")
def filtered_app(tmp_path_factory):
    with FilteredApp(tmp_path_factory.mktemp("client")) as worker:
        yield worker


@pytest.fixture(scope="session")
def chat(tmp_path_factory):
    """Chatcontext, whose `mail` gets the codes that its visitors log in with."""
    data_dir = tmp_path_factory.mktemp("chat") / "pb_data"
    with mailbox() as box:
        env = {"PYTHONDONTWRITEBYTECODE": "1"} | box.environment
        with Worker(ROOT / "apps/chatcontext", data_dir=data_dir, env=env) as worker:
            worker.mail = box
            yield worker


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A clean environment and working folder, with nothing of whoever runs the tests."""
    for name in [name for name in os.environ if name.startswith("PCX_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def pcx(capsys, monkeypatch):
    """Runs a command in this process, and checks its exit status."""

    def run(*words, status=0, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        words = [json.dumps(w) if isinstance(w, dict | list) else str(w) for w in words]
        outcome = Outcome(main(words), *capsys.readouterr())
        assert outcome.status == status, outcome
        return outcome

    return run


@pytest.fixture
def alice(filtered_app, home, monkeypatch):
    """A new account, which `pcx` runs as."""
    account = filtered_app.newcomer()
    monkeypatch.setenv("PCX_URL", filtered_app.url)
    monkeypatch.setenv("PCX_TOKEN", account.token)
    return account


@pytest.fixture(scope="module")
def tasks(start_app):  # noqa: F811
    app = start_app(ROOT / "apps/taskcontext")
    return app, app.account("ann")


@pytest.fixture
def ann(tasks, home, monkeypatch):
    """An account of taskcontext, which `pcx` runs as."""
    app, account = tasks
    monkeypatch.setenv("PCX_URL", app.url)
    monkeypatch.setenv("PCX_TOKEN", account.token)
    return account

import tempfile

import pytest

from support.in_process_app import InProcessApp


@pytest.fixture
def space(tmp_path):
    workspace = InProcessApp(tmp_path / "pb data é")
    yield workspace
    workspace.close()


@pytest.fixture
def spill_dir(tmp_path, monkeypatch):
    folder = tmp_path / "tmp"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder

import pytest

from support.notes_app import Notebook


@pytest.fixture(scope="session")
def notebook(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mcp")
    origins = "--origins", "https://assistant.example.com"
    with Notebook(folder, *origins, maintenance={"waitMs": 1000}) as worker:
        yield worker


@pytest.fixture
def alice(notebook):
    return notebook.newcomer()

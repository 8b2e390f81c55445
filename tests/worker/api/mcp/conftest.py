import pytest

from support.filtered_app import FilteredApp


@pytest.fixture(scope="session")
def filtered_app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mcp")
    origins = "--origins", "https://assistant.example.com"
    with FilteredApp(folder, *origins, maintenance={"waitMs": 1000}) as worker:
        yield worker


@pytest.fixture
def alice(filtered_app):
    return filtered_app.newcomer()

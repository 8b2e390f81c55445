"""A variable in `hookVariables`, or else one that the app's JavaScript reads, is left to it."""

import json

import pytest

from pcx_worker.config import parse_config
from pcx_worker.errors import StartupError
from pcx_worker.settings import environment


@pytest.fixture
def read(tmp_path, monkeypatch):
    def read(script, listed=None, **variables):
        config = {"authCollection": "users", "tables": {"notes": []}, "hookVariables": listed}
        (tmp_path / "pocketcontext.json").write_text(json.dumps(config))
        (tmp_path / "deploy.js").write_text(script)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        environment.leave_to_hooks(tmp_path, tmp_path / "pocketcontext.json")
        return environment.current()

    yield read
    environment.leave_to_hooks(tmp_path / "nothing", None)


@pytest.mark.parametrize(
    "script",
    [
        '$os.getenv("DESK_RATE_LIMITS")',
        "env(`${prefix}_RATE_LIMITS`)",
        "process.env.DESK_RATE_LIMITS",
    ],
)
def test_only_the_named_variable_is_left(read, script):
    given = read(script, DESK_RATE_LIMITS="false", BASE_URL="https://example.com")
    assert (given.rate_limits, given.base_url) == (None, "https://example.com")
    assert given.unthrottled


def test_a_word_in_a_comment_is_not_a_use(read):
    assert read("// DESK_RATE_LIMITS is the server's", DESK_RATE_LIMITS="true").rate_limits


def test_the_operators_client_stays_bound_to_the_domain(read):
    script = 'env("GOOGLE_CLIENT_ID"), env("GOOGLE_WORKSPACE_DOMAIN")'
    assert not read(script, DESK_GOOGLE_WORKSPACE_DOMAIN="example.com").workspace_domain
    given = read(script, PCX_GOOGLE_CLIENT_ID="id", PCX_GOOGLE_CLIENT_SECRET="secret")
    assert (given.google.id, given.workspace_domain) == ("id", "example.com")


@pytest.mark.parametrize(("listed", "base_url"), [([], "https://example.com"), (["BASE_URL"], "")])
def test_the_key_decides_whatever_the_scripts_name(read, listed, base_url):
    script = '$os.getenv("DESK_RATE_LIMITS")'
    given = read(script, listed, DESK_RATE_LIMITS="true", BASE_URL="https://example.com")
    assert (given.rate_limits, given.base_url) == (True, base_url)


def test_the_key_takes_only_variables_that_can_be_left():
    config = {"authCollection": "users", "tables": {"notes": []}, "hookVariables": ["BASEURL"]}
    with pytest.raises(StartupError, match=r'hookVariables\[0\]: found "BASEURL".*"BASE_URL"'):
        parse_config(json.dumps(config).encode())

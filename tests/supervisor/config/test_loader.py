import codecs
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcx_supervisor.config.loader import find_config, load_config, load_state_dir
from pcx_supervisor.config.model import AppConfig, Health, keys_of
from pcx_supervisor.errors import ConfigError
from support.deployment import BIN

TASKS = '[apps.tasks]\npath = "../apps/tâches à faire"\nlisten = "127.0.0.1:8091"\n'
DEALS = '[apps.deals]\npath = "../apps/deals"\n'


@pytest.fixture
def file(tmp_path):
    (tmp_path / "etc").mkdir()
    return tmp_path.resolve() / "etc" / "apps.toml"


def load(file, content):
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_config(file)


def problems(file, content):
    with pytest.raises(ConfigError) as raised:
        load(file, content)
    return [problem.removeprefix(str(file)) for problem in raised.value.problems]


def test_path_and_listen_are_enough(file):
    app = load(file, TASKS).apps["tasks"]
    root = file.parents[1]
    assert app.path == root / "apps" / "tâches à faire"
    assert app.data_dir == root / "var" / "apps" / "tasks" / "pb_data"
    assert (app.url, app.start, app.version_pin) == ("http://127.0.0.1:8091", "always", "warn")
    assert app.health == Health(interval=2, timeout=5, failures=3)


def test_an_app_overrides_the_defaults_key_by_key(file):
    defaults = """[defaults]
        memory_limit = "512MiB"
        health = { interval = "1m30s", failures = 9 }
        env = { A = "1", B = "2" }
        google = { workspace_domain = "example.com" }
    """
    own = """memory_limit = "off"
        health.failures = 4
        env.B = "3"
        google = { client_id = "id", client_secret_file = "tasks.secret" }
    """
    app = load(file, defaults + TASKS + own).apps["tasks"]
    assert (app.memory_limit, app.health.interval, app.health.failures) == (None, 90, 4)
    assert app.env == {"A": "1", "B": "3"}
    assert app.google.workspace_domain == "example.com"
    assert app.google.client_secret_file == file.parent / "tasks.secret"


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + TASKS.encode(),
        TASKS.replace("\n", "\r\n").encode(),
        TASKS.replace("\n", "\r").encode(),
        TASKS.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + TASKS.encode("utf-16-be"),
        TASKS.encode("utf-16-le"),
        TASKS.encode("utf-32"),
    ],
    ids=["bom", "crlf", "cr", "utf-16", "utf-16-be", "utf-16 without a mark", "utf-32"],
)
def test_a_file_reads_the_same_however_it_was_saved(file, saved):
    assert load(file, saved) == load(file, TASKS)


def test_a_legacy_encoding_is_named_and_not_guessed(file):
    assert problems(file, TASKS.encode("cp1252")) == [
        ":2: byte 0xE2 is not valid UTF-8; save the file as UTF-8"
    ]


def test_an_empty_file_is_a_mistake_and_not_a_wish_to_stop_every_app(file):
    assert problems(file, "# nothing\n")[0].startswith(" is empty")


def test_a_locale_that_cannot_spell_a_path_is_named(file):
    file.write_bytes(TASKS.encode())
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [BIN / "pcx-supervisor", "--config", file, "check"]
    ran = subprocess.run(command, env=ascii_only, capture_output=True, text=True)
    # macOS spells paths in UTF-8 under every locale, and goes on to miss the folder.
    cause = "is not a folder" if sys.platform == "darwin" else "run with LC_ALL=C.UTF-8"
    assert (ran.returncode, cause in ran.stdout + ran.stderr) == (1, True), ran


@pytest.mark.parametrize(
    ("addition", "place", "remedy"),
    [
        ('memory_limt = "1GiB"', ":4: apps.tasks.memory_limt", 'did you mean "memory_limit"?'),
        ("memory_limit = 512", ":4: apps.tasks.memory_limit", '"512MiB"'),
        ('idle_stop = "15"', ":4: apps.tasks.idle_stop", '"15m"'),
        ('start = "lazy"', ":4: apps.tasks.start", '"always" or "on-demand"'),
        ("health = { failures = true }", ":4: apps.tasks.health.failures", "a whole number"),
        ("health = 3", ":4: apps.tasks.health", "a table"),
        ("[apps.tasks.backups]\n\nkeep = 0", ":6: apps.tasks.backups.keep", "1 or more"),
        ('public_url = "tasks.example.com"', ":4: apps.tasks.public_url", "https://"),
        ("env = { PORT = 25 }", ":4: apps.tasks.env", "double quotes"),
        ('google = { client_id = "x" }', ":4: apps.tasks.google.client_secret_file", "add client"),
        ('state_dir = "x"', ":4: apps.tasks.state_dir", "move it under [supervisor]"),
        ("port = 80", ":4: apps.tasks.port", "write listen ="),
        ('data_dir = ".."', ":4: apps.tasks.data_dir", "holds only data"),
        (DEALS, ":4: apps.deals.listen", 'add listen = "127.0.0.1:8091"'),
        (DEALS + "listen = 8092", ":6: apps.deals.listen", '"127.0.0.1:8091"'),
        (DEALS + 'listen = "127.0.0.1:70000"', ":6: apps.deals.listen", "1 to 65535"),
        (DEALS + 'listen = "localhost:8091"', ":6: apps.deals.listen", "also used by apps.tasks"),
        (DEALS + 'listen = "0.0.0.0:8091"', ":6: apps.deals.listen", "a port of its own"),
        (
            DEALS + 'listen = "[::1]:8091"\ndata_dir = "../var/apps/tasks/pb_data/deals"',
            ":7: apps.deals.data_dir",
            "overlaps the data folder of apps.tasks",
        ),
        ('[apps."../x"]', ":4: apps.../x", "letters, digits"),
        ('[app.deals]\npath = "x"', ":4: app", 'did you mean "apps"?'),
        ('[deals]\npath = "x"', ":4: deals", "did you mean [apps.deals]?"),
        ('[supervisor]\nmetrics = "0.0.0.0:9464"', ":5: supervisor.metrics", "loopback"),
        ('[supervisor]\nmetrics = "127.0.0.1:8091"', ":5: supervisor.metrics", "apps.tasks"),
        ("idle_stop = 15m", ":4: idle_stop", "double quotes"),
        ("user = “pcx”", ":4: user", "typographic quotes"),
        ('user\u00a0= "pcx"', ":4:", "no-break space"),
        ('env_file = "C:\\pcx\\tasks.env"', ":4: env_file", "forward slashes"),
        ('user = "pcx', ":4: user", "close the double quote"),
        ("[apps.tasks]", ":4:", "already set"),
    ],
)
def test_a_mistake_gives_the_line_the_key_and_the_remedy(file, addition, place, remedy):
    problem = problems(file, TASKS + addition + "\n")[0]
    assert problem.startswith(place)
    assert remedy in problem


def test_two_apps_cannot_share_data_through_a_link_or_the_defaults(file):
    two = TASKS + DEALS + 'listen = "127.0.0.1:8092"\n'
    (file.parent / "link").symlink_to("../var/apps/tasks/pb_data")
    assert "overlaps" in problems(file, two + 'data_dir = "link"')[0]
    inherited = problems(file, '[defaults]\ndata_dir = "/srv/data"\n' + two)
    assert inherited[0].startswith(":2: defaults.data_dir: /srv/data overlaps")


def test_every_mistake_is_reported_at_once(file):
    found = problems(file, "[defaults]\nstart = 1\n" + TASKS + "usr = 1\n" + DEALS)
    assert [problem.split(": ")[1] for problem in found] == [
        "defaults.start",
        "apps.tasks.usr",
        "apps.deals.listen",
    ]


def test_no_message_repeats_a_secret(file):
    for line in ('google = { client_secret = "hunter2" }', "env = { KEY = hunter2 }"):
        assert "hunter2" not in str(problems(file, TASKS + line))


def test_the_state_folder_is_found_despite_other_mistakes(file):
    file.write_text('[supervisor]\nstate_dir = "/srv/pcx"\nmetrics = 1\n[apps.x]\nwrong = 1\n')
    assert load_state_dir(file) == Path("/srv/pcx")


def test_the_flag_beats_the_variable_which_beats_the_working_folder(file, monkeypatch):
    file.touch()
    monkeypatch.chdir(file.parents[1])
    monkeypatch.delenv("PCX_CONFIG", raising=False)
    assert find_config(None) == file
    monkeypatch.setenv("PCX_CONFIG", "/from/variable.toml")
    assert find_config(None) == Path("/from/variable.toml")
    assert find_config(Path("/from/flag.toml")) == Path("/from/flag.toml")


keys = st.sampled_from([*keys_of(AppConfig), "health.timeout", "google.client_id", "env.A", "x"])
literals = st.sampled_from(
    ["1", "-1", "1e999", "true", "[]", "[[1]]", "{}", "{ a = 1 }", "1979-05-27", '"\\u0000"']
) | st.text("09:.[]/~ %smhKiB-x", max_size=12).map('"{}"'.format)
headers = st.sampled_from(["[apps.a]", "[[apps.b]]", "[apps]", "[defaults]", "[[supervisor]]"])
lines = headers | st.tuples(keys, literals).map(" = ".join) | st.text(max_size=8)


@settings(max_examples=300)
@given(st.lists(lines, max_size=5).map(lambda rest: TASKS + "\n".join(rest)) | st.binary())
def test_any_file_loads_or_is_refused_by_name(file, content):
    try:
        assert load(file, content).file == file
    except ConfigError as error:
        assert all(problem.startswith(str(file)) for problem in error.problems)


def test_a_value_in_place_of_a_table_is_one_mistake_however_many_apps_inherit_it(file):
    [problem] = problems(file, f'[defaults]\noffsite = "file:///mnt"\n{TASKS}')
    assert "a table such as [defaults.offsite]" in problem

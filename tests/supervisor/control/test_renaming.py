import io
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from pcx_supervisor.config.document import Document
from pcx_supervisor.config.editing import edit_app
from pcx_supervisor.errors import SupervisorError


@pytest.fixture
def tasks(site):
    site.add_stand_in("tasks")
    site.launch().wait_for("tasks", "ready")
    (site.data("tasks") / "mark").write_text("mine")
    return site


def rename_in_file(site):
    site.apps["work"] = site.apps.pop("tasks")
    site.save()


@pytest.mark.parametrize("folder_too", [False, True])
def test_a_reload_refuses_a_renamed_app_and_names_the_remedy(tasks, folder_too):
    if folder_too:
        tasks.source("tasks").rename(tasks.source("work"))
        tasks.apps["tasks"]["path"] = "../apps/work"
    rename_in_file(tasks)
    for ran in (tasks.cli("reload"), tasks.cli("check")):
        assert (ran.status, "pcx-supervisor rename tasks work" in ran.out + ran.err) == (1, True)
    assert tasks.status("tasks")["state"] == "ready"
    assert "work is ready" in tasks.do("rename", "tasks", "work")
    assert (tasks.data("work") / "mark").read_text() == "mine"


def test_a_new_supervisor_does_not_start_a_renamed_app_empty(tasks):
    tasks.shut_down(signal.SIGTERM)
    rename_in_file(tasks)
    assert "rename tasks work" in tasks.launch().wait_for("work", "backoff")["reason"]
    assert not (tasks.data("work") / "data.db").exists()
    tasks.do("rename", "tasks", "work")
    assert (tasks.data("work") / "mark").exists()
    assert tasks.get("work")


def test_rename_edits_the_file_and_keeps_the_port_open(tasks):
    address = ("127.0.0.1", tasks.port("tasks"))
    with ThreadPoolExecutor(1) as pool:
        renaming = pool.submit(tasks.do, "rename", "tasks", "work")
        for _ in range(1000):
            socket.create_connection(address).close()
            if renaming.done():
                break
        renaming.result()
    assert "[apps.work]" in tasks.config.read_text()
    assert "renamed from tasks" in tasks.do("history", "work")
    assert len(tasks.history("work")) == 3


def test_a_rename_onto_other_data_changes_nothing(tasks):
    tasks.data("work").mkdir(parents=True)
    (tasks.data("work") / "data.db").write_text("other")
    before = tasks.config.read_bytes()
    assert "holds another app's data" in tasks.cli("rename", "tasks", "work").err
    assert 'did you mean "tasks"' in tasks.cli("rename", "task", "other").err
    assert "63 letters" in tasks.cli("rename", "tasks", "../up").err
    assert tasks.config.read_bytes() == before
    assert tasks.get("tasks")


def test_remove_asks_and_moves_the_data_aside_so_that_the_name_can_begin_anew(tasks, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert tasks.cli("remove", "tasks").status == 1
    assert tasks.get("tasks")
    tasks.do("remove", "tasks", "--yes")
    assert "apps.tasks" not in tasks.config.read_text()
    assert [each.read_text() for each in tasks.state.glob("removed/tasks-*/*/mark")] == ["mine"]
    rename_in_file(tasks)
    assert "work is ready" in tasks.do("reload")


FILE = """[defaults]
# Zoë's
[apps."a"] # first
path = "a"
[apps.a.env]
X = "1"

# Second
[apps.ab]
path = "apps.a"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("c", FILE.replace('apps."a"', "apps.c").replace("apps.a.env", "apps.c.env")),
        (None, '[defaults]\n# Second\n[apps.ab]\npath = "apps.a"\n'),
    ],
    ids=["rename", "remove"],
)
def test_an_edit_keeps_the_rest_of_the_file(tmp_path, encoding, new, expected):
    file = tmp_path / "apps.toml"
    file.write_text(FILE, encoding, newline="\r\n")
    edit_app(Document(file), "a", new)
    assert file.read_bytes() == expected.replace("\n", "\r\n").encode(encoding)


def test_an_app_written_inline_is_left_to_the_operator(tmp_path):
    file = tmp_path / "apps.toml"
    file.write_text('[apps]\na = { path = "a" }\n')
    with pytest.raises(SupervisorError, match="rename it there yourself"):
        edit_app(Document(file), "a", "b")

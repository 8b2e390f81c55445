"""The installed command, as a process of its own."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

from pcx_worker import __version__
from support.filtered_app import create, rows
from support.worker import BIN

PCX = str(BIN / "pcx")


def on_terminal(*words, answers=(), columns=100):
    """Returns the exit status and the screen. Each answer is typed once its prompt shows.

    An answer may be a function, for what is not known before.
    """
    near, far = pty.openpty()
    streams = {"stdin": far, "stdout": far, "stderr": far}
    environment = os.environ | {"COLUMNS": str(columns), "NO_COLOR": "1", "TERM": "xterm"}
    screen, waiting = b"", list(answers)
    with subprocess.Popen([PCX, *words], env=environment, start_new_session=True, **streams) as run:
        os.close(far)
        with suppress(OSError):  # Linux ends a terminal's output with EIO
            while chunk := os.read(near, 65536):
                screen += chunk
                if waiting and waiting[0][0].encode() in screen:
                    _, answer = waiting.pop(0)
                    os.write(near, f"{answer() if callable(answer) else answer}\n".encode())
    os.close(near)
    return run.returncode, screen.decode()


def test_a_query_imports_only_the_client_and_the_standard_library(alice):
    script = (
        "import sys; before = set(sys.modules); from pcx_client.cli import main; "
        "assert main(['sql', 'SELECT 1']) == 0; "
        "print(*{name.split('.')[0] for name in sys.modules.keys() - before}"
        " - sys.stdlib_module_names)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.splitlines()[-1] == "pcx_client"


def test_a_terminal_gets_a_table_that_stored_text_cannot_drive(alice):
    create(alice, title="\x1b]0;hello\x07 [red]plain", stars=4)
    status, screen = on_terminal("sql", "SELECT title, stars FROM notes")
    assert status == 0
    assert r"\u001b]0;hello\u0007 [red]plain" in screen
    assert "─" in screen
    assert screen.endswith("1 row\r\n")


def test_a_terminal_is_asked_for_credentials_and_before_a_delete(alice, monkeypatch):
    monkeypatch.delenv("PCX_TOKEN")
    answers = [("Email:", alice.email), ("Password:", alice.password)]
    status, screen = on_terminal("login", answers=answers)
    assert (status, alice.password in screen) == (0, False)
    note = create(alice, title="One")
    assert on_terminal("delete", "notes", note["id"], answers=[("[y/N]", "")])[0] == 1
    assert on_terminal("delete", "notes", note["id"], answers=[("[y/N]", "y")])[0] == 0
    assert rows(alice, "SELECT id FROM notes") == []


def test_a_terminal_is_asked_for_the_mailed_code(chat):
    address = "terminal@example.com"
    answers = [("Email:", address), ("Code:", lambda: chat.mail.take_code(address))]
    status, screen = on_terminal("--url", chat.url, "login", "--otp", answers=answers)
    assert (status, f"as {address}" in screen) == (0, True)


def test_the_version_is_the_servers():
    assert subprocess.check_output([PCX, "--version"], text=True) == f"pcx {__version__}\n"


def test_json_is_utf8_whatever_the_locale(alice):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "東京".encode() in subprocess.check_output(
        [PCX, "sql", "SELECT '東京'"], env=environment
    )


def test_a_reader_that_leaves_early_causes_no_traceback(alice):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([PCX, "sql", "SELECT printf('%500000d', 1)"], **pipes) as run:
        run.stdout.close()
        assert run.stderr.read() == b""

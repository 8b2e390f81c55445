import json
import os
import subprocess
import sys

PROGRAM = """
import sys
from pcx_worker.log import log
try:
    1 / 0
except ZeroDivisionError:
    log.exception("failed", text="two\\nlines")
assert sys.stderr.isatty() or not {"rich", "structlog"} & sys.modules.keys()
"""


def test_an_error_is_one_json_line_and_loads_no_terminal_library():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True)
    (line,) = map(json.loads, done.stderr.splitlines())
    assert (line["level"], line["text"]) == ("error", "two\nlines")
    assert "ZeroDivisionError" in line["exception"]


def test_a_terminal_gets_readable_lines():
    screen, terminal = os.openpty()
    subprocess.run([sys.executable, "-c", PROGRAM], stderr=terminal, check=True)
    shown = os.read(screen, 10_000).decode()
    os.close(screen)
    os.close(terminal)
    assert "failed" in shown.splitlines()[0]
    assert shown.splitlines()[-1] == "ZeroDivisionError: division by zero"

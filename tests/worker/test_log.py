import json
import os
import subprocess
import sys

import pytest

from pcx_worker.log import log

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


@pytest.mark.parametrize("write", [log.error, log.exception])
def test_exc_info_adds_a_traceback(capsys, write):
    try:
        raise KeyError("lost")
    except KeyError as error:
        causes = [error, sys.exc_info()]
        write("failed", exc_info=True)
        write("quiet", exc_info=False)
    for cause in causes:
        write("failed", exc_info=cause)
    lines = list(map(json.loads, capsys.readouterr().err.splitlines()))
    assert lines.pop(1).keys() == {"event", "level", "timestamp"}
    assert [line["exception"].splitlines()[-1] for line in lines] == ["KeyError: 'lost'"] * 3
    assert not any("exc_info" in line for line in lines)


def test_a_value_that_json_cannot_hold_does_not_fail_the_caller():
    log.info("totals", by_pair={(1, 2): 3})

import json
import subprocess
import sys

PROGRAM = """
import sys
from pcx_worker.log import log
try:
    1 / 0
except ZeroDivisionError:
    log.exception("failed", text="two\\nlines")
assert "rich" not in sys.modules
import rich
"""


def test_an_error_is_one_json_line_and_loads_no_terminal_library():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True)
    (line,) = map(json.loads, done.stderr.splitlines())
    assert (line["level"], line["text"]) == ("error", "two\nlines")
    assert "ZeroDivisionError" in line["exception"]

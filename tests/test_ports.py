"""The ports that tests give to their servers."""

import subprocess
import sys
from pathlib import Path

from support.ports import free_port


def test_another_test_process_gets_other_ports():
    ours = {free_port() for _ in range(150)}
    script = "from support.ports import free_port; print(*(free_port() for _ in range(150)))"
    said = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
    assert len(ours | set(map(int, said.split()))) == 300

import subprocess
import sys

BOOT = """
import sys
from pathlib import Path
from pcx_worker.lifecycle.launch import boot
from pcx_worker.options import Options

folders = (Path(f"pb_{name}") for name in ("data", "migrations", "hooks", "public"))
boot(Options(*folders, Path("pocketcontext.json")), "never").closing.close()
print(*sys.modules)
"""
ONLY_WHEN_USED = {
    *("quart", "jinja2", "werkzeug", "authlib", "pcx_worker.api.oauth.views"),
    *("jwt", "cryptography", "httpx", "smtplib", "obstore", "PIL", "sqlglot"),
}


def test_a_start_loads_no_library_that_only_some_requests_need(notes):
    loaded = subprocess.check_output([sys.executable, "-c", BOOT], cwd=notes.folder, text=True)
    assert sorted(ONLY_WHEN_USED.intersection(loaded.split())) == []

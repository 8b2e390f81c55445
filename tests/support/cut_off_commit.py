"""A hook that signals its own process after a commit's last frame, before SQLite counts it.

It does so in the route `/cut-off-commit`, and in a command that names `EMAIL`.
"""

EMAIL = "cut-off@example.com"

_HOOK = """
import signal
import sys

import apsw

class Log(apsw.VFSFile):
    def xWrite(self, data, offset):
        super().xWrite(data, offset)
        # A frame's header follows its page. Only a commit's holds the size of the database.
        if len(data) == 24 and any(data[4:8]):
            signal.raise_signal(signal.{signal})

class Files(apsw.VFS):
    def xOpen(self, name, flags):
        return Log("", name, flags)

def setup(app):
    @app.route("POST", "/cut-off-commit")
    def commit(e):
        files = Files("signalling", "")
        connection = apsw.Connection(str(app.data_dir / "data.db"), vfs="signalling")
        connection.set_busy_timeout(60_000)
        connection.execute("CREATE TABLE cut_off AS SELECT randomblob(500000)")

    if "{email}" in sys.argv:
        commit(None)
"""


def hook(signal):
    return _HOOK.format(signal=signal, email=EMAIL)

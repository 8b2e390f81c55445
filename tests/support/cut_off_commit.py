"""An app's route that stops its worker after a commit's last frame, before SQLite counts it."""

HOOK = """
import signal

import apsw

class Log(apsw.VFSFile):
    def xWrite(self, data, offset):
        super().xWrite(data, offset)
        # A frame's header follows its page. Only a commit's holds the size of the database.
        if len(data) == 24 and any(data[4:8]):
            signal.raise_signal(signal.SIGSTOP)

class Files(apsw.VFS):
    def xOpen(self, name, flags):
        return Log("", name, flags)

def setup(app):
    @app.route("POST", "/freeze-in-commit")
    def freeze(e):
        files = Files("freezing", "")
        connection = apsw.Connection(str(app.data_dir / "data.db"), vfs="freezing")
        connection.set_busy_timeout(60_000)
        connection.execute("CREATE TABLE cut_off AS SELECT randomblob(50000)")
"""

"""A real supervisor that runs the notes app, and the means to move that from release to release."""

import itertools
import json
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from support.deployment import PATIENCE, Deployment, eventually
from support.lifecycle_app import LifecycleApp, columns, log_in, query
from support.traffic import Traffic

# Keeps a migration waiting, in the real run only, until the test lets it go.
PARK = (
    "marks = app.data_dir.parent",
    'app.rehearsal or (marks / "parked").touch()',
    'while not app.rehearsal and not (marks / "go").exists(): time.sleep(0.01)',
)


class NotesSite(Deployment):
    def __init__(self, factory, *, data=True, maintenance=(), **keys):
        """`factory` is pytest's `tmp_path_factory`."""
        super().__init__(factory.mktemp("site") / "Zoë's site")
        self.app = LifecycleApp(self.source("notes"), **dict(maintenance))
        self.pb_data = self.data("notes")
        self.home = self.pb_data.parent
        self._numbers = itertools.count(10)
        self._commands = ThreadPoolExecutor(2)
        if data:
            self.app.give_data(factory, self.pb_data)
        self.add("notes", health={"interval": "500ms", "timeout": "20s"}, **keys)
        self.client = httpx.Client(
            base_url=f"http://127.0.0.1:{self.port('notes')}",
            headers={"Connection": "close"},
            timeout=PATIENCE,
            trust_env=False,
            verify=False,
        )

    def serve(self, **options):
        self.launch(**options).wait_for("notes", "ready")
        return self

    def next_release(self, *statements):
        """Changes the source's code, and adds a migration. Both are named by what is returned."""
        number = next(self._numbers)
        name = f"field{number}"
        self.app.set_code(name)
        self.app.add_field(number, name, *statements)
        return name

    def reset_source(self):
        """Makes the source the same as the release that is serving."""
        release = self.home / "releases" / self.status("notes")["release"]
        for folder in ("pb_migrations", "pb_hooks"):
            shutil.rmtree(self.app.folder / folder)
            (self.app.folder / folder).mkdir()
            for file in (release / folder).iterdir():
                self.app.write(f"{folder}/{file.name}", file.read_text())
        self.app.save_config()
        for mark in ("parked", "go"):
            (self.home / mark).unlink(missing_ok=True)

    def later(self, *arguments):
        return self._commands.submit(self.cli, *arguments)

    def await_parked(self):
        eventually((self.home / "parked").exists, "the migration to begin")

    def unpark(self):
        (self.home / "go").touch()

    def traffic(self, *, readers=False):
        return Traffic(self.port("notes"), log_in(self.client) if readers else None)

    def code(self):
        return self.get("notes", "/who")["code"]

    def has_release(self, name):
        """Whether it serves that release or an earlier one. Fails if it is a mixture."""
        migrated = query(self.pb_data, f"SELECT 1 FROM _migrations WHERE file LIKE '%_{name}.py'")
        signs = {self.code() == name, name in columns(self.pb_data), bool(migrated)}
        assert len(signs) == 1
        assert query(self.pb_data, "PRAGMA integrity_check") == [("ok",)]
        return signs.pop()

    def leftovers(self):
        """What an operation that has ended should have cleared away."""
        private = self.pb_data / ".pcx"
        names = ("hold", "rehearsal", "incoming", "retained/changeover")
        unfinished = [
            folder
            for folder in self.home.glob("backups/*")
            if not (folder / "manifest.json").exists() and folder.suffix != ".damaged"
        ]
        paths = [self.home / "journal.json", *(private / name for name in names), *unfinished]
        return [path for path in paths if path.exists()]


class SabotagedSite(NotesSite):
    """Its supervisor skips rehearsals, and kills on request; see step_killer.py."""

    def revive(self):
        step_killer = Path(__file__).with_name("step_killer.py")
        return self.serve(prefix=[sys.executable, step_killer, self.root / "plan"])

    def interrupt(self, *command, victim, before):
        """The command's outcome, once the app serves again."""
        target = self.status("notes")["pid"] if victim == "old" else victim
        (self.root / "plan").write_text(json.dumps({"before": before, "victim": target}))
        ran = self.cli(*command)
        assert not (self.root / "plan").exists(), ran
        if victim == "supervisor":
            assert self.process.wait(PATIENCE) == -signal.SIGKILL
            self.revive()
        return ran

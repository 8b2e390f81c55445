"""Follows docs/tutorial.md: writes its files, runs its commands, and expects what it shows."""

import os
import re
import subprocess

from support.deployment import PATIENCE, eventually
from support.ports import free_port
from support.worker import BIN, ROOT

BLOCK = re.compile(r"(?:`([^`\n]+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.M | re.S)


class Reader:
    def __init__(self, home):
        self.folder = home / "project"
        self.folder.mkdir()
        self.address = f"127.0.0.1:{free_port()}"
        self.env = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "HOME": str(home)}
        self.supervisor = None
        self._exports = home / "exports"
        self._exports.touch()

    def type(self, commands):
        commands = commands.replace("127.0.0.1:8091", self.address)
        script = f". '{self._exports}'\n{commands}\nexport -p > '{self._exports}'"
        done = self._run("bash", "-euc", script)
        assert done.returncode == 0, commands + done.stdout
        return done.stdout

    def start_supervisor(self):
        config = self.folder / "etc" / "apps.toml"
        config.write_text(re.sub(r"127\.0\.0\.1:\d+", self.address, config.read_text()))
        self.supervisor = subprocess.Popen(["pcx-supervisor", "run"], cwd=self.folder, env=self.env)
        eventually(lambda: "ready" in self._run("pcx-supervisor", "status").stdout, "the app")

    def _run(self, *command):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, cwd=self.folder, env=self.env, **output)


def test_the_tutorial_leads_to_a_filtered_app_upgraded_while_it_runs(tmp_path):
    reader, shown = Reader(tmp_path), ""
    try:
        for path, language, text in BLOCK.findall((ROOT / "docs" / "tutorial.md").read_text()):
            if language == "text":
                assert text.strip() in shown
            elif language != "sh":
                (reader.folder / path).write_text(text)
            elif text == "pcx-supervisor run\n":
                reader.start_supervisor()
            else:
                shown = reader.type(text)
        assert "ben@example.com" in shown
    finally:
        if reader.supervisor:
            reader.supervisor.terminate()
            reader.supervisor.wait(PATIENCE)

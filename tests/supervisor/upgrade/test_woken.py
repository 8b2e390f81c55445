"""An on-demand app that is idle when an operation begins, and is woken during the rehearsal."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

from support.deployment import BIN, eventually
from support.lifecycle_app import NOTES, titles
from support.upgrade_deployment import NotesSite

# Keeps a boot waiting until the test makes the file of its stage.
HOOK = """
import time

def setup(app):
    def park(name):
        (MARKS / f"{name}.parked").touch()
        while not (MARKS / f"{name}.go").exists():
            time.sleep(0.01)

    @app.on.serve()
    def serve(e):
        park("rehearsal" if app.rehearsal else STAGE)
        e.next()
"""


def test_a_start_is_not_cut_short_and_its_writes_wait_as_they_would_have_queued(tmp_path_factory):
    site = NotesSite(tmp_path_factory, maintenance={"waitMs": 0}, start="on-demand")

    def park_as(stage):
        header = f"import pathlib\nMARKS, STAGE = pathlib.Path({str(site.home)!r}), {stage!r}\n"
        site.app.write("pb_hooks/stopping_idle.py", header + HOOK)

    def parked(stage):
        eventually((site.home / f"{stage}.parked").exists, f"the {stage} to park")
        return (site.home / f"{stage}.go").touch

    def write(title):
        return clients.submit(site.client.post, NOTES, json={"title": title})

    park_as("start")
    with ThreadPoolExecutor() as clients, site:
        site.launch().wait_for("notes", "idle")
        name = site.next_release()
        park_as("boot")
        command = [BIN / "pcx-supervisor", "--config", site.config, "upgrade", "notes"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as upgrade:
            end_rehearsal = parked("rehearsal")
            waking = write("waking")
            end_start = parked("start")
            end_rehearsal()
            assert any("Waiting for the worker" in line for line in upgrade.stdout)
            end_start()

            end_boot = parked("boot")
            assert (waking.result().status_code, site.code()) == (200, "one")
            held = write("held")
            # Gives the write time to arrive.
            assert site.code() == "one"
            end_boot()
            upgrade.communicate()
        assert (upgrade.returncode, held.result().status_code) == (0, 200)
        assert titles(site.pb_data) == ["held", "waking"]
        assert site.has_release(name)
        assert site.leftovers() == []

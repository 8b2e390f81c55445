"""Hosts that run apps with `offsite`, and Litestream from the tests' environment."""

import contextlib
import os
import time

import psutil

from support.deployment import BIN, Deployment, eventually
from support.lifecycle_app import NOTES, titles
from support.upgrade_deployment import NotesSite


class OffsiteHost(Deployment):
    def offsite_keys(self, place):
        """The `offsite` of an app that sends each write to a folder or a bucket of support.s3."""
        if isinstance(place, os.PathLike):
            where = {"url": f"file://{place}"}
        else:
            lines = (f"{name}={value}\n" for name, value in place.environment.items())
            self.config.with_name("offsite.env").write_text("".join(lines))
            where = {"url": f"s3://{place.name}/pcx", "env_file": "offsite.env"}
        return where | {"continuous": True, "drill_every": "off"}

    def launch(self, env=None, **options):
        path = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        return super().launch(path | (env or {}), **options)

    def offsite(self, name="notes"):
        return self.status(name)["offsite"]

    def await_sent(self, name="notes", before=None):
        """Waits until all that was written before now, or before that time, is offsite."""
        began = before or time.time()

        def is_sent():
            waited = time.time() - began
            return self.offsite(name)["lag_seconds"] + 0.1 < waited

        eventually(is_sent, "the writes to be sent")


class OffsiteSite(OffsiteHost, NotesSite):
    def __init__(self, factory, place, *, data=True, offsite=(), **keys):
        super().__init__(factory, data=data, **keys)
        self.apps["notes"]["offsite"] = self.offsite_keys(place) | dict(offsite)
        self.save()

    def __exit__(self, *failure):
        self.client.close()
        super().__exit__(*failure)

    def note(self, title):
        status, record = self.http("notes", NOTES, {"title": title})
        assert status == 200, record
        return record

    def titles(self):
        return titles(self.pb_data)

    def litestreams(self):
        found = []
        for child in psutil.Process(self.process.pid).children():
            with contextlib.suppress(psutil.Error):
                found += [child] if "replicate" in child.cmdline() else []
        return found

    def die(self):
        """Kills the supervisor and all its processes at once, as the loss of the host would."""
        supervisor = psutil.Process(self.process.pid)
        supervisor.suspend()
        for process in [*supervisor.children(recursive=True), supervisor]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

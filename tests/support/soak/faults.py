"""What the soak does to a deployment. Each fault returns once the apps should be well again."""

import contextlib
import os
import random
import signal
import subprocess
import time
from typing import NamedTuple

import psutil

from support.deployment import BIN, PATIENCE, Deployment, eventually, is_gone
from support.s3 import Proxy
from support.soak.load import Load

MIGRATION = """
from pcx_worker.sdk import Collection, TextField

def up(app):
    app.save(Collection("added_{number}", [TextField("text")]))
"""
# Lines of `upgrade`'s output, from the first step that leaves something to undo.
UPGRADE_STEPS = ("Holding", "Backing up", "Migrating", "Probing", "Handing over", "Checking")


class Target(NamedTuple):
    site: Deployment
    load: Load
    bucket: Proxy
    app: str
    chance: random.Random

    @property
    def pid(self):
        return self.site.wait_for(self.app, "ready")["pid"]


def pause_worker(target):
    _pause(target.pid, target.chance)


def pause_supervisor(target):
    _pause(target.site.process.pid, target.chance)


def lock_and_unlock(target):
    target.site.do("lock", target.app)
    time.sleep(target.chance.random())
    target.site.do("unlock", target.app)


def back_up(target):
    target.site.do("backup", target.app)


def lose_bucket(target):
    """The bucket stays away through the next faults, until it is regained."""
    target.chance.choice([target.bucket.refuse, target.bucket.drop, target.bucket.hang])()


def regain_bucket(target):
    target.bucket.mend()


def restart(target):
    target.site.do("restart", target.app)


def upgrade(target):
    _add_migration(target)
    assert "upgraded to release" in target.site.do("upgrade", target.app)


def kill_worker(target):
    pid = target.pid
    with target.load.killing_worker(target.app):
        os.kill(pid, signal.SIGKILL)
        target.site.wait_for(target.app, "ready", other_than=pid)


def freeze_worker(target):
    """The health policy is strict only meanwhile, so that a slow machine costs no other worker."""
    pid = target.pid
    with target.load.killing_worker(target.app):
        _set_health(target, {"timeout": "1s", "failures": 1})
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGSTOP)
        eventually(lambda: is_gone(pid), "the frozen worker to be killed")
        _set_health(target, {})
        target.site.wait_for(target.app, "ready", other_than=pid)


def kill_worker_in_upgrade(target):
    data = str(target.site.data(target.app))
    with target.load.killing_worker(target.app):
        with _upgrading(target), contextlib.suppress(psutil.NoSuchProcess):
            children = psutil.Process(target.site.process.pid).children()
            target.chance.choice([child for child in children if data in _words_of(child)]).kill()
        target.site.wait_for(target.app, "ready")


def kill_supervisor(target):
    with target.load.excusing(*target.site.apps):
        _replace_supervisor(target.site)


def kill_supervisor_in_upgrade(target):
    with target.load.excusing(*target.site.apps), _upgrading(target):
        _replace_supervisor(target.site)


GENTLE = (pause_worker, pause_supervisor, lock_and_unlock, back_up, lose_bucket, regain_bucket)
REPLACING = (restart, upgrade, kill_worker, freeze_worker, kill_worker_in_upgrade)
TO_THE_SUPERVISOR = (kill_supervisor, kill_supervisor_in_upgrade)


def _pause(pid, chance):
    os.kill(pid, signal.SIGSTOP)
    try:
        time.sleep(chance.random())
    finally:
        os.kill(pid, signal.SIGCONT)


def _set_health(target, policy):
    target.site.apps[target.app]["health"] = policy
    target.site.save()
    target.site.do("reload")


def _add_migration(target):
    folder = target.site.source(target.app) / "pb_migrations"
    number = 1000 + len(list(folder.glob("*.py")))
    (folder / f"{number}_soak.py").write_text(MIGRATION.format(number=number))


@contextlib.contextmanager
def _upgrading(target):
    """Enters the block at a step of an upgrade, which may then fail."""
    _add_migration(target)
    step = target.chance.choice(UPGRADE_STEPS)
    command = [BIN / "pcx-supervisor", "--config", target.site.config, "upgrade", target.app]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **streams) as client:
        said = ""
        while step not in said:
            line = client.stdout.readline()
            assert line, f"the upgrade ended before {step!r}:\n{said}"
            said += line
        yield
        client.communicate(timeout=PATIENCE)


def _replace_supervisor(site):
    family = [child.pid for child in psutil.Process(site.process.pid).children(recursive=True)]
    site.shut_down(signal.SIGKILL)
    site.launch()
    for name in site.apps:
        site.wait_for(name, "ready")
    eventually(lambda: all(map(is_gone, family)), "the dead supervisor's processes to end")


def _words_of(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []

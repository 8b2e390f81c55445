"""Runs the supervisor, and kills a process just before a given step is journalled.

    python step_killer.py PLAN pcx-supervisor ARGUMENTS...

PLAN is a JSON file that a test may write at any time: {"before": step, "victim": ...}. It is
deleted when it has been carried out. The step `clear` is the removal of the journal. The victim is
`supervisor`, `new` for the latest worker, or a process id.
"""

import json
import os
import signal
import sys
from pathlib import Path

import psutil

from pcx_supervisor.cli import main
from pcx_supervisor.protocol import Rehearsal
from pcx_supervisor.upgrade import commands
from pcx_supervisor.upgrade.journal import Journal

PLAN = Path(sys.argv[1])


def strike(step):
    plan = json.loads(PLAN.read_text()) if PLAN.exists() else {}
    if plan.get("before") != step:
        return
    PLAN.unlink()
    if plan["victim"] == "new":
        servers = [child for child in psutil.Process().children() if "serve" in words_of(child)]
        pid = max(servers, key=psutil.Process.create_time).pid
    else:
        pid = os.getpid() if plan["victim"] == "supervisor" else plan["victim"]
    os.kill(pid, signal.SIGKILL)


def words_of(process):
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


def write(journal, upgrade, step, write=Journal.write):
    strike(step)
    write(journal, upgrade, step)


def clear(journal, clear=Journal.clear):
    strike("clear")
    clear(journal)


# An upgrade's rehearsal changes nothing, and would take half of these tests' time.
async def rehearse(app, reporter, release, source=None, rehearse=commands._rehearse):
    if source:
        return await rehearse(app, reporter, release, source)
    return Rehearsal(migrations=[], pause_seconds=0)


async def preview(*_):
    return


Journal.write, Journal.clear = write, clear
commands._rehearse, commands._preview = rehearse, preview
sys.exit(main(sys.argv[3:]))

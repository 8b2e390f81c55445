"""Runs the examples of an app's skill in a shell, as an assistant would."""

import os
import re
import subprocess

from support.worker import BIN


def skill_of(folder):
    return (folder / "skill" / folder.name / "SKILL.md").read_text()


def run_examples(served, workdir):
    """Each must end as it says, and no query or search in it may come back empty."""
    first = served.sample["accounts"][0]
    account = served.login(first["email"], first["password"])
    assert account.sql(served.sample["query"])
    env = {
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(workdir),
        "PCX_URL": served.url,
        "PCX_TOKEN": account.token,
        "PCX_TRACES_TOKEN": account.token,
    }
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", skill_of(served.folder), re.M | re.S)
    assert {language for language, _ in blocks} == {"sh"}
    for _, script in blocks:
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=workdir,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        promised = re.search(r"# exits (\d)", script)
        assert done.returncode == (int(promised[1]) if promised else 0), script + done.stderr
        assert not re.search(r'"(rows|hits|items)": ?\[\]', done.stdout), script

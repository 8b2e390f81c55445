"""pcx installed away from the checkout, from a wheel and from a git URL, and its demo."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
import zipfile

import httpx
import pytest

from support.deployment import PATIENCE, REPOSITORY, is_gone
from support.ports import free_ports

PACKAGED = ("supervisor", "worker", "client", "apps", "etc", "systemd")
PRIVATE = ("etc/tasks.secret", "etc/tasks.env", "apps/taskcontext/pb_data/data.db")
PIP = ("-m", "pip", "--quiet", "--disable-pip-version-check")
OFFLINE = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree, with the data and secrets that use leaves in one."""
    copy = tmp_path_factory.mktemp("checkout")
    for name in PACKAGED:
        ignored = shutil.ignore_patterns("__pycache__", "pb_data")
        shutil.copytree(REPOSITORY / name, copy / name, ignore=ignored)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, copy)
    for name in PRIVATE:
        (copy / name).parent.mkdir(exist_ok=True)
        (copy / name).write_text("private")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "All", "--no-gpg-sign"]):
        subprocess.run([*git, *words], cwd=copy, check=True)
    return copy


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, *PIP, "wheel", *OFFLINE, "-w", folder, checkout], check=True)
    return next(folder.glob("*.whl"))


def install(requirement, folder):
    """Only the dependencies are borrowed from this environment, so no index is needed."""
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    command = [folder / "bin/python", *PIP, "install", *OFFLINE, "--ignore-installed"]
    subprocess.run([*command, "--no-compile", requirement], check=True)
    return folder / "bin"


def environment(home):
    return {"HOME": str(home), "PATH": os.defpath, "LANG": "C.UTF-8"}


@contextlib.contextmanager
def demo(programs, home, *arguments):
    """Yields what the demo prints, and ends it with Ctrl-C."""
    command = [programs / "pcx-supervisor", "demo", *arguments]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=home, env=environment(home), **streams) as process:
        try:
            welcome = ""
            while "Ctrl-C" not in welcome and (line := process.stdout.readline()):
                welcome += line
            assert "Ctrl-C" in welcome, welcome
            yield welcome
            process.send_signal(signal.SIGINT)
            assert (process.wait(PATIENCE), process.stdout.read().strip()) == (0, "")
        finally:
            process.kill()


def paste(welcome, home):
    script = "\n".join(re.findall(r"^  (\S.*)", welcome, re.MULTILINE))
    ran = subprocess.run(
        ["sh", "-ec", script], env=environment(home), capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_the_wheel_holds_no_data_or_secret_of_the_checkout(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert "pcx_supervisor/bundled/systemd/pcx-supervisor.service" in names
    assert [name for name in names if name.endswith(PRIVATE)] == []


def test_the_demo_from_a_wheel_brings_up_ten_apps_and_its_commands_work(wheel, tmp_path):
    programs, first = install(wheel, tmp_path / "venv"), free_ports(10)
    with demo(programs, tmp_path, "Zoë's demo", "--first-port", str(first)) as welcome:
        rows = re.findall(r"^(\w+) +(http\S+) +(\w+) +(\S+@example.com) +(\S+)", welcome, re.M)
        assert [row[2] for row in rows] == ["ready"] * 2 + ["idle"] * 8, welcome
        assert "warning" not in welcome
        pasted = paste(welcome, tmp_path)
        assert '"rows"' in pasted
        pids = [int(pid) for pid in re.findall(r"ready +\S+ +(\d+)", pasted)]
        assert len(set(pids)) == 2
        _, url, _, email, password = rows[-1]
        with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=PATIENCE) as idle:
            login = {"identity": email, "password": password}
            idle.post("/api/collections/users/auth-with-password", json=login).raise_for_status()
            assert "<html" in idle.get("/").text
    assert all(map(is_gone, pids))


def test_new_init_and_a_repeated_demo_work_from_a_git_url(checkout, tmp_path):
    programs = install(f"git+{checkout.as_uri()}", tmp_path / "venv")

    def run(*words):
        command = [programs / "pcx-supervisor", *words]
        subprocess.run(command, cwd=tmp_path, env=environment(tmp_path), check=True)

    run("init", ".", "--first-port", str(free_ports(10)))
    config = tmp_path / "etc/apps.toml"
    config.write_text(config.read_text().partition("[apps.deals]")[0])
    with demo(programs, tmp_path, ".") as first:
        assert re.search(r" ready +ada@example.com", first)
    with demo(programs, tmp_path, ".") as second:
        assert first.endswith(second), "the same logins, with no new sample data"
        assert '"rows"' in paste(second, tmp_path)
        run("new", "notes")
        run("reload")

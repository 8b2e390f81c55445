"""The last release, installed from this repository's history."""

import subprocess
import sysconfig
import tomllib
import venv
from pathlib import Path
from typing import NamedTuple

import pytest

COMMIT = "a739aaf"
REPOSITORY = Path(__file__).resolve().parents[2]


class Release(NamedTuple):
    source: Path
    bin: Path
    version: str


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    root = tmp_path_factory.mktemp("released")
    source = root / "source"
    extract(source)
    project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
    install(source, project["scripts"], root / "venv")
    return Release(source, root / "venv" / "bin", project["version"])


def extract(folder):
    archive = subprocess.run(["git", "archive", COMMIT], cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.fail(
            f"This checkout lacks the released commit {COMMIT} ({archive.stderr.decode().strip()})."
            " Run `git fetch --unshallow`, or clone the repository with its whole history.",
            pytrace=False,
        )
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)


def install(source, scripts, folder):
    """Makes an environment with the release's code and this one's third-party packages."""
    venv.create(folder, symlinks=True)
    # Python reads no .pth file in a folder that one names, so the working tree stays out.
    paths = [source / part for part in ("supervisor", "worker", "client")]
    paths += [sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "released.pth").write_text("".join(f"{path}\n" for path in paths))
    for name, entry_point in scripts.items():
        module, function = entry_point.split(":")
        script = folder / "bin" / name
        script.write_text(
            f"#!{folder}/bin/python\n"
            f"from {module} import {function}\nraise SystemExit({function}())\n"
        )
        script.chmod(0o755)

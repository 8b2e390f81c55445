"""`$os` and `$filepath`."""

import fnmatch
import os
import posixpath
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pcx_worker.errors import OperationError
from pcx_worker.js.engine.host import Host, names
from pcx_worker.js.engine.vm import Function
from pcx_worker.js.stdlib.data import Reader, read_all
from pcx_worker.store.sqlite_locks import ordinary_file


class FileInfo(Host):
    js_label = "FileInfo"
    js_missing = names("sys type")
    js_expected = (OSError,)

    def __init__(self, path: Path, status: os.stat_result) -> None:
        self.path = path
        self.status = status

    def name(self) -> str:
        return self.path.name

    def size(self) -> int:
        return self.status.st_size

    def is_dir(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    def mode(self) -> int:
        return stat.S_IMODE(self.status.st_mode)

    def mod_time(self) -> datetime:
        return datetime.fromtimestamp(self.status.st_mtime, UTC)

    def info(self) -> Host:
        return self


class Folder(Host):
    """`$os.dirFS`: the files below one folder, and none outside it."""

    js_label = "dirFS"
    js_missing = names("lstat readLink")
    js_expected = (OSError, ValueError)

    def __init__(self, root: str) -> None:
        self.root = Path(root)

    def js_path(self, name: str) -> Path:
        if name != "." and ({"", ".", ".."} & set(name.split("/")) or "\0" in name):
            raise OperationError(f"open {name}: invalid argument")
        return self.root / name

    def open(self, name: str) -> Reader:
        return Reader(ordinary_file(self.js_path(name)).open("rb"))

    def read_file(self, name: str) -> bytes:
        return ordinary_file(self.js_path(name)).read_bytes()

    def read_dir(self, name: str) -> list[FileInfo]:
        return _listing(self.js_path(name))

    def stat(self, name: str) -> FileInfo:
        return FileInfo(self.js_path(name), self.js_path(name).stat())


def _listing(folder: Path) -> list[FileInfo]:
    return [FileInfo(path, path.lstat()) for path in sorted(folder.iterdir())]


@dataclass(eq=False)
class Command(Host):
    js_label = "$os.cmd()"
    js_missing = names(
        "stdout stderr extraFiles sysProcAttr process processState err cancel waitDelay "
        "stderrPipe stdinPipe stdoutPipe"
    )
    js_expected = (OSError, ValueError)

    path: str
    args: list[str]
    env: list[str] = field(default_factory=list)
    dir: str = ""
    stdin: Any = None

    def __post_init__(self) -> None:
        self.child: subprocess.Popen[bytes] | None = None

    def string(self) -> str:
        return shlex.join(self.args)

    def environ(self) -> list[str]:
        return self.env or [f"{name}={value}" for name, value in os.environ.items()]

    def start(self) -> None:
        self._start(subprocess.DEVNULL, subprocess.DEVNULL)

    def wait(self) -> None:
        self._finish()

    def run(self) -> None:
        self.start()
        self.wait()

    def output(self) -> bytes:
        self._start(subprocess.PIPE, subprocess.DEVNULL)
        return self._finish()

    def combined_output(self) -> bytes:
        self._start(subprocess.PIPE, subprocess.STDOUT)
        return self._finish()

    def _start(self, output: int, errors: int) -> None:
        if self.child:
            raise OperationError("exec: already started")
        if "/" not in self.path and not shutil.which(self.path):
            raise OperationError(f'exec: "{self.path}": executable file not found in $PATH')
        self.child = subprocess.Popen(
            [self.path, *self.args[1:]],
            cwd=self.dir or None,
            env=dict(entry.partition("=")[::2] for entry in self.environ()),
            stdin=subprocess.DEVNULL if self.stdin is None else subprocess.PIPE,
            stdout=output,
            stderr=errors,
        )

    def _finish(self) -> bytes:
        if not self.child:
            raise OperationError("exec: not started")
        output, _ = self.child.communicate(None if self.stdin is None else read_all(self.stdin))
        if self.child.returncode:
            raise OperationError(f"exit status {self.child.returncode}")
        return output


class Os(Host):
    js_label = "$os"
    js_missing = names("exit openRoot openInRoot")
    js_expected = (OSError, ValueError)

    @property
    def args(self) -> list[str]:
        return list(sys.argv)

    def getenv(self, name: str) -> str:
        return os.environb.get(name.encode(), b"").decode(errors="replace")

    def cmd(self, program: str, *arguments: str) -> Command:
        return Command(program, [program, *arguments])

    exec = cmd

    def dir_fs(self, root: str) -> Folder:
        return Folder(root)

    def stat(self, path: str) -> FileInfo:
        return FileInfo(Path(path), Path(path).stat())

    def read_file(self, path: str) -> bytes:
        return ordinary_file(path).read_bytes()

    def write_file(self, path: str, content: bytes, mode: int) -> None:
        ordinary_file(path)
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)

    def read_dir(self, path: str) -> list[FileInfo]:
        return _listing(Path(path))

    def temp_dir(self) -> str:
        return tempfile.gettempdir()

    def truncate(self, path: str, size: int) -> None:
        os.truncate(ordinary_file(path), size)

    def getwd(self) -> str:
        return str(Path.cwd())

    def mkdir(self, path: str, mode: int) -> None:
        Path(path).mkdir(mode)

    def mkdir_all(self, path: str, mode: int) -> None:
        Path(path).mkdir(mode, parents=True, exist_ok=True)

    def rename(self, old: str, new: str) -> None:
        ordinary_file(old).replace(ordinary_file(new))

    def remove(self, path: str) -> None:
        ordinary_file(path)
        (os.rmdir if _is_folder(path) else os.unlink)(path)

    def remove_all(self, path: str) -> None:
        if _is_folder(path):
            shutil.rmtree(path)
        elif path:
            ordinary_file(path).unlink(missing_ok=True)


def _is_folder(path: str) -> bool:
    # Python reads the empty path as the working directory.
    return bool(path) and Path(path).is_dir() and not Path(path).is_symlink()


class FilePath(Host):
    js_label = "$filepath"
    js_expected = (OSError, ValueError)

    def clean(self, path: str) -> str:
        return posixpath.normpath(path).replace("//", "/")

    def base(self, path: str) -> str:
        return self.split(path.rstrip("/"))[1] or ("/" if path else ".")

    def dir(self, path: str) -> str:
        return self.clean(self.split(path)[0])

    def ext(self, path: str) -> str:
        name = self.split(path)[1]
        return name[name.rindex(".") :] if "." in name else ""

    def split(self, path: str) -> list[str]:
        folder, slash, name = path.rpartition("/")
        return [folder + slash, name]

    def split_list(self, paths: str) -> list[str]:
        return paths.split(":") if paths else []

    def join(self, *parts: str) -> str:
        return self.clean("/".join(filter(None, parts))) if any(parts) else ""

    def is_abs(self, path: str) -> bool:
        return path.startswith("/")

    def rel(self, base: str, path: str) -> str:
        return posixpath.relpath(path, base)

    def to_slash(self, path: str) -> str:
        return path

    from_slash = to_slash

    def match(self, pattern: str, path: str) -> bool:
        wanted, parts = pattern.replace("[^", "[!").split("/"), path.split("/")
        return len(wanted) == len(parts) and all(map(fnmatch.fnmatchcase, parts, wanted))

    def glob(self, pattern: str) -> list[str]:
        root = Path("/" if self.is_abs(pattern) else "")
        return sorted(map(str, root.glob(pattern.lstrip("/"))))

    def walk(self, root: str, visit: Function) -> None:
        info = FileInfo(Path(root), Path(root).lstat())
        visit(root, info, None)
        for entry in _listing(info.path) if info.is_dir() else ():
            self.walk(str(entry.path), visit)

    walk_dir = walk

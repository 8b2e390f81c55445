"""An assistant's large jobs, each as one `pcx` command: python -m benchmarks.bulk [--quick]"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks.report import figure, heading
from support.worker import BIN, ROOT, Worker

EDIT = "SELECT id, revision AS expected_revision, 'high' AS priority FROM issues LIMIT 300"


class Session:
    """One account of a bundled app, and what its commands cost."""

    def __init__(self, worker: Worker) -> None:
        self.account = worker.user("ann@example.com")
        self._server = psutil.Process(worker.process.pid)
        self._env = os.environ | {"PCX_URL": worker.url, "PCX_TOKEN": self.account.token}

    def run(self, *words: object) -> tuple[dict, int, str]:
        """The command's answer, the bytes that it printed, and its processor time."""
        before = self._seconds()
        command = [BIN / "pcx", *map(str, words)]
        done = subprocess.run(command, env=self._env, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr
        server, client = (now - then for now, then in zip(self._seconds(), before, strict=True))
        cost = f"processor time: server {server:.2f} s, client {client:.2f} s"
        return json.loads(done.stdout), len(done.stdout + done.stderr), cost

    def _seconds(self) -> tuple[float, float]:
        processes = [self._server, *self._server.children()]
        return sum(sum(each.cpu_times()[:2]) for each in processes), sum(os.times()[2:4])


def spreadsheet(path: Path, count: int) -> Path:
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(["Name", "Email", "Job Title", "Organization"])
    for n in range(count):
        sheet.append([f"Person {n}", f"p{n}@example.com", "Buyer", f"Firm {n % 50}"])
    book.save(path)
    return path


def import_people(session: Session, folder: Path, count: int) -> None:
    firms = [{"name": f"Firm {n}"} for n in range(50)]
    session.run("bulk", "organizations", "--rows", json.dumps(firms))
    command = ("import", "people", spreadsheet(folder / "people.xlsx", count), "--key", "email")
    answer, size, cost = session.run(*command)
    assert answer["created"] == count
    figure(f"Import {count} rows: output", size, "bytes", at_most=2000, detail=cost)
    correct = "SELECT id, 'Director' AS job_title FROM people LIMIT 50"
    session.run("bulk", "people", "--sql", correct)
    answer, size, cost = session.run(*command)
    assert (answer["unchanged"], answer["differing"], answer["changes"]) == (count, 50, [])
    figure("Again, after 50 corrections: output", size, "bytes", at_most=2000, detail=cost)


def edit_and_read(session: Session, folder: Path, count: int) -> None:
    session.run("create", "projects", '{"key": "WEB", "name": "Website"}')
    path = folder / "issues.csv"
    path.write_text("project,title\n" + "".join(f"WEB,Issue {n}\n" for n in range(count)))
    _, size, cost = session.run("import", "issues", path)
    figure(f"Import {count} issues: output", size, "bytes", detail=cost)
    answer, size, cost = session.run("bulk", "issues", "--sql", EDIT)
    assert answer["updated"] == 300
    figure("Edit 300 issues: output", size, "bytes", at_most=1000, detail=cost)
    answer, _, cost = session.run("sql", "SELECT * FROM issues ORDER BY number", "--all")
    figure("Rows read by one command", len(answer["rows"]), "rows", at_least=count, detail=cost)


def main() -> None:
    scale = 5 if "--quick" in sys.argv else 1
    heading("Bulk writes, import and long answers")
    jobs = (("dealcontext", import_people, 2000), ("taskcontext", edit_and_read, 5000))
    for app, job, count in jobs:
        with (
            tempfile.TemporaryDirectory() as name,
            Worker(ROOT / "apps" / app, data_dir=Path(name) / "pb_data") as worker,
        ):
            job(Session(worker), Path(name), count // scale)


if __name__ == "__main__":
    main()

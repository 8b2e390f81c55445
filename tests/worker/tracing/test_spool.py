import fcntl
import json
import os
import resource
import signal
import stat
import subprocess
import sys
import time
from collections import deque
from pathlib import Path

import pytest

from pcx_worker.config.model import TracingConfig
from pcx_worker.errors import StartupError
from pcx_worker.tracing import archives
from pcx_worker.tracing.spool import Spool, rotation_for, spool_path
from pcx_worker.tracing.spool_file import Rotation, SpoolFile
from support.traces import make_trace, spooled
from support.worker import wait_for

WRITER = """
import sys, time
from pathlib import Path
from pcx_worker.tracing.spool import Spool
from pcx_worker.tracing.spool_file import Rotation
from support.traces import make_trace

spool = Spool(Path(sys.argv[1]), Rotation(max_bytes=20_000, keep=10_000))
spool.start()
print(flush=True)
sys.stdin.readline()
for number in range(int(sys.argv[2]), 4000, 2):
    spool.add(make_trace(number))
    if number % 50 < 2:
        time.sleep(0.01)
spool.close()
sys.exit(spool.drops.total)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "traces.jsonl"


def write(path, rotation, traces):
    spool = Spool(path, rotation)
    spool.start()
    for trace in traces:
        spool.add(trace)
    spool.close()
    return spool


def numbers(path):
    return [int(trace["request_id"], 16) for trace in spooled(path)]


def test_alone_a_worker_keeps_one_plain_rotated_file(path):
    write(path, Rotation(max_bytes=2000), map(make_trace, range(50)))
    files = sorted(path.parent.iterdir())
    assert [file.name for file in files] == ["traces.jsonl", "traces.jsonl.1", "traces.jsonl.lock"]
    assert all(file.stat().st_size <= 2000 for file in files)
    kept = numbers(path)
    assert kept == list(range(50 - len(kept), 50))


def test_rotated_files_are_compressed_private_and_pruned_oldest_first(path):
    write(path, Rotation(max_bytes=2000, keep=3), map(make_trace, range(100)))
    assert [file.suffix for file in path.parent.glob("traces.jsonl.2*")] == [".gz"] * 3
    assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o600}
    kept = numbers(path)
    assert len(kept) > 20
    assert kept == list(range(100 - len(kept), 100))


def test_an_idle_spool_rotates_when_its_first_line_is_old_enough(path):
    spool = Spool(path, Rotation(max_bytes=1 << 20, max_age_seconds=0.2, keep=5))
    spool.start()
    spool.add(make_trace(1))
    wait_for(lambda: list(path.parent.glob("*.gz")))
    spool.close()
    assert (numbers(path), path.read_bytes()) == ([1], b"")


def test_the_age_of_a_spool_survives_a_restart(path):
    write(path, Rotation(1 << 20), [make_trace(1, started_at=time.time() - 7200)])
    write(path, Rotation(1 << 20, max_age_seconds=3600, keep=5), [make_trace(2)])
    assert numbers(path) == [1, 2]
    assert len(path.read_bytes().splitlines()) == 1


def test_two_processes_rotating_one_spool_lose_split_and_repeat_nothing(path):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", WRITER, str(path)]
    with (
        subprocess.Popen([*command, "0"], env=environment, **pipes) as even,
        subprocess.Popen([*command, "1"], env=environment, **pipes) as odd,
    ):
        for writer in (even, odd):
            writer.stdout.readline()
        for writer in (even, odd):
            writer.stdin.close()
        assert (even.wait(), odd.wait()) == (0, 0)
    assert sorted(numbers(path)) == list(range(4000))
    assert len(list(path.parent.glob("*.gz"))) > 30


def test_the_next_start_finishes_a_compression_that_a_crash_cut_short(path):
    for number, leftover in enumerate([".partial", ".gz"]):
        plain = archives.next_name(path)
        plain.write_bytes(make_trace(number).encode() + b"\n")
        Path(f"{plain}{leftover}").write_bytes(b"cut short")
    write(path, Rotation(1 << 20, keep=5), [])
    assert [file.suffix for file in path.parent.glob("traces.jsonl.2*")] == [".gz"] * 2
    assert numbers(path) == [0, 1]


def test_a_clock_that_stepped_back_does_not_make_the_newest_file_the_oldest(path):
    future = Path(f"{path}.29990101T000000000000Z.gz")
    future.touch()
    assert archives.next_name(path).name > future.name


def test_a_line_torn_by_a_power_cut_does_not_spoil_the_next(path):
    path.touch(0o600)
    path.write_bytes(b'{"version":1,"req')
    write(path, Rotation(1 << 20), [make_trace(7)])
    assert json.loads(path.read_bytes().splitlines()[1])["request_id"].endswith("7")


def test_a_write_that_runs_out_of_room_leaves_no_part_of_a_line(path):
    file, line = SpoolFile(path, Rotation(1 << 20)), make_trace(1).encode() + b"\n"
    file.append(deque([line]))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(line) + 10, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            file.append(deque([line]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert path.read_bytes() == line


def test_failed_writes_are_counted_and_writing_resumes(path):
    spool = Spool(path, Rotation(1 << 20))
    spool.start()
    path.chmod(0o644)
    spool.add(make_trace(1))
    wait_for(lambda: spool.drops.total == 1)
    path.chmod(0o600)
    spool.add(make_trace(2))
    spool.close()
    assert numbers(path) == [2]


def test_a_stuck_spool_drops_and_counts_instead_of_blocking(path):
    spool = Spool(path, Rotation(1 << 30))
    with os.fdopen(archives.open_private(f"{path}.lock", os.O_RDONLY | os.O_CREAT)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        spool.start()
        for number in range(1500):
            spool.add(make_trace(number, sql="x" * 16000))
    spool.close()
    assert spool.drops.total > 0
    assert spool.drops.total + len(numbers(path)) == 1500


@pytest.mark.parametrize(
    ("prepare", "cause"),
    [
        (lambda path: path.symlink_to("other"), "symbolic link"),
        (lambda path: (path.touch(), path.chmod(0o640)), "chmod 600"),
        (os.mkfifo, "not a regular file"),
        (Path.mkdir, "not a regular file"),
    ],
)
def test_an_unsafe_spool_is_refused(path, prepare, cause):
    prepare(path)
    with pytest.raises(OSError, match=cause):
        Spool(path, Rotation(1 << 20)).start()


@pytest.mark.parametrize(
    ("configured", "supervised", "expected"),
    [
        ("./pb_data/logs/t.jsonl", False, "/data/logs/t.jsonl"),
        ("pb_data/t.jsonl", True, "/data/t.jsonl"),
        ("t.jsonl", True, "/data/t.jsonl"),
        ("t.jsonl", False, "t.jsonl"),
        ("/var/t.jsonl", True, "/var/t.jsonl"),
    ],
)
def test_pb_data_in_a_path_means_the_data_folder(configured, supervised, expected):
    found = spool_path(TracingConfig(path=configured), Path("/data"), supervised=supervised)
    assert found == Path(expected).absolute()


def test_the_supervisor_overrides_the_rotation():
    config = TracingConfig()
    given = {"MAX_BYTES": "4096", "MAX_AGE_SECONDS": "1.5", "KEEP": "0"}
    environment = {f"PCX_TRACES_{name}": value for name, value in given.items()}
    assert rotation_for(config, {}) == Rotation(config.max_bytes)
    assert rotation_for(config, environment) == Rotation(4096, 1.5, 0)
    with pytest.raises(StartupError, match="PCX_TRACES_KEEP"):
        rotation_for(config, {"PCX_TRACES_KEEP": "-1"})

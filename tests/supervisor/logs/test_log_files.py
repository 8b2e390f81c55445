import itertools

import trio
import trio.testing

from pcx_supervisor.config.model import Logs
from pcx_supervisor.logs.files import RotatingFile, follow_lines, read_lines
from pcx_supervisor.logs.output import MAX_LINE_BYTES, AppLog, OutputReader


def numbered(first, last):
    return [b"line %d" % number for number in range(first, last)]


def append(file, lines, **policy):
    RotatingFile(file).append(b"".join(line + b"\n" for line in lines), **policy)


def test_rotation_loses_and_splits_no_line(tmp_path):
    for first in range(0, 1000, 125):
        append(tmp_path / "log", numbered(first, first + 125), max_size=500, keep=100)
    assert read_lines(tmp_path / "log", 10_000) == numbered(0, 1000)
    assert read_lines(tmp_path / "log", 130) == numbered(870, 1000)
    assert read_lines(tmp_path / "log", 0) == []
    assert all(file.stat().st_size <= 500 for file in tmp_path.iterdir())


def test_lowering_keep_removes_the_surplus(tmp_path):
    append(tmp_path / "log", numbered(0, 1000), max_size=500, keep=9)
    append(tmp_path / "log", numbered(0, 100), max_size=500, keep=2)
    assert {file.name for file in tmp_path.iterdir()} == {"log", "log.1", "log.2"}


def test_half_a_line_from_a_crash_does_not_spoil_the_next(tmp_path):
    (tmp_path / "log").write_bytes(b"whole\nhal")
    append(tmp_path / "log", [b"next"], max_size=500, keep=1)
    assert read_lines(tmp_path / "log", 9) == [b"whole", b"hal", b"next"]


def test_following_goes_on_across_rotations(tmp_path):
    append(tmp_path / "log", numbered(0, 10), max_size=500, keep=1)
    followed = follow_lines(tmp_path / "log", 3)
    assert list(itertools.islice(followed, 3)) == numbered(7, 10)
    for first in range(10, 300, 40):
        append(tmp_path / "log", numbered(first, first + 40), max_size=500, keep=1)
        assert list(itertools.islice(followed, 40)) == numbered(first, first + 40)
    followed.close()


async def test_output_without_line_ends_is_cut_and_not_hoarded():
    received = []
    sender, receiver = trio.testing.memory_stream_one_way_pair()
    await sender.send_all(b"x" * (2 * MAX_LINE_BYTES + 5))
    await sender.aclose()
    await OutputReader(received.append).drain(receiver)
    assert [len(line) - 1 for line in received] == [MAX_LINE_BYTES, MAX_LINE_BYTES, 5]


async def test_lines_that_the_disk_refuses_are_counted_and_later_reported(tmp_path):
    file = tmp_path / "log"
    file.mkdir()
    log = AppLog("tasks", file, Logs)
    log.write(b"one\ntwo\n")
    await log.flush()
    assert log.dropped_lines == 2
    file.rmdir()
    log.write(b"three\n")
    await log.flush()
    await log.flush()
    first, second = read_lines(file, 9)
    assert (first, b"dropped 2 lines" in second) == (b"three", True)

"""The bounds on work of unknown size, on Trio's virtual clock."""

from types import SimpleNamespace

import trio

from pcx_supervisor.processes import limits
from pcx_supervisor.processes.timeouts import work_timeout

LONG = 600


async def test_slow_work_is_left_alone_until_it_stands_still(monkeypatch, autojump_clock):
    def a_tick_every_50_seconds_for_long(pid):
        return min(trio.current_time(), LONG) // 50 / 100

    monkeypatch.setattr(limits, "cpu_seconds", a_tick_every_50_seconds_for_long)
    assert "no progress for 1m" in await limits.stall(60)(0)
    assert trio.current_time() == LONG + 60


def test_a_restore_is_given_time_for_its_stored_files(tmp_path):
    (tmp_path / "data.db").write_bytes(bytes(2_000_000))
    app = SimpleNamespace(data_dir=tmp_path, start_timeout=60)
    assert work_timeout(app) == 62
    assert work_timeout(app, 100_000_000, files=10_000) == 62 + 100 + 1000

import sys

import pytest
import trio
import trio.testing

from pcx_worker.http.waiting import WaitingRoom
from pcx_worker.lifecycle import scheduler

# Six o'clock on some day, in minutes from 1970.
NOW = 20_000 * 24 * 60 + 6 * 60


@pytest.fixture
async def jobs(app, monkeypatch):
    monkeypatch.setattr(scheduler, "_this_minute", lambda: NOW)
    return scheduler.Scheduler(app, WaitingRoom(app.db.gate, places=1))


async def catch_up(jobs):
    while jobs.minute < NOW or jobs.pool.oldest():
        await trio.sleep(0.01)
    jobs.stop()


async def run_from(jobs, minute):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(jobs.run, minute)
        await trio.testing.wait_all_tasks_blocked()
        await catch_up(jobs)


@pytest.mark.parametrize(("behind", "runs"), [(0, 0), (2, 2), (600, scheduler.MAX_LATE_MINUTES)])
async def test_a_successor_runs_the_minutes_that_its_predecessor_did_not(app, jobs, behind, runs):
    ran = []
    app.cron.add("each minute", "* * * * *", lambda: ran.append(1))
    await run_from(jobs, NOW - behind)
    assert len(ran) == runs


async def test_a_job_waits_for_the_lock_and_then_runs_once(app, jobs):
    ran = []
    app.cron.add("daily", "0 6 * * *", lambda: ran.append(app.db.gate.is_open))
    app.db.gate.lock()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(jobs.run, NOW - 3)
        await trio.testing.wait_all_tasks_blocked()
        assert (ran, jobs.minute) == ([], NOW - 1)
        app.db.gate.unlock()
        await catch_up(jobs)
    assert ran == [True]


async def test_a_job_that_exits_ends_only_itself(app, jobs):
    ran = []
    app.cron.add("leaves", "* * * * *", sys.exit)
    app.cron.add("stays", "* * * * *", lambda: ran.append(1))
    await run_from(jobs, NOW - 1)
    assert (ran, app.db.gate.status()["activeOperations"]) == ([1], 0)

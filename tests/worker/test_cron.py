from datetime import datetime

import pytest

from pcx_worker.log import log


def due(app, moment):
    minute = int(datetime.fromisoformat(f"{moment}Z").timestamp()) // 60
    return [job.name for job in app.cron.due(minute)]


@pytest.mark.parametrize(
    ("schedule", "at", "not_at"),
    [
        ("*/15 * * * *", "2026-03-01T10:45", "2026-03-01T10:46"),
        ("0 9-17/4 * * 1-5", "2026-03-02T13:00", "2026-03-01T13:00"),
        ("5,10 0 29 2 *", "2028-02-29T00:10", "2028-03-29T00:10"),
        ("@weekly", "2026-03-01T00:00", "2026-03-02T00:00"),
    ],
)
def test_a_job_is_due_only_at_its_minutes(app, schedule, at, not_at):
    app.cron.add("job", schedule, print)
    assert (due(app, at), due(app, not_at)) == (["job"], [])


@pytest.mark.parametrize("schedule", ["", "* * * *", "60 * * * *", "5-1 * * * *", "*/0 * * * *"])
def test_a_bad_schedule_is_refused(app, schedule):
    with pytest.raises(ValueError, match="schedule"):
        app.cron.add("job", schedule, print)


def test_a_failing_job_is_logged_by_name_and_stays_scheduled(app, monkeypatch):
    logged = []
    monkeypatch.setattr(log, "exception", lambda _, job: logged.append(job))
    app.cron.add("divide", "* * * * *", lambda: 1 / 0)
    app.cron.run(app.cron.jobs["divide"])
    assert logged == ["divide"]
    assert due(app, "2026-01-01T00:00") == ["divide"]

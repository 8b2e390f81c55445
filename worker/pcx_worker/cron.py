"""An app's scheduled jobs. Schedules are in UTC."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from pcx_worker.activity import Activity
from pcx_worker.history.change import Change
from pcx_worker.log import log
from pcx_worker.store.database import Database

J = TypeVar("J", bound=Callable[[], object])

_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
_TERM = re.compile(r"(?:\*|(\d+)(?:-(\d+))?)(?:/([1-9]\d*))?", re.ASCII)
_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


@dataclass(frozen=True, slots=True)
class Job:
    """A scheduled job."""

    name: str
    schedule: str
    allowed: tuple[frozenset[int], ...]
    action: Callable[[], object]


class Cron:
    """The app's scheduled jobs, as `app.cron`."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.jobs: dict[str, Job] = {}

    def __call__(self, schedule: str) -> Callable[[J], J]:
        """Decorator form of `add`, named after the function."""

        def add(action: J) -> J:
            self.add(f"{action.__module__}.{action.__name__}", schedule, action)
            return action

        return add

    def add(self, name: str, schedule: str, action: Callable[[], object]) -> None:
        """Add a job.

        `schedule` is `minute hour day month weekday` or a macro. Raises ValueError.
        """
        self.jobs[name] = Job(name, schedule, _parse(schedule), action)

    def remove(self, name: str) -> None:
        self.jobs.pop(name, None)

    def due(self, minute: int) -> list[Job]:
        """Internal. The jobs due at `minute`, which counts from the Unix epoch."""
        at = datetime.fromtimestamp(minute * 60, UTC)
        moment = at.minute, at.hour, at.day, at.month, at.isoweekday() % 7
        return [
            job
            for job in list(self.jobs.values())
            if all(value in allowed for value, allowed in zip(moment, job.allowed, strict=True))
        ]

    def run(self, job: Job) -> None:
        """Internal. Run a job. A failure is logged, and the job runs again at its next time."""
        try:
            self._db.poll()
            with Activity(f"job {job.name}"), Change():
                job.action()
        except Exception:
            log.exception("scheduled job failed", job=job.name)


def _parse(schedule: str) -> tuple[frozenset[int], ...]:
    parts = _MACROS.get(schedule, schedule).split()
    if len(parts) != len(_RANGES):
        raise ValueError(f"the schedule {schedule!r} needs five parts, or a macro such as @daily")
    return tuple(
        frozenset(value for term in part.split(",") for value in _expand(term, *bounds))
        for part, bounds in zip(parts, _RANGES, strict=True)
    )


def _expand(term: str, least: int, most: int) -> range:
    if found := _TERM.fullmatch(term):
        first, last = (int(found[1]), int(found[2] or found[1])) if found[1] else (least, most)
        if least <= first <= last <= most:
            return range(first, last + 1, int(found[3] or 1))
    raise ValueError(f"{term!r} in a schedule must be *, or numbers from {least} to {most}")

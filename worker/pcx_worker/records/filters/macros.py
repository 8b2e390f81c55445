"""Date macros such as `@now`, each a function of the current UTC time."""

from collections.abc import Callable
from datetime import datetime, timedelta

_DAY = timedelta(days=1)
_FIRST_MOMENT = "00:00:00.000Z"
_LAST_MOMENT = "23:59:59.999Z"


def timestamp(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}.{moment.microsecond // 1000:03}Z"


def _last_day_of_month(now: datetime) -> datetime:
    return (now.replace(day=1) + 32 * _DAY).replace(day=1) - _DAY


MACROS: dict[str, Callable[[datetime], str | int]] = {
    "@now": timestamp,
    "@yesterday": lambda now: timestamp(now - _DAY),
    "@tomorrow": lambda now: timestamp(now + _DAY),
    "@second": lambda now: now.second,
    "@minute": lambda now: now.minute,
    "@hour": lambda now: now.hour,
    "@day": lambda now: now.day,
    "@weekday": lambda now: now.isoweekday() % 7,
    "@month": lambda now: now.month,
    "@year": lambda now: now.year,
    "@todayStart": lambda now: f"{now:%Y-%m-%d} {_FIRST_MOMENT}",
    "@todayEnd": lambda now: f"{now:%Y-%m-%d} {_LAST_MOMENT}",
    "@monthStart": lambda now: f"{now:%Y-%m}-01 {_FIRST_MOMENT}",
    "@monthEnd": lambda now: f"{_last_day_of_month(now):%Y-%m-%d} {_LAST_MOMENT}",
    "@yearStart": lambda now: f"{now:%Y}-01-01 {_FIRST_MOMENT}",
    "@yearEnd": lambda now: f"{now:%Y}-12-31 {_LAST_MOMENT}",
}

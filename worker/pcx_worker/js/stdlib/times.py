"""PocketBase's DateTime, and Go's Time, Duration and Location."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from pcx_worker.js.engine.host import Host, View, names, view_of
from pcx_worker.values.convert import to_date, to_datetime

ZERO = datetime.min.replace(tzinfo=UTC)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_ZONE_SUFFIX = re.compile(r":\d\d(\.\d+)? ?(Z|[+-]\d\d:?\d\d)")
_LAYOUT_WORD = re.compile(
    r"January|Jan|Monday|Mon|MST|2006|[Z-]07(?::?00)?|[.,](?:0+|9+)(?!\d)|002|0[1-6]|15|_2|PM|pm"
    r"|[1-5]"
)
_STRFTIME = {
    "January": "%B",
    "Jan": "%b",
    "Monday": "%A",
    "Mon": "%a",
    "MST": "%Z",
    "002": "%j",
    "01": "%m",
    "02": "%d",
    "03": "%I",
    "04": "%M",
    "05": "%S",
    "06": "%y",
    "15": "%H",
    "PM": "%p",
    "_2": "%e",
}


def format_time(moment: datetime, layout: str) -> str:
    """Formats a time by a Go layout, which shows how to write 2006-01-02 15:04:05 -0700."""

    def spell(found: re.Match[str]) -> str:
        word = found[0]
        if word in _STRFTIME:
            return moment.strftime(_STRFTIME[word])
        if word[0] in "Z-":
            offset = moment.strftime("%z")
            if word[0] == "Z" and offset == "+0000":
                return "Z"
            return offset[:3] + word[3:].replace("00", offset[3:5])
        if word[0] in ".,":
            digits = word[0] + f"{moment.microsecond:06}000"[: len(word) - 1]
            return digits.rstrip("0").rstrip(".,") if word[1] == "9" else digits
        if word == "pm":
            return moment.strftime("%p").lower()
        return f"{moment.year:04}" if word == "2006" else str(int(spell_padded(word)))

    def spell_padded(word: str) -> str:
        return moment.strftime(_STRFTIME["0" + word])

    return _LAYOUT_WORD.sub(spell, layout)


def load_zone(name: str) -> tzinfo:
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return UTC


class Number(Host):
    """A Go number that has methods, and so reaches JavaScript as an object."""

    def __init__(self, value: int, text: str = "") -> None:
        self.value = value
        self.text = text

    def js_unwrap(self) -> int:
        return self.value

    def js_json(self) -> int:
        return self.value

    def value_of(self) -> int:
        return self.value

    def string(self) -> str:
        return self.text


class Duration(Number):
    js_label = "Duration"
    js_missing = names("abs round truncate")

    def nanoseconds(self) -> int:
        return self.value

    def microseconds(self) -> int:
        return int(self.value / 1e3)

    def milliseconds(self) -> int:
        return int(self.value / 1e6)

    def seconds(self) -> float:
        return self.value / 1e9

    def minutes(self) -> float:
        return self.value / 60e9

    def hours(self) -> float:
        return self.value / 3600e9

    def string(self) -> str:
        sign, size = "-" * (self.value < 0), abs(self.value)
        for limit, unit in ((10**3, "ns"), (10**6, "µs"), (10**9, "ms")):
            if 0 < size < limit:
                return f"{sign}{size * 1000 / limit:.9g}{unit}"
        minutes, rest = divmod(size, 60 * 10**9)
        hours = f"{minutes // 60}h" if minutes >= 60 else ""
        return f"{sign}{hours}{f'{minutes % 60}m' if minutes else ''}{rest / 1e9:.11g}s"


@view_of(tzinfo)
class Location(View[tzinfo]):
    def string(self) -> str:
        return str(self.target)


class _Moment(View[datetime]):
    """The base of Time and DateTime. Python receives either as a `datetime`."""

    js_expected = (OverflowError, ValueError)

    def is_zero(self) -> bool:
        return self.target == ZERO

    def after(self, other: datetime) -> bool:
        return self.target > other

    def before(self, other: datetime) -> bool:
        return self.target < other

    def equal(self, other: datetime) -> bool:
        return self.target == other

    def compare(self, other: datetime) -> int:
        return (self.target > other) - (self.target < other)

    def unix(self) -> int:
        return (self.target - _EPOCH) // timedelta(seconds=1)

    def sub(self, other: datetime) -> Duration:
        return Duration((self.target.astimezone(UTC) - other) // _MICROSECOND * 1000)

    def add(self, nanoseconds: int) -> Host:
        moved = self.target.astimezone(UTC) + nanoseconds // 1000 * _MICROSECOND
        return self._at(moved.astimezone(self.target.tzinfo))

    def add_date(self, years: int, months: int, days: int) -> Host:
        """Adds years, months and days. A day past the month's end carries over, as in Go."""
        moment = self.target
        year, month = divmod((moment.year + years) * 12 + moment.month - 1 + months, 12)
        return self._at(moment.replace(year, month + 1, 1) + timedelta(moment.day - 1 + days))

    def _at(self, moment: datetime) -> Host:
        return type(self)(moment)


class Stamp(datetime):
    """A time that came from a DateTime, and is written in DateTime's format."""


def _converted(kind: type[datetime], moment: datetime) -> datetime:
    return kind.combine(moment.date(), moment.timetz())


@view_of(datetime)
class Time(_Moment):
    js_label = "Time"
    js_missing = names(
        "appendBinary appendFormat appendText goString gobDecode gobEncode marshalBinary "
        "marshalJSON marshalText unmarshalBinary unmarshalJSON unmarshalText zoneBounds"
    )

    def format(self, layout: str) -> str:
        return format_time(self.target, layout)

    def string(self) -> str:
        return self.format("2006-01-02 15:04:05.999999999 -0700 MST")

    def js_json(self) -> str:
        return self.format("2006-01-02T15:04:05.999999999Z07:00")

    def in_(self, zone: tzinfo) -> datetime:
        return self.target.astimezone(zone)

    def utc(self) -> datetime:
        return self.target.astimezone(UTC)

    def local(self) -> datetime:
        return self.target.astimezone()

    def location(self) -> tzinfo | None:
        return self.target.tzinfo

    def zone(self) -> list[object]:
        return [self.target.tzname(), int((self.target.utcoffset() or timedelta()).total_seconds())]

    def is_dst(self) -> bool:
        return bool(self.target.dst())

    def truncate(self, nanoseconds: int) -> Host:
        step = nanoseconds // 1000 * _MICROSECOND
        return Time(self.target - (self.target - ZERO) % step) if nanoseconds >= 1000 else self

    def round(self, nanoseconds: int) -> Host:
        return Time(self.target + nanoseconds // 2000 * _MICROSECOND).truncate(nanoseconds)

    def unix_micro(self) -> int:
        return (self.target - _EPOCH) // _MICROSECOND

    def unix_milli(self) -> int:
        return self.unix_micro() // 1000

    def unix_nano(self) -> int:
        return self.unix_micro() * 1000

    def year(self) -> int:
        return self.target.year

    def month(self) -> Number:
        return Number(self.target.month, self.format("January"))

    def day(self) -> int:
        return self.target.day

    def weekday(self) -> Number:
        return Number(self.target.isoweekday() % 7, self.format("Monday"))

    def year_day(self) -> int:
        return self.target.timetuple().tm_yday

    def iso_week(self) -> list[int]:
        return list(self.target.isocalendar()[:2])

    def date(self) -> list[object]:
        return [self.year(), self.month(), self.day()]

    def clock(self) -> list[int]:
        return [self.hour(), self.minute(), self.second()]

    def hour(self) -> int:
        return self.target.hour

    def minute(self) -> int:
        return self.target.minute

    def second(self) -> int:
        return self.target.second

    def nanosecond(self) -> int:
        return self.target.microsecond * 1000


@view_of(Stamp)
class DateTime(_Moment):
    js_label = "DateTime"
    js_missing = names("marshalJSON scan unmarshalJSON")

    def __init__(self, moment: datetime | None) -> None:
        moment = moment or ZERO
        super().__init__(moment if isinstance(moment, Stamp) else _converted(Stamp, moment))

    def string(self) -> str:
        return to_date(self.target)

    def value(self) -> str:
        return self.string()

    def js_json(self) -> str:
        return self.string()

    def time(self) -> datetime:
        return _converted(datetime, self.target)


def parse_date_time(value: Any, zone: str = "") -> DateTime:
    """Parses a DateTime. `zone` applies to text that has no offset of its own."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        try:
            return DateTime(_EPOCH + timedelta(seconds=int(value)) if value else None)
        except (OverflowError, ValueError):
            return DateTime(None)
    moment = to_datetime(value)
    if moment and zone and not _ZONE_SUFFIX.search(value):
        moment = moment.replace(tzinfo=load_zone(zone))
    return DateTime(moment)

"""Numbers and dates as people write them.

Some have two readings, as `1,234` and `03/04/2026` do. So each function returns a value for every
notation in which its text is valid, and the other values of the file settle which one holds.
"""

import re
import unicodedata
import warnings
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal

DECIMAL_MARKS = {"point": (".", ","), "comma": (",", ".")}
"""By notation: the decimal mark, and the other mark, which can separate thousands."""
DATE_ORDERS = ("dmy", "mdy")
YEARS_AHEAD = 20
"""A year of two digits is the latest that is no more than this far in the future."""

_NUMBERS = {
    notation: re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?P<gap>[{other} '’])"
        rf"(?:[0-9]{{2,3}}(?P=gap))*[0-9]{{3}})"
        rf"(?:[{mark}](?P<fraction>[0-9]*))?(?P<exponent>[eE][-+]?[0-9]{{1,3}})?"
    )
    for notation, (mark, other) in DECIMAL_MARKS.items()
}
# Typographic minus signs, and the full-width forms of ASCII.
_PLAIN = {0x2212: "-", 0x2013: "-"} | {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
_NEGATIVE = re.compile(r"\((.*)\)|-(.*)|(.*)-")
_NUMERIC_DATE = re.compile(
    r"([0-9]{1,4}) ?([-/.]) ?([0-9]{1,2}) ?\2 ?([0-9]{1,4})\.?(?:[T, ]+([0-9].*))?"
)
_CLOCK = re.compile(
    r"([0-9]{1,2})[:.]([0-9]{2})(?:[:.]([0-9]{2}(?:[.,][0-9]+)?))? ?(?:([ap])\.?m\.?)? ?"
    r"(?:Z|UTC|GMT)?([-+][0-9]{2}(?::?[0-9]{2})?)?",
    re.IGNORECASE,
)


def has_currency_sign(text: str) -> bool:
    return any(unicodedata.category(character) == "Sc" for character in text)


def read_number(text: str) -> dict[str, Decimal]:
    """The number by notation. A currency sign is passed over."""
    text = "".join(each for each in _plain(text) if not has_currency_sign(each)).strip()
    negative = _NEGATIVE.fullmatch(text)
    digits = (negative[negative.lastindex or 0] if negative else text.removeprefix("+")).strip()
    readings = {}
    for notation, pattern in _NUMBERS.items():
        if (found := pattern.fullmatch(digits)) and (found["whole"] or found["fraction"]):
            whole = re.sub(r"\D", "", found["whole"])
            fraction, exponent = found["fraction"] or "", found["exponent"] or ""
            readings[notation] = Decimal(f"{'-' if negative else ''}0{whole}.{fraction}{exponent}")
    return readings


def _plain(text: str) -> str:
    return re.sub(r"\s", " ", text).translate(_PLAIN)


def read_date(text: str) -> dict[str, str]:
    """The moment in UTC, by order of day and month. A time without an offset is in UTC."""
    text = _plain(text)
    if not (found := _NUMERIC_DATE.fullmatch(text)):
        moment = _with_month_name(text) or _compact(text)
        return dict.fromkeys(DATE_ORDERS, as_utc(moment)) if moment else {}
    first, _, second, third, clock = found.groups("")
    if len(first) == 4:
        parts = dict.fromkeys(DATE_ORDERS, (first, second, third))
    elif len(third) == 4 or (len(third) == 2 and len(first) <= 2):
        parts = {"dmy": (third, second, first), "mdy": (third, first, second)}
    else:
        return {}
    readings = {}
    for order, (year, month, day) in parts.items():
        with suppress(ValueError, OverflowError):
            when = date(_full_year(year), int(month), int(day))
            readings[order] = as_utc(datetime.combine(when, _time(clock)))
    return readings


def is_dotted(text: str) -> bool:
    """Whether this is a date such as `03.04.2026`. Those who write dots put the day first."""
    found = _NUMERIC_DATE.fullmatch(text)
    return found is not None and found[2] == "."


def as_utc(moment: datetime) -> str:
    moment = moment.astimezone(UTC) if moment.tzinfo else moment
    return moment.replace(tzinfo=None).isoformat(" ", "milliseconds") + "Z"


def _full_year(year: str) -> int:
    latest = date.today().year + YEARS_AHEAD
    return int(year) if len(year) == 4 else latest - (latest - int(year)) % 100


def _time(clock: str) -> time:
    """Raises ValueError."""
    if not clock:
        return time()
    if not (found := _CLOCK.fullmatch(clock)):
        raise ValueError(clock)
    hour, minute, second, half, offset = found.groups("")
    if half and not 1 <= int(hour) <= 12:
        raise ValueError(clock)
    hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
    return time.fromisoformat(f"{hours:02}:{minute}:{second or '00'}{offset}")


def _compact(text: str) -> datetime | None:
    """A date such as `20260131`."""
    try:
        return datetime.fromisoformat(text) if re.match(r"(19|20)[0-9]{6}(T|$)", text) else None
    except ValueError:
        return None


def _with_month_name(text: str) -> datetime | None:
    """A date such as `3 April 2026`, if it is whole and names no zone other than UTC."""
    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> int | None:
        if name and name.upper() not in ("UTC", "GMT", "Z"):
            raise ValueError(name)
        return offset

    if not re.search(r"jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec", text, re.IGNORECASE):
        return None
    try:
        with warnings.catch_warnings(action="error"):
            # What the text leaves out comes from the default, so two defaults show a gap.
            one, other = (
                parser.parse(text, default=default, dayfirst=True, tzinfos=zone)
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
            )
    except (ValueError, OverflowError, Warning):
        return None
    if one != other:
        return None
    has_century = str(one.year) in text
    return one if has_century else one.replace(year=_full_year(f"{one.year % 100:02}"))

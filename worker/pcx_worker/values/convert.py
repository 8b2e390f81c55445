"""Lenient conversions between the API's value types, as PocketBase's clients expect them."""

import math
import re
import secrets
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from pcx_worker.values.wire import decode_json

_INTEGER_LIMIT = 2**63
_TRUE_WORDS = frozenset({"1", "t", "T", "true", "TRUE", "True"})
_FLOAT = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf(inity)?|nan)", re.I)
_ISO_DATE = re.compile(
    r"([0-9]{4}-[0-9]{2}-[0-9]{2})"
    r"(?:[T ]([0-9]{1,2})(:[0-9]{2}:[0-9]{2}(?:[.,][0-9]+)?)"
    r" ?(Z|[+-][0-9]{2}:?[0-9]{2})?(?: [A-Z]{3,4})?)?"
)
# A zone's abbreviation is ambiguous, and PocketBase reads every one as UTC.
_ZONE_NAME = re.compile(r"(?<=[0-9] )[A-Z]{2,4}T\b")
_DATE_FORMATS = (
    "%a, %d %b %Y %H:%M:%S %Z",
    "%A, %d-%b-%y %H:%M:%S %Z",
    "%a %b %d %H:%M:%S %Z %Y",
    "%a %b %d %H:%M:%S %z %Y",
    "%a, %d %b %Y %H:%M:%S %z",
    "%a %b %d %H:%M:%S %Y",
    "%d %b %y %H:%M %Z",
    "%d %b %y %H:%M %z",
    "%d %b %Y",
)
LOWERCASE_ALPHABET = "abcdefghijklmnopqrstuvwxyz0123456789"
MIXED_ALPHABET = "ABCDEFGHIJKLMNOPQRSTUVWXYZ" + LOWERCASE_ALPHABET


def random_string(length: int, alphabet: str = MIXED_ALPHABET) -> str:
    base = len(alphabet)
    # One system call, with so many spare bits that no letter is favoured.
    number = secrets.randbits(length * base.bit_length() + 128)
    letters = []
    for _ in range(length):
        number, index = divmod(number, base)
        letters.append(alphabet[index])
    return "".join(letters)


def new_id() -> str:
    """A record id, for linking records before they are saved."""
    return random_string(15, LOWERCASE_ALPHABET)


def to_text(raw: object) -> str:
    if isinstance(raw, str):
        return raw
    if isinstance(raw, bool):
        return "true" if raw else "false"
    if isinstance(raw, int):
        return str(raw)
    if isinstance(raw, float):
        return format(Decimal(repr(raw)).normalize(), "f")
    if isinstance(raw, bytes):
        return raw.decode(errors="replace")
    return to_date(raw) if isinstance(raw, date) else ""


def to_number(raw: object) -> int | float:
    """A double, given as `int` when it is whole, so that JSON shows 50 and not 50.0."""
    if isinstance(raw, str):
        raw = float(raw) if _FLOAT.fullmatch(raw) else 0
    if not isinstance(raw, int | float | Decimal):
        return 0
    try:
        number = float(raw)
    except OverflowError:
        return math.inf
    return int(number) if number.is_integer() and abs(number) < _INTEGER_LIMIT else number


def to_bool(raw: object) -> bool:
    if isinstance(raw, str):
        return raw in _TRUE_WORDS
    return bool(raw) if isinstance(raw, int | float) else False


def to_text_list(raw: Any) -> list[str]:
    """Distinct, non-empty strings from a list, a JSON array in a string, or one value."""
    if isinstance(raw, str):
        if not raw.lstrip().startswith("["):
            return [raw] if raw else []
        try:
            parsed = decode_json(raw)
        except ValueError:
            return [raw]
        raw = parsed if all(isinstance(item, str) for item in parsed) else raw
    items = raw if isinstance(raw, list | tuple) else (raw,)
    return [text for text in dict.fromkeys(map(to_text, items)) if text]


def to_datetime(raw: object) -> datetime | None:
    """The moment in UTC, or None when `raw` is empty or not a date."""
    try:
        if isinstance(raw, str):
            raw = _parse_date(raw)
        elif isinstance(raw, date) and not isinstance(raw, datetime):
            raw = datetime(raw.year, raw.month, raw.day)
        if not isinstance(raw, datetime):
            return None
        moment = raw.astimezone(UTC) if raw.tzinfo else raw.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return None if moment == datetime.min.replace(tzinfo=UTC) else moment


def to_date(raw: object) -> str:
    """The stored form, `2026-01-31 09:30:00.000Z`, or the empty string."""
    moment = to_datetime(raw)
    return moment.isoformat(" ", "milliseconds")[:23] + "Z" if moment else ""


def now() -> str:
    """The present moment, in the stored form of dates."""
    return datetime.now(UTC).isoformat(" ", "milliseconds")[:23] + "Z"


def _parse_date(text: str) -> datetime | None:
    if found := _ISO_DATE.fullmatch(text):
        day, hour, rest, zone = found.groups("")
        return datetime.fromisoformat(f"{day}T{hour:0>2}{rest}{zone}")
    for layout in _DATE_FORMATS if text else ():
        try:
            return datetime.strptime(_ZONE_NAME.sub("UTC", text), layout)
        except ValueError:
            continue
    return None

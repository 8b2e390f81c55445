from datetime import UTC, datetime

from pcx_worker.records.filters.macros import MACROS


def test_every_macro_on_a_leap_day():
    now = datetime(2024, 2, 29, 23, 4, 5, 678900, UTC)
    assert {name: macro(now) for name, macro in MACROS.items()} == {
        "@now": "2024-02-29 23:04:05.678Z",
        "@yesterday": "2024-02-28 23:04:05.678Z",
        "@tomorrow": "2024-03-01 23:04:05.678Z",
        "@second": 5,
        "@minute": 4,
        "@hour": 23,
        "@day": 29,
        "@weekday": 4,
        "@month": 2,
        "@year": 2024,
        "@todayStart": "2024-02-29 00:00:00.000Z",
        "@todayEnd": "2024-02-29 23:59:59.999Z",
        "@monthStart": "2024-02-01 00:00:00.000Z",
        "@monthEnd": "2024-02-29 23:59:59.999Z",
        "@yearStart": "2024-01-01 00:00:00.000Z",
        "@yearEnd": "2024-12-31 23:59:59.999Z",
    }


def test_the_last_sunday_of_a_year():
    now = datetime(2023, 12, 31, tzinfo=UTC)
    assert (MACROS["@weekday"](now), MACROS["@monthEnd"](now)) == (0, "2023-12-31 23:59:59.999Z")

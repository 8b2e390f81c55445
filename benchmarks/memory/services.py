"""Cases of realtime, SQL, search and scripts."""

import json
import time
from collections.abc import Callable

import httpx

from benchmarks.memory.cases import (
    WIDE,
    Case,
    Group,
    creates,
    gets,
    stalled,
    text,
    with_cards,
    with_notes,
)
from benchmarks.memory.site import FOLDER, NOTES, QUERY, Send, Site
from pcx_worker.memory import MIB
from support.streams import Stream

WORDS = "replace(hex(randomblob(2400)), 'A', ' ')"
GREEDY_SQL = {
    "sql": "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t LIMIT 1500) "
    "SELECT max(length(s)) FROM (SELECT "
    + " + ".join(f"length(group_concat(zeroblob(600) || n, '{k}'))" for k in range(90))
    + " AS s FROM t)"
}
OPTIONS = json.dumps({"query": {f"{key:x}": 10 for key in range(290)}}, separators=(",", ":"))
LONG_ANSWER = {"sql": "SELECT substr(body, 1, 100000) FROM notes"}
SEARCH = {"index": "cards", "query": "1 2 3 4 5 6 7 8 9 B C D E F", "match": "best", "limit": 100}


def topics(options: str, long: int, short: int) -> Case:
    """1,990 streams. The first `long` ask for 1,000 topics, and the others for `short`."""

    def subscribe(site: Site, number: int) -> object:
        wanted = [f"notes/{number}.{n}{options}" for n in range(1000 if number < long else short)]
        stream = Stream(site.worker.client(), *wanted)
        site.closing.callback(stream.__exit__)
        try:
            stream.__enter__()
        except httpx.HTTPStatusError as error:
            return error.response.status_code
        return 204

    return lambda site: [lambda: "/".join(sorted({str(subscribe(site, n)) for n in range(1990)}))]


def events(topic: str, write: Callable[[Site], Send]) -> Case:
    """300 streams that do not read, each with options of its own, and then one write."""

    def case(site: Site) -> list[Send]:
        for number in range(300):
            query = {"fields": "body,id" if number % 2 else "*", "expand": "cards_via_folder"}
            options = json.dumps({"query": query | {"n": number}})
            site.closing.enter_context(Stream(site.worker.client(), f"{topic}?options={options}"))
        send = write(site)
        return [lambda: (send(), time.sleep(3))[0]]

    return case


def from_accounts(count: int, path: str, body: object) -> Case:
    return lambda site: [site.sender("POST", path, body, who) for who in range(count)]


def together(*cases: Case) -> Case:
    return lambda site: [send for case in cases for send in case(site)]


def fetches(site: Site) -> list[Send]:
    note = site.upload("a.bin", bytes(50 * MIB))
    url = f"{site.worker.url}/api/files/notes/{note['id']}/{note['photo']}"
    return [site.sender("GET", f"/fetch?url={url}")] * 4


GROUPS = [
    Group(
        "Realtime",
        "plain",
        {
            "1,990 streams with all the short topics that fit": topics("", 80, 37),
            "1,990 streams with topics of 290 options": topics(f"?options={OPTIONS}", 8, 3),
            "A 5 MiB event for 300 streams": events(
                "notes/*", lambda site: creates(1, lambda: text(5 * MIB))(site)[0]
            ),
            "An event that expands to 100 MB": with_cards(
                1000,
                events(
                    "folders/*",
                    lambda site: site.sender("PATCH", FOLDER, {}),
                ),
                **WIDE,
            ),
        },
    ),
    Group(
        "SQL and search",
        "shared",
        {
            "200 SQL answers of 1 MiB": with_notes(
                20, 200_000, from_accounts(200, QUERY, LONG_ANSWER)
            ),
            "16 statements that fill their heap": from_accounts(16, QUERY, GREEDY_SQL),
            "16 searches of 20 MB of text": with_cards(
                4000, from_accounts(16, "/api/context/search", SEARCH), a=WORDS
            ),
            "Full heaps, creates and unread lists together": together(
                from_accounts(60, QUERY, GREEDY_SQL),
                creates(4, lambda: b'{"data":[' + b"{}," * 999_000 + b"{}]}"),
                with_notes(10, 5 * MIB, stalled(20, f"GET {NOTES} HTTP\n\r\n", 6)),
            ),
        },
    ),
    Group(
        "Snapshots",
        "filtered",
        {
            "4 snapshots of 2 million rows": with_cards(
                2_000_000, from_accounts(4, QUERY, {"sql": "SELECT count(a) FROM cards"}), a="'a'"
            ),
            "4 snapshots of 22 MiB rows": with_notes(
                8, 22 * MIB, from_accounts(4, QUERY, {"sql": "SELECT count(body) FROM notes"}), "😀"
            ),
            "4 private indexes of 60 MB": with_cards(
                12_000,
                from_accounts(4, "/api/context/search", SEARCH),
                a="replace(printf('%.1000c', 'a'), 'a', n % 999 || 'B ')",
            ),
        },
    ),
    Group(
        "JavaScript",
        "scripted",
        {
            "A script that fills its heap": gets(1, "/heap"),
            "8 scripts that fill their heaps": gets(8, "/heap"),
            "4 scripts that hoard records": with_cards(1000, gets(4, "/rows"), a=WIDE["a"]),
            "4 scripts that fetch 50 MiB": fetches,
        },
    ),
]

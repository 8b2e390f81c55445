"""What a case is, and the parts that several groups make theirs from."""

from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.memory.site import NOTES, Send, Site, row_id

Case = Callable[[Site], list[Send]]


class Group(NamedTuple):
    """Cases by name, and which of `APPS` they run on."""

    name: str
    app: str
    cases: dict[str, Case]


def long_text(size: int, end: str = "") -> str:
    return f"printf('%.{size}c', 'a') || '{end}'"


WIDE = dict.fromkeys("abcde", long_text(4999, "😀"))


def text(size: int, end: str = "") -> bytes:
    return b'{"body":"' + b"a" * size + end.encode() + b'"}'


def posts(count: int, path: str, body: Callable[[], object], **options: Any) -> Case:
    return lambda site: [site.sender("POST", path, body(), **options)] * count


def creates(count: int, body: Callable[[], object], **options: Any) -> Case:
    return posts(count, f"{NOTES}?fields=id", body, **options)


def gets(count: int, path: str) -> Case:
    return lambda site: [site.sender("GET", path)] * count


def stalled(count: int, request: str, seconds: float = 3) -> Case:
    return lambda site: [site.stalled(count, site.raw(request), seconds)]


def with_notes(count: int, size: int, case: Case, end: str = "") -> Case:
    """A case that finds so many long notes, all in folder 0."""

    def filled(site: Site) -> list[Send]:
        site.fill("folders", 1)
        site.fill("notes", count, body=long_text(size, end), folder=row_id("0"))
        return case(site)

    return filled


def with_cards(count: int, case: Case, **values: str) -> Case:
    """A case that finds so many cards, a thousand to a folder."""

    def filled(site: Site) -> list[Send]:
        site.fill("folders", count // 1000)
        site.fill("cards", count, folder=row_id("n / 1000"), **values)
        return case(site)

    return filled

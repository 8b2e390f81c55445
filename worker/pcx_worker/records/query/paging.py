"""The paging parameters of a list request, and the page that answers it."""

import re
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from msgspec import Struct

from pcx_worker.errors import BadRequestError

DEFAULT_PER_PAGE = 30
MAX_PER_PAGE = 1000
CAUSE_HEADER = "x-query-error"

TRUE_WORDS = frozenset({"1", "t", "T", "true", "True", "TRUE"})
_FALSE_WORDS = frozenset({"", "0", "f", "F", "false", "False", "FALSE"})
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_MAX_INTEGER = 2**63 - 1

T = TypeVar("T")


def refusal(cause: object) -> BadRequestError:
    """A 400 error with the cause in a header, since PocketBase's body names none."""
    text = str(cause)[:300].encode("unicode_escape").decode().strip()
    return BadRequestError(headers={CAUSE_HEADER: text})


# Not a dataclass: the JSON encoder would write those field by field instead of calling `export`.
class Page(Generic[T]):
    """One page of a list, with the totals."""

    def __init__(self, items: list[T], page: int, per_page: int, total_items: int) -> None:
        self.items = items
        self.page = page
        self.per_page = per_page
        self.total_items = total_items
        """-1 when the request skipped the count."""
        self.total_pages = -(-total_items // per_page) if total_items >= 0 else -1

    def export(self) -> dict[str, Any]:
        return {
            "items": self.items,
            "page": self.page,
            "perPage": self.per_page,
            "totalItems": self.total_items,
            "totalPages": self.total_pages,
        }


class Paging(Struct, frozen=True):
    """The page that a request asks for."""

    page: int
    per_page: int
    skip_total: bool

    @classmethod
    def from_query(cls, query: Mapping[str, str]) -> "Paging":
        skip_total = query.get("skipTotal", "")
        if skip_total not in TRUE_WORDS and skip_total not in _FALSE_WORDS:
            raise refusal("skipTotal must be true or false")
        per_page = _integer(query, "perPage")
        return cls(
            max(_integer(query, "page"), 1),
            min(per_page, MAX_PER_PAGE) if per_page > 0 else DEFAULT_PER_PAGE,
            skip_total in TRUE_WORDS,
        )

    @property
    def offset(self) -> int:
        return min((self.page - 1) * self.per_page, _MAX_INTEGER)


def _integer(query: Mapping[str, str], name: str) -> int:
    text = query.get(name) or "0"
    if not _INTEGER.fullmatch(text) or abs(int(text)) > _MAX_INTEGER:
        raise refusal(f"{name} must be a whole number")
    return int(text)

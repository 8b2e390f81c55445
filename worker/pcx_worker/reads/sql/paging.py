"""Pages of one answer that are all as of one moment, with nothing kept between requests.

A cursor holds the number of rows sent so far and their digest. Each request runs the statement
again and checks that its answer still begins with those rows. So the pages together are exactly
the answer that the statement had at the last request.
"""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import islice

from pcx_worker.reads.sql.results import Row


class AnswerChanged(Exception):
    """The answer no longer begins with the rows of the earlier pages."""


class Page:
    """The rows of an answer that follow a cursor. The empty cursor is the answer's start."""

    def __init__(self, cursor: str) -> None:
        count, _, self._expected = cursor.partition("-")
        self._start = int(count or 0)
        self._digests: list[str] = []

    def rows(self, answer: Iterable[Row]) -> Iterator[Row]:
        """Raises AnswerChanged."""
        rest, digest = iter(answer), hashlib.blake2b(digest_size=16)
        for row in islice(rest, self._start):
            digest.update(repr(tuple(row)).encode())
        if self._start and digest.hexdigest() != self._expected:
            raise AnswerChanged
        self._digests = []
        for row in rest:
            digest.update(repr(tuple(row)).encode())
            self._digests.append(digest.hexdigest())
            yield row

    def cursor_after(self, count: int) -> str:
        """The cursor that follows this page's first `count` rows, or "" if there are none."""
        return f"{self._start + count}-{self._digests[count - 1]}" if count else ""

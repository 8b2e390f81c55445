"""bcrypt, with a way to do its slow work before a transaction begins."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import bcrypt

DEFAULT_COST = 10
_MAX_BYTES = 72


class _Memo(threading.local):
    results: dict[tuple[str, str | int], str | bool] | None = None


_memo = _Memo()


@contextmanager
def remembering() -> Iterator[None]:
    """Within the block, a hash or a check that was already made on this thread costs nothing."""
    outer = _memo.results
    _memo.results = {} if outer is None else outer
    try:
        yield
    finally:
        _memo.results = outer


def hash_password(plain: str, cost: int = 0) -> str:
    results = {} if _memo.results is None else _memo.results
    if (plain, cost) not in results:
        salt = bcrypt.gensalt(cost or DEFAULT_COST, prefix=b"2a")
        results[plain, cost] = bcrypt.hashpw(plain.encode()[:_MAX_BYTES], salt).decode()
    return str(results[plain, cost])


def verify_password(plain: str, hashed: str) -> bool:
    results = {} if _memo.results is None else _memo.results
    if (plain, hashed) not in results:
        try:
            results[plain, hashed] = bcrypt.checkpw(plain.encode()[:_MAX_BYTES], hashed.encode())
        except ValueError:
            results[plain, hashed] = False
    return results[plain, hashed] is True

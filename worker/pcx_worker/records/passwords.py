"""bcrypt, with a way to do its slow work before a transaction begins."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import bcrypt

DEFAULT_COST = 10
_MAX_BYTES = 72


@dataclass(slots=True)
class Prepared:
    """Work done ahead. Each hash is used once, so equal passwords still get their own salts."""

    hashes: dict[tuple[str, int], list[str]] = field(default_factory=dict)
    checks: dict[tuple[str, str], bool] = field(default_factory=dict)

    def hash(self, plain: str, cost: int) -> None:
        self.hashes.setdefault((plain, cost), []).append(_hash(plain, cost))

    def verify(self, plain: str, hashed: str) -> None:
        self.checks[plain, hashed] = verify_password(plain, hashed)


class _ThreadState(threading.local):
    prepared: Prepared | None = None


_thread = _ThreadState()


@contextmanager
def preparing() -> Iterator[Prepared]:
    """Within the block, this thread draws on what was prepared."""
    outer = _thread.prepared
    _thread.prepared = prepared = outer or Prepared()
    try:
        yield prepared
    finally:
        _thread.prepared = outer


def hash_password(plain: str, cost: int = 0) -> str:
    ready = _thread.prepared.hashes.get((plain, cost)) if _thread.prepared else None
    return ready.pop() if ready else _hash(plain, cost)


def verify_password(plain: str, hashed: str) -> bool:
    if _thread.prepared and (plain, hashed) in _thread.prepared.checks:
        return _thread.prepared.checks[plain, hashed]
    try:
        return bcrypt.checkpw(plain.encode()[:_MAX_BYTES], hashed.encode())
    except ValueError:
        return False


def _hash(plain: str, cost: int) -> str:
    salt = bcrypt.gensalt(cost or DEFAULT_COST, prefix=b"2a")
    return bcrypt.hashpw(plain.encode()[:_MAX_BYTES], salt).decode()

"""bcrypt, with a way to do its slow work before a transaction begins."""

import hmac
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import bcrypt

from pcx_worker.values.convert import random_string

DEFAULT_COST = 10
_MAX_BYTES = 72


@dataclass(slots=True)
class _Memo:
    hashes: dict[tuple[str, int], list[str]] = field(default_factory=dict)
    checks: dict[tuple[str, str], bool] = field(default_factory=dict)
    plain_of: dict[str, bytes] = field(default_factory=dict)


class _ThreadState(threading.local):
    memo: _Memo | None = None


_thread = _ThreadState()


@contextmanager
def remembering() -> Iterator[None]:
    """Cache bcrypt's work within the block: a check for good, a hash for one more use."""
    outer = _thread.memo
    _thread.memo = outer or _Memo()
    try:
        yield
    finally:
        _thread.memo = outer


def prepare_hash(plain: str, cost: int = 0) -> str:
    """Make a new hash, never a cached one, so that equal passwords get their own salts."""
    salt = bcrypt.gensalt(cost or DEFAULT_COST, prefix=b"2a")
    hashed = bcrypt.hashpw(plain.encode()[:_MAX_BYTES], salt).decode()
    if _thread.memo:
        _thread.memo.hashes.setdefault((plain, cost), []).append(hashed)
        _thread.memo.plain_of[hashed] = plain.encode()[:_MAX_BYTES]
    return hashed


def hash_password(plain: str, cost: int = 0) -> str:
    ready = _thread.memo.hashes.get((plain, cost)) if _thread.memo else None
    return ready.pop() if ready else prepare_hash(plain, cost)


def unusable_hash() -> str:
    """A well-formed hash that no known password has. Making it takes no bcrypt work."""
    salt = bcrypt.gensalt(DEFAULT_COST, prefix=b"2a").decode()
    return f"{salt}{random_string(30)}."


def rule_out(plain: str, hashed: str) -> None:
    """Treat `plain` as wrong for this hash, unless it has been checked already."""
    if _thread.memo:
        _thread.memo.checks.setdefault((plain, hashed), False)


def verify_password(plain: str, hashed: str) -> bool:
    # A batch may ask for the old password that one of its earlier requests has set.
    if _thread.memo and hashed in _thread.memo.plain_of:
        return hmac.compare_digest(plain.encode()[:_MAX_BYTES], _thread.memo.plain_of[hashed])
    checks = _thread.memo.checks if _thread.memo else {}
    if (plain, hashed) not in checks:
        try:
            checks[plain, hashed] = bcrypt.checkpw(plain.encode()[:_MAX_BYTES], hashed.encode())
        except ValueError:
            checks[plain, hashed] = False
    return checks[plain, hashed]
